"""transformers' DynamicCache, but that it grows in blocks. The stock one copies all its keys at every token."""

from typing import Any

import torch
from transformers import DynamicCache, PreTrainedConfig
from transformers.cache_utils import DynamicLayer

SPARE_POSITIONS = 32


class GrowingLayer(DynamicLayer):
    # The filled parts of longer tensors.
    keys: torch.Tensor
    values: torch.Tensor

    def __init__(self) -> None:
        super().__init__()
        self._stored_keys = self._stored_values = self._last_keys = torch.empty(0)

    def update(
        self, key_states: torch.Tensor, value_states: torch.Tensor, *_: Any, **__: Any
    ) -> tuple[torch.Tensor, torch.Tensor]:
        if not self.is_initialized:
            self.lazy_initialization(key_states, value_states)
        start = self.get_seq_length()
        end = start + key_states.shape[-2]
        was_replaced = self.keys is not self._last_keys  # as when a request leaves the batch
        if was_replaced or end > self._stored_keys.shape[-2]:
            self._stored_keys = _with_room(self.keys, start, key_states)
            self._stored_values = _with_room(self.values, start, value_states)
        self._stored_keys[..., start:end, :] = key_states
        self._stored_values[..., start:end, :] = value_states
        self.keys = self._last_keys = self._stored_keys[..., :end, :]
        self.values = self._stored_values[..., :end, :]
        return self.keys, self.values


def growing_cache(config: PreTrainedConfig) -> DynamicCache:
    """Sliding and recurrent layers do not grow, and stay as they are."""
    cache = DynamicCache(config=config)
    cache.layers = [GrowingLayer() if type(layer) is DynamicLayer else layer for layer in cache.layers]
    return cache


def _with_room(cached: torch.Tensor, length: int, new: torch.Tensor) -> torch.Tensor:
    *rows, num_new, width = new.shape
    stored = new.new_empty(*rows, length + num_new + SPARE_POSITIONS, width)
    if length:
        stored[..., :length, :] = cached
    return stored
