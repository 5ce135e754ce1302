"""A shard of requests as flat arrays of word ids, which the compiled loops work on.

A *position* is an index into `Text.words`. A *source* is a distinct request, or a user if the logs name them:
`select.min_records` counts sources, so that no token is made for what one person repeats.
"""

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
DECISION_EDGE = 8  # no token may, since a protected value begins or ends here
COPIED = 16  # part of a value that the answer copies from the prompt
QUOTED = 32  # part of a passage that prompt and answer share
FORK = 64  # answers part ways at this word, so a token may well begin here


def count_sources(source_ids: Ints) -> int:
    """How many distinct sources there are. The ids must be in the order of the text, in which they rise."""
    counted = source_ids[source_ids >= 0]
    if len(counted) == 0:
        return 0
    return 1 + int(np.count_nonzero(counted[1:] != counted[:-1]))


class Text(NamedTuple):
    # For each position:
    words: Ints  # a row of the word table
    marks: Marks
    records: Ints  # the index of its record
    # For each record:
    copies: Floats  # how many requests it stands for
    source_ids: Ints  # negative if it counts for no source
    moments: Ints  # when its first and its last copy were logged, from 0 to `MOMENTS`

    @property
    def roles(self) -> Marks:
        """For each position."""
        return self.marks & np.uint8(ROLE)

    @property
    def weights(self) -> Floats:
        """For each position, how many requests it stands for."""
        return self.copies[self.records]

    def word_counts(self, num_words: int) -> Floats:
        """How often each word stands in the requests."""
        return np.bincount(self.words, self.weights, num_words).astype(float)

    def head(self, num_records: int) -> "Text":
        end = int(np.searchsorted(self.records, num_records))
        return Text(
            words=self.words[:end],
            marks=self.marks[:end],
            records=self.records[:end],
            copies=self.copies[:num_records],
            source_ids=self.source_ids[:num_records],
            moments=self.moments[:num_records],
        )

    @classmethod
    def concatenate(cls, parts: Sequence["Text"]) -> "Text":
        renumbered = []
        first_record = 0
        for part in parts:
            renumbered.append(part._replace(records=part.records + first_record))
            first_record += len(part.copies)
        return cls(*(np.concatenate(arrays) for arrays in zip(*renumbered, strict=True)))

    def save(self, path: Path) -> None:
        # Not np.savez, whose zip entries carry the time and would defeat DVC's cache.
        with path.open("wb") as file:
            for array in self:
                np.save(file, array)

    @classmethod
    def load(cls, path: Path) -> "Text":
        with path.open("rb") as file:
            return cls(*(np.load(file) for _ in cls._fields))
