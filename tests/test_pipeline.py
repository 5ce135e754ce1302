"""A tiny model through all eight stages under real DVC, then the ways in which a user runs it again."""

import json
import re
import shutil
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests import samples, tiny
from tests.commands import command, vocabx
from vocabx.layout import Layout
from vocabx.pipeline import STAGES
from vocabx.settings import KEYS, load_params, save_settings

ROOT = Path(__file__).parents[1]
TINY = {
    "corpus.path": "data/tickets.jsonl",
    "model.name": "tiny",
    "sample.finetune_records": None,
    "select.new_tokens": 40,
    "finetune.epochs": 4,
    "finetune.learning_rate": 0.005,
    "finetune.embedding_rate": 0.005,
    "finetune.frozen_share": 0.0,
    "serve.timed_requests": 5,
}


def ran(run):
    assert run.returncode == 0, run.stdout + run.stderr
    return set(re.findall(r"Running stage '([^']+)'", run.stdout)) - {"fingerprint"}


def commit(folder):
    for step in (["add", "--all"], ["commit", "--message", "Run"]):
        command("git", *step, cwd=folder).check_returncode()


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    for name in ("stages", "flows"):
        shutil.copytree(ROOT / name, folder / name)
    for name in (".dvc/config", ".dvc/.gitignore", ".gitignore", "dvc.yaml", "params.yaml"):
        (folder / name).parent.mkdir(exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    (folder / "data").mkdir()
    samples.write_log(folder / "data/tickets.jsonl", samples.tickets(200))
    tiny.write_model("smollm2", folder / "tiny")
    for step in (["init"], ["config", "user.name", "test"], ["config", "user.email", "test@example.com"]):
        command("git", *step, cwd=folder).check_returncode()
    run = vocabx("run", *(f"--set={key}={json.dumps(value)}" for key, value in TINY.items()), cwd=folder)
    commit(folder)
    return folder, run


@pytest.fixture
def project(first_run, tmp_path):
    return shutil.copytree(first_run[0], tmp_path / "project")


def test_all_eight_stages_run_and_end_on_the_result(first_run):
    folder, run = first_run
    assert {stage.partition("@")[0] for stage in ran(run)} == set(STAGES)
    metrics = json.loads((folder / "reports/metrics.json").read_bytes())
    assert set(metrics) == {
        *("cost_cut", "predicted_cost_cut", "token_cut", "answer_tokens", "control_answer_tokens"),
        *("vocab_size", "quality", "control_quality", "requests"),
    }
    assert metrics["requests"] == 20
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
    assert set(status) == {"fingerprint", "resize", "serve-benchmark"}


def test_experiments_stand_side_by_side(project):
    ran(command("dvc", "exp", "run", "--queue", "-S", "select.new_tokens=5,10", "select", cwd=project))
    ran(command("dvc", "exp", "run", "--run-all", cwd=project))
    shown = command("dvc", "exp", "show", "--csv", cwd=project).stdout.splitlines()
    column = shown[0].split(",").index("select.new_tokens")
    assert {row.split(",")[column] for row in shown[1:] if row} == {"5", "10", "40"}
    assert "Failed" not in "".join(shown)


def test_a_failed_stage_leaves_the_earlier_outputs(project):
    outputs = [*(project / "data/splits").iterdir(), project / "reports/metrics.json"]
    before = [path.read_bytes() for path in outputs]
    with (project / "data/tickets.jsonl").open("a") as log:
        log.write("oops")
    run = vocabx("run", cwd=project)
    assert run.returncode
    assert "tickets.jsonl, line 201" in run.stderr
    assert "Traceback" not in run.stderr
    assert [path.read_bytes() for path in outputs] == before


def test_a_bad_setting_is_refused_before_it_is_written(project):
    run = vocabx("run", "--set", "select.new_tokens=7", "--set", "prices.answer=-1", cwd=project)
    assert (run.returncode, run.stdout) == (1, "")
    assert "prices.answer cannot be -1" in run.stderr
    assert load_params(project / "params.yaml").select.new_tokens == 40


def test_the_flow_follows_dvcs_graph(project, monkeypatch):
    from flows import pipeline

    order = []
    monkeypatch.chdir(project)
    monkeypatch.setattr(pipeline, "run_stage", order.append)
    assert pipeline.pipeline.fn() == json.loads((project / "reports/metrics.json").read_bytes())
    assert [stage for stage in order if stage != "fine-tune@control"] == [
        "fingerprint",
        *(stage.replace("fine-tune", "fine-tune@adapted") for stage in STAGES),
    ]


def test_dvc_yaml_and_the_layout_name_the_same_outputs():
    declared = (ROOT / "dvc.yaml").read_text()
    assert [
        path
        for name, path in vars(Layout()).items()
        if name not in ("params", "calibration") and path.as_posix() not in declared
    ] == []


def test_every_param_has_a_comment_and_is_documented():
    text, manual = (ROOT / "params.yaml").read_text(), (ROOT / "docs/params.md").read_text()
    content = YAML(typ="safe").load(text)
    assert [f"{name}.{key}" for name, section in content.items() if name != "format" for key in section] == KEYS
    assert [line for line in text.splitlines() if line.startswith(" ") and " # " not in line] == []
    assert [key for key in KEYS if f"`{key}`" not in manual] == []


def test_saving_a_setting_keeps_the_rest_of_the_file(tmp_path):
    path = Path(shutil.copy(ROOT / "params.yaml", tmp_path))
    save_settings(path, {"prices.user": 2, "protect.decisions": ["intent"]})
    changed = set(path.read_text().splitlines()) - set((ROOT / "params.yaml").read_text().splitlines())
    assert sorted(line.partition("#")[0].strip() for line in changed) == ["decisions: [intent]", "user: 2"]
    assert all("#" in line for line in changed)
