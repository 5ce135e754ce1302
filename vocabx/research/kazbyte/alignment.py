"""Teach the adapter to give the body the hidden states that the base's tokens gave it."""

from typing import NamedTuple

import torch

from vocabx.research.kazbyte.model import ByteModel, Patches
from vocabx.research.kazbyte.spelling import bytes_read
from vocabx.research.kazbyte.symbols import Batch, padded

EARLY_LAYERS = 4
NO_TOKEN = -1


class _BaseSplit(NamedTuple):
    ids: torch.Tensor
    token_indices: torch.Tensor  # at each byte: the last token that the body would have read, or NO_TOKEN inside one


def alignment_loss(model: ByteModel, batch: Batch, patches: Patches) -> torch.Tensor:
    """The relative squared error of the body's states, wherever a patch and a base token end together."""
    split = _base_split(model, batch)
    with torch.no_grad():
        base_states = model.run_body(model.embed(split.ids))
    rows, positions = (patches.ends & (split.token_indices != NO_TOKEN)).nonzero(as_tuple=True)
    states = patches.at_bytes(patches.body_states)[rows, positions].float()
    targets = base_states[rows, split.token_indices[rows, positions]].float()
    return ((states - targets).square().sum(1) / targets.square().sum(1)).mean()


def imitation_loss(model: ByteModel, batch: Batch) -> torch.Tensor:
    """Bolmo's first stage: the early states, at the base's boundaries. Those look ahead, so no byte is predicted."""
    # With spelling, patches are words, which end at the base's boundaries anyway.
    ends = None if model.adapter.spelling else _base_split(model, batch).token_indices != NO_TOKEN
    with model.first_layers(EARLY_LAYERS):
        return alignment_loss(model, batch, model.encode(batch, ends))


def _base_split(model: ByteModel, batch: Batch) -> _BaseSplit:
    ids = []
    token_indices = []
    for text in batch.texts:
        tokenized = model.base_tokens.tokenize(text.whole)
        token_ending_at = {end: index for index, end in enumerate(tokenized.byte_ends)}
        offsets = list(range(text.num_symbols))
        if model.adapter.spelling:
            offsets = [bytes_read(text.whole, position) for position in offsets]
        ids.append(tokenized.ids)
        token_indices.append([token_ending_at.get(offset, NO_TOKEN) for offset in offsets])
    return _BaseSplit(padded(ids, 0, model.device), padded(token_indices, NO_TOKEN, model.device))
