"""The settings that a new project starts with, sized to its logs, its model and the machine."""

import math
from collections.abc import Mapping

from vocabx.config.params import FROM_LABELS, Params
from vocabx.config.sections.training import Finetune
from vocabx.config.settings import changed
from vocabx.operating.teaching import taught_vocabulary
from vocabx.stages.needs import Machine, Size, heaviest_recipe, needed_bytes

Settings = dict[str, object]

CPU_CHARACTERS = 400_000  # of fine-tuning records: some minutes a side for a 135M model
CPU_WEIGHTS = 200e6  # a larger model is given fewer records
CPU_MIN_RECORDS = 200
CPU_TIMED_REQUESTS = 30
SMALL_WEIGHTS = 500e6  # the default learning rates are for models up to this size
CPU_TAUGHT_FACTOR = 3  # times as many requests are distilled as records are fine-tuned on
TRIAL_REQUESTS = 4000  # fewer are not expected to pass the gate, so a CPU spends one epoch on them
MIN_EXAMPLES = 600  # of distilling; the new embeddings take over a hundred steps to settle
MAX_EPOCHS = 8
# A new language: its tokens have far to go, and the rest of the model should stay where it is.
PLAIN_TEXT: Settings = {
    "select.prune": False,
    "resize.init": "distill",
    "resize.untie": True,
    "finetune.learning_rate": 2e-4,
    "finetune.embedding_rate": 3e-4,
    "finetune.replay_share": 1.0,
}
# About half the tokens; more take longer to learn.
PLAIN_TRIAL: Settings = {"select.new_tokens": 550, "resize.text_tokens": 30_000}
STEP_CHARACTERS = 300  # of plain text, whose records may be whole articles; with little of it, many steps do best
SAVING_MEMORY: tuple[Settings, ...] = (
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
) -> Settings:
    """`sizes` are the records' lengths, and `plain` says that none is a chat. What is `given` stands.

    That is what the user has set and, if the logs and the method suit a teacher, the objective. Without one, a project
    learns from labels.
    """
    # A fixed test file does not grow, and drift is measured on new requests that are held out.
    settings: Settings = {"sample.validation_share": 0.1 if has_test_file else 0.0}
    cpu_records = None if machine.gpus else _affordable_records(sizes, size)
    distills = given.get("finetune.objective") == "distill"
    settings |= _for_distilling(len(sizes), cpu_records, params) if distills else FROM_LABELS
    if cpu_records and params.model.served:
        settings["serve.timed_requests"] = CPU_TIMED_REQUESTS
    elif cpu_records and cpu_records < len(sizes):
        settings |= _for_a_trial(cpu_records)
    if plain and not distills and not params.model.served:
        settings |= _for_plain_text(sizes, params, given, machine)
    for saving in SAVING_MEMORY:
        trial = changed(params, settings | saving | dict(given))
        if needed_bytes(size, heaviest_recipe(trial), machine) <= machine.memory:
            break
    return settings | saving | ({} if distills and params.model.served else _learning_rates(size, trial.finetune))


def _affordable_records(sizes: list[int], size: Size) -> int:
    """How many records a first run can fine-tune on without a GPU, in round hundreds."""
    characters = CPU_CHARACTERS * CPU_WEIGHTS / max(CPU_WEIGHTS, size.weights)
    records = int(characters * len(sizes) / sum(sizes))
    return max(CPU_MIN_RECORDS, round(records, -2))


def _for_distilling(records: int, cpu_records: int | None, params: Params) -> Settings:
    settings: Settings = {**taught_vocabulary(records)}
    taught_records = min(records, CPU_TAUGHT_FACTOR * cpu_records) if cpu_records else records
    if taught_records < records:
        settings["distill.records"] = taught_records
    if cpu_records and taught_records < TRIAL_REQUESTS:
        settings["distill.epochs"] = 1
    if taught_records < MIN_EXAMPLES:
        settings["distill.epochs"] = min(
            max(math.ceil(MIN_EXAMPLES / taught_records), params.distill.epochs), MAX_EPOCHS
        )
    return settings


def _for_a_trial(records: int) -> Settings:
    """The demo's recipe, on as many records as a CPU can afford."""
    return {
        "sample.finetune_records": records,
        "finetune.learning_rate": 5e-4,
        "finetune.embedding_rate": 5e-4,
        "finetune.frozen_share": 0.4,
        "select.new_tokens": 200,
        "select.min_records": min(25, records // 25),
        "serve.timed_requests": CPU_TIMED_REQUESTS,
        "serve.quality_requests": min(1000, records // 2),
    }


def _for_plain_text(sizes: list[int], params: Params, given: Mapping[str, object], machine: Machine) -> Settings:
    settings = PLAIN_TEXT | {"finetune.frozen_share": 0.0}
    if given.get("select.prune") or params.select.method in ("fvt", "adaptivocab"):  # they drop the base's tokens
        settings["finetune.replay_share"] = 0.0
    if machine.gpus:
        return settings
    records_per_step = max(1, round(STEP_CHARACTERS * len(sizes) / sum(sizes)))
    settings["finetune.batch_size"] = min(records_per_step, params.finetune.batch_size)
    settings["select.min_records"] = params.select.min_records
    return settings | PLAIN_TRIAL


def _learning_rates(size: Size, recipe: Finetune) -> Settings:
    """A larger model's weights take smaller steps. An adapter's do not."""
    if size.weights <= SMALL_WEIGHTS:
        return {}
    if recipe.mode == "lora":
        return {"finetune.learning_rate": 2e-4}
    learning_rate = float(f"{max(1e-4 * SMALL_WEIGHTS / size.weights, 1e-5):.1g}")
    return {"finetune.learning_rate": learning_rate, "finetune.embedding_rate": learning_rate}
