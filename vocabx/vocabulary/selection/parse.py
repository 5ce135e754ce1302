"""The leftmost-longest parse of a text under a changing set of macros, and what each macro is worth to it.

A macro's worth is exact: the price of the parse without it, less the price with it. Where the parse takes a
macro from place i to j, the price from i on is that of one token plus `rest[j]`, so one right-to-left pass
values every candidate. After a change, two parses differ only until they meet again, so following both that
far values one candidate afresh. tests/slow_twins.py holds the same thing in plain Python.
"""

import heapq
from typing import NamedTuple

import numpy as np
from numba import njit, prange

from vocabx.common.arrays import Flags, Floats, Ints, Longs
from vocabx.vocabulary.text import Text
from vocabx.vocabulary.trie import NONE, Trie, longest_matches

# On periodic text two parses may never meet. Past this many words they are taken to cost the same.
MAX_DETOUR = 256
PHRASE = 4  # words


class Parse(NamedTuple):
    # For each place of the text:
    prices: Floats  # of a macro that ends here
    plain: Floats  # of this word, where no macro covers it
    records: Ints
    longest: Ints
    choice: Ints  # the longest chosen macro that starts here
    visited: Flags  # whether a token of the parse starts here
    # For each record:
    copies: Floats
    vouchers: Ints
    # For each candidate:
    parents: Ints
    lengths: Ints
    scales: Floats  # from this text to the whole training set
    chosen: Flags
    first_place: Longs  # into `places`
    places: Ints
    # A macro with fewer vouchers is worth nothing.
    min_records: int
    # This much of a macro's best record is taken off its worth: that much is luck, and will not recur.
    discount: float


def new_parse(text: Text, trie: Trie, prices: Floats, min_records: int, discount: float, novelty: int = 0) -> Parse:
    longest = longest_matches(trie, text.words, text.marks)
    if novelty:
        _withhold(longest, trie.parents, trie.lengths, text.records, novelty)
    size, candidates = len(longest), len(trie.parents)
    by_place = (prices, prices.copy(), text.records, longest, np.full(size, NONE, np.int32), np.ones(size, bool))
    by_candidate = (trie.parents, trie.lengths, np.ones(candidates), np.zeros(candidates, bool))
    places: tuple[Longs, Ints] = _index(longest, trie.parents)
    return Parse(*by_place, text.copies, text.vouchers, *by_candidate, *places, min_records, float(discount))


@njit(cache=True)
def _withhold(longest: Ints, parents: Ints, lengths: Ints, records: Ints, novelty: int) -> None:
    """Keep each phrase out of the first `novelty` records that hold it.

    Those records stand for the phrases that are yet to come, so what many phrases share gets a token of its own.
    """
    last, seen = np.full(len(parents), NONE, np.int32), np.zeros(len(parents), np.int32)
    for place, macro in enumerate(longest):
        while macro != NONE and lengths[macro] >= PHRASE:
            seen[macro] += last[macro] != records[place]
            last[macro] = records[place]
            if seen[macro] > novelty:
                break
            macro = parents[macro]
        longest[place] = macro


@njit(cache=True)
def _index(longest: Ints, parents: Ints) -> tuple[Longs, Ints]:
    """Each candidate's places, in rising order."""
    ends = np.zeros(len(parents) + 1, np.int64)
    for macro in longest:
        while macro != NONE:
            ends[macro] += 1
            macro = parents[macro]
    ends = np.cumsum(ends)
    places = np.empty(ends[-1], np.int32)
    for place in range(len(longest) - 1, -1, -1):
        macro = longest[place]
        while macro != NONE:
            ends[macro] -= 1
            places[ends[macro]] = place
            macro = parents[macro]
    return ends, places


@njit(cache=True, inline="always")
def _end(lengths: Ints, place: int, macro: int) -> int:
    return place + (1 if macro == NONE else lengths[macro])


@njit(cache=True, inline="always")
def _price(prices: Floats, plain: Floats, place: int, end: int, macro: int) -> float:
    return plain[place] if macro == NONE else prices[end - 1]


@njit(cache=True, inline="always")
def _fallback(parents: Ints, chosen: Flags, macro: int) -> int:
    macro = parents[macro]
    while macro != NONE and not chosen[macro]:
        macro = parents[macro]
    return macro


@njit(cache=True)
def reparse(parse: Parse) -> Floats:
    """Bring `visited` up to date, and return the price of the text from each place on."""
    prices, plain, lengths, choice, visited = parse.prices, parse.plain, parse.lengths, parse.choice, parse.visited
    rest = np.zeros(len(choice) + 1)
    for place in range(len(choice) - 1, -1, -1):
        end = _end(lengths, place, choice[place])
        rest[place] = _price(prices, plain, place, end, choice[place]) + rest[end]
    visited[:] = False
    place = 0
    while place < len(choice):
        visited[place] = True
        place = _end(lengths, place, choice[place])
    return rest


