"""A new project's recipe fits its model and its machine."""

import json
import re

import pytest

from tests import tiny
from vocabx.config.params import Params
from vocabx.config.settings import changed, load_params, make_params, write_params, written_settings
from vocabx.operating.sizing import starting_settings
from vocabx.stages.needs import GB, Logs, Machine, Size, memory_warning, seconds_by_stage, shards_for
from vocabx.tokenizer.base import Base

SMALL, FOUR_BILLION = Size(30, 576, 106_000_000, 28_000_000), Size(36, 2560, 3_633_000_000, 389_000_000)


def recipe_for(size, machine, records=50, **given):
    params = make_params(given)
    return changed(params, starting_settings([300] * records, False, params, given, size, machine) | given).finetune


def test_the_size_is_read_from_the_config_alone(tmp_path):
    config = json.loads((tiny.write_model("smollm2", tmp_path) / "config.json").read_text())
    (tmp_path / "model.safetensors").unlink()
    layer = 64 * (2 * 64 + 2 * 32 + 3 * 128 + 2)
    assert Size.of(Base(str(tmp_path))) == Size(2, 64, 2 * layer, 64 * config["vocab_size"])


@pytest.mark.parametrize("records", [50, 50_000])
@pytest.mark.parametrize(
    ("size", "machine", "mode", "rate", "shards"),
    [
        (SMALL, Machine(1, 24 * GB, 2), "full", 3e-4, 1),
        (FOUR_BILLION, Machine(1, 24 * GB, 2), "lora", 2e-4, 1),
        (FOUR_BILLION, Machine(1, 80 * GB, 2), "full", 1e-5, 1),
        (FOUR_BILLION, Machine(4, 40 * GB, 2), "full", 1e-5, 4),
        (FOUR_BILLION, Machine(4, 141 * GB, 2), "full", 1e-5, 1),
    ],
)
def test_the_recipe_fits(size, machine, mode, rate, shards, records):
    recipe = recipe_for(size, machine, records)
    assert (recipe.mode, recipe.learning_rate, shards_for(size, recipe, machine)) == (mode, rate, shards)
    assert memory_warning(size, recipe, machine) is None


@pytest.mark.parametrize(
    ("given", "replayed"),
    [({}, 1), ({"select.prune": True}, 0), ({"select.method": "fvt"}, 0), ({"model.served": True}, 0)],
)
def test_plain_text_keeps_the_old_language_unless_its_tokens_go(given, replayed):
    params = make_params(given)
    settings = starting_settings([3000] * 300, False, params, given, SMALL, Machine(0, 16 * GB, 4), plain=True)
    assert changed(params, settings | given).finetune.replay_share == replayed


@pytest.mark.parametrize(("records", "epochs"), [(50, 8), (200, 3), (400, 2), (600, 1)])
def test_a_small_log_is_distilled_in_more_passes(records, epochs):
    given = {"finetune.objective": "distill"}
    params = make_params(given)
    settings = starting_settings([300] * records, False, params, given, SMALL, Machine(0, 16 * GB, 4))
    assert changed(params, settings).distill.epochs == epochs


@pytest.mark.parametrize("machine", [Machine(0, 8 * GB, 4), Machine(1, 24 * GB, 2)])
@pytest.mark.parametrize("size", [SMALL, FOUR_BILLION])
@pytest.mark.parametrize("kind", ["served", "base", "labels", "plain"])
def test_a_new_project_has_at_most_25_keys(tmp_path, kind, size, machine):
    given = {"finetune.objective": "distill"} if kind in ("served", "base") else {}
    given |= {"model.served": True, "corpus.unanswered": True} if kind == "served" else {}
    settings = starting_settings([900] * 50_000, True, make_params(given), given, size, machine, plain=kind == "plain")
    settings |= given | {"schedule.source": "/logs"}
    write_params(tmp_path / "params.yaml", "Ours.", settings)
    assert len(["format", *written_settings(tmp_path / "params.yaml")]) <= 25
    assert load_params(tmp_path / "params.yaml") == make_params(settings)


def test_init_only_sizes_a_project_that_distils():
    given = {"finetune.objective": "distill"}
    settings = starting_settings([300] * 600, False, Params(), given, SMALL, Machine(1, 24 * GB, 2))
    assert make_params(settings | given) == Params()


def test_a_users_own_mode_stands_with_a_warning():
    machine = Machine(1, 24 * GB, 2)
    recipe = recipe_for(FOUR_BILLION, machine, **{"finetune.mode": "full"})
    assert (recipe.mode, recipe.learning_rate) == ("full", 1e-5)
    assert "GB, of 24" in memory_warning(FOUR_BILLION, recipe, machine)


def test_a_served_model_takes_no_time_to_fine_tune():
    params = make_params({"model.served": True, "finetune.objective": "distill"})
    seconds = seconds_by_stage(params, SMALL, Logs(1000, 100, 40, 40))
    assert [stage_seconds > 0 for stage_seconds in seconds.values()] == [False, True, True, True]


def test_a_run_says_where_it_stands(first_run):
    said = first_run[1].stderr
    assert re.findall(r"Stage (\d+) of 13", said) == [str(number) for number in range(1, 14)]
    assert re.search(r"serve-benchmark; about \d+ min left", said)
