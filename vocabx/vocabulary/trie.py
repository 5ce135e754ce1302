"""A trie of the candidates, to find which of them start at each position of a text.

The candidates at a position are the longest one there and its chain of parents, each the longest candidate that
is a prefix of the one before. So one number for each position gives all the matches.

A candidate is a sequence of symbols: word ids for a macro, base token ids for a subword.
"""

from typing import NamedTuple

import numpy as np
from numba import njit, prange

from vocabx.common.arrays import Ints, Longs, Ragged
from vocabx.vocabulary.text import BREAK, Marks

NONE = -1  # no candidate
EMPTY = -1  # a free slot of a hash table
HASH_MULTIPLIER = 0x9E3779B97F4A7C15  # Fibonacci hashing
MAX_LOAD_FACTOR = 0.7


class Trie(NamedTuple):
    # A hash table of `edge_key`s. A node's id is the slot of the edge that leads to it; the root's is the table's size.
    edges: Longs
    candidate_at: Ints  # for each node, the candidate that ends there
    # For each candidate:
    parents: Ints
    lengths: Ints


def build_trie(candidates: Ragged) -> Trie:
    lengths = candidates.lengths.astype(np.int32)
    num_slots = 4 << len(lengths).bit_length()
    while True:
        trie = Trie(
            edges=np.full(num_slots, EMPTY, np.int64),
            candidate_at=np.full(num_slots, NONE, np.int32),
            parents=np.full(len(lengths), NONE, np.int32),
            lengths=lengths,
        )
        if _insert_all(trie, candidates.items, candidates.starts):
            return trie
        num_slots *= 2


@njit(cache=True, inline="always")
def edge_key(node: int, symbol: int) -> np.int64:
    return (np.int64(node) << 32) + symbol


@njit(cache=True, inline="always")
def find_slot(table: Longs, key: np.int64) -> np.int64:
    """By linear probing, the slot that holds `key`, or else a free one. The table's size is a power of two."""
    mask = len(table) - 1
    slot = np.int64((np.uint64(key) * np.uint64(HASH_MULTIPLIER)) >> np.uint64(33)) & mask
    while table[slot] != key and table[slot] != EMPTY:
        slot = (slot + 1) & mask
    return slot


@njit(cache=True)
def _insert_all(trie: Trie, symbols: Ints, starts: Longs) -> bool:
    """Fill an empty trie, shortest candidates first. False if its table is too small."""
    edges, candidate_at, parents, lengths = trie
    root = len(edges)
    num_edges = 0
    for candidate in np.argsort(lengths):
        node = root
        for symbol in symbols[starts[candidate] : starts[candidate + 1]]:
            key = edge_key(node, symbol)
            node = find_slot(edges, key)
            if edges[node] == EMPTY:
                edges[node] = key
                num_edges += 1
                if num_edges > MAX_LOAD_FACTOR * len(edges):
                    return False
            elif candidate_at[node] != NONE:
                parents[candidate] = candidate_at[node]
        candidate_at[node] = candidate
    return True


@njit(cache=True, parallel=True)
def longest_matches(trie: Trie, symbols: Ints, marks: Marks) -> Ints:
    """For each position, the longest candidate that starts there and crosses no BREAK, or NONE."""
    edges = trie.edges
    candidate_at = trie.candidate_at
    longest = np.full(len(symbols), NONE, np.int32)
    for start in prange(len(symbols)):
        node = len(edges)
        for position in range(np.int64(start), len(symbols)):
            if position > start and marks[position] & BREAK:
                break
            node = find_slot(edges, edge_key(node, symbols[position]))
            if edges[node] == EMPTY:
                break
            if candidate_at[node] != NONE:
                longest[start] = candidate_at[node]
    return longest


def matches_within(trie: Trie, sequences: Ragged) -> Ints:
    """`longest_matches` for sequences that no candidate may cross."""
    marks = np.zeros(len(sequences.items) + 1, dtype=np.uint8)
    marks[sequences.starts] = BREAK
    return longest_matches(trie, sequences.items, marks)
