"""The leftmost-longest parse of a text under a changing set of macros, and the lazy greedy choice of that set.

A macro's gain is exact: the price of the parse without it, less the price with it. Where the parse takes a macro from
position i to j, the price from i on is that of one token plus `suffix_prices[j]`, so one right-to-left pass values
every candidate. After a change, two parses differ only until they meet again, so following both that far values one
candidate afresh. tests/slow_twins.py holds the same thing in plain Python.

The compiled functions take arrays out of `Parse` before their loops, since numba counts references at each access.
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
MIN_PHRASE_WORDS = 4
NUM_STRIDES = 64  # macros come strongest first, so threads take them in strides, not in blocks


class Parse(NamedTuple):
    # For each position of the text:
    macro_prices: Floats  # of a macro that ends here
    word_prices: Floats  # of this word, where no macro covers it
    records: Ints
    longest: Ints  # the longest candidate that starts here
    longest_chosen: Ints  # likewise among the chosen
    token_starts: Flags  # whether a macro of the parse, or an uncovered word, starts here
    # For each record:
    copies: Floats
    source_ids: Ints
    # For each candidate:
    parents: Ints
    lengths: Ints
    scales: Floats  # from this text to the whole training set
    chosen: Flags
    first_place: Longs  # where its occurrences begin in `places`
    places: Ints  # the positions of all occurrences, by candidate and then in rising order
    # A macro that fewer sources use gains nothing.
    min_sources: int
    # This much of a macro's best record is taken off its gain: that much is luck, and will not recur.
    discount: float


def new_parse(text: Text, trie: Trie, prices: Floats, min_sources: int, discount: float, novelty: int = 0) -> Parse:
    """With no macro chosen. `prices` are those of a token that ends at each position."""
    longest = longest_matches(trie, text.words, text.marks)
    if novelty:
        _withhold_first_uses(longest, trie.parents, trie.lengths, text.records, novelty)
    first_place, places = _index_occurrences(longest, trie.parents)
    return Parse(
        macro_prices=prices,
        word_prices=prices.copy(),
        records=text.records,
        longest=longest,
        longest_chosen=np.full(len(longest), NONE, np.int32),
        token_starts=np.ones(len(longest), bool),
        copies=text.copies,
        source_ids=text.source_ids,
        parents=trie.parents,
        lengths=trie.lengths,
        scales=np.ones(len(trie.parents)),
        chosen=np.zeros(len(trie.parents), bool),
        first_place=first_place,
        places=places,
        min_sources=min_sources,
        discount=float(discount),
    )


@njit(cache=True)
def _withhold_first_uses(longest: Ints, parents: Ints, lengths: Ints, records: Ints, novelty: int) -> None:
    """Keep each phrase out of the first `novelty` records that hold it.

    Those records stand for the phrases that are yet to come, so what many phrases share gets a token too. Such a token
    may have no use in the training text, and then keeps its starting row.
    """
    last_record = np.full(len(parents), NONE, np.int32)
    records_seen = np.zeros(len(parents), np.int32)
    for position, macro in enumerate(longest):
        while macro != NONE and lengths[macro] >= MIN_PHRASE_WORDS:
            records_seen[macro] += last_record[macro] != records[position]
            last_record[macro] = records[position]
            if records_seen[macro] > novelty:
                break
            macro = parents[macro]
        longest[position] = macro


@njit(cache=True)
def _index_occurrences(longest: Ints, parents: Ints) -> tuple[Longs, Ints]:
    """`first_place` and `places`, by a counting sort."""
    counts = np.zeros(len(parents) + 1, np.int64)
    for macro in longest:
        while macro != NONE:
            counts[macro] += 1
            macro = parents[macro]
    offsets = np.cumsum(counts)  # each candidate's end, which filling backwards moves to its start
    positions = np.empty(offsets[-1], np.int32)
    for position in range(len(longest) - 1, -1, -1):
        macro = longest[position]
        while macro != NONE:
            offsets[macro] -= 1
            positions[offsets[macro]] = position
            macro = parents[macro]
    return offsets, positions


@njit(cache=True, inline="always")
def _step_end(lengths: Ints, start: int, macro: int) -> int:
    """A step of the parse is a macro or, for NONE, one word."""
    return start + (1 if macro == NONE else lengths[macro])


@njit(cache=True, inline="always")
def _step_price(macro_prices: Floats, word_prices: Floats, start: int, end: int, macro: int) -> float:
    return word_prices[start] if macro == NONE else macro_prices[end - 1]


@njit(cache=True, inline="always")
def _longest_chosen_prefix(parents: Ints, chosen: Flags, macro: int) -> int:
    """What the parse takes in place of `macro`."""
    prefix = parents[macro]
    while prefix != NONE and not chosen[prefix]:
        prefix = parents[prefix]
    return int(prefix)


@njit(cache=True)
def reparse(parse: Parse) -> Floats:
    """Bring `token_starts` up to date, and return the suffix prices: those of the text from each position on."""
    macro_prices, word_prices = parse.macro_prices, parse.word_prices
    lengths, longest_chosen, token_starts = parse.lengths, parse.longest_chosen, parse.token_starts
    size = len(longest_chosen)
    suffix_prices = np.zeros(size + 1)
    for start in range(size - 1, -1, -1):
        macro = longest_chosen[start]
        end = _step_end(lengths, start, macro)
        suffix_prices[start] = _step_price(macro_prices, word_prices, start, end, macro) + suffix_prices[end]
    token_starts[:] = False
    position = 0
    while position < size:
        token_starts[position] = True
        position = _step_end(lengths, position, longest_chosen[position])
    return suffix_prices


@njit(cache=True)
def gain(parse: Parse, macro: int) -> float:
    """What `macro` saves or, if not chosen, would save."""
    macro_prices, word_prices = parse.macro_prices, parse.word_prices
    lengths, longest_chosen, token_starts = parse.lengths, parse.longest_chosen, parse.token_starts
    records, copies, source_ids, places = parse.records, parse.copies, parse.source_ids, parse.places
    fallback = _longest_chosen_prefix(parse.parents, parse.chosen, macro)
    total = in_record = best_record = 0.0
    record = last_source = NONE
    num_sources = 0
    for index in range(parse.first_place[macro], parse.first_place[macro + 1]):
        start = places[index]
        if not token_starts[start] or (longest_chosen[start] != macro and longest_chosen[start] != fallback):
            continue
        # Follow the parse with the macro and the one without, always the one that is behind, until they meet.
        end_with = start + lengths[macro]
        end_without = _step_end(lengths, start, fallback)
        saved = _step_price(macro_prices, word_prices, start, end_without, fallback) - macro_prices[end_with - 1]
        limit = end_with + MAX_DETOUR
        while end_with != end_without and min(end_with, end_without) < limit:
            behind = min(end_with, end_without)
            end = _step_end(lengths, behind, longest_chosen[behind])
            price = _step_price(macro_prices, word_prices, behind, end, longest_chosen[behind])
            if end_without < end_with:
                saved += price
                end_without = end
            else:
                saved -= price
                end_with = end

        if records[start] != record:
            record = records[start]
            in_record = 0.0
            if source_ids[record] > last_source:
                last_source = source_ids[record]
                num_sources += 1
        total += saved
        in_record += saved / copies[record]
        best_record = max(best_record, in_record)
    if num_sources < parse.min_sources:
        return 0.0
    return total * parse.scales[macro] - parse.discount * best_record


@njit(cache=True, parallel=True)
def _gains(parse: Parse, macros: Longs) -> Floats:
    gains = np.empty(len(macros))
    for stride in prange(NUM_STRIDES):
        for index in range(np.int64(stride), len(macros), NUM_STRIDES):
            gains[index] = gain(parse, macros[index])
    return gains


@njit(cache=True)
def gain_bounds(parse: Parse, suffix_prices: Floats) -> Floats:
    """For each macro that is not chosen, its gain before `discount` and `min_sources`, in one sweep of the text."""
    macro_prices, longest_chosen = parse.macro_prices, parse.longest_chosen
    lengths, parents = parse.lengths, parse.parents
    saved = np.zeros(len(parents))
    start = 0
    while start < len(longest_chosen):
        macro = parse.longest[start]
        while macro != longest_chosen[start]:
            end = start + lengths[macro]
            saved[macro] += suffix_prices[start] - suffix_prices[end] - macro_prices[end - 1]
            macro = parents[macro]
        start = _step_end(lengths, start, macro)
    return saved * parse.scales


@njit(cache=True)
def toggle(parse: Parse, macro: int) -> None:
    """Add `macro` to the chosen, or remove it, and mend the parse after each of its occurrences."""
    lengths, longest_chosen, token_starts = parse.lengths, parse.longest_chosen, parse.token_starts
    fallback = _longest_chosen_prefix(parse.parents, parse.chosen, macro)
    old_step, new_step = (macro, fallback) if parse.chosen[macro] else (fallback, macro)
    parse.chosen[macro] = not parse.chosen[macro]
    for start in parse.places[parse.first_place[macro] : parse.first_place[macro + 1]]:
        if longest_chosen[start] != old_step:
            continue
        longest_chosen[start] = new_step
        old_end = _step_end(lengths, start, old_step)
        new_end = _step_end(lengths, start, new_step)
        limit = start + lengths[macro] + MAX_DETOUR
        while token_starts[start] and old_end != new_end and min(old_end, new_end) < limit:
            if old_end < new_end:
                token_starts[old_end] = False
                old_end = _step_end(lengths, old_end, longest_chosen[old_end])
            else:
                token_starts[new_end] = True
                new_end = _step_end(lengths, new_end, longest_chosen[new_end])


@njit(cache=True)
def grow(parse: Parse, count: int, min_gain: float) -> None:
    """Lazy greedy: add up to `count` macros, each of which gains more than `min_gain` when its turn comes."""
    bounds = gain_bounds(parse, reparse(parse))
    heap = [(-bounds[macro], macro) for macro in np.flatnonzero(bounds > min_gain)]
    heapq.heapify(heap)
    while heap and count > 0:
        _, macro = heapq.heappop(heap)
        current_gain = gain(parse, macro)
        if current_gain <= min_gain:
            continue
        if heap and current_gain < -heap[0][0]:
            heapq.heappush(heap, (-current_gain, macro))
        else:
            toggle(parse, macro)
            count -= 1


@njit(cache=True)
def shrink(parse: Parse, merge_gains: Floats, max_entries: int, max_macros: int, min_gain: float) -> int:
    """Drop the weakest macro or the last merge until the caps hold and all that are left gain more than `min_gain`.

    Returns how many of the merges stay.
    """
    chosen = np.flatnonzero(parse.chosen)
    heap = list(zip(_gains(parse, chosen), chosen))  # noqa: B905 (numba has no strict)
    heapq.heapify(heap)
    num_merges = len(merge_gains)
    while True:
        macro_gain = np.inf
        while heap:  # until the top is up to date: dropping one macro may raise another's gain
            stale_gain, weakest = heap[0]
            macro_gain = gain(parse, weakest)
            if macro_gain <= stale_gain:
                break
            heapq.heapreplace(heap, (macro_gain, weakest))
        merge_gain = merge_gains[num_merges - 1] if num_merges else np.inf
        within_caps = len(heap) + num_merges <= max_entries and len(heap) <= max_macros
        if within_caps and min(macro_gain, merge_gain) > min_gain:
            return num_merges
        if macro_gain <= merge_gain or len(heap) > max_macros:
            _, weakest = heapq.heappop(heap)
            toggle(parse, weakest)
        else:
            num_merges -= 1
