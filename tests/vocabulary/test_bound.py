"""No choice of candidates passes the bound, and it is tight enough to tell a weak search from a strong one."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.slow_twins import starts_at
from tests.vocabulary.helpers import corpora, macro_lists, ragged, text_of
from vocabx.stages.main.select import problem_of
from vocabx.stages.scratch import counted
from vocabx.vocabulary.selection.bound import gap_of
from vocabx.vocabulary.selection.dual import price_lower_bound
from vocabx.vocabulary.trie import build_trie, longest_matches


def fewest_tokens(record, macros):
    from_position = [0] * (len(record) + 1)
    for position in reversed(range(len(record))):
        lengths = [len(macro) for macro in macros if starts_at(record, position, macro)]
        from_position[position] = 1 + min(from_position[position + length] for length in (1, *lengths))
    return from_position[0]


def brute_force_price(records, candidates, budget):
    copies = text_of(records).copies
    vocabularies = combinations(candidates, min(budget, len(candidates)))
    return min(np.dot([fewest_tokens(record, macros) for record in records], copies) for macros in vocabularies)


def lower_bound(records, candidates, budget):
    text = text_of(records)
    trie = build_trie(ragged(candidates))
    return price_lower_bound(trie, longest_matches(trie, text.words, text.marks), text.weights, budget)


@given(corpora, macro_lists, st.integers(0, 4))
def test_no_choice_and_no_split_costs_less(records, candidates, budget):
    assert lower_bound(records, candidates, budget) <= brute_force_price(records, candidates, budget) + 1e-9


def test_it_is_close_to_the_best_choice():
    rng = np.random.default_rng(0)
    ratios = []
    for _ in range(20):
        records = rng.integers(0, 3, (6, 14)).tolist()
        candidates = sorted({tuple(rng.integers(0, 3, rng.integers(2, 5)).tolist()) for _ in range(10)})
        ratios.append(lower_bound(records, candidates, 3) / brute_force_price(records, candidates, 3))
    assert 0.97 < np.mean(ratios) <= 1


def test_a_search_that_is_held_back_shows_a_gap(qwen, logs):
    with counted(logs["tickets"], qwen, None, {"select.new_tokens": 20}) as project:
        problem = problem_of(project)
        full_search = gap_of(problem)
        without_macros = gap_of(problem.choosing(macros=0))
    assert without_macros.bound == full_search.bound
    assert full_search.bound - full_search.reached == pytest.approx(2, abs=2)
    assert without_macros.reached < full_search.reached - 10
