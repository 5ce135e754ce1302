"""Weighted byte-pair encoding over base tokens: keep joining the neighbours that save most."""

import heapq
from collections.abc import Callable
from typing import Any, NamedTuple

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
    risks: Floats
    # For each pair: its gain, and a linked list of entries for the places where it has stood.
    gains: Floats
    first_entry: Ints
    entry_place: Ints
    next_entry: Ints
    used: Longs  # pairs, entries


class Merger:
    """`weights` holds the price of each token of `sequences`, and `risks` that of joining it to the one before."""

    def __init__(self, sequences: Ragged, weights: Floats, risks: Floats | None = None) -> None:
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
        risks = np.zeros(size) if risks is None else risks
        self.state = _State(*by_place, risks, np.zeros(room), *lists, np.zeros(2, np.int64))
        firsts = np.flatnonzero(following != NONE)
        keys = _keys(self.state, firsts)
        order = pl.DataFrame({"key": keys}).with_row_index().sort("key", maintain_order=True)["index"].to_numpy()
        _enter_all(self.state, firsts[order], keys[order])

    def learn(self, limit: int, floor: float, penalty: Callable[[Run, Longs], float]) -> list[Merge]:
        """Up to `limit` merges, each worth more than `floor`: its gain, less the `penalty` for its run and places."""
        state, gain, symbol, following = (
            self.state,
            self.state.gains.item,
            self.state.symbols.item,
            self.state.following,
        )
        listed = state.first_entry, state.entry_place, state.next_entry, state.pair_at
        merges: list[Merge] = []
        heapq.heapify(heap := _offers(state.gains, 0, state.used[0], float(floor)))
        penalties: dict[int, float] = {}
        while heap and len(merges) < limit:
            bound, pair = heapq.heappop(heap)
            worth = gain(pair) - penalties.get(pair, 0.0)
            if worth == -bound and len(places := _places(*listed, pair)):
                left, right = self._run(symbol(first := places.item(0))), self._run(symbol(following.item(first)))
                penalties[pair] = penalty(left + right, places)
                worth = gain(pair) - penalties[pair]
                if worth > floor and (not heap or worth >= -heap[0][0]):
                    for offer in _join(tuple(state), places, self.first_symbol + len(self.runs), float(floor)):
                        heapq.heappush(heap, offer)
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
        return (symbol,) if symbol < self.first_symbol else self.runs[symbol - self.first_symbol]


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
        gains[pair] += state.weights[place] - state.risks[state.following[place]]
        state.entry_place[entry], state.next_entry[entry] = place, first_entry[pair]
        first_entry[pair] = entry
        entry += 1
    state.used[0], state.used[1] = pair + 1, entry


@njit(cache=True)
def _offers(gains: Floats, first: int, end: int, floor: float) -> list[tuple[float, int]]:
    """Entries for the heap, of the pairs from `first` on."""
    return [(-gains[pair], pair) for pair in range(first, end) if gains[pair] > floor]


@njit(cache=True)
def _places(first_entry: Ints, entry_place: Ints, next_entry: Ints, pair_at: Ints, pair: int) -> Longs:
    """Where `pair` still stands, in rising order."""
    places = []
    entry = first_entry[pair]
    while entry != NONE:
        if pair_at[entry_place[entry]] == pair:
            places.append(np.int64(entry_place[entry]))
        entry = next_entry[entry]
    return np.array(places[::-1], np.int64)


@njit(cache=True)
def _join(fields: tuple[Any, ...], places: Longs, symbol: int, floor: float) -> list[tuple[float, int]]:
    """Gives the new pairs' offers. numba takes a plain tuple much sooner than a named one."""
    state = _State(*fields)
    symbols, following, preceding, pair_at = state.symbols, state.following, state.preceding, state.pair_at
    touched = []
    for place in places:
        if symbols[place] == NONE:  # the middle of a run such as "aaa"
            continue
        second = following[place]
        for old in (np.int64(preceding[place]), place, np.int64(second)):
            if old != NONE and pair_at[old] != NONE:
                state.gains[pair_at[old]] -= state.weights[old] - state.risks[following[old]]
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
    known = state.used[0]
    _enter_all(state, firsts[order], keys[order])
    return _offers(state.gains, known, state.used[0], floor)
