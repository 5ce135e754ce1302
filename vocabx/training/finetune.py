"""Fine-tune a model on answers. The order of the examples follows from the seed alone, whatever the vocabulary."""

import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

import torch
from accelerate import PartialState
from torch import nn
from transformers import PreTrainedModel

from vocabx.config.sections.training import Finetune
from vocabx.model.load import is_tied, layers_of, token_tables
from vocabx.training.checkpoint import Checkpoint
from vocabx.training.loop import ParameterGroup, Pass, fit, linear_schedule
from vocabx.training.loss import require_fit, token_losses
from vocabx.training.memory import microbatch_tokens
from vocabx.training.packing import Example, pack_one, share_out
from vocabx.training.trainable import trainable_body, trainable_rows

Batches = list[list[Example]]
Loss = Callable[[PreTrainedModel, Sequence[Example]], torch.Tensor]  # summed over the examples of one pass


class Plan(NamedTuple):
    row_warmup: Batches  # whole records as unlabelled text, on which the new rows train alone
    epochs: Batches


def plan(examples: Sequence[Example], has_new_rows: bool, config: Finetune) -> Plan:
    def batches(ordered: list[Example]) -> Batches:
        return [ordered[start : start + config.batch_size] for start in range(0, len(ordered), config.batch_size)]

    rng = random.Random(config.seed)
    epochs = [batch for _ in range(config.epochs) for batch in batches(rng.sample(examples, len(examples)))]
    warmup = rng.sample(examples, min(config.row_warmup * has_new_rows, len(examples)))
    unlabelled = [Example(example.prompt[:1], [*example.prompt[1:], *example.answer]) for example in warmup]
    return Plan(batches(unlabelled), epochs)


def label_loss(model: PreTrainedModel, examples: Sequence[Example]) -> torch.Tensor:
    return token_losses(model, pack_one(examples)).sum()


def train(
    model: PreTrainedModel,
    examples: Sequence[Example],
    new_ids: Sequence[int],
    config: Finetune,
    checkpoint: Checkpoint | None = None,
    name: str = "fine-tuning",
    loss: Loss = label_loss,
) -> Iterator[float]:
    """Take the steps one by one, yielding each one's loss per answer. The rows of `new_ids` have their own rate."""
    require_fit(model, examples)
    state = PartialState(cpu=model.device.type == "cpu")
    alone = state.num_processes == 1
    warmup, epochs = plan(examples, bool(new_ids), config)
    batches = warmup + epochs

    def weighted_loss(weight: float, microbatch: Sequence[Example]) -> torch.Tensor:
        return weight * loss(model, microbatch)

    def passes_of(step: int) -> list[Pass]:
        batch = batches[step]
        shares = share_out(batch, max_tokens, state.process_index, state.num_processes, in_step=config.sharded is True)
        return [partial(weighted_loss, weight, [batch[index] for index in indices]) for weight, indices in shares]

    def learning_rates(peak: float, during_warmup: float = 0.0) -> list[float]:
        return [during_warmup] * len(warmup) + linear_schedule(peak, len(epochs))

    with ExitStack() as stack:
        body = stack.enter_context(trainable_body(model.train(), config, alone=alone))
        max_tokens = microbatch_tokens(model, config.row_tokens, gradient_checkpointing=config.checkpointing)
        _spare_embedding_gradients(model, config, stack, alone=alone)
        new_rows = stack.enter_context(trainable_rows(model, new_ids)) if new_ids else nn.ParameterList()
        tables = token_tables(model) if config.mode == "full" else []
        row_rates = learning_rates(config.new_row_rate, during_warmup=config.new_row_rate)
        groups = [
            ParameterGroup(body, learning_rates(config.learning_rate)),
            ParameterGroup(tables, learning_rates(config.embedding_rate)),
            *(ParameterGroup([rows], row_rates, config.coupled_rows) for rows in new_rows),
        ]
        advice = "lower finetune.learning_rate"
        yield from fit(name, (model, new_rows), groups, passes_of, advice, config.seed, checkpoint, betas=(0.9, 0.95))


def _spare_embedding_gradients(model: PreTrainedModel, config: Finetune, undo: ExitStack, *, alone: bool) -> None:
    embedding = model.get_input_embeddings()
    if int(config.frozen_share * len(layers_of(model))):  # below frozen layers, only new rows learn
        undo.enter_context(embedding.register_forward_hook(lambda _module, _ids, embedded: embedded.detach()))
    elif is_tied(model) and alone:  # the rows that were read join the head's gradient, with no table of zeros
        embedding.sparse = True
        undo.callback(setattr, embedding, "sparse", False)
