"""The priced text that the search runs on: the training set, or a sample with stand-ins for what it lacks."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from vocabx.common.arrays import Flags, Floats, Ragged
from vocabx.corpus.conversation import ROLE_NAMES
from vocabx.vocabulary.candidates.count import count_macros
from vocabx.vocabulary.recurrence import place_weights, recurrences
from vocabx.vocabulary.risk import Bits, bits_of
from vocabx.vocabulary.selection.parse import Parse, new_parse
from vocabx.vocabulary.selection.problem import Problem
from vocabx.vocabulary.surprise import guessed_bits
from vocabx.vocabulary.text import BREAK, ROLE, Text
from vocabx.vocabulary.trie import build_trie

MIN_STAND_IN = 0.5  # expected occurrences


@dataclass(frozen=True)
class Workload:
    macros: pl.Series
    parse: Parse
    text: Text
    prices: Floats  # of a token that ends at each place
    word_prices: Floats  # each word's summed price over the training set; 0 for words that count as unseen
    present: Floats  # the same over this text, with lapsed passages in full
    role_prices: Floats
    exact: bool  # whether `text` is the whole training set
    risks: Bits  # the price of each word's bits, which is paid back wherever a token begins

    def bare(self) -> Flags:
        """For each place, whether no chosen macro covers it."""
        return self.parse.visited & (self.parse.choice < 0)

    def uncovered(self, word_prices: Floats) -> Floats:
        """The part of `word_prices` that no chosen macro covers."""
        left = np.bincount(self.text.words, self.prices * self.bare(), len(word_prices))
        return word_prices * np.divide(left, self.present, out=np.ones(len(left)), where=self.present > 0)


def priced(counts: pl.DataFrame, role_prices: Floats) -> Floats:
    return np.asarray(counts.select(ROLE_NAMES).to_numpy() @ role_prices)


def workload(problem: Problem, discount: float) -> Workload:
    role_prices = problem.role_prices
    gains, shares = problem.plan.gains, problem.estimates.shares
    macros, counts = problem.mined.macros["items"].gather(shares["row"]), problem.counts.macros[shares["row"]]
    text = problem.estimates.sample(problem.mined)
    word_prices = priced(problem.counts.words, role_prices)
    if gains == "sample":
        word_prices *= np.bincount(text.words, minlength=len(word_prices)) > 0
    if gains == "estimator" and problem.choices is None:  # a stand-in would have no risk
        weights = shares["share"].to_numpy() * ~shares["seen"].to_numpy()
        text = Text.joined([text, _stand_ins(Ragged.of(macros), counts, weights)])

    trie = build_trie(Ragged.of(macros))
    logged = role_prices[text.marks & ROLE] * text.copies[text.records]
    parse = new_parse(text, trie, logged.copy(), problem.min_uses, discount, problem.novelty)
    recurring = recurrences(counts, problem.plan.order)
    # Once known, a lapsed passage counts as one record for the words in it, and as less for a token of its own.
    at_least_once = np.maximum(recurring, 1 / counts["records"].to_numpy())
    shares = place_weights(parse.longest, trie.parents, trie.lengths, at_least_once)
    prices, risks = logged * shares, _risks(problem, text, shares)
    np.subtract(prices, risks.following, out=parse.prices)
    if gains != "exact":
        present = count_macros(text, trie, parse.longest)[:, : len(ROLE_NAMES)] @ role_prices
        np.divide(priced(counts, role_prices), present, out=parse.scales, where=present > 0)
    np.multiply(parse.scales, recurring, out=parse.scales)
    in_text = np.bincount(text.words, logged, len(word_prices)).astype(float)
    return Workload(macros, parse, text, prices, word_prices, in_text, role_prices, gains == "exact", risks)


def _risks(problem: Problem, text: Text, shares: Floats) -> Bits:
    weights, none = problem.risk_weight * text.copies[text.records] * shares, np.zeros(len(text.words))
    if problem.choices is None:
        return Bits(none, weights * guessed_bits(text) if problem.risk_weight else none)
    inside, following = bits_of(problem.base, problem.choices, problem.mined.words, text)
    return Bits(weights * inside, weights * following)


def _stand_ins(macros: Ragged, counts: pl.DataFrame, shares: Floats) -> Text:
    """Each candidate as a record of its own in each role, with as many copies as it stands alone."""
    alone = counts.select(ROLE_NAMES).to_numpy() * shares[:, None]
    rows, roles = np.nonzero(alone >= MIN_STAND_IN)
    runs = macros.take(rows)
    records = runs.owners
    marks = roles.astype(np.uint8)[records]
    marks[runs.starts[:-1]] |= BREAK
    unknown = np.zeros(len(rows), np.int32), np.zeros((len(rows), 2), np.int32)
    return Text(runs.items, marks, records, alone[rows, roles], *unknown)
