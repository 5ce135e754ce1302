"""A price that no choice of the candidates can get a text below, however the text is then split.

Charge each base token any share of its price. A use of a candidate then undercuts the charges on its tokens by some
excess, or not at all, and a base token never does. So any split costs at least all the charges, less the excesses of
the entries that it uses; and those are at most the excesses of the candidates that have most. That holds for any
charges, and the best ones solve the dual of the LP relaxation. Gradient ascent looks for them.
"""

import numpy as np
from numba import njit

from vocabx.common.arrays import Floats, Ints
from vocabx.vocabulary.trie import NONE, Trie

STEPS = 100
START = 0.6
RATE = 0.3
SOFT_USE = 0.6  # of a token's price: the excess over which a use goes from not counting to counting
SOFT_ENTRY = 1.0  # the same for an entry, as a share of the last entry's excess
MOMENTUM = 0.7


def least_price(trie: Trie, longest: Ints, prices: Floats, entries: int, steps: int = STEPS) -> float:
    """`prices` are those of a token that ends at each place."""
    best, shares, velocity = -np.inf, np.full(len(prices), START), np.zeros(len(prices))
    for step in range(steps):
        left = 1 - step / steps
        charged = np.append(0, np.cumsum(shares * prices))
        excesses = _excesses(longest, trie.parents, trie.lengths, prices, charged)
        most = np.sort(excesses)[::-1][: entries + 1]
        best = max(best, charged[-1] - most[:entries].sum())
        last = most[entries] if entries < len(most) else 0.0
        taken = _softly_taken(excesses, entries, SOFT_ENTRY * left * last + 1e-9)
        covered = _covered(longest, trie.parents, trie.lengths, prices, charged, taken, SOFT_USE * left)
        velocity = MOMENTUM * velocity + (1 - MOMENTUM) * (1 - covered) / np.maximum(covered, 1)
        shares = np.minimum(shares + RATE * left * velocity, 1)
    return float(best)


def _softly_taken(excesses: Floats, entries: int, width: float) -> Floats:
    """From 0 to 1 over `width`, placed so that they sum to `entries`."""
    low, high = 0.0, float(excesses.max(initial=0))
    for _ in range(40):
        middle = (low + high) / 2
        low, high = (middle, high) if np.clip((excesses - middle) / width, 0, 1).sum() > entries else (low, middle)
    return np.asarray(np.clip((excesses - high) / width, 0, 1))


@njit(cache=True)
def _excesses(longest: Ints, parents: Ints, lengths: Ints, prices: Floats, charged: Floats) -> Floats:
    excesses = np.zeros(len(parents))
    for start, candidate in enumerate(longest):
        while candidate != NONE:
            end = start + lengths[candidate]
            excesses[candidate] += max(charged[end] - charged[start] - prices[end - 1], 0)
            candidate = parents[candidate]
    return excesses


@njit(cache=True)
def _covered(
    longest: Ints, parents: Ints, lengths: Ints, prices: Floats, charged: Floats, taken: Floats, width: float
) -> Floats:
    """How many of the uses that count stand over each token."""
    changes = np.zeros(len(longest) + 1)
    for start, candidate in enumerate(longest):
        while candidate != NONE:
            end = start + lengths[candidate]
            if taken[candidate] and prices[end - 1]:
                excess = (charged[end] - charged[start]) / prices[end - 1] - 1
                counts = taken[candidate] * min(max(0.5 + excess / width, 0), 1)
                changes[start] += counts
                changes[end] -= counts
            candidate = parents[candidate]
    return np.cumsum(changes[:-1])
