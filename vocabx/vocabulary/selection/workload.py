"""The priced text that the search runs on: the training set, or a sample with stand-ins for what it lacks."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from vocabx.common.arrays import Flags, Floats, Ragged
from vocabx.corpus.conversation import ROLE_NAMES
from vocabx.vocabulary.candidates.count import count_macros
from vocabx.vocabulary.recurrence import position_weights, recurrences
from vocabx.vocabulary.selection.parse import Parse, new_parse
from vocabx.vocabulary.selection.problem import Problem
from vocabx.vocabulary.surprise import next_word_surprisal
from vocabx.vocabulary.text import BREAK, Text
from vocabx.vocabulary.trie import build_trie

MIN_STAND_IN_COUNT = 0.5  # expected occurrences


@dataclass(frozen=True)
class Workload:
    macros: pl.Series  # the eligible candidates, as lists of word ids
    parse: Parse
    text: Text
    prices: Floats  # of a token that ends at each position
    word_prices: Floats  # each word's summed price over the training set; 0 for words that count as unseen
    word_prices_in_text: Floats  # the same over this text, with lapsed passages in full
    role_prices: Floats
    exact: bool  # whether `text` is the whole training set
    risks: Floats  # the price of the next word's surprisal, which is paid back wherever a token ends

    def uncovered(self) -> Flags:
        """For each position, whether no chosen macro covers it."""
        return self.parse.token_starts & (self.parse.longest_chosen < 0)

    def uncovered_part(self, word_totals: Floats) -> Floats:
        """Scale a total for each distinct word by the share of its price that no chosen macro covers."""
        uncovered_prices = np.bincount(self.text.words, self.prices * self.uncovered(), len(word_totals))
        in_text = self.word_prices_in_text
        return word_totals * np.divide(uncovered_prices, in_text, out=np.ones(len(in_text)), where=in_text > 0)


def total_prices(counts: pl.DataFrame, role_prices: Floats) -> Floats:
    """For each row of a table of the count stage, the price of one token at each of its occurrences."""
    return np.asarray(counts.select(ROLE_NAMES).to_numpy() @ role_prices)


def workload(problem: Problem, discount: float) -> Workload:
    """With no macro chosen. `discount` is as `Parse` has it."""
    role_prices = problem.role_prices
    gains = problem.plan.gains
    shares = problem.estimates.shares
    macros = problem.mined.macros["items"].gather(shares["row"])
    counts = problem.counts.macros[shares["row"]]
    text = problem.estimates.sample(problem.mined)
    word_prices = total_prices(problem.counts.words, role_prices)
    if gains == "sample":
        word_prices *= np.bincount(text.words, minlength=len(word_prices)) > 0
    if gains == "estimator":
        unseen_shares = shares["share"].to_numpy() * ~shares["seen"].to_numpy()
        text = Text.concatenate([text, _stand_ins(Ragged.of(macros), counts, unseen_shares)])

    trie = build_trie(Ragged.of(macros))
    logged_prices = role_prices[text.roles] * text.weights
    parse = new_parse(text, trie, logged_prices.copy(), problem.min_uses, discount, problem.novelty)
    recurring_shares = recurrences(counts, problem.plan.order)
    # A lapsed passage counts as one record for the words in it, and as less for a token that holds it whole.
    at_least_one_record = np.maximum(recurring_shares, 1 / counts["records"].to_numpy())
    lapse_weights = position_weights(parse.longest, trie.parents, trie.lengths, at_least_one_record)
    prices = logged_prices * lapse_weights
    risks = _risks(problem, text, lapse_weights)
    np.subtract(prices, risks, out=parse.macro_prices)
    if gains != "exact":
        prices_in_text = count_macros(text, trie, parse.longest)[:, : len(ROLE_NAMES)] @ role_prices
        np.divide(total_prices(counts, role_prices), prices_in_text, out=parse.scales, where=prices_in_text > 0)
    np.multiply(parse.scales, recurring_shares, out=parse.scales)
    return Workload(
        macros=macros,
        parse=parse,
        text=text,
        prices=prices,
        word_prices=word_prices,
        word_prices_in_text=np.bincount(text.words, logged_prices, len(word_prices)).astype(float),
        role_prices=role_prices,
        exact=gains == "exact",
        risks=risks,
    )


def _risks(problem: Problem, text: Text, lapse_weights: Floats) -> Floats:
    if not problem.risk_weight:
        return np.zeros(len(text.words))
    return np.asarray(problem.risk_weight * text.weights * lapse_weights * next_word_surprisal(text))


def _stand_ins(macros: Ragged, counts: pl.DataFrame, standalone_shares: Floats) -> Text:
    """One record for each candidate in each role, with as many copies as it is expected to stand alone."""
    standalone_counts = counts.select(ROLE_NAMES).to_numpy() * standalone_shares[:, None]
    rows, roles = np.nonzero(standalone_counts >= MIN_STAND_IN_COUNT)
    stand_ins = macros.take(rows)
    records = stand_ins.owners
    marks = roles.astype(np.uint8)[records]
    marks[stand_ins.starts[:-1]] |= BREAK
    return Text(
        words=stand_ins.items,
        marks=marks,
        records=records,
        copies=standalone_counts[rows, roles],
        source_ids=np.zeros(len(rows), np.int32),
        moments=np.zeros((len(rows), 2), np.int32),
    )
