"""The bits of a text over all of its splits into tokens, of which the tokenizer's own, the canonical, is one.

The splits that end at the same byte are merged into one, which is drawn by its probability and carries all of theirs.
That estimates the sum without bias. The canonical split is kept apart, so the result is never worse than that alone.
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

BATCH_SIZE = 96
MIN_SHARE = math.log(0.003)  # a token or a split with less than this of its rival's probability is not followed


@dataclass
class Split:
    weight: float  # the log-probability of all splits that it stands for
    token: int  # its last, which the model has yet to read
    slots: tuple[int, ...]  # of its earlier ones, in the cache


class Lattice:
    """One answer's splits, by the byte at which they end and by whether they are canonical."""

    def __init__(
        self, example: Example, spellings: Sequence[bytes], spelled: dict[bytes, list[int]], seed: int
    ) -> None:
        *tokens, self.eos_token_id = example.answer
        self.spellings = spellings
        self.spelled = spelled
        self.random = random.Random(seed)
        self.text = b"".join(spellings[token] for token in tokens)
        starts = accumulate((len(spellings[token]) for token in tokens), initial=0)
        self.canonical = dict(zip(starts, example.answer, strict=True))
        self.splits = {(0, True): Split(0.0, example.prompt[-1], ())}
        self.total = -math.inf

    @property
    def earliest(self) -> tuple[int, bool]:
        return min(self.splits, key=lambda key: (key[0], not key[1]))

    def extend(self, log_probs: torch.Tensor, slot: int, longest: int) -> None:
        """Go on from the earliest split, after which the model gives `log_probs`."""
        position, is_canonical = self.earliest
        split = self.splits.pop((position, is_canonical))
        other = self.splits.get((position, False))
        if other and other.weight < split.weight + MIN_SHARE:
            del self.splits[position, False]
        if position == len(self.text):
            self.total = float(np.logaddexp(self.total, split.weight + float(log_probs[self.eos_token_id])))
            return
        ends = range(position + 1, min(position + longest, len(self.text)) + 1)
        fitting = [token for end in ends for token in self.spelled.get(self.text[position:end], ())]
        fitting_log_probs = log_probs[fitting].tolist()
        for token, log_prob in zip(fitting, fitting_log_probs, strict=True):
            stays_canonical = is_canonical and token == self.canonical[position]
            if stays_canonical or log_prob >= max(fitting_log_probs) + MIN_SHARE:
                longer = Split(split.weight + log_prob, token, (*split.slots, slot))
                self._merge((position + len(self.spellings[token]), stays_canonical), longer)

    def _merge(self, key: tuple[int, bool], split: Split) -> None:
        other = self.splits.get(key)
        if other:
            weight = float(np.logaddexp(other.weight, split.weight))
            split = split if self.random.random() < math.exp(split.weight - weight) else other
            split.weight = weight
        self.splits[key] = split


def summed_bits(model: PreTrainedModel, folder: Path, conversations: Sequence[Conversation], seed: int = 0) -> Floats:
    """What each answer and its end take. `folder` has the model's tokenizer."""
    examples = [Example(*pair) for pair in Codec(folder).examples(conversations)]
    base = Base(str(folder))
    spellings = [base.bytes_of(token) for token in range(min(base.own_size, base.rows))]
    spelled = defaultdict[bytes, list[int]](list)
    for token, spelling in enumerate(spellings):
        spelled[spelling].append(token)
    lattices = [Lattice(example, spellings, spelled, seed + index) for index, example in enumerate(examples)]
    sizes = [len(lattice.canonical) + len(lattice.text) for lattice in lattices]  # the most steps that each may take
    if max(len(example.prompt) for example in examples) + max(sizes) > attention_span(model):
        raise VocabxError(
            "some of the model's layers see too short a window to sum over splits; set evaluate.all_splits to false"
        )
    order = sorted(range(len(examples)), key=sizes.__getitem__)
    longest = max(map(len, spellings))
    firsts = range(0, len(order), BATCH_SIZE)
    for first in tracked(firsts, "summing over splits", len(firsts)):
        batch = order[first : first + BATCH_SIZE]
        prompts = [examples[index].prompt for index in batch]
        for lattice, log_probs, slot in _steps(model, prompts, [lattices[index] for index in batch]):
            lattice.extend(log_probs, slot, longest)
    return -np.array([lattice.total for lattice in lattices]) / math.log(2)


@torch.no_grad()
def _steps(
    model: PreTrainedModel, prompts: Sequence[Sequence[int]], lattices: Sequence[Lattice]
) -> Iterator[tuple[Lattice, torch.Tensor, int]]:
    """Read each lattice's earliest split, until none has one. A token sees the prompt and its own split alone."""
    device = model.device
    cache = DynamicCache(config=model.config)
    read = [len(prompt) - 1 for prompt in prompts]
    slot = max(read)
    running = list(range(len(lattices)))
    if slot:
        padded = torch.tensor([[*prompt[:-1], *[0] * (slot + 1 - len(prompt))] for prompt in prompts], device=device)
        with mixed_precision(device):
            model.eval().get_decoder()(padded, cache=cache)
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
        for number, log_probs in zip(running, logits[:, 0].log_softmax(-1, dtype=torch.float32).cpu(), strict=True):
            yield lattices[number], log_probs, slot
        going = [row for row, number in enumerate(running) if lattices[number].splits]
        if 0 < len(going) < len(running):
            cache.reorder_cache(torch.tensor(going, device=device))
        slot += 1
        running = [running[row] for row in going]
