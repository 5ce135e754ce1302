"""What a run will take of a machine. These are rough predictions, from the model's size and the logs' length."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple, Self

import psutil
import torch
from transformers import CONFIG_MAPPING

from vocabx.common.progress import duration
from vocabx.config.layout import ADAPTED, CONTROL
from vocabx.corpus.conversation import Conversation
from vocabx.corpus.encoding import encode
from vocabx.model.classes import require_loadable
from vocabx.model.load import best_device, has_fast_bfloat16, layers_of, mixed_precision, token_tables
from vocabx.tokenizer.base import Base
from vocabx.training.body import BodyConfig
from vocabx.training.memory import ACTIVATION_BYTES, TRAINED_BYTES

if TYPE_CHECKING:
    from vocabx.config.params import Params

SAMPLED_RECORDS = 200
UNKNOWN_ANSWER_TOKENS = 50
GB = 1e9
MIN_ROW_TOKENS = 512  # in one pass; training takes more only where there is room
SPARE_BYTES = 1.5 * GB  # for the libraries
STORED_COPIES = 6  # three models, each also in DVC's cache
# The shares of the machine's best arithmetic that training, batched answering and single requests reach.
TRAINING_SHARE, ANSWERING_SHARE, SINGLE_SHARE = 0.5, 0.4, 0.04
MIN_STEP_SECONDS = 4e-4  # a layer, however fast the device


class Logs(NamedTuple):
    records: int  # for training
    held_out: int
    prompt_tokens: float
    answer_tokens: float

    @classmethod
    def of(cls, base: Base, some: Sequence[Conversation], records: int, held_out: int) -> Self:
        encoded = encode(base.tokenizer, base.chat, some)
        answered = any(conversation.answer for conversation in some)
        answer_tokens = fmean(len(example.answer) for example in encoded) if answered else UNKNOWN_ANSWER_TOKENS
        return cls(records, held_out, fmean(len(example.prompt) for example in encoded), answer_tokens)


@dataclass(frozen=True)
class Size:
    layers: int = 0
    width: int = 1
    body: int = 0  # weights
    table: int = 0  # of one token table
    idle: int = 0  # weights that take memory but no arithmetic: other towers, and an embedding for each layer

    @classmethod
    def of(cls, base: Base) -> Self:
        """A tokenizer alone has none."""
        if base.config.get("model_type") not in CONFIG_MAPPING:
            return cls()
        model = require_loadable(base.folder, base.name)
        layers = layers_of(model)
        embedding = model.get_input_embeddings().weight
        body = sum(weight.numel() for weight in layers.parameters())
        counted = {*layers.parameters(), *token_tables(model)}
        idle = sum(weight.numel() for weight in model.parameters() if weight.ndim > 1 and weight not in counted)
        return cls(len(layers), embedding.shape[1], body, embedding.numel(), idle)

    @property
    def weights(self) -> int:
        return self.body + self.table


class Machine(NamedTuple):
    gpus: int
    memory: float  # bytes of one GPU, or else of the machine
    weight_bytes: int  # of a weight that does not train

    @classmethod
    def here(cls) -> Self:
        gpus = torch.cuda.device_count()
        memory = torch.cuda.get_device_properties(0).total_memory if gpus else psutil.virtual_memory().total
        return cls(gpus, memory, 2 if has_fast_bfloat16(best_device()) else 4)


def heaviest_recipe(params: "Params") -> BodyConfig:
    """Of the models that train."""
    if params.distills and (params.model.served or params.student.mode == "full"):
        return params.student
    return params.finetune


def training_bytes(size: Size, recipe: BodyConfig, machine: Machine, shards: int = 1) -> float:
    """On each device, with an untied head."""
    trained = size.body * (1 - recipe.frozen_share)
    if recipe.mode == "full":
        held = TRAINED_BYTES * (trained / shards + 2 * size.table) + machine.weight_bytes * (size.body - trained)
    else:
        adapter = (recipe.mode == "lora") * trained * 2 * recipe.lora_rank / size.width
        held = machine.weight_bytes * (size.body + 2 * size.table) + TRAINED_BYTES * adapter
    held += machine.weight_bytes * size.idle
    layers = 2 if recipe.checkpointing else size.layers
    return SPARE_BYTES + held + ACTIVATION_BYTES * (recipe.row_tokens or MIN_ROW_TOKENS) * layers * size.width


def shards_for(size: Size, recipe: BodyConfig, machine: Machine) -> int:
    wanted = training_bytes(size, recipe, machine) > machine.memory if recipe.sharded == "auto" else recipe.sharded
    return max(1, machine.gpus, int(os.environ.get("WORLD_SIZE", 1))) if wanted and recipe.mode == "full" else 1


def needed_bytes(size: Size, recipe: BodyConfig, machine: Machine) -> float:
    """On each device, sharded as the recipe would be."""
    return training_bytes(size, recipe, machine, shards_for(size, recipe, machine))


def memory_warning(size: Size, recipe: BodyConfig, machine: Machine) -> str | None:
    needed = needed_bytes(size, recipe, machine)
    if needed <= machine.memory:
        return None
    return (
        f"training is predicted to need {needed / GB:.0f} GB, of {machine.memory / GB:.0f}; set finetune.mode and "
        "distill.mode to lora and finetune.checkpointing to true, or use a larger machine"
    )


def seconds_by_stage(params: "Params", size: Size, logs: Logs) -> dict[str, float]:
    """Of the stages that run the model, in their order. New tokens are not counted on to save any time."""
    tokens = logs.prompt_tokens + logs.answer_tokens
    options = params.distill
    serve = params.serve
    read = tokens * 2 * size.weights / arithmetic_speed()  # one record, forwards
    labelled = min(params.sample.finetune_records or logs.records, logs.records) * (not params.model.served)
    taught = min(options.records or logs.records, logs.records)
    passes = params.finetune.epochs * (1 + params.finetune.replay_share)
    tuning = labelled * passes * read * (3 - params.finetune.frozen_share) / TRAINING_SHARE
    single = max(read / SINGLE_SHARE, logs.answer_tokens * size.layers * MIN_STEP_SECONDS) / serve.concurrency
    seconds = {f"fine-tune {CONTROL}": tuning}
    # The teacher's pass, and the student's two, or three if all its weights train.
    distilling = taught * options.epochs * read * (4 if options.mode == "full" else 3) / TRAINING_SHARE
    if params.distills:
        seconds["teach"] = taught * read / ANSWERING_SHARE
    seconds[f"fine-tune {ADAPTED}"] = distilling if params.distills else tuning
    scored, timed = (min(count, logs.held_out) for count in (serve.quality_requests, serve.timed_requests))
    return seconds | {"serve-benchmark": 2.5 * scored * read / ANSWERING_SHARE + 2 * timed * single}


@cache
def arithmetic_speed() -> float:
    """Operations a second, in a product of matrices."""
    device = best_device()
    side = 4096 if device.type == "cuda" else 768
    matrix = torch.ones(side, side, device=device)
    seconds = []
    with mixed_precision(device):
        for _ in range(4):
            started = time.perf_counter()
            (matrix @ matrix)[0, 0].item()  # waits for the device
            seconds.append(time.perf_counter() - started)
    return 2 * side**3 / min(seconds)


def described(params: "Params", size: Size, logs: Logs, machine: Machine) -> str:
    memory = needed_bytes(size, heaviest_recipe(params), machine)
    disk = STORED_COPIES * 2 * (size.weights + size.table + size.idle)
    return (
        f"A run is predicted to take about {duration(sum(seconds_by_stage(params, size, logs).values()))}, "
        f"{memory / GB:.1f} GB of {'each GPU' if machine.gpus else 'the machine'}'s {machine.memory / GB:.0f}, and "
        f"{disk / GB:.1f} GB of disk, which `dvc gc --workspace` keeps from growing."
    )
