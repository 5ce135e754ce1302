"""A shard of requests as flat arrays of word numbers, which the compiled loops work on."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

Ints = NDArray[np.int32]
Longs = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Marks = NDArray[np.uint8]

# Each word carries a role in its two lowest bits, and flags above them.
SYSTEM, USER, ANSWER = range(3)
ROLE = 3
ROLE_NAMES = ("system", "user", "answer")
BREAK = 4  # no token can join this word to the one before
DECISION_EDGE = 8  # no token may
COPIED = 16  # part of a value that the answer copies from the prompt
QUOTED = 32  # part of a passage that prompt and answer share


class Ragged(NamedTuple):
    """Lists of numbers, end to end."""

    items: Ints
    starts: Longs  # one more than there are lists

    @property
    def lengths(self) -> Longs:
        return np.diff(self.starts)

    @property
    def owners(self) -> Ints:
        """For each item, the number of its list."""
        return np.repeat(np.arange(len(self.starts) - 1, dtype=np.int32), self.lengths)

    @classmethod
    def of(cls, lists: pl.Series) -> Self:
        starts = np.concatenate(([0], np.cumsum(lists.list.len().to_numpy(), dtype=np.int64)))
        return cls(np.array(lists.explode().drop_nulls().to_numpy(), dtype=np.int32), starts)

    @classmethod
    def cut(cls, source: Ints, firsts: Longs, lengths: Longs) -> Self:
        """The given slices of `source`."""
        starts = np.concatenate(([0], np.cumsum(lengths, dtype=np.int64)))
        return cls(source[np.repeat(firsts - starts[:-1], lengths) + np.arange(starts[-1])], starts)

    def take(self, rows: Ints | Longs) -> Self:
        return self.cut(self.items, self.starts[rows], self.lengths[rows])

    def series(self, name: str) -> pl.Series:
        """For lists that are not empty."""
        frame = pl.DataFrame({"owner": self.owners, name: self.items}).set_sorted("owner")
        return frame.group_by("owner", maintain_order=True).agg(name)[name]

    def sums(self, values: NDArray[np.generic]) -> Longs:
        """For each list, the sum of the whole numbers `values[item]`."""
        return np.diff(np.concatenate(([0], np.cumsum(values[self.items], dtype=np.int64)))[self.starts])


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

    def uses(self, size: int) -> Floats:
        """How often each of `size` words stands in the requests."""
        return np.bincount(self.words, self.copies[self.records], size).astype(float)

    def first(self, records: int) -> "Text":
        end = int(np.searchsorted(self.records, records))
        return Text(
            self.words[:end], self.marks[:end], self.records[:end], self.copies[:records], self.vouchers[:records]
        )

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
