"""The training loop that all byte stages share."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch

from vocabx.bytelevel.symbols import Batch, Text, grouped, shuffled
from vocabx.common.errors import VocabxError
from vocabx.common.progress import tracked
from vocabx.config.params import Bytes
from vocabx.model.load import mixed_precision
from vocabx.training.checkpoint import Checkpoint

WARM_UP_SHARE = 0.05
MAX_GRADIENT_NORM = 1.0


class Step(NamedTuple):
    texts: Sequence[Text]
    known: bool  # whether they are in the language that the base knows


class Group(NamedTuple):
    weights: Sequence[torch.nn.Parameter]
    rate: float  # at its peak


def plan(new: Sequence[Text], known: Sequence[Text], share: float, steps: int, options: Bytes, name: str) -> list[Step]:
    """`share` of the steps, spread evenly, are on the `new` texts. They stop at `max_epochs` of the main corpus."""
    epoch = len(grouped(new if share else known, options.batch_bytes)) / (share or 1)
    steps = min(steps, math.ceil(options.max_epochs * epoch))
    streams = [shuffled(texts, options.batch_bytes, f"{options.seed} {name}") for texts in (new, known)]
    turns = (math.ceil((step + 1) * share) == math.ceil(step * share) for step in range(steps))
    return [Step(next(streams[is_known]), is_known) for is_known in turns]


def fit(
    name: str,
    groups: Sequence[Group],
    steps: Sequence[Step],
    loss_of: Callable[[Batch, int], torch.Tensor],
    checkpoint: Checkpoint | None = None,
) -> None:
    """Only the weights in `groups` change. `loss_of` takes a batch and the number of its step."""
    weights = [weight for group in groups for weight in group.weights]
    for weight in weights:
        weight.requires_grad_().data = weight.data.float()
    own = [{"params": group.weights} for group in groups]
    optimizer = torch.optim.AdamW(own, betas=(0.9, 0.99), weight_decay=0.0, fused=True)
    losses, device = checkpoint.restore(weights, optimizer) if checkpoint else [], weights[0].device
    for step in tracked(range(len(losses), len(steps)), f"training {name}", len(steps) - len(losses)):
        torch.manual_seed(step)  # so that dropout is the same after a resume
        with mixed_precision(device):
            loss = loss_of(Batch.of(steps[step].texts, device), step)
        if not loss.isfinite():
            raise VocabxError(f"the loss of {name} is no longer finite; lower bytes.learning_rate and bytes.body_rate")
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights, MAX_GRADIENT_NORM)
        for settings, group in zip(optimizer.param_groups, groups, strict=True):
            settings["lr"] = group.rate * min((step + 1) / (WARM_UP_SHARE * len(steps)), 1 - step / len(steps))
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
        if checkpoint:
            checkpoint.keep(weights, optimizer, losses)
    for weight in weights:
        weight.requires_grad_(False)
