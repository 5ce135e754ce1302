"""The compiled loops against their slow twins."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import slow_twins
from tests.vocabulary.helpers import corpora, macro_lists, ragged, text_of
from vocabx.corpus.conversation import ANSWER
from vocabx.vocabulary.candidates.count import RECORDS, SOURCES, count_macros
from vocabx.vocabulary.candidates.miners.suffixes import MAX_SHORT_LENGTH, repeated_runs
from vocabx.vocabulary.selection.bpe import BpeTrainer
from vocabx.vocabulary.selection.parse import MIN_PHRASE_WORDS, gain, gain_bounds, new_parse, reparse, toggle
from vocabx.vocabulary.text import BREAK
from vocabx.vocabulary.trie import build_trie, longest_matches


def parse_of(records, macros, discount=0, novelty=0):
    text = text_of(records)
    return new_parse(text, build_trie(ragged(macros)), text.weights, 0, discount, novelty)


@given(corpora, st.integers(1, 3))
def test_the_suffix_sort_finds_every_repeat(records, min_records):
    text = text_of(records)
    runs = repeated_runs(text.words, text.marks & BREAK > 0, text.records, min_records, max_length=100)
    found = {
        tuple(text.words[start : start + length].tolist()): count for start, length, count in zip(*runs, strict=True)
    }
    expected = slow_twins.repeats(records, min_records, MAX_SHORT_LENGTH)
    assert found == {run: sum(slow_twins.occurrences(records, run)) for run in expected}


@given(corpora, macro_lists)
def test_macros_are_counted_by_request_record_and_source(records, macros):
    text = text_of(records)
    trie = build_trie(ragged(macros))
    counts = count_macros(text, trie, longest_matches(trie, text.words, text.marks))
    occurrences = np.array([slow_twins.occurrences(records, macro) for macro in macros])
    assert counts[:, ANSWER].tolist() == (occurrences @ text.copies).tolist()
    assert counts[:, RECORDS].tolist() == (occurrences > 0).sum(axis=1).tolist()
    assert counts[:, SOURCES].tolist() == [len(set(text.source_ids[by_record > 0])) for by_record in occurrences]


@given(corpora, macro_lists, st.lists(st.integers(0, 7), max_size=10))
def test_the_parse_follows_any_adding_and_removing(records, macros, toggles):
    parse = parse_of(records, macros)
    for index in toggles:
        toggle(parse, index % len(macros))
    incremental_starts = parse.token_starts.tolist()
    chosen = [macro for macro, is_chosen in zip(macros, parse.chosen, strict=True) if is_chosen]
    assert reparse(parse)[0] == slow_twins.parse_price(records, parse.copies, chosen)
    assert parse.token_starts.tolist() == incremental_starts


@given(corpora, macro_lists, st.sets(st.integers(1, 7)))
def test_a_gain_is_the_change_in_price(records, macros, chosen_indices):
    # Two uses in one record are each valued as if alone, which is exact unless their detours meet.
    uses = slow_twins.occurrences(records, macros[0])
    records = [words for words, count in zip(records, uses, strict=True) if count < 2] + [list(macros[0])]
    parse = parse_of(records, macros)
    others = []
    for index in chosen_indices & set(range(len(macros))):
        toggle(parse, index)
        others.append(macros[index])
    price_without = slow_twins.parse_price(records, parse.copies, others)
    price_with = slow_twins.parse_price(records, parse.copies, [macros[0], *others])
    assert gain(parse, 0) == price_without - price_with
    toggle(parse, 0)
    assert gain(parse, 0) == price_without - price_with


@given(corpora, macro_lists, st.sets(st.integers(0, 7)))
def test_one_sweep_values_all_macros_that_could_be_added(records, macros, chosen_indices):
    parse = parse_of(records, macros)
    for index in chosen_indices & set(range(len(macros))):
        toggle(parse, index)
    bounds = gain_bounds(parse, reparse(parse))
    assert bounds.tolist() == [0 if parse.chosen[index] else gain(parse, index) for index in range(len(macros))]


@given(corpora, macro_lists, st.integers(1, 3))
def test_a_phrase_is_kept_out_of_the_first_records_that_hold_it(records, macros, novelty):
    records = records * 2
    parse = parse_of(records, macros, novelty=novelty)
    for index, macro in enumerate(macros):
        holders = np.flatnonzero(slow_twins.occurrences(records, macro)).tolist()
        num_withheld = novelty if len(macro) >= MIN_PHRASE_WORDS else 0
        positions = parse.places[parse.first_place[index] : parse.first_place[index + 1]]
        assert sorted(set(parse.records[positions])) == holders[num_withheld:]


def test_the_discount_takes_off_the_best_single_record():
    parse = parse_of([[0, 1, 2, 0, 1, 2, 0, 1], [0, 1]], [(0, 1)], discount=1)
    # Three uses in a record of one copy, which is the best, and one in a record of two.
    assert gain(parse, 0) == pytest.approx(3 * 1 + 1 * 2 - 3)


@given(corpora)
def test_each_merge_is_a_best_pair(records):
    tokens = ragged(records)
    weights = np.arange(1.0, len(records) + 1)
    trainer = BpeTrainer(tokens, np.repeat(weights, tokens.lengths))
    merges = trainer.learn(max_merges=6, min_gain=0, penalty=lambda base_ids, positions: 0)
    sequences = [[(token,) for token in record] for record in records]
    for merge in merges:
        gains = slow_twins.pair_gains(sequences, weights)
        assert merge.gain == gains[merge.left, merge.right] == max(gains.values())
        sequences = [slow_twins.apply_merge(symbols, merge.left, merge.right) for symbols in sequences]
    assert np.bincount(tokens.owners[trainer.starts_symbol()]).tolist() == [len(symbols) for symbols in sequences]
    assert len(merges) == 6 or not slow_twins.pair_gains(sequences, weights)
