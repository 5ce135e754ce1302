"""The settings that a new project starts with, sized to its logs, its model and the machine."""

import math
from collections.abc import Mapping

from vocabx.config.params import Params
from vocabx.config.sections.training import Finetune
from vocabx.config.settings import changed
from vocabx.operating.teaching import taught_vocabulary
from vocabx.stages.needs import Machine, Size, heaviest_recipe, needed_bytes

CPU_CHARACTERS = 400_000  # of fine-tuning records: some minutes a side for a 135M model
CPU_WEIGHTS = 200e6  # a larger model is given fewer records
SMALL_WEIGHTS = 500e6  # the default rates are for models up to this size
MIN_STEPS, MAX_EPOCHS = 150, 8  # of distilling; the new rows take over a hundred steps to settle
# A new language: its tokens have far to go, and the rest of the model should stay where it is.
PLAIN_TEXT: dict[str, object] = {"select.prune": False, "resize.init": "distill", "resize.untie": True}
PLAIN_TEXT |= {"finetune.learning_rate": 2e-4, "finetune.embedding_rate": 3e-4, "finetune.replay_share": 1.0}
# About half the tokens; more take longer to learn.
PLAIN_TRIAL: dict[str, object] = {"select.new_tokens": 550, "resize.text_tokens": 30_000}
STEP_CHARACTERS = 300  # of plain text, whose records may be whole articles; with little of it, many steps do best
SAVING_MEMORY: tuple[dict[str, object], ...] = (
    {},
    {"finetune.checkpointing": True},
    {"finetune.mode": "lora"},
    {"finetune.mode": "lora", "finetune.checkpointing": True},
)


def starting_settings(
    sizes: list[int],
    has_test_file: bool,
    params: Params,
    given: Mapping[str, object],
    size: Size,
    machine: Machine,
    plain: bool = False,
) -> dict[str, object]:
    """`sizes` are the records' lengths, and `given` what the user has set, which stands. `plain`: none is a chat."""
    # A fixed test file does not grow, and drift is measured on new requests that are held out.
    settings = {"sample.validation_share": 0.1 * has_test_file} | _for_logs(sizes, params, size, machine)
    if plain and not params.distills and not params.model.served:
        settings |= _for_plain_text(sizes, params, given, machine)
    for saving in SAVING_MEMORY:
        recipe = heaviest_recipe(changed(params, settings | saving | dict(given)))
        if needed_bytes(size, recipe, machine) <= machine.memory:
            break
    return settings | saving | _rates(size, recipe)


def _for_logs(sizes: list[int], params: Params, size: Size, machine: Machine) -> dict[str, object]:
    """Without a GPU, the demo's recipe on as many records as a first run can afford."""
    settings: dict[str, object] = {}
    characters = CPU_CHARACTERS * CPU_WEIGHTS / max(CPU_WEIGHTS, size.weights)
    affordable, on_gpu = max(200, round(int(characters * len(sizes) / sum(sizes)), -2)), machine.gpus
    if params.distills:
        settings |= {**taught_vocabulary(len(sizes)), "resize.init": "ends"}
        if not on_gpu and 2 * affordable < len(sizes):
            settings["distill.records"] = 2 * affordable
        if not on_gpu and affordable < 2 * len(sizes):
            settings["distill.epochs"] = 1
        steps = (len(sizes) if on_gpu else min(len(sizes), 2 * affordable)) / params.distill.batch_size
        if steps * params.distill.epochs < MIN_STEPS:
            settings["distill.epochs"] = min(math.ceil(MIN_STEPS / steps), MAX_EPOCHS)
    if params.model.served:
        return settings | ({} if on_gpu else {"serve.timed_requests": 30})
    if on_gpu or affordable >= len(sizes):
        return settings
    return settings | {
        **{"finetune.learning_rate": 5e-4, "finetune.embedding_rate": 5e-4, "finetune.frozen_share": 0.4},
        "sample.finetune_records": affordable,
        "select.new_tokens": 200,
        "select.min_records": min(25, affordable // 25),
        "serve.timed_requests": 30,
        "serve.quality_requests": min(1000, affordable // 2),
    }


def _for_plain_text(
    sizes: list[int], params: Params, given: Mapping[str, object], machine: Machine
) -> dict[str, object]:
    settings = PLAIN_TEXT | {"finetune.frozen_share": 0.0}
    if given.get("select.prune") or params.select.method in ("fvt", "adaptivocab"):  # they drop the base's tokens
        settings["finetune.replay_share"] = 0.0
    if machine.gpus:
        return settings
    batch = min(max(1, round(STEP_CHARACTERS * len(sizes) / sum(sizes))), params.finetune.batch_size)
    return settings | PLAIN_TRIAL | {"finetune.batch_size": batch, "select.min_records": params.select.min_records}


def _rates(size: Size, recipe: Finetune) -> dict[str, object]:
    """A larger model's own weights take smaller steps. An adapter's do not."""
    if size.weights <= SMALL_WEIGHTS:
        return {}
    if recipe.mode == "lora":
        return {"finetune.learning_rate": 2e-4, "distill.learning_rate": 1e-4}
    scale = SMALL_WEIGHTS / size.weights
    rates = {"finetune.learning_rate": 1e-4, "finetune.embedding_rate": 1e-4, "distill.learning_rate": 7e-5}
    return {name: float(f"{max(rate * scale, 1e-5):.1g}") for name, rate in rates.items()}
