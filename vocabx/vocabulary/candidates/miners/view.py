"""What a miner is given, and what it returns."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from vocabx.common.arrays import Flags, Longs
from vocabx.vocabulary.candidates.miners.suffixes import repeated_runs
from vocabx.vocabulary.text import BREAK, COPIED, DECISION_EDGE, DOUBTED, Text

MAX_MACRO_WORDS = 1024


class Found(NamedTuple):
    """Runs of words, each given by one of its occurrences."""

    starts: Longs
    lengths: Longs
    occurrences: Longs

    def where(self, wanted: Flags) -> "Found":
        return Found(*(column[wanted] for column in self))


@dataclass(frozen=True)
class View:
    text: Text
    words: pl.DataFrame
    min_records: int

    def matching(self, pattern: str) -> Flags:
        """For each place, whether its word holds `pattern`."""
        return self.words["text"].str.contains(pattern).to_numpy()[self.text.words]

    @cached_property
    def copied(self) -> Flags:
        return self.text.marks & COPIED > 0

    @cached_property
    def walls(self) -> Flags:
        """For each place, whether a run must stop before it."""
        return (self.text.marks & (BREAK | DECISION_EDGE) > 0) | self.copied | np.roll(self.copied, 1)

    @cached_property
    def repeats(self) -> Found:
        text, doubts = self.text, self.text.marks & DOUBTED > 0
        return Found(*repeated_runs(text.words, self.walls, text.records, self.min_records, MAX_MACRO_WORDS, doubts).T)
