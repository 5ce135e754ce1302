"""Earlier params keep what their user chose and how the logs are read, and otherwise take up today's method."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from tests.formats.frozen import FORMATS, thaw
from vocabx.common.errors import VocabxError
from vocabx.config import migrate
from vocabx.config.migrate import DROPPED, KEPT_DEFAULTS, METHOD_DEFAULTS, RENAMED, SET_BY_INIT, rows_for
from vocabx.config.params import FORMAT
from vocabx.config.settings import (
    DEFAULTS,
    SECTIONS,
    flattened,
    load_params,
    make_params,
    save_settings,
    written_settings,
)

# Each format's defaults, as that format's own code gave them. A format after the first lists only what differs.
CHANGES = json.loads(Path(__file__).with_name("defaults.json").read_bytes())
CHOICES = {
    "protect.copies": False,
    "protect.decisions": ["intent"],
    "prices.system": 0.5,
    "select.new_tokens": 77,
    "resize.init": "mean",
    "finetune.objective": "distill",
    "corpus.part_separator": " ",
    "bytes.b_steps": 3,
    "serve.batch_size": 5,
}


def defaults_of(version):
    return {key: value for earlier in range(1, version + 1) for key, value in CHANGES[str(earlier)].items()}


def write(folder, version, values):
    content = {"format": version}
    for name, value in values.items():
        section, key = name.split(".")
        content.setdefault(section, {})[key] = value
    YAML().dump(content, folder / "params.yaml")
    return folder / "params.yaml"


def values_of(path):
    return flattened(load_params(path), *SECTIONS)


@pytest.mark.parametrize("version", FORMATS)
def test_every_key_that_has_gone_and_every_default_that_has_changed_is_in_a_table(version):
    old = defaults_of(version)
    assert old.keys() - DEFAULTS.keys() <= RENAMED.keys() | DROPPED.keys()
    known = rows_for(version, METHOD_DEFAULTS) | rows_for(version, KEPT_DEFAULTS)
    changed = {key for key in old.keys() - DROPPED.keys() if old[key] != DEFAULTS[RENAMED.get(key, key)]}
    assert changed <= known.keys()
    assert {key: known[key] for key in known.keys() & old.keys()}.items() <= old.items()


def test_the_tables_name_real_keys():
    gone = RENAMED.keys() | DROPPED.keys()
    assert not gone & DEFAULTS.keys()
    assert set(RENAMED.values()) <= DEFAULTS.keys()
    tables = (KEPT_DEFAULTS, METHOD_DEFAULTS, SET_BY_INIT)
    assert {key for table in tables for rows in table.values() for key in rows} <= gone | DEFAULTS.keys()


@pytest.mark.parametrize("written_out", [True, False])
@pytest.mark.parametrize("version", FORMATS)
def test_defaults_become_todays_but_for_how_logs_are_read_and_what_is_learned(version, written_out, tmp_path):
    values = values_of(write(tmp_path, version, defaults_of(version) if written_out else {}))
    kept = {"finetune.objective": "labels", "select.new_tokens": 2000, "resize.init": "distill"}
    reading = {"corpus.turns": "last", "corpus.part_separator": ""} if version == 1 else {}
    assert values == DEFAULTS | rows_for(version, KEPT_DEFAULTS)
    assert (kept | reading).items() <= values.items()
    assert (values["corpus.turns"] == "last") == (version == 1)


@settings(max_examples=6)
@given(st.sampled_from(FORMATS), st.sets(st.sampled_from(sorted(CHOICES))))
def test_a_choice_stays_in_memory_and_on_disk(tmp_path_factory, version, keys):
    chosen = {key: CHOICES[key] for key in keys}
    path = write(tmp_path_factory.mktemp("params"), version, defaults_of(version) | chosen)
    in_memory = values_of(path)
    assert chosen.items() <= in_memory.items()
    save_settings(path, {})
    assert values_of(path) == in_memory
    assert load_params(path).format == FORMAT
    assert defaults_of(version).keys() & DEFAULTS.keys() <= written_settings(path).keys()  # for `dvc exp run -S`


@pytest.mark.parametrize(
    ("version", "wanted"),
    [
        (1, {"corpus.turns": "last", "finetune.objective": "labels", "draft.layers": 1, "bytes.b_steps": 3}),
        (2, {"finetune.objective": "labels", "protect.patterns": ["Ticket"], "protect.copies": "values"}),
        (3, {"finetune.objective": "distill", "corpus.turns": "last", "resize.row_multiple": 64}),
        (4, {"finetune.objective": "labels", "mine.kinds": ["words", "lines", "phrases", "structures"]}),
        (5, {"model.served": True, "corpus.unanswered": True, "select.new_tokens": 12}),
    ],
)
def test_the_frozen_projects_keep_their_settings(version, wanted, tmp_path):
    values = values_of(thaw(version, tmp_path) / "params.yaml")
    assert {key: values[key] for key in wanted} == wanted


def test_a_value_is_a_choice_once_it_is_no_longer_the_default(tmp_path):
    assert load_params(write(tmp_path, 4, {"protect.copies": True})).protect.copies == "values"
    assert load_params(write(tmp_path, 5, {"protect.copies": True})).protect.copies is True


def test_a_setting_that_equals_an_old_default_is_not_taken_for_one(tmp_path, capsys):
    path = write(tmp_path, 4, defaults_of(4))
    assert load_params(path, {"protect.copies": True}).protect.copies is True
    save_settings(path, {"protect.copies": True})
    assert load_params(path).protect.copies is True
    assert 'protect.decisions is now "scores"; "auto" was the default' in capsys.readouterr().out


def test_a_file_without_a_format_has_the_first(tmp_path):
    (tmp_path / "params.yaml").write_text("{}")
    assert load_params(tmp_path / "params.yaml").corpus.turns == "last"
    save_settings(tmp_path / "params.yaml", {"select.prune": False})
    assert load_params(tmp_path / "params.yaml").corpus.turns == "last"


def test_a_renamed_key_takes_its_value_along(tmp_path, capsys):
    path = write(tmp_path, 5, {"select.recut_cost": 2.0})
    save_settings(path, {})
    assert "select.recut_cost is now called estimate.recut_cost" in capsys.readouterr().out
    assert load_params(path).estimate.recut_cost == 2


@pytest.mark.parametrize(("value", "is_told"), [(False, True), (True, False)])
def test_a_user_is_told_of_a_dropped_key_only_if_they_chose_its_value(tmp_path, capsys, value, is_told):
    save_settings(write(tmp_path, 5, {"mine.lines": value}), {})
    assert ("mine.lines, which was" in capsys.readouterr().out) == is_told


def test_what_init_set_for_distilling_follows_the_default():
    written = {"resize.init": "ends", "finetune.objective": "distill"}
    later = DEFAULTS | {"resize.init": "mean"}
    assert migrate.migrate(5, written, later).settings["resize.init"] == "mean"
    assert migrate.migrate(5, written | {"finetune.objective": "labels"}, later).settings["resize.init"] == "ends"


@pytest.mark.parametrize(("key", "successor"), [*RENAMED.items(), *DROPPED.items()])
def test_setting_a_key_that_has_gone_names_its_successor(key, successor):
    with pytest.raises(VocabxError) as error:
        make_params({key: 1})
    assert successor in str(error.value)


def test_a_file_of_todays_format_may_not_hold_one(tmp_path):
    with pytest.raises(VocabxError, match=r"mine\.words is gone: .* mine\.kinds"):
        load_params(write(tmp_path, FORMAT, {"mine.words": False}))
