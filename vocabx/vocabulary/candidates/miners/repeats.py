"""Miners of runs that may begin and end anywhere: punctuated structures, and phrases."""

import numpy as np

from vocabx.common.arrays import Flags
from vocabx.vocabulary.candidates.miners.shard import Shard
from vocabx.vocabulary.candidates.miners.suffixes import Runs

STRUCTURE_PUNCTUATION = r'[{}\[\]()<>":=|;_*#/\\]'
MAX_WORDS_PER_PUNCTUATION = 4


def structures(shard: Shard) -> Runs:
    """Repeats rich in brackets, quotes and the like: JSON, tags, code."""
    return shard.repeats.where(_is_structure(shard))


def phrases(shard: Shard) -> Runs:
    """All other repeats."""
    return shard.repeats.where(~_is_structure(shard))


def _is_structure(shard: Shard) -> Flags:
    punctuated_words = shard.repeats.sums(shard.matching(STRUCTURE_PUNCTUATION))
    return np.asarray(punctuated_words * MAX_WORDS_PER_PUNCTUATION >= shard.repeats.lengths)
