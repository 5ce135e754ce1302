"""A tiny model through all stages under real DVC, then the ways in which a user runs it again."""

import csv
import json
import shutil
from importlib.util import find_spec

from ruamel.yaml import YAML

from tests.commands import ROOT, command, ran, vocabx
from vocabx.config.layout import Layout
from vocabx.config.settings import editing, load_params
from vocabx.corpus.splits import Splits
from vocabx.stages.table import MODULES, STAGES


def test_all_stages_run_and_end_on_the_result(first_run):
    folder, run = first_run
    assert {stage.partition("@")[0] for stage in ran(run)} == set(STAGES)
    metrics = json.loads((folder / "reports/metrics.json").read_bytes())
    assert set(metrics) == {
        *("cost_cut", "predicted_cost_cut", "token_cut", "answer_tokens", "control_answer_tokens"),
        *("vocab_size", "quality", "control_quality", "requests", "agreement", "rounded_agreement", "recovery"),
    }
    assert metrics["requests"] == Splits(Layout(folder).splits).size("test") > 30
    assert metrics["answer_tokens"] < metrics["control_answer_tokens"] / 2
    assert json.loads((folder / "reports/serving.json").read_bytes())["quality"]["valid_json"]["adapted"] > 50
    assert f"Measured cost cut {metrics['cost_cut']:.1f}%" in run.stdout
    assert load_params(folder / "params.yaml").select.new_tokens == 40


def test_a_second_run_does_no_work(project):
    assert ran(command("dvc", "repro", cwd=project)) == set()
    shown = vocabx("show", cwd=project).stdout
    assert "Measured cost cut" in shown
    assert '{"version": "v2", "topic": "' in shown


def test_a_price_reruns_only_what_depends_on_it(project):
    assert ran(vocabx("run", "select", "--set", "prices.system=0", cwd=project)) == {"select"}
    assert "Predicted cost cut" in vocabx("show", cwd=project).stdout
    status = json.loads(command("dvc", "status", "--json", cwd=project).stdout)
    main = {stage for stage in status if not stage.startswith("stages/")}
    assert main == {"fingerprint", "budgets", "serve-benchmark", "report"}


def test_experiments_stand_side_by_side(project):
    settings = "-S", "select.new_tokens=5,10", "-S", "++prices.user=2"  # params.yaml lacks the second
    ran(command("dvc", "exp", "run", "--queue", *settings, "select", cwd=project))
    ran(command("dvc", "exp", "run", "--run-all", cwd=project))
    shown = command("dvc", "exp", "show", "--csv", cwd=project).stdout
    rows = {(row["select.new_tokens"], row["prices.user"]) for row in csv.DictReader(shown.splitlines())}
    assert rows == {("5", "2"), ("10", "2"), ("40", "")}
    assert "Failed" not in shown


def test_a_failed_stage_leaves_the_earlier_outputs(project):
    outputs = [*(project / "data/splits").iterdir(), project / "reports/metrics.json"]
    before = [path.read_bytes() for path in outputs]
    with (project / "data/logs/0001-tickets.jsonl").open("a") as log:
        log.write("oops")
    run = vocabx("run", cwd=project)
    assert run.returncode
    assert "tickets.jsonl, line 301" in run.stderr
    assert "Traceback" not in run.stderr
    assert [path.read_bytes() for path in outputs] == before


def test_a_bad_setting_is_refused_before_it_is_written(project):
    run = vocabx("run", "--set", "select.new_tokens=7", "--set", "prices.answer=-1", cwd=project)
    assert (run.returncode, run.stdout) == (1, "")
    assert "prices.answer cannot be -1" in run.stderr
    assert load_params(project / "params.yaml").select.new_tokens == 40


def test_the_flow_follows_dvcs_graph(project, monkeypatch):
    from vocabx.operating.flows import stages_in_order

    monkeypatch.chdir(project)
    selecting = stages_in_order("select")
    assert set(selecting) == {"data/logs.dvc", "fingerprint", "fine-tune@control", "teach", *STAGES[:6]}
    assert selecting.index("fine-tune@control") < selecting.index("teach") < selecting.index("mine")
    order = stages_in_order()
    assert {stage.partition("@")[0] for stage in order[2:]} == set(STAGES)
    assert order.index("resize") < order.index("fine-tune@adapted") < order.index("serve-benchmark")


def test_an_upgrade_reruns_just_the_stages_whose_code_changed(project, tmp_path):
    upgraded = shutil.copytree(ROOT / "vocabx", tmp_path / "site/vocabx")
    with (upgraded / "report/page.html").open("a") as page, (upgraded / "training/resized.py").open("a") as code:
        page.write("<!-- upgraded -->")
        code.write("# upgraded")
    assert ran(command("dvc", "repro", cwd=project, PYTHONPATH=str(upgraded.parent))) == {"resize", "report"}


def test_dvc_plots_shows_the_curves(project):
    plots = json.loads(command("dvc", "plots", "show", "--json", cwd=project).stdout)["data"]
    curves = plots["Loss per answer"][0]["content"]["data"]["values"]
    assert {point["filename"] for point in curves} == {"adapted.csv", "control.csv"}
    assert len(plots["Predicted cost against budget"][0]["content"]["data"]["values"]) == 5


def test_a_key_reruns_the_stages_that_read_it_whether_or_not_it_is_written(project):
    with editing(project / "params.yaml") as content:
        del content["serve"]["concurrency"]
        content["corpus"]["path"] = "data/l*/*.jsonl"
        content["mine"] = {"forks": True}
    assert ran(command("dvc", "repro", cwd=project)) == {"sample"}


def test_every_stage_in_a_dvc_yaml_has_a_module():
    files = ROOT / "dvc.yaml", *ROOT.glob("stages/*/dvc.yaml")
    assert {name for file in files for name in YAML(typ="safe").load(file)["stages"]} == set(MODULES)
    assert all(map(find_spec, MODULES.values()))


def test_dvc_yaml_and_the_layout_name_the_same_outputs():
    declared = "".join(path.read_text() for path in (ROOT / "dvc.yaml", *ROOT.glob("stages/*/dvc.yaml")))
    assert [
        path
        for name, path in vars(Layout()).items()
        if name not in ("params", "pipeline", "frontier", "calibration", "logs", "releases", "serving_model", "locks")
        and path.as_posix() not in declared
    ] == []
