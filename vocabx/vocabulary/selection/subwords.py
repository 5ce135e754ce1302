"""Merges inside words, learned on the distinct words and weighted by their uncovered price."""

import math

import numpy as np

from vocabx.common.arrays import Longs, Ragged
from vocabx.tokenizer.edit import Merge, Run
from vocabx.vocabulary.candidates.estimate import eligible
from vocabx.vocabulary.recurrence import recurrences
from vocabx.vocabulary.selection.layer import MergeLayer
from vocabx.vocabulary.selection.problem import Problem
from vocabx.vocabulary.selection.workload import Workload, priced

# Of a merge's mean record, which stands in for its best one: the distinct words do not tell that.
DISCOUNT = 1.5


class Subwords(MergeLayer):
    def __init__(self, problem: Problem, work: Workload) -> None:
        words = problem.mined.words
        super().__init__(problem.base, work, Ragged.of(words["tokens"]), words["splittable"].to_numpy())
        self.in_answers = problem.counts.words["answer"].to_numpy().astype(float)
        allowed = eligible(problem.counts.subwords, problem.options.min_records)
        counts = problem.counts.subwords.filter(allowed)
        prices, lapsed = priced(counts, work.role_prices), 1 - recurrences(counts, problem.plan.order)
        luck = DISCOUNT * prices / counts["records"].to_numpy() + lapsed * prices
        runs = list(map(tuple, problem.mined.subwords["items"].filter(allowed).to_list()))
        self.luck = dict(zip(runs, luck.tolist(), strict=True))
        self.vouchers = dict(zip(runs, counts["vouchers"].to_list(), strict=True))

    def learn(self, wanted: int, limit: int, floor: float) -> list[Merge]:
        work = self.work
        merger = self.start(np.ones(len(self.lengths), bool), work.uncovered(work.word_prices))
        merges = merger.learn(limit, floor, self._penalty)
        refunds = work.risks.inside + work.risks.following
        np.subtract(work.prices * self.costs(merges, wanted)[work.text.words], refunds, out=work.parse.plain)
        return merges

    def written(self) -> float:
        return float(self.work.uncovered(self.in_answers) @ self.lengths)

    def spelled(self, kept: int, new_id: int) -> Ragged:
        return super().spelled(kept, new_id).take(self.work.text.words)

    def _penalty(self, run: Run, _places: Longs) -> float:
        return math.inf if self.barred(run) else self.luck.get(run, math.inf)
