"""Find the repeated runs of a text by sorting its suffixes, only as deep as they repeat."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numba import get_num_threads, njit

from vocabx.common.arrays import Flags, Ints, Longs

# Up to this length every repeat is kept. A longer one must be maximal: if it always has the same word
# before or after it, the run with that word saves more at no cost.
SHORT = 3
LOOP = 16  # runs longer than this that overlap themselves are a loop, not a phrase
LANES = 16  # fixed, so that the order of the result does not follow the number of cores


def repeated_runs(
    words: Ints, walls: Flags, records: Ints, min_records: int, max_length: int, doubts: Flags | None = None
) -> Longs:
    """Rows of (a start, length, occurrences) for runs of two words or more that pass no wall.

    A run need not be maximal where it begins at one of the `doubts`, or ends before one.
    """
    edges = np.append(walls if doubts is None else walls | doubts, True)
    lanes = (words % LANES).astype(np.uint8)

    def in_lane(lane: int) -> Longs:
        return _runs_from(np.flatnonzero(lanes == lane), words, walls, edges, records, min_records, max_length)

    with ThreadPoolExecutor(get_num_threads()) as pool:
        return np.concatenate(list(pool.map(in_lane, range(LANES))))


@njit(cache=True, nogil=True)
def _runs_from(
    places: Longs, words: Ints, walls: Flags, edges: Flags, records: Ints, min_records: int, max_length: int
) -> Longs:
    """Those that begin at `places`, which are all the places of some words."""
    size = len(words)
    keys = np.empty(len(places), np.int64)
    found = [(np.int64(0), 0, 0) for _ in range(0)]
    # Each group of places, in rising order, begins with the same `length` words.
    groups = [(0, len(places), 0) for _ in places[:1]]
    while groups:
        low, high, length = groups.pop()
        first = places[low]
        varied_before = varied_after = False
        overlaps = 0
        for index in range(low, high):
            place = places[index]
            end = place + length
            following = words[end] if end < size and (length == 0 or not walls[end]) else -1
            keys[index] = (np.int64(following) << 32) + place
            varied_after |= edges[end] or keys[index] >> 32 != keys[low] >> 32
            varied_before |= edges[place] or place == 0 or words[place - 1] != words[first - 1]
            overlaps += index > low and place - places[index - 1] < length
        last = length == max_length or (length >= LOOP and 2 * overlaps > high - low)
        if length > 1 and (length <= SHORT or (varied_before and (varied_after or last))):
            found.append((np.int64(first), length, high - low))
        if last or (length >= SHORT and not varied_before):
            continue
        if varied_after:
            keys[low:high].sort()
        start, distinct = low, 0
        for index in range(low, high):
            places[index] = keys[index] & 0xFFFFFFFF
            distinct += index == start or records[places[index]] != records[places[index - 1]]
            if index + 1 == high or keys[index + 1] >> 32 != keys[index] >> 32:
                if distinct >= min_records and keys[index] >= 0:
                    groups.append((start, index + 1, length + 1))
                start, distinct = index + 1, 0
    rows = np.empty((len(found), 3), np.int64)
    for number, row in enumerate(found):
        rows[number] = row
    return rows
