"""Merges that may cross from one word to the next, learned on the running text that macros leave uncovered."""

import math
import sys

import numpy as np
import polars as pl
from numba import njit

from vocabx.common.arrays import Flags, Floats, Ints, Longs, Ragged
from vocabx.corpus.conversation import ANSWER
from vocabx.corpus.splits import MOMENTS
from vocabx.tokenizer.edit import BaseIds, Merge
from vocabx.tokenizer.seams import Seam, crossable_seams
from vocabx.vocabulary.recurrence import recurrence
from vocabx.vocabulary.selection.layer import MergeLayer
from vocabx.vocabulary.selection.problem import Problem
from vocabx.vocabulary.selection.workload import Workload
from vocabx.vocabulary.text import BREAK, COPIED, DECISION_EDGE, QUOTED, count_sources

MAX_TOKENS = 10_000_000  # about 1 GB of memory
NUM_CODE_POINTS = sys.maxunicode + 1


def may_cross_words(problem: Problem, work: Workload) -> bool:
    """Such merges are not counted beforehand, so they need the whole training set, with nothing in it to protect."""
    num_tokens = problem.mined.words["tokens"].list.len().to_numpy()[work.text.words].sum()
    has_protected_text = (work.text.marks & (DECISION_EDGE | COPIED | QUOTED)).any()
    return bool(work.exact and not has_protected_text and num_tokens <= MAX_TOKENS and problem.options.subwords != 0)


class CrossWordMerges(MergeLayer):
    # For each position, as the last round left them:
    uncovered: Flags  # whether no macro covers it
    crossed: Flags  # whether a merge joins its word to the one before

    def __init__(self, problem: Problem, work: Workload) -> None:
        words = problem.mined.words
        text = work.text
        mergeable = _mergeable_words(problem)[text.words]
        super().__init__(problem.base, work, Ragged.of(words["tokens"]).take(text.words), mergeable)
        self.min_records = problem.options.min_records
        self.min_uses = problem.min_uses
        self.order = problem.plan.order

        first_characters = np.array([ord(word[0]) for word in words["text"]])[text.words]
        last_characters = np.array([ord(word[-1]) for word in words["text"]])[text.words]
        # For each position, the seam before it, as one number.
        self.seam_keys = pl.Series(np.roll(last_characters, 1) * NUM_CODE_POINTS + first_characters)
        distinct_keys = self.seam_keys.unique()
        crossable_keys = distinct_keys.filter(crossable_seams(self.base, _seams_of(distinct_keys), problem.opening))
        is_crossable = self.seam_keys.is_in(crossable_keys.implode()).to_numpy()
        self.may_join_previous = is_crossable & mergeable & np.roll(mergeable, 1) & (text.marks & BREAK == 0)

    def learn(self, expected: int, max_merges: int, min_gain: float) -> list[Merge]:
        work = self.work
        parse = work.parse
        self.uncovered = work.uncovered()
        at_macro_edge = parse.token_starts & ~(self.uncovered & np.roll(self.uncovered, 1))
        # Text under a macro is merged too, at no weight, to tell what it would cost without the macro.
        self.reset_trainer(
            starts_sequence=~self.may_join_previous | at_macro_edge,
            prices=work.prices * self.uncovered,
            risks=np.roll(work.risks, 1) * self.uncovered,
        )
        merges = self.train(max_merges, min_gain)

        self.crossed = ~self.trainer.starts_symbol()[self.tokens.starts[:-1]]
        joins_next = np.roll(self.crossed, -1)
        costs = self.word_costs(merges, expected)
        np.subtract(work.prices * costs, work.risks * ~joins_next, out=parse.word_prices)
        # A macro that ends inside a merged token leaves the rest of it as one more.
        np.subtract(work.prices * (1 + joins_next), work.risks, out=parse.macro_prices)
        return merges

    def answer_tokens(self) -> float:
        text = self.work.text
        counted = self.work.uncovered() & (text.roles == ANSWER)
        return float(text.copies[text.records[counted]] @ self.word_lengths[counted])

    def penalty(self, base_ids: BaseIds, token_positions: Longs) -> float:
        """As for a macro: the merge's best record, and the part of its saving that will not recur."""
        text = self.work.text
        positions = self.word_of_token[token_positions]
        used_positions = positions[self.uncovered[positions]]
        self.num_sources[base_ids] = count_sources(text.source_ids[text.records[positions]])
        using_sources = count_sources(text.source_ids[text.records[used_positions]])
        is_rare = self.num_sources[base_ids] < self.min_records or using_sources < self.min_uses
        if is_rare or self.is_forbidden(base_ids):
            return math.inf
        saving, best_record, since, until, num_records = _summarise_uses(
            used_positions, self.work.prices, text.records, text.copies, text.moments
        )
        lapsed_share = 1 - recurrence(since, until, num_records, self.order)
        return float(best_record + lapsed_share * saving)

    def seams(self) -> list[Seam]:
        return _seams_of(self.seam_keys.filter(self.crossed).unique())


def _mergeable_words(problem: Problem) -> Flags:
    """For each distinct word. Where numbers are not protected, one that is a single base token may be merged too."""
    words = problem.mined.words
    if not problem.mined.findings["numbers_free"]:
        return words["mergeable"].to_numpy()
    is_number = words["text"].str.contains("^[0-9]+$") & (words["tokens"].list.len() == 1) & ~words["anchored"]
    has_entry = pl.Series([word in problem.base.ids for word in words["text"]])  # and is not a fallback byte
    return (words["mergeable"] | (is_number & has_entry)).to_numpy()


@njit(cache=True)
def _summarise_uses(
    positions: Longs, prices: Floats, records: Ints, copies: Floats, moments: Ints
) -> tuple[float, float, int, int, int]:
    """The price of `positions`, that of one copy of their best record, and the arguments of `recurrence`."""
    total = in_record = best_record = 0.0
    since = until = num_records = 0
    record = -1
    for position in positions:
        if records[position] != record:
            record = records[position]
            in_record = 0.0
            since = max(since, MOMENTS - moments[record, 0])
            until = max(until, moments[record, 1])
        num_records += in_record == 0 and prices[position] > 0
        total += prices[position]
        in_record += prices[position] / copies[record]
        best_record = max(best_record, in_record)
    return total, best_record, since, until, num_records


def _seams_of(keys: pl.Series) -> list[Seam]:
    return [(chr(key // NUM_CODE_POINTS), chr(key % NUM_CODE_POINTS)) for key in keys]
