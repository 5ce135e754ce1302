"""Share a model's layers out over the processes (FSDP), with their gradients and the optimiser's state.

The token tables and the last norm stay whole in each process. So do 16-bit copies of the layers, in main memory.
"""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import distributed, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor


@contextmanager
def sharded(layers: nn.ModuleList, first: int) -> Iterator[None]:
    """From the `first` layer on. Afterwards they are ordinary layers again, with the weights that were learned."""
    device = next(layers.parameters()).device
    mesh, whole = init_device_mesh(device.type, (distributed.get_world_size(),)), dict(enumerate(layers))
    for number in range(first, len(layers)):
        part = copy.deepcopy(whole[number]).float()
        whole[number].cpu()
        fully_shard(part, mesh=mesh, reshard_after_forward=True)
        layers[number] = part
    yield
    for number in range(first, len(layers)):
        for weight, learned in zip(whole[number].parameters(), layers[number].parameters(), strict=True):
            weight.detach().copy_(learned.detach().full_tensor())  # type: ignore[attr-defined]
        layers[number] = whole[number].requires_grad_(False).to(device)


def is_sharded(weight: torch.Tensor) -> bool:
    return isinstance(weight, DTensor)


def own_part(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.to_local() if isinstance(tensor, DTensor) else tensor


def like(weight: torch.Tensor, part: torch.Tensor) -> torch.Tensor:
    """`part`, sharded as `weight` is."""
    if not isinstance(weight, DTensor):
        return part
    return DTensor.from_local(part, weight.device_mesh, weight.placements, shape=weight.shape, stride=weight.stride())


def share_and_clip(weights: Sequence[torch.Tensor], max_norm: float) -> None:
    """FSDP averages the gradients of its own weights. This averages the others', and then clips all as one."""
    training, processes = [weight for weight in weights if weight.requires_grad], distributed.get_world_size()
    squares, gradients = torch.zeros((), device=weights[0].device), []
    for weight in training:
        if weight.grad is None:
            weight.grad = torch.zeros_like(weight)
        gradients.append(gradient := own_part(weight.grad))
        if not is_sharded(weight):
            distributed.all_reduce(gradient.div_(processes))
        squares += gradient.square().sum() / (1 if is_sharded(weight) else processes)
    distributed.all_reduce(squares)
    for gradient in gradients:
        gradient.mul_((max_norm / (squares.sqrt() + 1e-6)).clamp(max=1))
