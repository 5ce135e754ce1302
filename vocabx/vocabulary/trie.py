"""Find which candidates stand at each place of a text.

The candidates at a place are the longest one there and its chain of parents, each the longest candidate that
is a prefix of the one before. So one number a place says it all.
"""

from typing import NamedTuple

import numpy as np
from numba import njit, prange

from vocabx.common.arrays import Ints, Longs, Ragged
from vocabx.vocabulary.text import BREAK, Marks

NONE = -1
EMPTY = -1


class Trie(NamedTuple):
    edges: Longs  # an open-addressed table of (node, item); a node's number is its slot, and the root's is the size
    ending: Ints  # for each slot, the candidate that ends there
    parents: Ints
    lengths: Ints


def build_trie(candidates: Ragged) -> Trie:
    lengths = candidates.lengths.astype(np.int32)
    slots = 4 << len(lengths).bit_length()
    while (built := _build(candidates.items, candidates.starts, slots)) is None:
        slots *= 2
    edges, ending, parents = built
    return Trie(edges, ending, parents, lengths)


@njit(cache=True, inline="always")
def slot_of(edges: Longs, node: int, item: int) -> tuple[np.int64, np.int64]:
    key = (np.int64(node) << 32) + item
    slot = np.int64((np.uint64(key) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(33)) & (len(edges) - 1)
    while edges[slot] != key and edges[slot] != EMPTY:
        slot = (slot + 1) & (len(edges) - 1)
    return slot, key


@njit(cache=True)
def _build(items: Ints, starts: Longs, slots: int) -> tuple[Longs, Ints, Ints] | None:
    """None if the table would be too full."""
    edges = np.full(slots, EMPTY, np.int64)
    ending = np.full(slots, NONE, np.int32)
    parents = np.full(len(starts) - 1, NONE, np.int32)
    used = 0
    for candidate in np.argsort(starts[1:] - starts[:-1]):
        node = slots
        for item in items[starts[candidate] : starts[candidate + 1]]:
            node, key = slot_of(edges, node, item)
            if edges[node] == EMPTY:
                edges[node] = key
                used += 1
                if used > 0.7 * slots:
                    return None
            elif ending[node] != NONE:
                parents[candidate] = ending[node]
        ending[node] = candidate
    return edges, ending, parents


@njit(cache=True, parallel=True)
def longest_matches(trie: Trie, items: Ints, marks: Marks) -> Ints:
    edges, ending = trie.edges, trie.ending
    longest = np.full(len(items), NONE, np.int32)
    for start in prange(len(items)):
        node = len(edges)
        for place in range(np.int64(start), len(items)):
            if place > start and marks[place] & BREAK:
                break
            node, _ = slot_of(edges, node, items[place])
            if edges[node] == EMPTY:
                break
            if ending[node] != NONE:
                longest[start] = ending[node]
    return longest


def matches_within(trie: Trie, lists: Ragged) -> Ints:
    """`longest_matches` for lists that no candidate may cross."""
    marks = np.zeros(len(lists.items) + 1, dtype=np.uint8)
    marks[lists.starts] = BREAK
    return longest_matches(trie, lists.items, marks)
