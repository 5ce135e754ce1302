"""Miners of runs that may begin and end anywhere: punctuated structures, and phrases."""

import numpy as np

from vocabx.common.arrays import Flags
from vocabx.vocabulary.candidates.miners.view import Found, View

STRUCTURE_MARK = r'[{}\[\]()<>":=|;_*#/\\]'
WORDS_PER_MARK = 4


def structures(view: View) -> Found:
    """Repeats rich in brackets, quotes and the like: JSON, tags, code."""
    return view.repeats.where(_punctuated(view))


def phrases(view: View) -> Found:
    """All other repeats."""
    return view.repeats.where(~_punctuated(view))


def _punctuated(view: View) -> Flags:
    starts, lengths, _ = view.repeats
    marks = np.concatenate(([0], np.cumsum(view.matching(STRUCTURE_MARK))))
    return (marks[starts + lengths] - marks[starts]) * WORDS_PER_MARK >= lengths
