"""Merges that may cross from one word to the next, learned on the running text that macros leave uncovered."""

import math

import numpy as np
import polars as pl
from numba import njit

from vocabx.common.arrays import Floats, Ints, Longs, Ragged
from vocabx.corpus.conversation import ANSWER
from vocabx.corpus.splits import MOMENTS
from vocabx.tokenizer.edit import Merge, Run
from vocabx.tokenizer.seams import Seam, open_seams
from vocabx.vocabulary.recurrence import recurrence
from vocabx.vocabulary.selection.layer import MergeLayer
from vocabx.vocabulary.selection.problem import Problem
from vocabx.vocabulary.selection.workload import Workload
from vocabx.vocabulary.text import BREAK, COPIED, DECISION_EDGE, QUOTED, ROLE, count_vouchers

MAX_TOKENS = 10_000_000  # about 1 GB of memory
CHARACTERS = 0x110000


def may_cross(problem: Problem, work: Workload) -> bool:
    """Such merges are not counted beforehand, so they need the whole training set, with nothing in it to protect."""
    tokens = problem.mined.words["tokens"].list.len().to_numpy()[work.text.words].sum()
    protected = (work.text.marks & (DECISION_EDGE | COPIED | QUOTED)).any()
    return bool(work.exact and not protected and tokens <= MAX_TOKENS and problem.options.subwords != 0)


class Crossing(MergeLayer):
    def __init__(self, problem: Problem, work: Workload) -> None:
        words, text = problem.mined.words, work.text
        digits = words["text"].str.contains("^[0-9]+$") & (words["tokens"].list.len() == 1) & ~words["anchored"]
        digits &= pl.Series([word in problem.base.ids for word in words["text"]])  # and not a fallback byte
        splittable = (words["splittable"] | (digits & problem.mined.findings["numbers_free"])).to_numpy()[text.words]
        super().__init__(problem.base, work, Ragged.of(words["tokens"]).take(text.words), splittable)
        self.min_records, self.min_uses, self.order = problem.options.min_records, problem.min_uses, problem.plan.order

        lasts, firsts = (np.array([ord(word[end]) for word in words["text"]])[text.words] for end in (-1, 0))
        self.seam_before = pl.Series(np.roll(lasts, 1) * CHARACTERS + firsts)
        distinct = self.seam_before.unique()
        wanted = distinct.filter(open_seams(self.base, _seams(distinct), problem.opening))
        allowed = self.seam_before.is_in(wanted.implode()).to_numpy()
        self.joined = allowed & splittable & np.roll(splittable, 1) & (text.marks & BREAK == 0)

    def learn(self, wanted: int, limit: int, floor: float) -> list[Merge]:
        work, parse = self.work, self.work.parse
        self.bare = bare = work.bare()
        # Text under a macro is merged too, at no weight, to tell what it would cost without the macro.
        parted = ~self.joined | (parse.visited & ~(bare & np.roll(bare, 1)))
        merger = self.start(parted, work.prices * bare, np.roll(work.risks.following, 1) * bare)
        merges = merger.learn(limit, floor, self._penalty)
        self.crossed = ~merger.begins()[self.tokens.starts[:-1]]
        runs_on = np.roll(self.crossed, -1)
        np.subtract(work.prices * self.costs(merges, wanted), work.risks.following * ~runs_on, out=parse.plain)
        # A macro that ends inside a merged token leaves the rest of it as one more.
        np.subtract(work.prices * (1 + runs_on), work.risks.following, out=parse.prices)
        return merges

    def written(self) -> float:
        text = self.work.text
        places = self.work.bare() & (text.marks & ROLE == ANSWER)
        return float(text.copies[text.records[places]] @ self.lengths[places])

    def seams(self) -> list[Seam]:
        """Those that the merges last learned cross."""
        return _seams(self.seam_before.filter(self.crossed).unique())

    def _penalty(self, run: Run, tokens: Longs) -> float:
        """As for a macro: the merge's best record, and the part of its saving that will not come again."""
        text, places = self.work.text, self.owners[tokens]
        used = places[self.bare[places]]
        self.vouchers[run], uses = (count_vouchers(text.vouchers[text.records[own]]) for own in (places, used))
        if self.barred(run) or self.vouchers[run] < self.min_records or uses < self.min_uses:
            return math.inf
        saving, best, since, until, records = _spread(used, self.work.prices, text.records, text.copies, text.moments)
        return float(best + (1 - recurrence(since, until, records, self.order)) * saving)


@njit(cache=True)
def _spread(
    places: Longs, prices: Floats, records: Ints, copies: Floats, moments: Ints
) -> tuple[float, float, int, int, int]:
    """The price of `places`, that of one copy of their best record, and what `recurrence` asks of them."""
    total = best = in_record = 0.0
    record, since, until, holders = -1, 0, 0, 0
    for place in places:
        if records[place] != record:
            record, in_record = records[place], 0.0
            since, until = max(since, MOMENTS - moments[record, 0]), max(until, moments[record, 1])
        holders += in_record == 0 and prices[place] > 0
        total, in_record = total + prices[place], in_record + prices[place] / copies[record]
        best = max(best, in_record)
    return total, best, since, until, holders


def _seams(keys: pl.Series) -> list[Seam]:
    return [(chr(key // CHARACTERS), chr(key % CHARACTERS)) for key in keys]
