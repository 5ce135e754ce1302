"""The one training loop: AdamW under accelerate, with clipping, checkpoints and progress."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from torch import nn

from vocabx.common.errors import VocabxError
from vocabx.common.progress import tracked
from vocabx.training.checkpoint import Checkpoint
from vocabx.training.coupled import CoupledAdamW
from vocabx.training.sharding import is_sharded, share_and_clip

Pass = Callable[[], torch.Tensor]  # one forward pass, which gives its part of a step's loss


class Group(NamedTuple):
    weights: Sequence[nn.Parameter]
    rates: Sequence[float]  # at each step; at 0 the weights are frozen
    coupled: bool = False


def ramp(peak: float, steps: int, warm_up_share: float = 0.05) -> list[float]:
    """Rates that rise to `peak`, and then fall in a line."""
    rising = max(1, int(warm_up_share * steps))
    return [peak * min((step + 1) / rising, (steps - step) / max(1, steps - rising)) for step in range(steps)]


def fit(
    name: str,
    modules: Sequence[nn.Module],
    groups: Sequence[Group],
    passes_of: Callable[[int], Sequence[Pass]],
    advice: str,
    seed: int = 0,
    checkpoint: Checkpoint | None = None,
    max_norm: float = 1.0,
    decay: float = 0.0,
    **adam: Any,
) -> Iterator[float]:
    """Train the `groups` of weights, which `modules` hold, in 32 bits. Yields each step's loss.

    That loss is the sum over all processes of their `passes_of` the step. `advice` is for one that is not finite.
    """
    whole, weights = _Passes(modules), [weight.requires_grad_() for group in groups for weight in group.weights]
    for module in whole.modules():
        if any(weight.requires_grad for weight in module.parameters(recurse=False)):
            module.float()
    sharing = DistributedDataParallelKwargs(find_unused_parameters=True, broadcast_buffers=False)
    on_cpu = next(whole.parameters()).is_cpu
    accelerator = Accelerator(device_placement=False, mixed_precision="no", cpu=on_cpu, kwargs_handlers=[sharing])
    sharded = any(map(is_sharded, weights))  # a kernel for many weights at once cannot mix those with whole ones
    adam |= {"foreach": False} if sharded else {"fused": True}
    parts = [{"params": group.weights, "coupled": group.coupled} for group in groups]
    optimizer = CoupledAdamW(parts, weight_decay=decay, **adam)
    if checkpoint and sharded:
        checkpoint = checkpoint.of_process(accelerator.process_index)
    losses, steps = checkpoint.restore(weights, optimizer) if checkpoint else [], len(groups[0].rates)
    yield from losses
    if weights and not sharded:
        whole, optimizer = accelerator.prepare(whole, optimizer)
    for step in tracked(range(len(losses), steps), name, steps - len(losses)):
        torch.manual_seed(seed + step)  # so that dropout is the same after a resume
        for settings, group in zip(optimizer.param_groups, groups, strict=True):
            settings["lr"] = group.rates[step]
            for weight in group.weights:
                weight.requires_grad_(settings["lr"] > 0)
        losses.append(_accumulate(accelerator, whole, passes_of(step)))
        if not math.isfinite(losses[-1]):
            raise VocabxError(f"the loss in {name} is no longer finite; {advice}")
        (share_and_clip if sharded else accelerator.clip_grad_norm_)(weights, max_norm)
        optimizer.step()
        optimizer.zero_grad()
        if checkpoint and (sharded or accelerator.is_main_process):
            checkpoint.keep(weights, optimizer, losses)
        yield losses[-1]
    whole.requires_grad_(False)
    if last := losses[-max(1, steps // 10) :]:
        accelerator.print(f"{name}: loss {sum(last) / len(last):.3f} over the last tenth of the steps")


class _Passes(nn.ModuleList):
    """Processes share gradients only for what ran inside the `forward` of the module that accelerate has prepared."""

    def forward(self, run: Pass) -> torch.Tensor:
        return run()


def _accumulate(accelerator: Accelerator, whole: nn.Module, passes: Sequence[Pass]) -> float:
    total = torch.zeros((), device=accelerator.device)
    for number, run in enumerate(passes, start=1):
        with accelerator.no_sync(whole) if number < len(passes) else nullcontext():
            if (loss := whole(run)).requires_grad:
                accelerator.backward(loss * accelerator.num_processes)  # the gradients are averaged over them
        total += loss.detach()
    return float(accelerator.reduce(total, "sum"))
