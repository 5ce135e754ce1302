"""Fine-tune a model on answers. The order of the examples follows from the seed alone, whatever the vocabulary.

Under `accelerate launch`, each process takes its part of every batch, and the gradients are summed.
"""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import torch
from accelerate import PartialState
from accelerate.utils import reduce
from transformers import PreTrainedModel

from vocabx.common.errors import VocabxError
from vocabx.config.params import Finetune
from vocabx.model.load import attention_span
from vocabx.training.checkpoint import Checkpoint
from vocabx.training.loss import answer_loss, require_fit
from vocabx.training.packing import Example, Row, pack
from vocabx.training.trainable import Trainable, trainable

WARM_UP_SHARE = 0.05
MAX_GRADIENT_NORM = 1.0

Loss = Callable[[PreTrainedModel, Row], torch.Tensor]


class Step(NamedTuple):
    batch: list[Example]
    rate: float  # as a share of the peak
    rows_only: bool


def plan(examples: Sequence[Example], has_new_rows: bool, recipe: Finetune) -> list[Step]:
    """The row warm-up, which reads whole records as unlabelled text, and then the epochs."""
    shuffler, size = random.Random(recipe.seed), recipe.batch_size
    epochs = [shuffler.sample(examples, len(examples)) for _ in range(recipe.epochs)]
    batches = [epoch[start : start + size] for epoch in epochs for start in range(0, len(epoch), size)]
    rising = max(1, int(WARM_UP_SHARE * len(batches)))
    falling = max(1, len(batches) - rising)
    steps = [Step(b, min((n + 1) / rising, (len(batches) - n) / falling), False) for n, b in enumerate(batches)]
    warming = shuffler.sample(examples, min(recipe.row_warmup * has_new_rows, len(examples)))
    texts = [Example(e.prompt[:1], [*e.prompt[1:], *e.answer]) for e in warming]
    return [Step(texts[start : start + size], 1.0, True) for start in range(0, len(texts), size)] + steps


def train(
    model: PreTrainedModel,
    examples: Sequence[Example],
    new_ids: Sequence[int],
    recipe: Finetune,
    checkpoint: Checkpoint | None = None,
    loss_of: Loss = answer_loss,
) -> Iterator[float]:
    """Take the steps one by one, yielding each one's loss per answer. `new_ids` are the tokens that the base lacks."""
    require_fit(model, examples)
    torch.manual_seed(recipe.seed)
    processes = PartialState(cpu=model.device.type == "cpu")
    row_tokens = min(recipe.row_tokens, attention_span(model))
    with trainable(model.train(), new_ids, recipe) as chosen:
        groups = [{"params": chosen.body}, {"params": chosen.tables}]
        optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.95), weight_decay=0.0, fused=True)
        losses = checkpoint.restore(chosen.weights, optimizer) if checkpoint else []
        yield from losses
        for batch, rate, rows_only in plan(examples, bool(new_ids), recipe)[len(losses) :]:
            torch.manual_seed(recipe.seed + len(losses))  # so that dropout is the same after a resume
            for weight in chosen.body:
                weight.requires_grad_(not rows_only)
            total = torch.zeros((), device=model.device)
            for row in pack(batch[processes.process_index :: processes.num_processes], row_tokens):
                loss = loss_of(model, row) / len(batch)
                if loss.requires_grad:
                    loss.backward()
                total += loss.detach()
            if processes.num_processes > 1:
                total = reduce(total, "sum")
                for weight in filter(lambda weight: weight.requires_grad, chosen.weights):
                    weight.grad = reduce(torch.zeros_like(weight) if weight.grad is None else weight.grad, "sum")
            losses.append(total.item())
            if not math.isfinite(losses[-1]):
                raise VocabxError("the fine-tuning loss is no longer finite; lower finetune.learning_rate")
            _update(optimizer, chosen, rate, rows_only, recipe)
            if checkpoint and processes.is_main_process:
                checkpoint.keep(chosen.weights, optimizer, losses)
            yield losses[-1]


def _update(
    optimizer: torch.optim.Optimizer, chosen: Trainable, rate: float, rows_only: bool, recipe: Finetune
) -> None:
    for table in chosen.tables if rows_only else ():
        if table.grad is not None:
            table.grad = torch.zeros_like(table).index_copy_(0, chosen.new_rows, table.grad[chosen.new_rows])
    for group, peak in zip(optimizer.param_groups, (recipe.learning_rate, recipe.embedding_rate), strict=True):
        group["lr"] = rate * peak
    # The fused optimizer divides by `grad_scale` as it goes, which saves clipping a pass over the gradients.
    norm = torch.nn.utils.get_total_norm([p.grad for p in chosen.weights if p.grad is not None])
    vars(optimizer)["grad_scale"] = (norm / MAX_GRADIENT_NORM).clamp(min=1)
    with _longer_step(chosen.tables, chosen.new_rows, recipe.new_row_rate / recipe.embedding_rate):
        optimizer.step()
    optimizer.zero_grad()


@contextmanager
def _longer_step(tables: Sequence[torch.Tensor], rows: torch.Tensor, factor: float) -> Iterator[None]:
    """Stretch what the block does to these rows: an optimizer has one rate for a whole table."""
    before = [table.data[rows] for table in tables]
    yield
    for table, old in zip(tables, before, strict=True):
        table.data[rows] = old.lerp(table.data[rows], factor)
