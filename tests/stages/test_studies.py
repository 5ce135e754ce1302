"""The probe stage, the optional stages and the frontier, under real DVC."""

import json
from contextlib import chdir

import pytest
from typer.testing import CliRunner

from tests import samples
from tests.commands import command, in_one_process, ran, vocabx
from vocabx.cli import app
from vocabx.common.errors import VocabxError
from vocabx.config.sections.research import Probe
from vocabx.config.settings import save_settings
from vocabx.corpus.splits import Splits
from vocabx.evaluation.results import Scores
from vocabx.operating.frontier import cheapest
from vocabx.report.results import Point
from vocabx.research.fragmend.rows import all_inits

INITS = all_inits(Probe())
QUICK = ("--set=inits.new_tokens=12", "--set=inits.train_bytes=4000", "--set=resize.text_tokens=2000")


def report(project, name):
    return json.loads((project / "reports" / name).read_bytes())


def generate(project, *arguments):
    """What `vocabx generate` prints. In this process, which has imported torch already."""
    with chdir(project):
        return CliRunner().invoke(app, ["generate", *arguments], catch_exceptions=False).stdout


def test_inits_compares_all_of_them_and_stays_out_of_the_main_pipeline(project, logs):
    run = vocabx("run", "inits", *QUICK, f"--set=inits.corpus={logs['essays']}", cwd=project)
    assert ran(run) == {"stages/inits/dvc.yaml:inits"}
    results = report(project, "inits.json")
    assert set(results.pop("base")) == {"start"}
    assert results.keys() == INITS.keys()
    assert all(set(scores) == {"start", "trained", "seconds"} for scores in results.values())
    assert all(scores["trained"] < scores["start"] for scores in results.values())
    assert all(name in run.stdout and name in (project / "reports/inits.svg").read_text() for name in INITS)
    assert ran(vocabx("run", "inits", cwd=project)) == set()

    failed = vocabx("run", "inits", "--set=inits.corpus=nowhere", cwd=project)
    assert failed.returncode
    assert "nowhere" in failed.stderr
    assert "Traceback" not in failed.stderr
    assert report(project, "inits.json").keys() == {"base", *INITS}
    assert "inits" not in command("dvc", "repro", "--dry", cwd=project).stdout


def test_evaluate_gives_bits_and_says_when_a_model_is_at_chance(project):
    samples.write_log(project / "topics.jsonl", [{"text": f"text {n}", "category": "abc"[n % 3]} for n in range(30)])
    settings = "evaluate.choices=topics.jsonl", "evaluate.all_splits=true", "evaluate.scored_bytes=5000"
    run = vocabx("run", "evaluate", *(f"--set={setting}" for setting in settings), cwd=project)
    assert ran(run) == {"stages/evaluate/dvc.yaml:evaluate"}
    result = report(project, "evaluation.json")
    assert result["base"]["bits_per_byte"] > 2 * max(result[side]["bits_per_byte"] for side in ("adapted", "control"))
    assert result["adapted"]["tokens"] < result["control"]["tokens"] == result["base"]["tokens"]
    assert (result["questions"], result["chance"], result["base"]["at_chance"]) == (30, 33.33, True)
    assert "At chance" in run.stdout
    assert result["base"]["summed_bits_per_byte"] < result["base"]["bits_per_byte"]
    assert f"Over all splits, they change by {result['summed_excess_bits']['percent']:+.1f}%" in run.stdout


def test_one_probe_serves_the_methods_that_need_it(project):
    first = in_one_process("run", "resize", "--set=select.method=fragmend", "--set=resize.init=fragmend", cwd=project)
    assert ran(first) == {"mine", "count", "estimate", "probe", "select", "resize"}  # on text now, not on ids
    counts = json.loads((project / "data/probe/counts.json").read_bytes())
    assert counts["fragments"] > 10
    assert not counts["controls_passed"]
    assert "what it finds means little" in first.stdout + first.stderr
    assert ran(vocabx("run", "select", "--set=select.method=tokens2words", cwd=project)) == {"select"}


def test_the_frontier_runs_experiments_on_validation_records(project):
    refused = vocabx("frontier", cwd=project)
    assert refused.returncode == 1
    assert "sample.validation_share is 0" in refused.stderr
    save_settings(project / "params.yaml", {"sample.validation_share": 0.1})
    before = (project / "params.yaml").read_bytes()
    run = in_one_process("frontier", "--budget=5", "--budget=40", "--tolerance=100", cwd=project)
    assert run.returncode == 0, run.stdout + run.stderr
    assert run.stdout.count("fine-tuning control: loss") == 1
    frontier = report(project, "frontier.json")
    shown = command("dvc", "exp", "show", "--csv", cwd=project).stdout
    assert [point["budget"] for point in frontier["points"] if point["experiment"] in shown] == [5, 40]
    assert frontier["requests"] < report(project, "metrics.json")["requests"]
    assert "measured cost" in (project / "reports/frontier.svg").read_text()
    assert (project / "params.yaml").read_bytes() == before


