"""What a miner is given."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from vocabx.common.arrays import Flags
from vocabx.vocabulary.candidates.miners.suffixes import Runs, repeated_runs
from vocabx.vocabulary.text import BREAK, COPIED, DECISION_EDGE, FORK, Text

MAX_MACRO_WORDS = 1024


@dataclass(frozen=True)
class Shard:
    text: Text
    words: pl.DataFrame  # the word table
    min_records: int

    def matching(self, pattern: str) -> Flags:
        """For each position, whether its word holds `pattern`."""
        return self.words["text"].str.contains(pattern).to_numpy()[self.text.words]

    @cached_property
    def copied(self) -> Flags:
        return self.text.marks & COPIED > 0

    @cached_property
    def barriers(self) -> Flags:
        """For each position, whether a run must stop before it."""
        after_copied = np.roll(self.copied, 1)
        return (self.text.marks & (BREAK | DECISION_EDGE) > 0) | self.copied | after_copied

    @cached_property
    def repeats(self) -> Runs:
        text = self.text
        forks = text.marks & FORK > 0
        return repeated_runs(text.words, self.barriers, text.records, self.min_records, MAX_MACRO_WORDS, forks)
