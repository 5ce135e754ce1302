"""A shard of requests as flat arrays of word numbers, which the compiled loops work on."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vocabx.common.arrays import Floats, Ints

Marks = NDArray[np.uint8]

# Each word carries a role in its two lowest bits, and flags above them.
ROLE = 3
BREAK = 4  # no token can join this word to the one before
DECISION_EDGE = 8  # no token may
COPIED = 16  # part of a value that the answer copies from the prompt
QUOTED = 32  # part of a passage that prompt and answer share
DOUBTED = 64  # the baseline was not sure that this word would come, so a token may well begin here


def count_vouchers(vouchers: Ints) -> int:
    """The distinct ones, given in the order of the text."""
    real = vouchers[vouchers >= 0]
    return int(np.count_nonzero(real[1:] != real[:-1])) + bool(len(real))


class Text(NamedTuple):
    words: Ints
    marks: Marks
    records: Ints  # for each word, the number of its record
    copies: Floats  # for each record, how many requests it stands for
    vouchers: Ints  # for each record; see `corpus.splits.Record`
    moments: Ints  # for each record, its earliest and its latest

    def uses(self, size: int) -> Floats:
        """How often each of `size` words stands in the requests."""
        return np.bincount(self.words, self.copies[self.records], size).astype(float)

    def first(self, records: int) -> "Text":
        end = int(np.searchsorted(self.records, records))
        by_word = self.words[:end], self.marks[:end], self.records[:end]
        return Text(*by_word, self.copies[:records], self.vouchers[:records], self.moments[:records])

    @classmethod
    def joined(cls, parts: Sequence["Text"]) -> "Text":
        offsets = np.cumsum([0, *(len(part.copies) for part in parts)], dtype=np.int32)
        shifted = (part._replace(records=part.records + offset) for part, offset in zip(parts, offsets, strict=False))
        return cls(*map(np.concatenate, zip(*shifted, strict=True)))

    def save(self, path: Path) -> None:
        # Not np.savez, whose zip entries carry the time and would defeat DVC's cache.
        with path.open("wb") as file:
            for array in self:
                np.save(file, array)

    @classmethod
    def load(cls, path: Path) -> "Text":
        with path.open("rb") as file:
            return cls(*(np.load(file) for _ in cls._fields))
