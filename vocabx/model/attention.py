"""Attention as plain matrix products, a block of queries at a time.

On a CPU in bfloat16, torch's fused kernel takes two to three times as long, forward and backward.
"""

from typing import Any

import torch
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

NAME = "vocabx_blocks"
BLOCK = 256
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
    plain = length == key.shape[2] and length in LENGTHS and not dropout and not options.get("softcap")
    if not (plain and value.dtype == torch.bfloat16):
        return sdpa_attention_forward(module, query, key, value, attention_mask, dropout, scaling, **options)  # type: ignore[no-any-return]

    visible = torch.ones(1, 1, length, length, dtype=torch.bool).tril() if attention_mask is None else attention_mask
    bias = torch.where(visible, 0.0, torch.finfo(value.dtype).min).to(value.dtype)[:, :, None]
    # The heads that share a key are stacked into one taller matrix.
    query = (query * (scaling or width**-0.5)).to(value.dtype).unflatten(1, (key.shape[1], -1))
    key, outputs, end = key.to(value.dtype), [], 0
    for block in query.split(BLOCK, dim=3):
        start, end = end, end + block.shape[3]
        scores = (block.flatten(2, 3) @ key[:, :, :end].mT).unflatten(2, block.shape[2:4]) + bias[..., start:end, :end]
        outputs.append((scores.softmax(-1).flatten(2, 3) @ value[:, :, :end]).unflatten(2, block.shape[2:4]))
    return torch.cat(outputs, dim=3).flatten(1, 2).transpose(1, 2).contiguous(), None


AttentionInterface.register(NAME, attend)
AttentionMaskInterface.register(NAME, sdpa_mask)
