"""How much of a candidate's saving is expected to recur, from when in the logs it was used.

Text that came for a while and then stopped, such as last term's essay prompt, saves nothing on later traffic. A
candidate has *lapsed* if it has been silent for longer than it lasted, and steady use would hardly bunch its records so
closely. It still keeps the square of that ratio of its saving, since a wasted entry costs less than a missing one.
"""

from typing import Literal

import numpy as np
import polars as pl
from numba import njit

from vocabx.common.arrays import Floats, Ints
from vocabx.corpus.splits import MOMENTS
from vocabx.vocabulary.trie import NONE

# What tells the order of the records. That of a file may run either way.
Order = Literal["stamps", "file", "none"]
SIGNIFICANCE = 0.001


def recurrence(since: int, until: int, records: int, order: Order) -> float:
    """From 0 to 1, for the moments `since` its first use, the moment of its last, and the `records` that hold it."""
    if order == "none" or records <= 1:
        return 1.0
    # Both are shares of the whole span of the logs.
    lasted = max(since + until - MOMENTS, 1) / MOMENTS
    silent = 1 - (until if order == "stamps" else max(since, until)) / MOMENTS
    if lasted >= silent:
        return 1.0
    p_value = records * lasted ** (records - 1)  # at most this, that uniform draws span so short a range
    return (lasted / silent) ** 2 if p_value < SIGNIFICANCE else 1.0


def recurrences(counts: pl.DataFrame, order: Order) -> Floats:
    """For each row of a table of the count stage."""
    rows = counts.select("since", "until", "records").iter_rows()
    return np.array([recurrence(since, until, records, order) for since, until, records in rows])


@njit(cache=True)
def position_weights(longest: Ints, parents: Ints, lengths: Ints, macro_weights: Floats) -> Floats:
    """Each position takes the weight of a lapsed macro over it. Else a lapsed passage's words would count in full."""
    weights = np.ones(len(longest))
    covered_to = 0
    for start, macro in enumerate(longest):
        while macro != NONE and macro_weights[macro] == 1:
            macro = parents[macro]
        if macro == NONE:
            continue
        end = start + lengths[macro]
        if end > covered_to:
            weights[max(start, covered_to) : end] = macro_weights[macro]
            covered_to = end
    return weights
