"""Find the maximal repeats of a text by a radix sort of its suffixes, only as deep as they repeat."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from numba import get_num_threads, njit
from numpy.typing import NDArray

from vocabx.common.arrays import Flags, Ints, Longs

# Up to this length every repeat is kept. A longer one must be maximal: if it always has the same word
# before or after it, the run with that word saves more at no cost.
MAX_SHORT_LENGTH = 3
MIN_LOOP_LENGTH = 16  # a run this long that mostly overlaps itself is a loop, not a phrase
NUM_BUCKETS = 16  # fixed, so that the order of the result does not follow the number of cores
NO_WORD = -1


class Runs(NamedTuple):
    """Runs of words, each given by one of its occurrences."""

    starts: Longs
    lengths: Longs
    counts: Longs  # of occurrences

    @classmethod
    def concatenate(cls, parts: Sequence["Runs"]) -> "Runs":
        empty = np.zeros(0, dtype=np.int64)
        return cls(*(np.concatenate(arrays) for arrays in zip(cls(empty, empty, empty), *parts, strict=True)))

    def where(self, mask: Flags) -> "Runs":
        return Runs(self.starts[mask], self.lengths[mask], self.counts[mask])

    def sums(self, values: NDArray[np.generic]) -> Longs:
        """For each run, the sum of the whole numbers that `values` has for its positions."""
        prefix_sums = np.concatenate(([0], np.cumsum(values, dtype=np.int64)))
        return np.asarray(prefix_sums[self.starts + self.lengths] - prefix_sums[self.starts])


def repeated_runs(
    words: Ints, barriers: Flags, records: Ints, min_records: int, max_length: int, forks: Flags | None = None
) -> Runs:
    """The runs of two words or more that stand in `min_records` and cross no barrier.

    A run need not be maximal where it begins at one of the `forks`, or ends before one.
    """
    free_edges = np.append(barriers if forks is None else barriers | forks, True)
    buckets = (words % NUM_BUCKETS).astype(np.uint8)

    def search_bucket(bucket: int) -> Longs:
        starts = np.flatnonzero(buckets == bucket)
        return _repeats_from(starts, words, barriers, free_edges, records, min_records, max_length)

    with ThreadPoolExecutor(get_num_threads()) as pool:
        rows = np.concatenate(list(pool.map(search_bucket, range(NUM_BUCKETS))))
    return Runs(*rows.T)


@njit(cache=True, nogil=True)
def _repeats_from(
    suffixes: Longs, words: Ints, barriers: Flags, free_edges: Flags, records: Ints, min_records: int, max_length: int
) -> Longs:
    """Rows of (start, length, count) for the runs that begin at `suffixes`, which hold all occurrences of their words.

    A group is a slice of `suffixes`, in rising order, that share their first `length` words. Sorting it by the next
    word splits it into the groups that are one word longer.
    """
    keys = np.empty(len(suffixes), np.int64)  # the next word in the high half, and the suffix in the low
    repeats = [(np.int64(0), 0, 0) for _ in range(0)]  # numba needs the type of an empty list
    groups = [(0, len(suffixes), 0) for _ in suffixes[:1]]
    while groups:
        low, high, length = groups.pop()
        first = suffixes[low]
        left_maximal = False
        right_maximal = False
        overlaps = 0
        for index in range(low, high):
            start = suffixes[index]
            end = start + length
            can_extend = end < len(words) and (length == 0 or not barriers[end])
            next_word = words[end] if can_extend else NO_WORD
            keys[index] = (np.int64(next_word) << 32) + start
            right_maximal |= free_edges[end] or next_word != keys[low] >> 32
            left_maximal |= free_edges[start] or start == 0 or words[start - 1] != words[first - 1]
            overlaps += index > low and start - suffixes[index - 1] < length

        is_loop = length >= MIN_LOOP_LENGTH and 2 * overlaps > high - low
        is_final = length == max_length or is_loop
        is_maximal = left_maximal and (right_maximal or is_final)
        if length > 1 and (length <= MAX_SHORT_LENGTH or is_maximal):
            repeats.append((np.int64(first), length, high - low))
        if is_final or (length >= MAX_SHORT_LENGTH and not left_maximal):
            continue

        if right_maximal:  # else all have the same next word
            keys[low:high].sort()
        group_start = low
        num_records = 0
        for index in range(low, high):
            suffixes[index] = keys[index] & 0xFFFFFFFF
            num_records += index == group_start or records[suffixes[index]] != records[suffixes[index - 1]]
            next_word = keys[index] >> 32
            if index + 1 == high or keys[index + 1] >> 32 != next_word:
                if num_records >= min_records and next_word != NO_WORD:
                    groups.append((group_start, index + 1, length + 1))
                group_start = index + 1
                num_records = 0

    rows = np.empty((len(repeats), 3), np.int64)
    for index, repeat in enumerate(repeats):
        rows[index] = repeat
    return rows
