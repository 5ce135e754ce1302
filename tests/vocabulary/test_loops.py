"""The compiled loops against their slow twins."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import slow_twins
from vocabx.common.arrays import Ragged
from vocabx.corpus.conversation import ANSWER
from vocabx.vocabulary.candidates.count import RECORDS, VOUCHERS, count_macros
from vocabx.vocabulary.candidates.miners.suffixes import SHORT, repeated_runs
from vocabx.vocabulary.selection.bpe import Merger
from vocabx.vocabulary.selection.parse import PHRASE, bounds, new_parse, reparse, toggle, worth
from vocabx.vocabulary.text import BREAK, Text
from vocabx.vocabulary.trie import build_trie, longest_matches

words = st.integers(0, 2)
corpora = st.lists(st.lists(words, min_size=1, max_size=14), min_size=1, max_size=6)
runs = st.lists(st.lists(words, min_size=2, max_size=5).map(tuple), min_size=1, max_size=8, unique=True)


def ragged(lists):
    return Ragged.of(pl.Series([list(items) for items in lists], dtype=pl.List(pl.Int32)))


def text_of(records):
    """Record n stands for n + 1 requests, and two records in a row have one voucher."""
    flat = ragged(records)
    marks = np.full(len(flat.items), ANSWER, dtype=np.uint8)
    marks[flat.starts[:-1]] |= BREAK
    owners = np.repeat(np.arange(len(records), dtype=np.int32), flat.lengths)
    numbers = np.arange(len(records), dtype=np.int32)
    return Text(flat.items, marks, owners, numbers + 1.0, numbers // 2, np.column_stack((numbers, numbers)))


def parse_of(records, macros, discount=0):
    text = text_of(records)
    return new_parse(text, build_trie(ragged(macros)), text.copies[text.records], 0, discount)


@given(corpora, st.integers(1, 3))
def test_repeats(records, min_records):
    text = text_of(records)
    rows = repeated_runs(text.words, text.marks & BREAK > 0, text.records, min_records, 100)
    found = {tuple(text.words[start : start + length].tolist()): count for start, length, count in rows}
    assert found == {
        run: sum(slow_twins.occurrences(records, run)) for run in slow_twins.repeats(records, min_records, SHORT)
    }


@given(corpora, runs)
def test_counts(records, macros):
    text, trie = text_of(records), build_trie(ragged(macros))
    counts = count_macros(text, trie, longest_matches(trie, text.words, text.marks))
    expected = np.array([slow_twins.occurrences(records, macro) for macro in macros])
    assert counts[:, ANSWER].tolist() == (expected @ text.copies).tolist()
    assert counts[:, RECORDS].tolist() == (expected > 0).sum(axis=1).tolist()
    assert counts[:, VOUCHERS].tolist() == [len(set(text.vouchers[row > 0])) for row in expected]


@given(corpora, runs, st.lists(st.integers(0, 7), max_size=10))
def test_the_parse_follows_any_adding_and_removing(records, macros, steps):
    parse = parse_of(records, macros)
    for step in steps:
        toggle(parse, step % len(macros))
    kept_up = parse.visited.copy()
    chosen = [macro for macro, taken in zip(macros, parse.chosen, strict=True) if taken]
    assert reparse(parse)[0] == slow_twins.parse_price(records, parse.copies, chosen)
    assert kept_up.tolist() == parse.visited.tolist()


@given(corpora, runs, st.sets(st.integers(1, 7)))
def test_worth_is_the_change_in_price(records, macros, taken):
    # Two uses in one record are each valued as if alone, which is exact unless their detours meet.
    records = [r for r, count in zip(records, slow_twins.occurrences(records, macros[0]), strict=True) if count < 2]
    records.append(list(macros[0]))
    parse, others = parse_of(records, macros), [n for n in taken if n < len(macros)]
    for number in others:
        toggle(parse, number)
    without, with_it = (
        slow_twins.parse_price(records, parse.copies, [macros[n] for n in chosen]) for chosen in (others, [0, *others])
    )
    for _ in ("to add", "to keep"):
        assert worth(parse, 0, np.empty(0)) == worth(parse, 0, reparse(parse)) == without - with_it
        toggle(parse, 0)


@given(corpora, runs, st.sets(st.integers(0, 7)))
def test_one_sweep_values_all_macros_that_could_be_added(records, macros, taken):
    parse = parse_of(records, macros)
    for number in taken & set(range(len(macros))):
        toggle(parse, number)
    rest = reparse(parse)
    expected = [0 if parse.chosen[number] else worth(parse, number, rest) for number in range(len(macros))]
    assert bounds(parse, rest).tolist() == expected


@given(corpora, runs, st.integers(1, 3))
def test_a_phrase_is_kept_out_of_the_first_records_that_hold_it(records, macros, novelty):
    records, text = records * 2, text_of(records * 2)
    parse = new_parse(text, build_trie(ragged(macros)), text.copies[text.records], 0, 0, novelty)
    for number, macro in enumerate(macros):
        holders = np.flatnonzero(slow_twins.occurrences(records, macro)).tolist()
        places = parse.places[parse.first_place[number] : parse.first_place[number + 1]]
        assert sorted(set(text.records[places])) == holders[novelty if len(macro) >= PHRASE else 0 :]


def test_the_discount_takes_off_the_best_single_record():
    parse = parse_of([[0, 1, 2, 0, 1, 2, 0, 1], [0, 1]], [(0, 1)], discount=1)
    assert worth(parse, 0, np.empty(0)) == pytest.approx(3 * 1 + 1 * 2 - 3)


@given(corpora)
def test_each_merge_is_a_best_pair(records):
    flat, weights = ragged(records), np.arange(1.0, len(records) + 1)
    merger = Merger(flat, np.repeat(weights, flat.lengths))
    merges = merger.learn(6, 0, lambda run, places: 0)
    sequences = [[(word,) for word in record] for record in records]
    for left, right, gain in merges:
        gains = slow_twins.pair_gains(sequences, weights)
        assert gain == gains[left, right] == max(gains.values())
        sequences = [slow_twins.merged(symbols, left, right) for symbols in sequences]
    assert np.bincount(flat.owners[merger.begins()]).tolist() == [len(symbols) for symbols in sequences]
    assert len(merges) == 6 or not slow_twins.pair_gains(sequences, weights)
