"""Merges within words, learned on the distinct words, each weighted by its price where no macro covers it."""

import math

import numpy as np

from vocabx.common.arrays import Longs, Ragged
from vocabx.tokenizer.edit import BaseIds, Merge
from vocabx.vocabulary.candidates.estimate import eligible
from vocabx.vocabulary.recurrence import recurrences
from vocabx.vocabulary.selection.layer import MergeLayer
from vocabx.vocabulary.selection.problem import Problem
from vocabx.vocabulary.selection.workload import Workload, total_prices

# A macro's best record is taken off its gain. The distinct words do not tell a merge's, so this many mean ones are.
MEAN_RECORD_DISCOUNT = 1.5


class WithinWordMerges(MergeLayer):
    def __init__(self, problem: Problem, work: Workload) -> None:
        words = problem.mined.words
        super().__init__(problem.base, work, Ragged.of(words["tokens"]), words["mergeable"].to_numpy())
        self.answer_counts = problem.counts.words["answer"].to_numpy().astype(float)

        is_eligible = eligible(problem.counts.subwords, problem.options.min_records)
        subwords = [tuple(base_ids) for base_ids in problem.mined.subwords["items"].filter(is_eligible).to_list()]
        counts = problem.counts.subwords.filter(is_eligible)
        prices = total_prices(counts, work.role_prices)
        lapsed_shares = 1 - recurrences(counts, problem.plan.order)
        penalties = MEAN_RECORD_DISCOUNT * prices / counts["records"].to_numpy() + lapsed_shares * prices
        self.penalties = dict(zip(subwords, penalties.tolist(), strict=True))
        self.num_sources = dict(zip(subwords, counts["sources"].to_list(), strict=True))

    def learn(self, expected: int, max_merges: int, min_gain: float) -> list[Merge]:
        work = self.work
        self.reset_trainer(np.ones(len(self.word_lengths), bool), work.uncovered_part(work.word_prices))
        merges = self.train(max_merges, min_gain)
        costs = self.word_costs(merges, expected)[work.text.words]
        refunds = work.risks
        np.subtract(work.prices * costs, refunds, out=work.parse.word_prices)
        return merges

    def answer_tokens(self) -> float:
        return float(self.work.uncovered_part(self.answer_counts) @ self.word_lengths)

    def penalty(self, base_ids: BaseIds, token_positions: Longs) -> float:
        return math.inf if self.is_forbidden(base_ids) else self.penalties.get(base_ids, math.inf)

    def token_ids(self, num_kept: int, new_id: int) -> Ragged:
        return super().token_ids(num_kept, new_id).take(self.work.text.words)
