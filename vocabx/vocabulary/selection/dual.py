"""A price that no choice of the candidates can get a text below, however the text is then split.

This is Lagrangian relaxation. Charge each base token any share of its price. A use of a candidate then undercuts the
charges on its tokens by some excess, or not at all, and a base token never does. So any split costs at least all the
charges, less the excesses of the entries that it uses; and those are at most the largest excesses that the budget
allows. That holds for any charges. The best ones solve the dual of the LP relaxation, as in ConvexTok's bound within
words, and projected gradient ascent on a smoothed objective looks for them.
"""

import numpy as np
from numba import njit

from vocabx.common.arrays import Floats, Ints
from vocabx.vocabulary.trie import NONE, Trie

STEPS = 100
INITIAL_SHARE = 0.6
MOMENTUM = 0.7
# These three decay linearly to zero.
LEARNING_RATE = 0.3
USE_SMOOTHING = 0.6  # of a token's price: the excess over which a use goes from not counting to counting
ENTRY_SMOOTHING = 1.0  # the same for an entry, as a share of the largest excess that misses the budget
BISECTION_STEPS = 40


def price_lower_bound(trie: Trie, longest: Ints, prices: Floats, budget: int) -> float:
    """`prices` are those of a token that ends at each position."""
    best_bound = -np.inf
    shares = np.full(len(prices), INITIAL_SHARE)
    velocity = np.zeros(len(prices))
    for step in range(STEPS):
        cumulative_charges = np.append(0, np.cumsum(shares * prices))
        excesses = _excesses(longest, trie.parents, trie.lengths, prices, cumulative_charges)
        descending = np.sort(excesses)[::-1]
        best_bound = max(best_bound, cumulative_charges[-1] - descending[:budget].sum())

        decay = 1 - step / STEPS
        runner_up = descending[budget] if budget < len(descending) else 0.0
        selected = _soft_top_k(excesses, budget, width=ENTRY_SMOOTHING * decay * runner_up + 1e-9)
        coverage = _coverage(
            longest, trie.parents, trie.lengths, prices, cumulative_charges, selected, USE_SMOOTHING * decay
        )
        # The gradient is 1 - coverage. It is damped where many uses overlap.
        velocity = MOMENTUM * velocity + (1 - MOMENTUM) * (1 - coverage) / np.maximum(coverage, 1)
        shares = np.minimum(shares + LEARNING_RATE * decay * velocity, 1)
    return float(best_bound)


def _soft_top_k(values: Floats, k: int, width: float) -> Floats:
    """Weights that rise from 0 to 1 over `width`, from a threshold at which they sum to `k`."""

    def weights_above(threshold: float) -> Floats:
        return np.asarray(np.clip((values - threshold) / width, 0, 1))

    low = 0.0
    high = float(values.max(initial=0))
    for _ in range(BISECTION_STEPS):
        middle = (low + high) / 2
        if weights_above(middle).sum() > k:
            low = middle
        else:
            high = middle
    return weights_above(high)


@njit(cache=True)
def _excesses(longest: Ints, parents: Ints, lengths: Ints, prices: Floats, cumulative_charges: Floats) -> Floats:
    """For each candidate, the sum over its uses."""
    excesses = np.zeros(len(parents))
    for start, candidate in enumerate(longest):
        while candidate != NONE:
            end = start + lengths[candidate]
            charge = cumulative_charges[end] - cumulative_charges[start]
            excesses[candidate] += max(charge - prices[end - 1], 0)
            candidate = parents[candidate]
    return excesses


@njit(cache=True)
def _coverage(
    longest: Ints,
    parents: Ints,
    lengths: Ints,
    prices: Floats,
    cumulative_charges: Floats,
    selected: Floats,
    width: float,
) -> Floats:
    """For each token, how many uses with an excess stand over it, counted softly."""
    differences = np.zeros(len(longest) + 1)
    for start, candidate in enumerate(longest):
        while candidate != NONE:
            end = start + lengths[candidate]
            if selected[candidate] and prices[end - 1]:
                relative_excess = (cumulative_charges[end] - cumulative_charges[start]) / prices[end - 1] - 1
                weight = selected[candidate] * min(max(0.5 + relative_excess / width, 0), 1)
                differences[start] += weight
                differences[end] -= weight
            candidate = parents[candidate]
    return np.cumsum(differences[:-1])
