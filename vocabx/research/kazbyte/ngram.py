"""The baseline that learns from the text alone: a byte 7-gram with interpolated Kneser-Ney smoothing."""

from collections.abc import Sequence

import numpy as np

from vocabx.common.arrays import Floats, Longs
from vocabx.research.kazbyte.symbols import END, NUM_SYMBOLS, START, Text

ORDER = 7
SYMBOL_BITS = 9  # so that an n-gram fits one 64-bit number


def packed_ngrams(texts: Sequence[Text]) -> Longs:
    """One number for each byte and END: that symbol in the lowest bits, below the symbols before it."""
    start_padding = np.full(ORDER - 1, START, np.uint16)
    end = np.full(1, END, np.uint16)
    parts = [part for text in texts for part in (start_padding, np.frombuffer(text.whole, np.uint8), end)]
    symbols = np.concatenate(parts)
    positions = np.flatnonzero(symbols != START)
    ngrams = np.zeros(len(positions), np.int64)
    for back in range(ORDER):
        ngrams |= symbols[positions - back].astype(np.int64) << (SYMBOL_BITS * back)
    return ngrams


def probabilities(training: Longs, queries: Longs) -> Floats:
    """Of the last symbol of each of the `queries`, after its others."""
    ngrams_and_counts = {ORDER: np.unique(training, return_counts=True)}
    for order in range(ORDER - 1, 0, -1):  # a shorter n-gram counts once for each symbol that it has followed
        longer_ngrams, _ = ngrams_and_counts[order + 1]
        ngrams_and_counts[order] = np.unique(_last_symbols(longer_ngrams, order), return_counts=True)

    probs = np.full(len(queries), 1 / NUM_SYMBOLS)
    for order in range(1, ORDER + 1):
        ngrams, counts = ngrams_and_counts[order]
        discounts = discounts_by_count(counts)[np.minimum(counts, 3) - 1]
        contexts, context_starts = np.unique(ngrams >> SYMBOL_BITS, return_index=True)
        query_ngrams = _last_symbols(queries, order)
        query_contexts = query_ngrams >> SYMBOL_BITS
        context_counts = _look_up(contexts, np.add.reduceat(counts, context_starts), query_contexts)
        backoff_mass = _look_up(contexts, np.add.reduceat(discounts, context_starts), query_contexts)
        discounted_counts = _look_up(ngrams, counts - discounts, query_ngrams)
        interpolated = (discounted_counts + backoff_mass * probs) / np.maximum(context_counts, 1)
        probs = np.where(context_counts > 0, interpolated, probs)
    return probs


def discounts_by_count(counts: Longs) -> Floats:
    """For n-grams seen once, twice and more often, as Chen and Goodman estimate them."""
    times = np.arange(1, 4)
    counts_of_counts = np.bincount(np.minimum(counts, 5), minlength=5)[1:5] + 1  # for 1 to 4 times, smoothed
    once, twice = counts_of_counts[:2]
    estimates: Floats = times - (times + 1) * once / (once + 2 * twice) * counts_of_counts[1:] / counts_of_counts[:-1]
    return estimates.clip(0.05, times - 0.05)


def _last_symbols(ngrams: Longs, count: int) -> Longs:
    return ngrams & ((1 << SYMBOL_BITS * count) - 1)


def _look_up(sorted_keys: Longs, values: Floats | Longs, queries: Longs) -> Floats:
    """0 for a missing key."""
    indices = np.searchsorted(sorted_keys, queries).clip(max=len(sorted_keys) - 1)
    return np.where(sorted_keys[indices] == queries, values[indices], 0.0)
