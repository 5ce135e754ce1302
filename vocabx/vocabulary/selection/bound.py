"""How much the search leaves: its cut of the text that it ran on, beside the most that its candidates could give."""

from typing import NamedTuple

import numpy as np
import polars as pl

from vocabx.common.arrays import Ragged
from vocabx.tokenizer.usage import measure_usage
from vocabx.vocabulary.candidates.estimate import eligible
from vocabx.vocabulary.cost import cut
from vocabx.vocabulary.selection.choice import choose
from vocabx.vocabulary.selection.dual import least_price
from vocabx.vocabulary.selection.problem import Problem
from vocabx.vocabulary.text import BREAK, ROLE
from vocabx.vocabulary.trie import build_trie, longest_matches


class Gap(NamedTuple):
    """Cuts in cost, with the head as it is."""

    reached: float
    bound: float


def gap_of(problem: Problem) -> Gap:
    """Both go by price alone, since what is given up for risk or for later text is no fault of the search."""
    problem = problem.choosing(method="vocabx", prune=False, write_only=False)
    problem = problem.planning(risk_weight=0, recurrence=False, novelty=0)
    base, text = problem.base, problem.estimates.sample(problem.mined)
    role_prices = problem.tariff.by_role(base.rows)
    tokens = Ragged.of(problem.mined.words["tokens"]).take(text.words)
    marks = np.zeros(len(tokens.items) + 1, np.uint8)
    marks[tokens.starts[:-1]] = text.marks & BREAK
    trie = build_trie(_candidates(problem))
    prices = (role_prices[text.marks & ROLE] * text.copies[text.records])[tokens.owners]
    least = least_price(trie, longest_matches(trie, tokens.items, marks), prices, problem.budget)

    fixed = problem.tariff.prices.request * text.copies.sum()
    own, whole = (
        measure_usage(tokenizer, base.chat, problem.splits.records("train", len(text.copies))).by_role.sum(axis=0)
        for tokenizer in (choose(problem), base.complete)
    )
    return Gap(*(cut(fixed + price, fixed + whole @ role_prices) for price in (own @ role_prices, least)))


def _candidates(problem: Problem) -> Ragged:
    """Those of both layers that may be chosen, as runs of base tokens."""
    mined, counts, min_records = problem.mined, problem.counts, problem.options.min_records
    macros = Ragged.of(mined.macros["items"].filter(eligible(counts.macros, min_records)))
    words = Ragged.of(mined.words["tokens"]).take(macros.items)
    runs = Ragged(words.items, words.starts[macros.starts]).series("items")
    subwords = mined.subwords["items"].filter(eligible(counts.subwords, min_records))
    return Ragged.of(pl.concat((runs, subwords)).unique(maintain_order=True))
