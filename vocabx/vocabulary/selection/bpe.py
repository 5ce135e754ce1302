"""Weighted byte-pair encoding over base tokens: keep joining the neighbours that save most."""

import heapq
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl
from numba import njit

from vocabx.common.arrays import Flags, Floats, Ints, Longs, Ragged
from vocabx.tokenizer.edit import Merge, Run

NONE = -1


class _State(NamedTuple):
    # For each place: a doubly linked list of symbols, and the pair that starts there.
    symbols: Ints
    following: Ints
    preceding: Ints
    pair_at: Ints
    weights: Floats
    # For each pair: its gain, and a linked list of entries for the places where it has stood.
    gains: Floats
    first_entry: Ints
    entry_place: Ints
    next_entry: Ints
    used: Longs  # pairs, entries


class Merger:
    """`weights` holds the price of each token of `sequences`."""

    def __init__(self, sequences: Ragged, weights: Floats) -> None:
        size = len(sequences.items)
        self.items = sequences.items
        self.first_symbol = int(sequences.items.max(initial=0)) + 1
        self.runs: list[Run] = []
        places = np.arange(size, dtype=np.int32)
        following, preceding = places + 1, places - 1
        filled = sequences.lengths > 0
        following[sequences.starts[1:][filled] - 1] = preceding[sequences.starts[:-1][filled]] = NONE
        room = 3 * size  # each join removes a symbol and makes at most two pairs
        by_place = (sequences.items.copy(), following, preceding, np.full(size, NONE, np.int32), weights)
        lists = (np.full(room, NONE, np.int32), np.empty(room, np.int32), np.empty(room, np.int32))
        self.state = _State(*by_place, np.zeros(room), *lists, np.zeros(2, np.int64))
        firsts = np.flatnonzero(following != NONE)
        keys = _keys(self.state, firsts)
        order = pl.DataFrame({"key": keys}).with_row_index().sort("key", maintain_order=True)["index"].to_numpy()
        _enter_all(self.state, firsts[order], keys[order])

    def learn(self, limit: int, floor: float, penalty: Callable[[Run, Longs], float]) -> list[Merge]:
        """Up to `limit` merges, each worth more than `floor`: its gain, less the `penalty` for its run and places."""
        state = self.state
        merges: list[Merge] = []
        heap: list[tuple[float, int]] = []
        offered = 0
        penalties: dict[int, float] = {}
        while len(merges) < limit:
            fresh = np.flatnonzero(state.gains[offered : state.used[0]] > floor) + offered
            for entry in zip((-state.gains[fresh]).tolist(), fresh.tolist(), strict=True):
                heapq.heappush(heap, entry)
            offered = state.used[0]
            if not heap:
                break
            bound, pair = heapq.heappop(heap)
            worth = float(state.gains[pair]) - penalties.get(pair, 0.0)
            if worth == -bound and len(places := _places(state, pair)):
                left, right = (self._run(state.symbols[place]) for place in (places[0], state.following[places[0]]))
                penalties[pair] = penalty(left + right, places)
                worth = float(state.gains[pair]) - penalties[pair]
                if worth > floor and (not heap or worth >= -heap[0][0]):
                    _join(state, places, self.first_symbol + len(self.runs))
                    self.runs.append(left + right)
                    merges.append(Merge(left, right, worth))
                    continue
            elif worth == -bound:
                continue
            if worth > floor:
                heapq.heappush(heap, (-worth, pair))
        return merges

    def begins(self) -> Flags:
        """For each base token, whether a symbol begins there."""
        return np.asarray(self.state.symbols != NONE)

    def spelled(self, kept: int, new_id: int) -> Ints:
        """The base tokens, but where one of the first `kept` merges stands: `new_id`, and NONE for its other places."""
        begins = self.begins()
        merge = self.state.symbols[begins][np.cumsum(begins) - 1] - self.first_symbol
        return np.where((merge >= 0) & (merge < kept), np.where(begins, new_id, NONE), self.items).astype(np.int32)

    def _run(self, symbol: int) -> Run:
        return (int(symbol),) if symbol < self.first_symbol else self.runs[symbol - self.first_symbol]


@njit(cache=True)
def _keys(state: _State, places: Longs) -> Longs:
    """One number for the pair that starts at each of `places`."""
    return (state.symbols[places].astype(np.int64) << 32) + state.symbols[state.following[places]]


@njit(cache=True)
def _enter_all(state: _State, places: Longs, keys: Longs) -> None:
    """List the pairs that start at `places`, sorted by key and place. None like them has been listed before."""
    gains, first_entry = state.gains, state.first_entry
    pair, entry, last_key = state.used[0] - 1, state.used[1], -1
    for index, place in enumerate(places):
        pair += keys[index] != last_key
        last_key = keys[index]
        state.pair_at[place] = pair
        gains[pair] += state.weights[place]
        state.entry_place[entry], state.next_entry[entry] = place, first_entry[pair]
        first_entry[pair] = entry
        entry += 1
    state.used[0], state.used[1] = pair + 1, entry


@njit(cache=True)
def _places(state: _State, pair: int) -> Longs:
    """Where `pair` still stands, in rising order."""
    places = []
    entry = state.first_entry[pair]
    while entry != NONE:
        if state.pair_at[state.entry_place[entry]] == pair:
            places.append(np.int64(state.entry_place[entry]))
        entry = state.next_entry[entry]
    return np.array(places[::-1], np.int64)


@njit(cache=True)
def _join(state: _State, places: Longs, symbol: int) -> None:
    symbols, following, preceding, pair_at = state.symbols, state.following, state.preceding, state.pair_at
    touched = []
    for place in places:
        if symbols[place] == NONE:  # the middle of a run such as "aaa"
            continue
        second = following[place]
        for old in (np.int64(preceding[place]), place, np.int64(second)):
            if old != NONE and pair_at[old] != NONE:
                state.gains[pair_at[old]] -= state.weights[old]
                pair_at[old] = NONE
        symbols[place], symbols[second] = symbol, NONE
        following[place] = following[second]
        if preceding[place] != NONE and symbols[preceding[place]] != symbol:
            touched.append(np.int64(preceding[place]))
        if following[place] != NONE:
            preceding[following[place]] = place
            touched.append(place)
    firsts = np.array(touched, np.int64)
    keys = _keys(state, firsts)
    order = np.argsort(keys, kind="mergesort")
    _enter_all(state, firsts[order], keys[order])
