"""Fine-tune a model on answers. The order of the examples follows from the seed alone, whatever the vocabulary."""

import random
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import torch
from accelerate import PartialState
from transformers import PreTrainedModel

from vocabx.config.sections.training import Finetune
from vocabx.model.load import attention_span
from vocabx.training.checkpoint import Checkpoint
from vocabx.training.loop import Group, Pass, fit, ramp
from vocabx.training.loss import require_fit, token_losses
from vocabx.training.packing import Example, Row, pack
from vocabx.training.trainable import trainable

Batches = list[list[Example]]
DISTILLING = "distilling"


def plan(examples: Sequence[Example], has_new_rows: bool, recipe: Finetune) -> tuple[Batches, Batches]:
    """The row warm-up, which reads whole records as unlabelled text; and the epochs."""

    def batches(some: list[Example]) -> Batches:
        return [some[start : start + recipe.batch_size] for start in range(0, len(some), recipe.batch_size)]

    shuffler = random.Random(recipe.seed)
    epochs = [batch for _ in range(recipe.epochs) for batch in batches(shuffler.sample(examples, len(examples)))]
    warming = shuffler.sample(examples, min(recipe.row_warmup * has_new_rows, len(examples)))
    return batches([Example(e.prompt[:1], [*e.prompt[1:], *e.answer]) for e in warming]), epochs


def train(
    model: PreTrainedModel,
    examples: Sequence[Example],
    new_ids: Sequence[int],
    recipe: Finetune,
    checkpoint: Checkpoint | None = None,
    name: str = "fine-tuning",
    losses: Callable[[PreTrainedModel, Row], torch.Tensor] = token_losses,
    head_rate: float | None = None,
) -> Iterator[float]:
    """Take the steps one by one, yielding each one's loss per answer.

    The rows of `new_ids` have their own rate, and in the head that is `head_rate`, if given.
    """
    require_fit(model, examples)
    processes, row_tokens = PartialState(cpu=model.device.type == "cpu"), min(recipe.row_tokens, attention_span(model))
    warming, epochs = plan(examples, bool(new_ids), recipe)
    batches = warming + epochs

    def passes_of(step: int) -> list[Pass]:
        batch, count = batches[step], processes.num_processes
        rows = [list(pack(batch[first::count], row_tokens)) for first in range(min(count, len(batch)))]
        own = rows[processes.process_index] if processes.process_index < len(rows) else []
        # Each process joins in sharing the gradients and, if layers are sharded, in every pass, even with no work.
        idle = [rows[0][0]] * ((max(map(len, rows)) if recipe.sharded is True else 1) - len(own))
        shares = [*((1 / len(batch), row) for row in own), *((0.0, row) for row in idle)]
        return [partial(lambda share, row: share * losses(model, row).sum(), *pair) for pair in shares]

    with trainable(model.train(), new_ids, recipe, alone=processes.num_processes == 1) as (body, tables, new_rows):
        groups = [
            Group(body, [0.0] * len(warming) + ramp(recipe.learning_rate, len(epochs))),
            Group(tables, [0.0] * len(warming) + ramp(recipe.embedding_rate, len(epochs))),
        ]
        for rows in new_rows:
            rate = head_rate if head_rate and rows is new_rows[-1] else recipe.new_row_rate
            groups.append(Group([rows], [rate] * len(warming) + ramp(rate, len(epochs)), recipe.coupled_rows))
        advice, betas = f"lower {'distill' if name == DISTILLING else 'finetune'}.learning_rate", (0.9, 0.95)
        yield from fit(name, (model, new_rows), groups, passes_of, advice, recipe.seed, checkpoint, betas=betas)
