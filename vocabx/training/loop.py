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


class ParameterGroup(NamedTuple):
    weights: Sequence[nn.Parameter]
    learning_rates: Sequence[float]  # at each step; at 0 the weights are frozen
    coupled: bool = False


def linear_schedule(peak: float, steps: int, warm_up_share: float = 0.05) -> list[float]:
    """Learning rates that rise to `peak`, and then fall in a line. None is 0, which would freeze the weights."""
    rising = max(1, int(warm_up_share * steps))
    return [peak * min((step + 1) / rising, (steps - step) / max(1, steps - rising)) for step in range(steps)]


def fit(
    name: str,
    modules: Sequence[nn.Module],
    groups: Sequence[ParameterGroup],
    passes_of: Callable[[int], Sequence[Pass]],
    advice: str,
    seed: int = 0,
    checkpoint: Checkpoint | None = None,
    max_norm: float = 1.0,
    decay: float = 0.0,
    **adam: Any,
) -> Iterator[float]:
    """Train the `groups` of weights, which `modules` hold, in 32 bits. Yields each step's loss, also of resumed ones.

    That loss is the sum over all processes of their `passes_of` the step. `advice` is for one that is not finite.
    """
    container = _Passes(modules)
    weights = [weight.requires_grad_() for group in groups for weight in group.weights]
    for module in container.modules():
        if any(weight.requires_grad for weight in module.parameters(recurse=False)):
            module.float()
    ddp_options = DistributedDataParallelKwargs(find_unused_parameters=True, broadcast_buffers=False)
    on_cpu = next(container.parameters()).is_cpu
    accelerator = Accelerator(device_placement=False, mixed_precision="no", cpu=on_cpu, kwargs_handlers=[ddp_options])
    sharded = any(map(is_sharded, weights))
    adam |= {"foreach": False} if sharded else {"fused": True}  # one kernel cannot mix sharded weights with whole ones
    param_groups = [{"params": group.weights, "coupled": group.coupled} for group in groups]
    optimizer = CoupledAdamW(param_groups, weight_decay=decay, **adam)
    if checkpoint and sharded:
        checkpoint = checkpoint.of_process(accelerator.process_index)
    losses = checkpoint.load(weights, optimizer) if checkpoint else []
    yield from losses
    if weights and not sharded:
        container, optimizer = accelerator.prepare(container, optimizer)
    steps = len(groups[0].learning_rates)
    for step in tracked(range(len(losses), steps), name, steps - len(losses)):
        torch.manual_seed(seed + step)  # so that dropout is the same after a resume
        for param_group, group in zip(optimizer.param_groups, groups, strict=True):
            param_group["lr"] = group.learning_rates[step]
            for weight in group.weights:
                weight.requires_grad_(param_group["lr"] > 0)
        loss = _accumulate(accelerator, container, passes_of(step))
        (share_and_clip if sharded else accelerator.clip_grad_norm_)(weights, max_norm)
        optimizer.step()
        optimizer.zero_grad()
        losses.append(float(loss))  # the one wait for the device, once the whole step is queued
        if not math.isfinite(losses[-1]):
            raise VocabxError(f"the loss in {name} is no longer finite; {advice}")
        if checkpoint and (sharded or accelerator.is_main_process):
            checkpoint.save_if_due(weights, optimizer, losses)
        yield losses[-1]
    container.requires_grad_(False)
    last_losses = losses[-max(1, steps // 10) :]
    if last_losses:
        accelerator.print(f"{name}: loss {sum(last_losses) / len(last_losses):.3f} over the last tenth of the steps")


class _Passes(nn.ModuleList):
    """Processes share gradients only for what ran inside the `forward` of the module that accelerate has prepared."""

    def forward(self, run: Pass) -> torch.Tensor:
        return run()


def _accumulate(accelerator: Accelerator, container: nn.Module, passes: Sequence[Pass]) -> torch.Tensor:
    total = torch.zeros((), device=accelerator.device)
    for number, run in enumerate(passes, start=1):
        with accelerator.no_sync(container) if number < len(passes) else nullcontext():
            loss = container(run)
            if loss.requires_grad:
                accelerator.backward(loss * accelerator.num_processes)  # the gradients are averaged over them
        total += loss.detach()
    return torch.as_tensor(accelerator.reduce(total, "sum"))
