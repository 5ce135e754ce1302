"""What users wrote and stored with format 1 keeps working."""

import ast
import importlib
import json
import tarfile
from pathlib import Path

import pytest

import vocabx as package
from tests.commands import command, commit, on_token_clock, ran, vocabx
from tests.format1.freeze import GENERATED
from vocabx.config import params
from vocabx.config.layout import Layout
from vocabx.config.settings import load_params
from vocabx.report.studies import show_bytes, show_draft
from vocabx.stages.table import STAGES

HERE = Path(__file__).parent


@pytest.fixture
def frozen(tmp_path):
    with tarfile.open(HERE / "project.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    project = tmp_path / "project"
    for step in ("init", "config user.name test", "config user.email test@example.com"):
        command("git", *step.split(), cwd=project).check_returncode()
    commit(project)
    return project


def keys_of(content, path=""):
    nested = content.items() if isinstance(content, dict) else ()
    return {path} | {key for name, value in nested for key in keys_of(value, f"{path}.{name}")}


@pytest.mark.slow
def test_its_release_drafter_and_byte_adapter_answer_as_they_did(frozen):
    wanted = json.loads((frozen / "answers.json").read_bytes())
    assert all(map(str.strip, wanted.values()))
    assert {name: vocabx("generate", *own, cwd=frozen).stdout for name, own in GENERATED.items()} == wanted


@pytest.mark.slow
def test_it_rolls_back_runs_promotes_and_rolls_back_again(frozen):
    files = [frozen / name for name in ("params.yaml", "dvc.yaml", "models/tokenizer/tokenizer.json")]
    reports = [frozen / f"reports/{name}.json" for name in ("metrics", "serving", "vocabulary")]
    contents, keys = [file.read_bytes() for file in files], [keys_of(json.loads(own.read_bytes())) for own in reports]
    shown = vocabx("show", cwd=frozen).stdout
    assert ("Measured cost cut" in shown, "Release 0002 is serving" in shown) == (True, True)
    assert "release 0001" in vocabx("rollback", cwd=frozen).stdout

    assert {stage.partition("@")[0] for stage in ran(vocabx("run", cwd=frozen))} == set(STAGES) - {"teach"}
    assert [file.read_bytes() for file in files] == contents
    assert all(old <= keys_of(json.loads(report.read_bytes())) for old, report in zip(keys, reports, strict=True))
    assert "now release 0003" in on_token_clock("promote", cwd=frozen).stdout
    assert "release 0001" in vocabx("rollback", cwd=frozen).stdout


@pytest.mark.slow
def test_it_gets_the_teach_stage_when_it_asks_for_it(frozen):
    settings = "--set=finetune.objective=distill", "--set=resize.init=ends", "--set=distill.records=64"
    assert {"fine-tune@control", "teach", "fine-tune@adapted"} < ran(vocabx("run", "fine-tune", *settings, cwd=frozen))
    assert ran(vocabx("run", "fine-tune", "--set=distill.epochs=1", cwd=frozen)) == {"fine-tune@adapted"}
    assert not json.loads((frozen / "models/adapted/config.json").read_bytes())["tie_word_embeddings"]


def test_its_optional_reports_are_read(frozen, capsys):
    show_draft(Layout(frozen))
    show_bytes(Layout(frozen))
    shown = " ".join(capsys.readouterr().out.split())
    assert f"by {json.loads(Layout(frozen).draft.read_bytes())['combined_cost_cut']:.1f}%" in shown
    assert f"a cut of {json.loads(Layout(frozen).byte_report.read_bytes())['position_cut']:.1f}%" in shown


@pytest.mark.slow
def test_every_name_that_it_imports_is_still_there(frozen):
    sources = [*frozen.glob("stages/**/*.py"), *frozen.glob("flows/*.py")]
    imports = [
        node for file in sources for node in ast.parse(file.read_bytes()).body if isinstance(node, ast.ImportFrom)
    ]
    names = {(node.module, alias.name) for node in imports for alias in node.names} | {("vocabx.cli", "main")}
    assert len(names) == 4
    assert all(callable(getattr(importlib.import_module(module), name)) for module, name in names)
    assert {"Prediction", "VocabxError", "build", "generate"} <= set(package.__all__)


@pytest.mark.parametrize("content", ["format: 1", "{}"])
def test_a_missing_key_has_the_default_that_format_1_gave_it(tmp_path, content):
    (tmp_path / "params.yaml").write_text(content)
    loaded, wanted = (
        load_params(tmp_path / "params.yaml").model_dump(),
        json.loads((HERE / "defaults.json").read_bytes()),
    )
    assert wanted.pop("format") == loaded["format"]
    assert {name: {key: loaded[name][key] for key in section} for name, section in wanted.items()} == wanted


def test_a_former_default_fills_only_what_is_missing(tmp_path, monkeypatch):
    monkeypatch.setitem(params.FORMER_DEFAULTS, 1, {"select.new_tokens": 77, "select.prune": False, "draft.seed": 5})
    (tmp_path / "params.yaml").write_text("select: {prune: true}")
    loaded = load_params(tmp_path / "params.yaml")
    assert (loaded.select.new_tokens, loaded.select.prune, loaded.draft.seed) == (77, True, 5)
