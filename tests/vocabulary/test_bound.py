"""No choice of candidates passes the bound, and it is tight enough to tell a weak search from a strong one."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.vocabulary.test_loops import corpora, ragged, runs, text_of
from vocabx.stages.main.select import problem_of
from vocabx.stages.scratch import counted
from vocabx.vocabulary.selection.bound import gap_of
from vocabx.vocabulary.selection.dual import least_price
from vocabx.vocabulary.trie import build_trie, longest_matches


def shortest(record, chosen):
    rest = [0] * (len(record) + 1)
    for place in reversed(range(len(record))):
        lengths = [len(run) for run in chosen if tuple(record[place : place + len(run)]) == run]
        rest[place] = 1 + min(rest[place + length] for length in (1, *lengths))
    return rest[0]


def exact_and_bound(records, candidates, entries):
    text, trie = text_of(records), build_trie(ragged(candidates))
    choices = combinations(candidates, min(entries, len(candidates)))
    exact = min(np.dot([shortest(record, chosen) for record in records], text.copies) for chosen in choices)
    return exact, least_price(trie, longest_matches(trie, text.words, text.marks), text.copies[text.records], entries)


@given(corpora, runs, st.integers(0, 4))
def test_no_choice_and_no_split_costs_less(records, candidates, entries):
    exact, bound = exact_and_bound(records, candidates, entries)
    assert bound <= exact + 1e-9


def test_it_is_close_to_the_best_choice():
    draw, ratios = np.random.default_rng(0), []
    for _ in range(20):
        records = draw.integers(0, 3, (6, 14)).tolist()
        candidates = sorted({tuple(draw.integers(0, 3, draw.integers(2, 5)).tolist()) for _ in range(10)})
        exact, bound = exact_and_bound(records, candidates, 3)
        ratios.append(bound / exact)
    assert 0.97 < np.mean(ratios) <= 1


def test_a_search_that_is_held_back_shows_a_gap(qwen, logs):
    with counted(logs["tickets"], qwen, None, {"select.new_tokens": 20}) as project:
        own, hobbled = (gap_of(problem_of(project).choosing(macros=cap)) for cap in (None, 0))
    assert hobbled.bound == own.bound == pytest.approx(own.reached + 2, abs=2)
    assert hobbled.reached < own.reached - 10
