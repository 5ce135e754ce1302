"""A short params.yaml, whose every key, written or not, reruns the stages that read it."""

import shutil
from pathlib import Path

import pytest

from vocabx.common.errors import VocabxError
from vocabx.config.layout import Layout
from vocabx.config.params import Params
from vocabx.config.settings import (
    ALWAYS_SHOWN,
    DEFAULTS,
    KEYS,
    OFTEN_CHOSEN,
    SECTIONS,
    load_params,
    make_params,
    save_settings,
    write_params,
    written_settings,
)
from vocabx.stages.main.fingerprint import fingerprint_of
from vocabx.stages.project import Project
from vocabx.stages.table import MODULES
from vocabx.stages.watched import WATCHED, watched_keys, watched_values

DEMO = Path(__file__).parents[2] / "params.yaml"


def test_the_demo_has_at_most_25_keys():
    assert len(["format", *written_settings(DEMO)]) <= 25


def test_a_new_file_holds_its_settings_and_the_keys_that_users_choose(tmp_path):
    path = tmp_path / "params.yaml"
    settings = {"protect.stops": ["#: end", "no"], "corpus.path": "- a: b # c", "select.prune": True}
    write_params(path, "Ours.", settings)
    assert load_params(path) == make_params(settings)
    assert set(written_settings(path)) == {"protect.stops", *ALWAYS_SHOWN, *OFTEN_CHOSEN}
    assert all(" # " in line for line in path.read_text().splitlines() if line.startswith(" "))


def test_saving_a_setting_keeps_the_rest_of_the_file_and_explains_a_new_key(tmp_path):
    path = Path(shutil.copy(DEMO, tmp_path))
    save_settings(path, {"prices.user": 2, "select.prune": False, "protect.decisions": ["intent"]})
    old_lines = set(DEMO.read_text().splitlines())
    new_lines = set(path.read_text().splitlines())
    assert len(old_lines - new_lines) == 1
    added = sorted(line.partition("#")[0].strip() for line in new_lines - old_lines)
    assert added == ["decisions: [intent]", "prices:", "prune: false", "user: 2"]
    assert all("#" in line for line in new_lines - old_lines if line.startswith(" "))


@pytest.mark.parametrize("text", ["format: 6\nselect:\n", "format: 6\nselect: {prune: true}", "{format: 6}"])
def test_a_file_as_users_type_it_takes_a_setting(tmp_path, text):
    path = tmp_path / "params.yaml"
    path.write_text(text)
    assert load_params(path) == Params()
    save_settings(path, {"select.new_tokens": 9})
    assert load_params(path) == make_params({"select.new_tokens": 9})


@pytest.mark.parametrize("version", ["7", "0", "true", "six", "[6]"])
def test_an_unknown_format_is_refused(tmp_path, version):
    (tmp_path / "params.yaml").write_text(f"format: {version}")
    with pytest.raises(VocabxError, match="format"):
        load_params(tmp_path / "params.yaml")


def test_the_table_has_every_stage_and_only_real_keys():
    assert {stage.partition("@")[0] for stage in WATCHED} == set(MODULES)
    assert {name for names in WATCHED.values() for name in names} <= {*KEYS, *SECTIONS}


def test_every_key_that_can_change_an_output_is_watched():
    watched = {key for stage in WATCHED for key in watched_keys(stage)}
    assert {key for key in set(KEYS) - watched if not key.startswith("schedule.")} == {"bytes.checkpointing"}


def test_editing_the_private_patterns_reruns_the_stages_that_screen_text(tmp_path):
    patterns = tmp_path / "patterns.txt"
    project = Project(make_params({"protect.patterns_file": str(patterns)}), Layout(tmp_path))
    fingerprints = []
    for name in ("Smith", "Jones"):
        patterns.write_text(name)
        fingerprints.append({stage: fingerprint_of(stage, project) for stage in ("sample", "mine", "select")})
    before, after = fingerprints
    assert [stage for stage in before if before[stage] != after[stage]] == ["mine", "select"]


def test_writing_out_a_default_reruns_nothing():
    for stage in WATCHED:
        assert repr(watched_values(stage, make_params(DEFAULTS))) == repr(watched_values(stage, Params()))
