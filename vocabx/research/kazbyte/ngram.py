"""The baseline that learns from the text alone: a byte 7-gram with interpolated Kneser-Ney smoothing."""

from collections.abc import Sequence

import numpy as np

from vocabx.common.arrays import Floats, Longs
from vocabx.research.kazbyte.symbols import END, START, SYMBOLS, Text

ORDER, SYMBOL_BITS = 7, 9  # so that a run fits one 64-bit number


def runs_of(texts: Sequence[Text]) -> Longs:
    """Each byte and END, in the lowest bits, below the symbols before it."""
    opening, closing = np.full(ORDER - 1, START, np.uint16), np.full(1, END, np.uint16)
    symbols = np.concatenate([part for own in texts for part in (opening, np.frombuffer(own.whole, np.uint8), closing)])
    places = np.flatnonzero(symbols != START)
    runs = np.zeros(len(places), np.int64)
    for back in range(ORDER):
        runs |= symbols[places - back].astype(np.int64) << (SYMBOL_BITS * back)
    return runs


def chances(seen: Longs, asked: Longs) -> Floats:
    """Of the last symbol of each `asked` run, after the others."""
    tables = [np.unique(seen, return_counts=True)]
    for order in range(ORDER - 1, 0, -1):  # a shorter run counts once for each symbol that it has followed
        tables.append(np.unique(_last(tables[-1][0], order), return_counts=True))
    result = np.full(len(asked), 1 / SYMBOLS)
    for order, (runs, counts) in enumerate(reversed(tables), start=1):
        discounts = _discounts(counts)[np.minimum(counts, 3) - 1]
        contexts, starts = np.unique(runs >> SYMBOL_BITS, return_index=True)
        own = _last(asked, order)
        total, freed = (_found(contexts, np.add.reduceat(v, starts), own >> SYMBOL_BITS) for v in (counts, discounts))
        mixed = (_found(runs, counts - discounts, own) + freed * result) / np.maximum(total, 1)
        result = np.where(total > 0, mixed, result)
    return result


def _discounts(counts: Longs) -> Floats:
    """For runs seen once, twice and more often, as Chen and Goodman estimate them."""
    times, often = np.arange(1, 4), np.bincount(np.minimum(counts, 5), minlength=5)[1:5] + 1
    estimates: Floats = times - (times + 1) * often[0] / (often[0] + 2 * often[1]) * often[1:] / often[:-1]
    return estimates.clip(0.05, times - 0.05)


def _last(runs: Longs, order: int) -> Longs:
    return runs & ((1 << SYMBOL_BITS * order) - 1)


def _found(keys: Longs, values: Floats | Longs, wanted: Longs) -> Floats:
    places = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    return np.where(keys[places] == wanted, values[places], 0.0)
