"""Fine-tune a model on answers. The order of the examples follows from the seed alone, whatever the vocabulary."""

import math
import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from transformers import PreTrainedModel

from vocabx.errors import VocabxError
from vocabx.model.loading import attention_span, has_fast_bfloat16
from vocabx.model.packing import Example, Row, pack
from vocabx.params import Finetune

WARM_UP_SHARE = 0.05
MAX_GRADIENT_NORM = 1.0


def step_count(examples: int, recipe: Finetune) -> int:
    return recipe.epochs * math.ceil(examples / recipe.batch_size)


def train(
    model: PreTrainedModel, examples: Sequence[Example], new_ids: Sequence[int], recipe: Finetune
) -> Iterator[float]:
    """Take the steps one by one, yielding each one's loss per answer. `new_ids` are the tokens that the base lacks."""
    _require_fit(model, examples)
    torch.manual_seed(recipe.seed)
    layers = model.get_decoder().layers
    frozen = layers[: int(recipe.frozen_share * len(layers))]
    frozen.requires_grad_(False)
    embedding = model.get_input_embeddings()
    tables = list(dict.fromkeys((embedding.weight, model.get_output_embeddings().weight)))
    body = [p for p in model.parameters() if p.requires_grad and all(p is not table for table in tables)]
    groups = [{"params": body, "lr": recipe.learning_rate}, {"params": tables, "lr": recipe.embedding_rate}]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.95), weight_decay=0.0, fused=True)
    steps = step_count(len(examples), recipe)
    warm_up = max(1, int(WARM_UP_SHARE * steps))
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / warm_up, (steps - step) / max(1, steps - warm_up))
    )
    if len(frozen):
        embedding.register_forward_hook(lambda _module, inputs, output: _only_new_learn(inputs[0], output, new_ids))
    row_tokens = min(recipe.row_tokens, attention_span(model))
    for batch in _batches(examples, recipe):
        total = 0.0
        for row in pack(batch, row_tokens):
            loss = answer_loss(model, row) / len(batch)
            loss.backward()
            total += loss.item()
        if not math.isfinite(total):
            raise VocabxError("the fine-tuning loss is no longer finite; lower finetune.learning_rate")
        torch.nn.utils.clip_grad_norm_(body + tables, MAX_GRADIENT_NORM)
        with _longer_step(tables, new_ids, recipe.new_row_rate / recipe.embedding_rate):
            optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        yield total


def answer_loss(model: PreTrainedModel, row: Row) -> torch.Tensor:
    """The summed loss of the row's answers. Logits are computed for answer tokens only."""
    device = model.device
    with torch.autocast(device.type, torch.bfloat16, enabled=has_fast_bfloat16(device)):
        logits = model(
            row.ids.to(device),
            position_ids=row.positions.to(device),
            attention_mask=None if row.visible is None else row.visible.to(device),
            logits_to_keep=row.predicting.to(device),
            use_cache=False,
        ).logits[0]
    return torch.nn.functional.cross_entropy(logits.float(), row.targets.to(device), reduction="sum")


def _only_new_learn(ids: torch.Tensor, embedded: torch.Tensor, new_ids: Sequence[int]) -> torch.Tensor:
    """Below frozen layers only new rows learn, so text without them needs no gradient through those layers."""
    new = torch.isin(ids, ids.new_tensor(new_ids))
    return torch.where(new[..., None], embedded, embedded.detach()) if new.any() else embedded.detach()


@contextmanager
def _longer_step(tables: Sequence[torch.Tensor], ids: Sequence[int], factor: float) -> Iterator[None]:
    """Stretch what the block does to these rows: an optimizer has one rate for a whole table."""
    rows = torch.tensor(ids, dtype=torch.long, device=tables[0].device)
    before = [table.data[rows] for table in tables]
    yield
    for table, old in zip(tables, before, strict=True):
        table.data[rows] = old.lerp(table.data[rows], factor)


def _require_fit(model: PreTrainedModel, examples: Sequence[Example]) -> None:
    limit = model.config.get_text_config().max_position_embeddings
    if too_long := [size for example in examples if (size := len(example.prompt) + len(example.answer)) > limit]:
        raise VocabxError(
            f"{len(too_long)} training records are longer than the model's {limit} positions (up to {max(too_long)} "
            "tokens); remove or shorten them"
        )


def _batches(examples: Sequence[Example], recipe: Finetune) -> Iterator[list[Example]]:
    shuffler = random.Random(recipe.seed)
    for _ in range(recipe.epochs):
        order = shuffler.sample(range(len(examples)), len(examples))
        for start in range(0, len(order), recipe.batch_size):
            yield [examples[number] for number in order[start : start + recipe.batch_size]]
