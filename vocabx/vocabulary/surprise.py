"""A stand-in for a model's bits, from counts alone: how surprising each word of an answer is after those before it."""

import numpy as np
from numba import njit

from vocabx.common.arrays import Floats, Ints
from vocabx.corpus.conversation import ANSWER
from vocabx.vocabulary.text import DOUBTED, ROLE, Text
from vocabx.vocabulary.trie import EMPTY, slot_of

CONTEXT = 3  # words
MIN_CONTEXT_USES = 8  # a rarer context would make whatever followed it look certain
MIN_FORK = 0.5  # bits


def guessed_bits(text: Text) -> Floats:
    """For each place, the bits of the next word. A word that is only read has none."""
    written = text.marks & ROLE == ANSWER
    bits = np.zeros(len(written) + 1)
    bits[:-1][written] = np.log2(odds_of(text.words[written]))
    return bits[1:]


def mark_forks(text: Text) -> Text:
    marks = text.marks.copy()  # a Ray worker may not write to what it is sent
    marks[1:][guessed_bits(text)[:-1] >= MIN_FORK] |= DOUBTED
    return text._replace(marks=marks)


@njit(cache=True)
def odds_of(words: Ints) -> Floats:
    """One over each word's share after the longest context that is common enough."""
    runs, counts = words.copy(), np.bincount(words).astype(np.int32)  # the run that ends at each place, by number
    odds = len(words) / counts[runs]
    for _ in range(CONTEXT):
        places = np.flatnonzero((runs[:-1] != EMPTY) & (counts[runs[:-1]] >= MIN_CONTEXT_USES)) + 1
        slots = 2 << int(np.log2(1.2 * len(places) + 1))
        keys, longer_counts = np.full(slots, EMPTY, np.int64), np.zeros(slots, np.int32)
        longer = np.full(len(words), EMPTY, np.int32)
        for place in places:
            slot, key = slot_of(keys, runs[place - 1], words[place])
            keys[slot], longer[place] = key, slot
            longer_counts[slot] += 1
        for place in places:
            odds[place] = counts[runs[place - 1]] / longer_counts[longer[place]]
        runs, counts = longer, longer_counts
    return odds
