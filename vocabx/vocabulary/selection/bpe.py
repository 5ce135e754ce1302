"""Weighted byte-pair encoding over base tokens: keep merging the adjacent pair that saves most.

The sequences are a doubly linked list, each pair lists its occurrences, and a lazy max-heap orders the pairs. So a
merge takes time only for the positions that it changes.
"""

import heapq
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numba import njit

from vocabx.common.arrays import Flags, Floats, Ints, Longs, Ragged
from vocabx.tokenizer.edit import BaseIds, Merge

NONE = -1
NUM_PAIRS, NUM_NODES = range(2)  # the indices of `_State.sizes`

# What to take off a merge's gain, given its base tokens and the positions at which it starts. Infinity forbids it.
Penalty = Callable[[BaseIds, Longs], float]
HeapEntry = tuple[float, int]  # a pair's negated gain, and the pair


class _State(NamedTuple):
    # For each position:
    symbols: Ints  # NONE once it is merged into the symbol before
    next_position: Ints
    previous_position: Ints
    pair_at: Ints  # the pair that starts here
    weights: Floats
    risks: Floats
    # For each pair:
    gains: Floats
    first_node: Ints  # of a linked list of the positions where it has ever stood
    # For each node of those lists:
    node_position: Ints
    next_node: Ints
    sizes: Longs


class BpeTrainer:
    """`weights` holds the price of each token of `sequences`, and `risks` that of joining it to the one before."""

    def __init__(self, sequences: Ragged, weights: Floats, risks: Floats | None = None) -> None:
        self.base_ids = sequences.items
        self.first_new_symbol = int(sequences.items.max(initial=0)) + 1
        self.new_symbols: list[BaseIds] = []
        self.state = _initial_state(sequences, weights, risks)
        pair_starts = np.flatnonzero(self.state.next_position != NONE)
        keys = _pair_keys(self.state, pair_starts)
        # A stable argsort; Polars' is quicker than numpy's.
        order = pl.DataFrame({"key": keys}).with_row_index().sort("key", maintain_order=True)["index"].to_numpy()
        _register_pairs(self.state, pair_starts[order], keys[order])

    def learn(self, max_merges: int, min_gain: float, penalty: Penalty) -> list[Merge]:
        """Up to `max_merges`, each of which gains more than `min_gain` after its `penalty`."""
        state = self.state
        min_gain = float(min_gain)
        heap = _heap_entries(state.gains, 0, state.sizes[NUM_PAIRS], min_gain)
        heapq.heapify(heap)
        penalties: dict[int, float] = {}  # worked out only when a pair reaches the top
        merges: list[Merge] = []
        while heap and len(merges) < max_merges:
            negated_gain, pair = heapq.heappop(heap)
            gain = state.gains.item(pair) - penalties.get(pair, 0.0)
            is_current = gain == -negated_gain
            if is_current:
                positions = _positions_of(state.first_node, state.node_position, state.next_node, state.pair_at, pair)
                if len(positions) == 0:
                    continue
                left = self._base_ids_at(positions.item(0))
                right = self._base_ids_at(state.next_position.item(positions.item(0)))
                penalties[pair] = penalty(left + right, positions)
                gain = state.gains.item(pair) - penalties[pair]
                if gain > min_gain and (not heap or gain >= -heap[0][0]):
                    new_symbol = self.first_new_symbol + len(self.new_symbols)
                    for entry in _merge(tuple(state), positions, new_symbol, min_gain):
                        heapq.heappush(heap, entry)
                    self.new_symbols.append(left + right)
                    merges.append(Merge(left, right, gain))
                    continue
            if gain > min_gain:
                heapq.heappush(heap, (-gain, pair))
        return merges

    def starts_symbol(self) -> Flags:
        """For each base token, whether a symbol begins there."""
        return np.asarray(self.state.symbols != NONE)

    def token_ids(self, num_kept: int, new_id: int) -> Ints:
        """The base ids, but where one of the first `num_kept` merges stands: `new_id`, then NONE for the rest of it."""
        starts_symbol = self.starts_symbol()
        covering_symbols = self.state.symbols[starts_symbol][np.cumsum(starts_symbol) - 1]
        merge_ranks = covering_symbols - self.first_new_symbol
        in_kept_merge = (merge_ranks >= 0) & (merge_ranks < num_kept)
        return np.where(in_kept_merge, np.where(starts_symbol, new_id, NONE), self.base_ids).astype(np.int32)

    def _base_ids_at(self, position: int) -> BaseIds:
        symbol = self.state.symbols.item(position)
        return (symbol,) if symbol < self.first_new_symbol else self.new_symbols[symbol - self.first_new_symbol]


