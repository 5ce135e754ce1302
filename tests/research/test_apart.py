"""The main path runs without research, and a stage's fingerprint still covers the research that it can run."""

import sys

import pytest

import vocabx
from tests import tiny
from vocabx.stages.main import fingerprint


@pytest.fixture
def without_research(monkeypatch):
    """Importing any of it fails."""
    for name in {"vocabx.research", *sys.modules}:
        if name.startswith("vocabx.research"):
            monkeypatch.setitem(sys.modules, name, None)


@pytest.mark.usefixtures("without_research")
def test_only_a_drafter_makes_generate_import_research(tmp_path):
    model = tiny.write_model("smollm2", tmp_path, initializer_range=0.2)
    assert list(vocabx.generate("hello", model=model, max_tokens=10))
    with pytest.raises(ImportError, match="research"):
        vocabx.generate("hello", model=model, drafter=tmp_path)


@pytest.mark.parametrize(
    ("stage", "research_file"),
    [
        ("probe", "survey.py"),
        ("select", "selection.py"),
        ("budgets", "selection.py"),
        ("resize", "row_maps.py"),
        ("inits", "row_maps.py"),
        ("fine-tune", None),
        ("serve-benchmark", None),
    ],
)
def test_a_fingerprint_covers_just_the_research_that_its_stage_can_run(stage, research_file, monkeypatch):
    hashed = []
    monkeypatch.setattr(fingerprint, "digest_of", hashed.extend)
    fingerprint.code_of(stage)
    research_files = {file.name for file in hashed if file.is_relative_to(fingerprint.PACKAGE / "research")}
    assert research_file in research_files if research_file else not research_files


def test_selecting_does_not_depend_on_torch():
    assert "torch" not in fingerprint.code_of("select")
    assert "torch" in fingerprint.code_of("resize")
