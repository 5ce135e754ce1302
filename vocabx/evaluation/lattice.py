"""The bits of a text over all of its splits into tokens, of which the tokenizer's own is one.

The splits that end at the same byte are merged into one, which is drawn by its chance and carries all of theirs. That
estimates the sum without bias. The tokenizer's own split is kept apart, so the result is never worse than that alone.
"""

import math
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

import numpy as np
import torch
from transformers import DynamicCache, PreTrainedModel

from vocabx.common.arrays import Floats
from vocabx.common.errors import VocabxError
from vocabx.common.progress import tracked
from vocabx.corpus.conversation import Conversation
from vocabx.model.load import attention_span, mask_for, mixed_precision
from vocabx.tokenizer.base import Base
from vocabx.tokenizer.codec import Codec
from vocabx.training.packing import Example

BATCH = 96
MIN_SHARE = math.log(0.003)  # a token or a split with less than this of its rival's chance is not followed


@dataclass
class Split:
    weight: float  # the log of the chance of all splits that it stands for
    token: int  # its last, which the model has yet to read
    slots: tuple[int, ...]  # of its earlier ones, in the cache


class Lattice:
    """One answer's splits, by the byte at which they end and by whether they are the tokenizer's own."""

    def __init__(
        self, example: Example, spellings: Sequence[bytes], spelled: dict[bytes, list[int]], seed: int
    ) -> None:
        *tokens, self.end_id = example.answer
        self.spellings, self.spelled, self.random = spellings, spelled, random.Random(seed)
        self.text = b"".join(spellings[token] for token in tokens)
        starts = accumulate((len(spellings[token]) for token in tokens), initial=0)
        self.own = dict(zip(starts, example.answer, strict=True))
        self.splits = {(0, True): Split(0.0, example.prompt[-1], ())}
        self.total = -math.inf

    @property
    def earliest(self) -> tuple[int, bool]:
        return min(self.splits, key=lambda key: (key[0], not key[1]))

    def extend(self, logs: torch.Tensor, slot: int, longest: int) -> None:
        """Go on from the earliest split, after which the model gives `logs`."""
        place, is_own = key = self.earliest
        split = self.splits.pop(key)
        if (other := self.splits.get((place, False))) and other.weight < split.weight + MIN_SHARE:
            del self.splits[place, False]
        if place == len(self.text):
            self.total = float(np.logaddexp(self.total, split.weight + float(logs[self.end_id])))
            return
        ends = range(place + 1, min(place + longest, len(self.text)) + 1)
        fitting = [token for end in ends for token in self.spelled.get(self.text[place:end], ())]
        chances = logs[fitting].tolist()
        for token, chance in zip(fitting, chances, strict=True):
            stays = is_own and token == self.own[place]
            if stays or chance >= max(chances) + MIN_SHARE:
                longer = Split(split.weight + chance, token, (*split.slots, slot))
                self._merge((place + len(self.spellings[token]), stays), longer)

    def _merge(self, key: tuple[int, bool], split: Split) -> None:
        if other := self.splits.get(key):
            weight = float(np.logaddexp(other.weight, split.weight))
            split = split if self.random.random() < math.exp(split.weight - weight) else other
            split.weight = weight
        self.splits[key] = split


def summed_bits(model: PreTrainedModel, folder: Path, conversations: Sequence[Conversation], seed: int = 0) -> Floats:
    """What each answer and its end take. `folder` has the model's tokenizer."""
    examples, base = [Example(*pair) for pair in Codec(folder).examples(conversations)], Base(str(folder))
    spellings = [base.bytes_of(token) for token in range(min(base.own_size, base.rows))]
    spelled = defaultdict[bytes, list[int]](list)
    for token, spelling in enumerate(spellings):
        spelled[spelling].append(token)
    lattices = [Lattice(own, spellings, spelled, seed + number) for number, own in enumerate(examples)]
    sizes = [len(own.own) + len(own.text) for own in lattices]  # the most steps that each may take
    if max(len(own.prompt) for own in examples) + max(sizes) > attention_span(model):
        raise VocabxError(
            "some of the model's layers see too short a window to sum over splits; set evaluate.all_splits to false"
        )
    order, longest = sorted(range(len(examples)), key=sizes.__getitem__), max(map(len, spellings))
    firsts = range(0, len(order), BATCH)
    for first in tracked(firsts, "summing over splits", len(firsts)):
        some = order[first : first + BATCH]
        for lattice, logs, slot in _steps(model, [examples[n].prompt for n in some], [lattices[n] for n in some]):
            lattice.extend(logs, slot, longest)
    return -np.array([lattice.total for lattice in lattices]) / math.log(2)


@torch.no_grad()
def _steps(
    model: PreTrainedModel, prompts: Sequence[Sequence[int]], lattices: Sequence[Lattice]
) -> Iterator[tuple[Lattice, torch.Tensor, int]]:
    """Read each lattice's earliest split, until none has one. A token sees the prompt and its own split alone."""
    device, cache, read = model.device, DynamicCache(config=model.config), [len(own) - 1 for own in prompts]
    slot, running = max(read), list(range(len(lattices)))
    if slot:
        openings = torch.tensor([[*own[:-1], *[0] * (slot + 1 - len(own))] for own in prompts], device=device)
        with mixed_precision(device):
            model.eval().get_decoder()(openings, cache=cache)
    while running:
        splits = [lattices[number].splits[lattices[number].earliest] for number in running]
        visible = np.zeros((len(running), 1, 1, slot + 1), bool)
        for row, (number, split) in enumerate(zip(running, splits, strict=True)):
            visible[row, ..., : read[number]] = visible[row, ..., [*split.slots, slot]] = True
        positions = [[read[number] + len(split.slots)] for number, split in zip(running, splits, strict=True)]
        with mixed_precision(device):
            logits = model.eval()(
                torch.tensor([[split.token] for split in splits], device=device),
                attention_mask=mask_for(model, torch.from_numpy(visible)),
                position_ids=torch.tensor(positions, device=device),
                cache=cache,
            ).logits
        for number, logs in zip(running, logits[:, 0].log_softmax(-1, dtype=torch.float32).cpu(), strict=True):
            yield lattices[number], logs, slot
        going = [row for row, number in enumerate(running) if lattices[number].splits]
        if 0 < len(going) < len(running):
            cache.batch_select_indices(torch.tensor(going, device=device))
        slot, running = slot + 1, [running[row] for row in going]
