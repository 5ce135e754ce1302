"""Teach the adapter to give the body the states that the old tokens gave it."""

import torch

from vocabx.research.kazbyte.model import ByteModel, Patches
from vocabx.research.kazbyte.spelling import settled
from vocabx.research.kazbyte.symbols import Batch, padded

EARLY_LAYERS = 4


def alignment_loss(model: ByteModel, batch: Batch, patches: Patches) -> torch.Tensor:
    """The squared error, as a share of the wanted states' own, wherever a patch and an old token end together."""
    ids, numbers = _old_split(model, batch)
    with torch.no_grad():
        old = model.through_body(model.rows(ids))
    row, place = (patches.ends & (numbers >= 0)).nonzero(as_tuple=True)
    own, wanted = patches.at_bytes(patches.final)[row, place].float(), old[row, numbers[row, place]].float()
    return ((own - wanted).square().sum(1) / wanted.square().sum(1)).mean()


def imitation_loss(model: ByteModel, batch: Batch) -> torch.Tensor:
    """Bolmo's first stage: the early states, at the old boundaries. Those look ahead, so no byte is predicted."""
    ends = None if model.adapter.spelling else _old_split(model, batch)[1] >= 0  # words end at old boundaries anyway
    with model.first_layers(EARLY_LAYERS):
        return alignment_loss(model, batch, model.patches(batch, ends))


def _old_split(model: ByteModel, batch: Batch) -> tuple[torch.Tensor, torch.Tensor]:
    """The old ids, and at each place the number of the last token that the body would have read, or -1."""
    splits = [model.old_tokens.split(text.whole) for text in batch.texts]
    numbers = [{end: number for number, end in enumerate(ends)} for _, ends in splits]
    by_place = [
        [own.get(settled(text.whole, place) if model.adapter.spelling else place, -1) for place in range(text.places)]
        for text, own in zip(batch.texts, numbers, strict=True)
    ]
    return padded([ids for ids, _ in splits], 0, model.device), padded(by_place, -1, model.device)