@njit(cache=True)
def worth(parse: Parse, macro: int, rest: Floats) -> float:
    """What `macro` saves or, if not chosen, would save. Pass an empty `rest` if the parse has changed since."""
    prices, plain, lengths, choice, visited = parse.prices, parse.plain, parse.lengths, parse.choice, parse.visited
    records, copies, vouchers, places = parse.records, parse.copies, parse.vouchers, parse.places
    fallback = _fallback(parse.parents, parse.chosen, macro)
    total = best = in_record = 0.0
    record, voucher, learned_from = NONE, NONE, 0
    for index in range(parse.first_place[macro], parse.first_place[macro + 1]):
        place = places[index]
        if not visited[place] or (choice[place] != macro and choice[place] != fallback):
            continue
        taken, passed = place + lengths[macro], _end(lengths, place, fallback)
        saved = _price(prices, plain, place, passed, fallback) - prices[taken - 1]
        if len(rest):
            saved += rest[passed] - rest[taken]
        else:
            limit = taken + MAX_DETOUR
            while taken != passed and min(taken, passed) < limit:
                behind = min(taken, passed)
                end = _end(lengths, behind, choice[behind])
                price = _price(prices, plain, behind, end, choice[behind])
                if passed < taken:
                    saved, passed = saved + price, end
                else:
                    saved, taken = saved - price, end
        if records[place] != record:
            record, in_record = records[place], 0.0
            if vouchers[record] > voucher:
                voucher, learned_from = vouchers[record], learned_from + 1
        total += saved
        in_record += saved / copies[record]
        best = max(best, in_record)
    return total * parse.scales[macro] - parse.discount * best if learned_from >= parse.min_records else 0.0


@njit(cache=True, parallel=True)
def worths(parse: Parse, macros: Longs, rest: Floats) -> Floats:
    values = np.empty(len(macros))
    lanes = 64  # macros come strongest first, so each thread takes them in strides
    for lane in prange(lanes):
        for index in range(np.int64(lane), len(macros), lanes):
            values[index] = worth(parse, macros[index], rest)
    return values


@njit(cache=True)
def bounds(parse: Parse, rest: Floats) -> Floats:
    """For each macro that is not chosen, its worth before discount and `min_records`, in one sweep of the text."""
    prices, lengths, choice, parents = parse.prices, parse.lengths, parse.choice, parse.parents
    saved = np.zeros(len(parents))
    place = 0
    while place < len(choice):
        macro = parse.longest[place]
        while macro != choice[place]:
            end = place + lengths[macro]
            saved[macro] += rest[place] - rest[end] - prices[end - 1]
            macro = parents[macro]
        place = _end(lengths, place, macro)
    return saved * parse.scales


@njit(cache=True)
def toggle(parse: Parse, macro: int) -> None:
    """Add `macro` to the chosen, or remove it."""
    lengths, choice, visited = parse.lengths, parse.choice, parse.visited
    fallback = _fallback(parse.parents, parse.chosen, macro)
    before, after = (macro, fallback) if parse.chosen[macro] else (fallback, macro)
    parse.chosen[macro] = not parse.chosen[macro]
    for place in parse.places[parse.first_place[macro] : parse.first_place[macro + 1]]:
        if choice[place] != before:
            continue
        choice[place] = after
        old, new = _end(lengths, place, before), _end(lengths, place, after)
        limit = place + lengths[macro] + MAX_DETOUR
        while visited[place] and old != new and min(old, new) < limit:
            if old < new:
                visited[old], old = False, _end(lengths, old, choice[old])
            else:
                visited[new], new = True, _end(lengths, new, choice[new])


@njit(cache=True)
def grow(parse: Parse, count: int, floor: float) -> None:
    """Lazy greedy: add up to `count` macros, each worth more than `floor` when its turn comes."""
    values = bounds(parse, reparse(parse))
    heap = [(-values[macro], macro) for macro in np.flatnonzero(values > floor)]
    heapq.heapify(heap)
    changed = np.empty(0)
    while heap and count > 0:
        macro = heapq.heappop(heap)[1]
        value = worth(parse, macro, changed)
        if value <= floor:
            continue
        if heap and value < -heap[0][0]:
            heapq.heappush(heap, (-value, macro))
        else:
            toggle(parse, macro)
            count -= 1


@njit(cache=True)
def shrink(parse: Parse, merges: Floats, entries: int, max_macros: int, floor: float) -> int:
    """Drop the cheapest macro or the last merge until the caps hold and all left are worth more than `floor`.

    `merges` holds the worth of each. Returns how many of them stay.
    """
    changed, chosen = np.empty(0), np.flatnonzero(parse.chosen)
    heap = list(zip(worths(parse, chosen, changed), chosen))  # noqa: B905 (numba has no strict)
    heapq.heapify(heap)
    kept = len(merges)
    while True:
        macro_worth = np.inf
        while heap:
            macro_worth = worth(parse, heap[0][1], changed)
            if macro_worth <= heap[0][0]:
                break
            heapq.heapreplace(heap, (macro_worth, heap[0][1]))
        merge_worth = merges[kept - 1] if kept else np.inf
        cheapest = min(macro_worth, merge_worth)
        if len(heap) + kept <= entries and len(heap) <= max_macros and cheapest > floor:
            return kept
        if macro_worth <= merge_worth or len(heap) > max_macros:
            toggle(parse, heapq.heappop(heap)[1])
        else:
            kept -= 1
