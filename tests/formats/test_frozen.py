"""What users stored with each earlier format opens, generates as it did, and runs again."""

import ast
import importlib
import json

import pytest
from typer.testing import CliRunner

import vocabx as package
from tests import token_clock
from tests.commands import command
from tests.formats.frozen import FORMATS, in_process, thaw
from vocabx.cli import app
from vocabx.config.layout import Layout
from vocabx.config.params import FORMAT
from vocabx.config.settings import changed, load_params, read_yaml
from vocabx.evaluation import timing
from vocabx.research.kazbyte.report import show_report as show_bytes
from vocabx.research.ubtree.report import show_report as show_draft
from vocabx.stages.table import STAGES
from vocabx.stages.watched import WATCHED, watched_keys

# The arguments that gave each project's answers.json.
GENERATED = {version: {"release": ["--model=models/serving", "Ticket 7 about billing"]} for version in FORMATS}
GENERATED[1] = {
    "release": ["--model=models/serving", "My order is late"],
    "drafter": ["--drafter=models/drafters/adapted", "My order is late"],
    "bytes": ["--model=models/bytes", "--plain", "--max-tokens=20", "жаңа бала"],
}
# What a stage reads but need not be run again for. Any stage may read model.name, since the model's files are hashed.
SELECTS_ON_IDS = {"select.method", "select.write_only", "protect.system", "protect.decisions"}  # watched as one value
HARMLESS_READS = {
    "mine": SELECTS_ON_IDS,
    "fine-tune@adapted": SELECTS_ON_IDS,
    "probe": {"select.method"},  # probing.json stands for it
    "teach": {"serve.batch_size", "serve.engine"},  # whatever an engine drafts, the teacher checks
}
MOVED_PATTERNS = {"protect.patterns": [], "protect.patterns_file": "data/private-patterns.txt"}


@pytest.fixture
def frozen(version, tmp_path, monkeypatch):
    project = thaw(version, tmp_path)
    monkeypatch.chdir(project)
    return project


def vocabx(*arguments):
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def keys_of(content, path=""):
    nested = content.items() if isinstance(content, dict) else ()
    return {path} | {key for name, value in nested for key in keys_of(value, f"{path}.{name}")}


def report_keys(project):
    reports = {name: project / f"reports/{name}.json" for name in ("metrics", "serving", "vocabulary")}
    keys = keys_of({name: json.loads(file.read_bytes()) for name, file in reports.items()})
    return {key for key in keys if ".points.miner." not in key}  # which name whatever found the macros


def contents(*folders):
    return {file: file.read_bytes() for folder in folders for file in folder.rglob("*") if file.is_file()}


def unwatched_reads(keys_read):
    unwatched = {}
    for stage, keys in keys_read.items():
        name = stage.partition("@")[0]
        watched = {*watched_keys(name), *(watched_keys(stage) if stage in WATCHED else ())}
        unwatched[stage] = keys - watched - HARMLESS_READS.get(stage, set()) - {"model.name"}
    return {stage: keys for stage, keys in unwatched.items() if keys and stage != "fingerprint"}


@pytest.mark.parametrize("version", FORMATS)
def test_it_opens_and_answers_as_it_did(frozen, version):
    before = contents(frozen)
    shown = vocabx("show")
    assert "Measured cost cut" in shown
    assert "Release 0002 is serving" in shown
    wanted = json.loads((frozen / "answers.json").read_bytes())
    assert all(map(str.strip, wanted.values()))
    assert {name: vocabx("generate", *arguments) for name, arguments in GENERATED[version].items()} == wanted
    assert contents(frozen) == before


@pytest.mark.slow
@pytest.mark.parametrize("version", FORMATS)
def test_it_runs_again_and_keeps_its_logs_and_releases(frozen, version, monkeypatch):
    monkeypatch.setattr(timing, "timed", token_clock.timed)
    layout = Layout(frozen)
    params = load_params(layout.params)
    stored = contents(layout.logs, layout.releases / "0001", layout.releases / "0002")
    old_report_keys = report_keys(frozen)
    assert "release 0001" in vocabx("rollback")

    with in_process() as keys_read:
        assert f"Upgraded this project to format {FORMAT}" in vocabx("run")
    assert {stage.partition("@")[0] for stage in keys_read} == {"fingerprint", *STAGES}
    assert "sample.test_share" in keys_read["sample"]
    assert unwatched_reads(keys_read) == {}
    assert read_yaml(layout.params)["format"] == FORMAT
    assert load_params(layout.params) == changed(params, MOVED_PATTERNS if params.protect.patterns else {})
    assert report_keys(frozen) >= old_report_keys
    assert json.loads(layout.metrics.read_bytes())["token_cut"] > 0

    with in_process() as keys_read:
        assert "now release 0003" in vocabx("promote")
    assert set(keys_read) == {"fingerprint"}
    assert "release 0001" in vocabx("rollback")
    assert stored.items() <= contents(layout.logs, layout.releases).items()


@pytest.mark.slow
@pytest.mark.parametrize("version", [1])
def test_a_project_from_before_distilling_can_take_it_up(frozen):
    settings = "--set=finetune.objective=distill", "--set=resize.init=ends", "--set=distill.records=64"
    with in_process() as keys_read:
        vocabx("run", "fine-tune", "--set=finetune.epochs=1", *settings)
    assert {"fine-tune@control", "teach", "fine-tune@adapted"} < set(keys_read)
    with in_process() as keys_read:
        vocabx("run", "fine-tune", "--set=distill.epochs=1", "--set=serve.batch_size=7")
    assert set(keys_read) == {"fingerprint", "fine-tune@adapted"}
    assert not json.loads((frozen / "models/adapted/config.json").read_bytes())["tie_word_embeddings"]


@pytest.mark.slow
@pytest.mark.parametrize("version", [1, 5])
def test_plain_dvc_says_what_to_run_and_changes_nothing(frozen):
    before = contents(frozen / "models", frozen / "reports")
    run = command("dvc", "repro", cwd=frozen)
    assert run.returncode
    assert "error: this project is from an earlier vocabx; run `vocabx run` once, which upgrades it\n" in run.stderr
    assert contents(frozen / "models", frozen / "reports") == before


@pytest.mark.parametrize("version", [1])
def test_its_optional_reports_are_read(frozen, capsys):
    layout = Layout(frozen)
    show_draft(layout)
    show_bytes(layout)
    shown = " ".join(capsys.readouterr().out.split())
    assert f"by {json.loads(layout.draft.read_bytes())['combined_cost_cut']:.1f}%" in shown
    assert f"a cut of {json.loads(layout.byte_report.read_bytes())['position_cut']:.1f}%" in shown


@pytest.mark.slow
@pytest.mark.parametrize("version", [1, 5])
def test_every_name_that_it_imports_is_still_there(frozen):
    sources = [*frozen.glob("stages/**/*.py"), *frozen.glob("flows/*.py")]
    statements = [node for file in sources for node in ast.parse(file.read_bytes()).body]
    imports = [node for node in statements if isinstance(node, ast.ImportFrom)]
    names = {(node.module, alias.name) for node in imports for alias in node.names} | {("vocabx.cli", "main")}
    assert len(names) == 4
    assert all(callable(getattr(importlib.import_module(module), name)) for module, name in names)
    assert {"Prediction", "VocabxError", "build", "generate"} <= set(package.__all__)
