"""The optimality gap: the search's cut of the text that it ran on, beside the most that its candidates could give.

Both are unpruned and go by price alone, since what is given up for risk or for later text is no fault of the search.
Merges across words are not among the candidates, so the search could pass the bound by those.
"""

from itertools import islice
from typing import NamedTuple

import numpy as np
import polars as pl
from tokenizers import Tokenizer

from vocabx.common.arrays import Floats, Ragged
from vocabx.corpus.splits import records_of
from vocabx.tokenizer.usage import measure_usage
from vocabx.vocabulary.candidates.estimate import eligible
from vocabx.vocabulary.cost import percent_reduction
from vocabx.vocabulary.selection.choice import choose
from vocabx.vocabulary.selection.dual import price_lower_bound
from vocabx.vocabulary.selection.problem import Problem
from vocabx.vocabulary.text import BREAK, Text
from vocabx.vocabulary.trie import build_trie, longest_matches


class Gap(NamedTuple):
    """Cuts in cost, with the head as it is."""

    reached: float
    bound: float


def gap_of(problem: Problem) -> Gap:
    problem = problem.choosing(method="vocabx", prune=False, write_only=False)
    problem = problem.planning(risk_weight=0, recurrence=False, novelty=0)
    text = problem.estimates.sample(problem.mined)
    role_prices = problem.cost_model.by_role(problem.base.rows)
    fixed_price = problem.cost_model.prices.request * text.copies.sum()

    def price_with(tokenizer: Tokenizer) -> float:
        in_counting_order = (record for shard in problem.splits.shards("train") for record in records_of(shard))
        records = islice(in_counting_order, len(text.copies))
        tokens_by_role = measure_usage(tokenizer, problem.base.chat, records).by_role.sum(axis=0)
        return float(fixed_price + tokens_by_role @ role_prices)

    base_price = price_with(problem.base.complete)
    lowest_price = fixed_price + _lower_bound(problem, text, role_prices)
    return Gap(
        reached=percent_reduction(price_with(choose(problem)), base_price),
        bound=percent_reduction(lowest_price, base_price),
    )


def _lower_bound(problem: Problem, text: Text, role_prices: Floats) -> float:
    tokens = Ragged.of(problem.mined.words["tokens"]).take(text.words)
    marks = np.zeros(len(tokens.items) + 1, np.uint8)
    marks[tokens.starts[:-1]] = text.marks & BREAK
    token_prices = (role_prices[text.roles] * text.weights)[tokens.owners]
    trie = build_trie(_eligible_candidates(problem))
    return price_lower_bound(trie, longest_matches(trie, tokens.items, marks), token_prices, problem.budget)


def _eligible_candidates(problem: Problem) -> Ragged:
    """Those of both layers, as runs of base tokens."""
    mined = problem.mined
    min_records = problem.options.min_records
    macro_words = Ragged.of(mined.macros["items"].filter(eligible(problem.counts.macros, min_records)))
    word_tokens = Ragged.of(mined.words["tokens"]).take(macro_words.items)
    macros = Ragged(word_tokens.items, word_tokens.starts[macro_words.starts]).series("items")
    subwords = mined.subwords["items"].filter(eligible(problem.counts.subwords, min_records))
    return Ragged.of(pl.concat((macros, subwords)).unique(maintain_order=True))