def _initial_state(sequences: Ragged, weights: Floats, risks: Floats | None) -> _State:
    size = len(sequences.items)
    nonempty = sequences.lengths > 0
    next_position = np.arange(1, size + 1, dtype=np.int32)
    next_position[sequences.starts[1:][nonempty] - 1] = NONE
    previous_position = np.arange(-1, size - 1, dtype=np.int32)
    previous_position[sequences.starts[:-1][nonempty]] = NONE
    capacity = 3 * size  # each join removes a symbol and makes at most two pairs
    return _State(
        symbols=sequences.items.copy(),
        next_position=next_position,
        previous_position=previous_position,
        pair_at=np.full(size, NONE, np.int32),
        weights=weights,
        risks=np.zeros(size) if risks is None else risks,
        gains=np.zeros(capacity),
        first_node=np.full(capacity, NONE, np.int32),
        node_position=np.empty(capacity, np.int32),
        next_node=np.empty(capacity, np.int32),
        sizes=np.zeros(2, np.int64),
    )


@njit(cache=True)
def _pair_keys(state: _State, positions: Longs) -> Longs:
    """One number for the two symbols that start at each of `positions`."""
    return (state.symbols[positions].astype(np.int64) << 32) + state.symbols[state.next_position[positions]]


@njit(cache=True)
def _register_pairs(state: _State, positions: Longs, keys: Longs) -> None:
    """List the pairs that start at `positions`, which are sorted by key and position. All the keys must be new."""
    gains, first_node = state.gains, state.first_node
    pair = state.sizes[NUM_PAIRS] - 1
    node = state.sizes[NUM_NODES]
    previous_key = -1
    for index, position in enumerate(positions):
        pair += keys[index] != previous_key
        previous_key = keys[index]
        state.pair_at[position] = pair
        gains[pair] += state.weights[position] - state.risks[state.next_position[position]]
        state.node_position[node] = position
        state.next_node[node] = first_node[pair]
        first_node[pair] = node
        node += 1
    state.sizes[NUM_PAIRS] = pair + 1
    state.sizes[NUM_NODES] = node


@njit(cache=True)
def _heap_entries(gains: Floats, first_pair: int, end_pair: int, min_gain: float) -> list[HeapEntry]:
    return [(-gains[pair], pair) for pair in range(first_pair, end_pair) if gains[pair] > min_gain]


@njit(cache=True)
def _positions_of(first_node: Ints, node_position: Ints, next_node: Ints, pair_at: Ints, pair: int) -> Longs:
    """Where `pair` still stands, in rising order."""
    positions = []
    node = first_node[pair]
    while node != NONE:
        if pair_at[node_position[node]] == pair:
            positions.append(np.int64(node_position[node]))
        node = next_node[node]
    return np.array(positions[::-1], np.int64)


@njit(cache=True)
def _merge(fields: tuple[Any, ...], positions: Longs, new_symbol: int, min_gain: float) -> list[HeapEntry]:
    """Replace the pair at `positions`, and return heap entries for the pairs that this makes.

    `fields` are those of a `_State`: numba unboxes a plain tuple much sooner than a named one.
    """
    state = _State(*fields)
    symbols, pair_at = state.symbols, state.pair_at
    next_position, previous_position = state.next_position, state.previous_position
    new_pair_starts = []
    for position in positions:
        if symbols[position] == NONE:  # the middle of a run such as "aaa"
            continue
        before = np.int64(previous_position[position])
        second = np.int64(next_position[position])
        after = next_position[second]
        for broken in (before, position, second):
            if broken != NONE and pair_at[broken] != NONE:
                state.gains[pair_at[broken]] -= state.weights[broken] - state.risks[next_position[broken]]
                pair_at[broken] = NONE
        symbols[position] = new_symbol
        symbols[second] = NONE
        next_position[position] = after
        if before != NONE and symbols[before] != new_symbol:  # else the last turn has listed it
            new_pair_starts.append(before)
        if after != NONE:
            previous_position[after] = position
            new_pair_starts.append(position)
    starts = np.array(new_pair_starts, np.int64)
    keys = _pair_keys(state, starts)
    order = np.argsort(keys, kind="mergesort")
    first_new_pair = state.sizes[NUM_PAIRS]
    _register_pairs(state, starts[order], keys[order])
    return _heap_entries(state.gains, first_new_pair, state.sizes[NUM_PAIRS], min_gain)
