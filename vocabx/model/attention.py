"""Attention as plain matrix products, a block of queries at a time, over just the keys that the block can see.

On a CPU, torch's fused kernel is slower in bfloat16, and on a packed row, most of whose keys are masked.
"""

from functools import lru_cache
from typing import Any

import torch
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

NAME = "vocabx_blocks"
BLOCK = 256
PACKED_BLOCK = 128
LENGTHS = range(2, 2049)  # the weights are kept for the backward pass, so memory grows with the length squared


def attend(
    module: torch.nn.Module,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: torch.Tensor | None,
    dropout: float = 0.0,
    scaling: float | None = None,
    **options: Any,
) -> tuple[torch.Tensor, None]:
    length, width = query.shape[2:]
    if length == 1 and not dropout and not options.get("softcap"):  # decoding, with no copy of the keys for each head
        grouped = (query * (scaling or width**-0.5)).to(value.dtype).reshape(len(query), key.shape[1], -1, width)
        scores = grouped @ key.to(value.dtype).mT
        scores = scores if attention_mask is None else scores.masked_fill(~attention_mask, -torch.inf)
        return (scores.softmax(-1) @ value).reshape(len(query), 1, -1, value.shape[3]), None
    plain = length == key.shape[2] and length in LENGTHS and not dropout and not options.get("softcap")
    if not plain or (attention_mask is None and value.dtype != torch.bfloat16):
        return sdpa_attention_forward(module, query, key, value, attention_mask, dropout, scaling, **options)

    # The heads that share a key are stacked into one taller matrix.
    query = (query * (scaling or width**-0.5)).to(value.dtype).unflatten(1, (key.shape[1], -1))
    key = key.to(value.dtype)
    blocks = _blocks(attention_mask, length, value.dtype)
    outputs = []
    for block, (seen, bias) in zip(query.split(blocks[0][1].shape[3], dim=3), blocks, strict=True):
        scores = (block.flatten(2, 3) @ key.index_select(2, seen).mT).unflatten(2, block.shape[2:4]) + bias
        outputs.append((scores.softmax(-1).flatten(2, 3) @ value.index_select(2, seen)).unflatten(2, block.shape[2:4]))
    return torch.cat(outputs, dim=3).flatten(1, 2).transpose(1, 2).contiguous(), None


@lru_cache(maxsize=2)  # the layers of one pass share a mask, or two if some have a window
def _blocks(visible: torch.Tensor | None, length: int, dtype: torch.dtype) -> list[tuple[torch.Tensor, torch.Tensor]]:
    """For each block of queries: the keys that any of them sees, and what to add to their scores."""
    size = BLOCK if visible is None else PACKED_BLOCK
    blocks = []
    visible = torch.ones(1, 1, length, length, dtype=torch.bool).tril() if visible is None else visible
    for mask in visible[:, :, None].split(size, dim=3):
        seen = mask.flatten(0, -2).any(0).nonzero()[:, 0]
        blocks.append((seen, torch.where(mask.index_select(-1, seen), 0.0, torch.finfo(dtype).min).to(dtype)))
    return blocks


AttentionInterface.register(NAME, attend)
AttentionMaskInterface.register(NAME, sdpa_mask)
