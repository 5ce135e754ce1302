"""A stand-in for a model's surprisal: a back-off n-gram model of the answers, made from their counts alone."""

import numpy as np
from numba import njit

from vocabx.common.arrays import Floats, Ints
from vocabx.corpus.conversation import ANSWER
from vocabx.vocabulary.text import FORK, Text
from vocabx.vocabulary.trie import EMPTY, edge_key, find_slot

MAX_CONTEXT_WORDS = 3
MIN_CONTEXT_COUNT = 8  # a rarer context would make whatever followed it look certain
MIN_FORK_BITS = 0.5


def next_word_surprisal(text: Text) -> Floats:
    """For each position, the surprisal of the next word, in bits. A word that is only read has none."""
    in_answer = text.roles == ANSWER
    bits = np.zeros(len(in_answer) + 1)
    bits[:-1][in_answer] = np.log2(odds_of(text.words[in_answer]))
    return bits[1:]


def mark_forks(text: Text) -> Text:
    """Flag the forks: the words at which answers that began alike part ways."""
    marks = text.marks.copy()  # a Ray worker may not write to what it is sent
    is_fork = next_word_surprisal(text)[:-1] >= MIN_FORK_BITS
    marks[1:][is_fork] |= FORK
    return text._replace(marks=marks)


@njit(cache=True)
def odds_of(words: Ints) -> Floats:
    """One over each word's probability, after the longest context that is common enough."""
    ngram_ids = words.copy()  # of the n-gram that ends at each position; each pass adds a word to n
    ngram_counts = np.bincount(words).astype(np.int32)
    odds = len(words) / ngram_counts[ngram_ids]
    for _ in range(MAX_CONTEXT_WORDS):
        contexts = ngram_ids[:-1]
        positions = np.flatnonzero((contexts != EMPTY) & (ngram_counts[contexts] >= MIN_CONTEXT_COUNT)) + 1
        # A longer n-gram's id is its slot in a hash table.
        num_slots = 2 << int(np.log2(1.2 * len(positions) + 1))
        table = np.full(num_slots, EMPTY, np.int64)
        longer_counts = np.zeros(num_slots, np.int32)
        longer_ids = np.full(len(words), EMPTY, np.int32)
        for position in positions:
            key = edge_key(ngram_ids[position - 1], words[position])
            slot = find_slot(table, key)
            table[slot] = key
            longer_ids[position] = slot
            longer_counts[slot] += 1
        for position in positions:
            odds[position] = ngram_counts[ngram_ids[position - 1]] / longer_counts[longer_ids[position]]
        ngram_ids = longer_ids
        ngram_counts = longer_counts
    return odds
