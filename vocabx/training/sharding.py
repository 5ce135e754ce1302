"""Share a model's layers out over the processes (FSDP), with their gradients and the optimiser's state.

The token tables and the last norm stay whole in each process. So do 16-bit copies of the layers, in main memory.
"""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import distributed, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.distributed.tensor import DTensor

from vocabx.model import load


@contextmanager
def sharded(layers: nn.ModuleList, first: int) -> Iterator[None]:
    """From the `first` layer on. Afterwards they are ordinary layers again, with the weights that were learned."""
    device = next(layers.parameters()).device
    mesh = init_device_mesh(device.type, (distributed.get_world_size(),))
    # Weights are gathered in 16 bits, which halves the traffic, and gradients are summed in 32.
    gathered_as = torch.bfloat16 if load.has_fast_bfloat16(device) else None
    policy = MixedPrecisionPolicy(gathered_as, torch.float32, cast_forward_inputs=False)
    originals = list(layers)
    for number in range(first, len(layers)):
        layer = copy.deepcopy(originals[number]).float()
        originals[number].cpu()
        fully_shard(layer, mesh=mesh, reshard_after_forward=True, mp_policy=policy)
        layers[number] = layer
    yield
    for number in range(first, len(layers)):
        for weight, learned in zip(originals[number].parameters(), layers[number].parameters(), strict=True):
            weight.detach().copy_(learned.detach().full_tensor())  # type: ignore[attr-defined]
        layers[number] = originals[number].requires_grad_(False).to(device)


def is_sharded(weight: torch.Tensor) -> bool:
    return isinstance(weight, DTensor)


def local_shard(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.to_local() if isinstance(tensor, DTensor) else tensor


def sharded_like(weight: torch.Tensor, shard: torch.Tensor) -> torch.Tensor:
    if not isinstance(weight, DTensor):
        return shard
    return DTensor.from_local(shard, weight.device_mesh, weight.placements, shape=weight.shape, stride=weight.stride())


def share_and_clip(weights: Sequence[torch.Tensor], max_norm: float) -> None:
    """FSDP averages the gradients of its own weights. This averages the others', and then clips all as one."""
    processes = distributed.get_world_size()
    squared_norm = torch.zeros((), device=weights[0].device)
    gradients = []
    for weight in weights:
        if not weight.requires_grad:
            continue
        if weight.grad is None:
            weight.grad = torch.zeros_like(weight)
        gradient = local_shard(weight.grad)
        if not is_sharded(weight):
            distributed.all_reduce(gradient.div_(processes))
        squared_norm += gradient.square().sum() / (1 if is_sharded(weight) else processes)
        gradients.append(gradient)
    distributed.all_reduce(squared_norm)
    scale = (max_norm / (squared_norm.sqrt() + 1e-6)).clamp(max=1)
    for gradient in gradients:
        gradient.mul_(scale)
