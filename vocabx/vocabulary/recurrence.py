"""How far a candidate is expected to come again, from when in the logs it was used.

Text that came for a while and then stopped, such as last term's essay prompt, saves nothing on later traffic. It still
keeps a little of its worth, the more the longer it lasted, since a wasted entry costs less than a missing one.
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
CHANCE = 0.001  # that steady use bunches so closely


def recurrence(since: int, until: int, records: int, order: Order) -> float:
    """From 0 to 1, for the moments `since` its first use, the moment of its last, and the `records` that hold it."""
    lasted = max(since + until - MOMENTS, 1) / MOMENTS
    silent = 1 - (until if order == "stamps" else max(since, until)) / MOMENTS
    lapsed = order != "none" and lasted < silent and records > 1 and records * lasted ** (records - 1) < CHANCE
    return (lasted / silent) ** 2 if lapsed else 1.0


def recurrences(counts: pl.DataFrame, order: Order) -> Floats:
    """For each row of a table of the count stage."""
    rows = counts.select("since", "until", "records").iter_rows()
    return np.array([recurrence(since, until, records, order) for since, until, records in rows])


@njit(cache=True)
def place_weights(longest: Ints, parents: Ints, lengths: Ints, weights: Floats) -> Floats:
    """Each place takes the weight of a lapsed macro over it. Else the words of a passage would count as its copies."""
    by_place, reach = np.ones(len(longest)), 0
    for start, macro in enumerate(longest):
        while macro != NONE and weights[macro] == 1:
            macro = parents[macro]
        if macro != NONE and start + lengths[macro] > reach:
            by_place[max(start, reach) : start + lengths[macro]] = weights[macro]
            reach = start + lengths[macro]
    return by_place
