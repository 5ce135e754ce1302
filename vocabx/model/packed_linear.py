"""Linear layers whose 32-bit weights are laid out once for oneDNN, which then multiplies a few rows twice as fast.

These are the operators that torch's own compiler uses for frozen weights.
"""

import torch
from torch import nn

USUAL_ROWS = 16


class PackedLinear(nn.Module):
    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.packed = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach(), USUAL_ROWS)
        self.bias = layer.bias

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        return torch.as_tensor(torch.ops.mkldnn._linear_pointwise(rows.float(), self.packed, self.bias, "none", [], ""))


def pack_linear_layers(module: nn.Module) -> None:
    """Afterwards `module` can no longer be trained or saved."""
    for name, child in module.named_children():
        if type(child) is nn.Linear and child.weight.is_cpu and torch.backends.mkldnn.is_available():
            setattr(module, name, PackedLinear(child))
        else:
            pack_linear_layers(child)
