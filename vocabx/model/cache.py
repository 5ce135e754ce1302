"""Keys and values of one request, in a block of memory that is allocated once."""

from collections.abc import Sequence
from typing import Any

import torch


class Cache:
    """What a pass writes lies beyond `length`, and is overwritten by the next pass unless it is kept."""

    def __init__(self, config: Any, capacity: int, like: torch.Tensor) -> None:
        width = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        self.entries = like.new_empty(config.num_hidden_layers, 2, 1, config.num_key_value_heads, capacity, width)
        self._layers = [tuple(layer) for layer in self.entries]
        self.length = 0

    def update(self, keys: torch.Tensor, values: torch.Tensor, layer: int, **_: Any) -> tuple[torch.Tensor, ...]:
        """As an attention layer of transformers calls it."""
        end = self.length + keys.shape[2]
        for stored, new in zip(self._layers[layer], (keys, values), strict=True):
            stored[:, :, self.length : end] = new
        return tuple(stored[:, :, :end] for stored in self._layers[layer])

    def keep(self, positions: Sequence[int]) -> None:
        """Keep these of the last pass's positions, which rise."""
        start = self.length
        self.length += len(positions)
        if positions[-1] >= len(positions):
            kept = [start + position for position in positions]
            self.entries[..., start : self.length, :] = self.entries[..., kept, :]