def test_the_cheapest_vocabulary_within_the_tolerance_is_chosen():
    def point(cut, quality):
        return Point.model_construct(
            cost_cut=cut, quality=Scores.model_construct(adapted=quality, difference=quality - 50)
        )

    points = [point(-3, 55), point(40, 50), point(60, 49), point(70, 45), point(90, 0)]
    assert [cheapest(points, tolerance).cost_cut for tolerance in (0, 1, 5, 100)] == [40, 60, 70, 70]
    assert cheapest(points[:1] + points[3:], 1) is None


def test_draft_writes_drafters_that_generate_uses(project):
    quick = {"greedy_records": 60, "hot_records": 20, "proposer_steps": 80, "selector_steps": 10, "requests": 8}
    settings = [f"--set=draft.{key}={value}" for key, value in (quick | {"nodes": 16, "learning_rate": 0.005}).items()]
    run = in_one_process("run", "draft", *settings, cwd=project)
    assert len(ran(run)) == 9
    assert (project / ".dvcignore").read_text().split() == ["/stages/bytes/dvc.yaml"]
    result = report(project, "draft.json")
    assert (result["identical"], result["requests"]) == (100, 8)
    assert result["control"]["ubtree"]["tokens_per_round"] > 3 * result["control"]["plain"]["tokens_per_round"] == 3
    assert {"control_speedup", "tokens_per_round", "speedup"} < result.keys()
    assert f"cut the cost by {result['combined_cost_cut']:.1f}%" in run.stdout
    assert ran(vocabx("run", "draft", "--set=draft.requests=2", cwd=project)) == {"stages/draft/dvc.yaml:draft"}

    [record] = Splits(project / "data/splits").records("test", 1)
    answer = generate(project, record.conversation.context[-1].content, "--drafter=models/drafters/adapted")
    benchmarked = json.loads((project / "reports/answers.jsonl").read_bytes().splitlines()[0])
    assert answer == benchmarked["adapted"] + "\n"
    with pytest.raises(VocabxError, match="not trained for the vocabulary"):
        generate(project, "hello", "--drafter=models/drafters/control")


def test_bytes_trains_an_adapter_that_generate_uses(project, logs, tmp_path):
    refused = vocabx("run", "bytes", cwd=project)
    assert "bytes.known_corpus is not set" in refused.stderr
    assert "Traceback" not in refused.stderr

    long = {"text": " ".join(samples.kazakh(400)[200:])}
    corpus = samples.write_log(tmp_path / "kazakh.jsonl", [{"text": text} for text in samples.kazakh(200)], [long])
    task = [{"prompt": text, "completion": "иә"} for text in samples.kazakh(60)]
    quick = {"width": 32, "batch_bytes": 1000, "patcher_steps": 200, "a_steps": 10, "b_steps": 3, "max_epochs": 9}
    quick |= {"corpus": corpus, "known_corpus": logs["essays"], "scored_bytes": 3000, "patch_length": 8}
    quick |= {"learning_rate": 0.001}
    settings = (f"--set=bytes.{key}={value}" for key, value in quick.items())
    run = in_one_process("run", "bytes", *settings, cwd=project)
    assert len(ran(run)) == 7
    result = report(project, "bytes.json")
    assert (
        max(result[f"{rival}bits_per_byte"] for rival in ("", "ngram_", "no_body_")) < result["base_bits_per_byte"] / 4
    )
    assert result["position_cut"] == round(100 - 100 * result["positions"] / result["base_positions"], 2) > 66
    assert f"a cut of {result['position_cut']:.1f}%" in run.stdout
    assert generate(project, "--model=models/bytes", "--plain", "жаңа бала").startswith("лар")

    setting = f"--set=bytes.task_corpus={samples.write_log(tmp_path / 'task.jsonl', task)}"
    stages = {name.partition(":")[2] for name in ran(in_one_process("run", "bytes", setting, cwd=project))}
    assert stages == {"byte-texts", "stage-c", "bytes"}
    task = report(project, "bytes.json")["task"]
    assert task["bits_per_byte"] < task["stage_b_bits_per_byte"] / 2
