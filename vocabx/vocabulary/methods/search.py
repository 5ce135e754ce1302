"""The vocabx method: choose subwords and macros together, by the price that each entry saves.

Each round relearns the merges on the text that macros leave uncovered, adds macros beyond the budget, and then
drops the cheapest entries of either layer until the budget holds. So slots move to the layer that pays more,
and an early choice that later ones made redundant does not stay.
"""

import math

import numpy as np

from vocabx.vocabulary.anchoring import anchored_draft
from vocabx.vocabulary.bpe import Merge, Merger, Run
from vocabx.vocabulary.draft import Draft
from vocabx.vocabulary.estimating import eligible
from vocabx.vocabulary.methods.problem import Problem
from vocabx.vocabulary.methods.workload import X, priced, workload
from vocabx.vocabulary.parse import grow, reparse, shrink, worths
from vocabx.vocabulary.text import Floats, Longs, Ragged

DISCOUNT = X("D", 1.0)
# Each round's size, as a share of the budget, and how far beyond that it grows before it drops.
ROUNDS = [
    (0.1, 0.3),
    (0.3, 0.3),
    (0.6, 0.3),
    *[(1.0, X("O", 0.3))] * int(X("R", 4)),
    (1.0, 0.1),
    (1.0, 0.03),
    (1.0, 0.01),
]


class _Subwords:
    """The subword layer, learned on the distinct words."""

    def __init__(self, problem: Problem, role_prices: Floats) -> None:
        self.base = problem.base
        words = problem.mined.words
        self.base_lengths = words["tokens"].list.len().to_numpy().astype(np.int64)
        self.open = np.flatnonzero(words["splittable"].to_numpy() & (self.base_lengths > 1))
        self.tokens = Ragged.of(words["tokens"].gather(self.open))
        allowed = eligible(problem.counts.subwords, problem.options.min_records)
        counts = problem.counts.subwords.filter(allowed)
        # The mean record stands in for the best one, which the distinct words do not tell.
        copies = problem.counts.words.select("system", "user", "answer")
        luck = X("DS", DISCOUNT) * priced(counts, role_prices) / counts["records"].to_numpy()
        runs = problem.mined.subwords["items"].filter(allowed).to_list()
        self.luck = dict(zip(map(tuple, runs), luck.tolist(), strict=True))

    def learn(self, word_prices: Floats, limit: int, floor: float) -> tuple[list[Merge], Longs]:
        """The merges, and the length in tokens that they give each word."""
        merger = Merger(self.tokens, np.repeat(word_prices[self.open], self.tokens.lengths))
        merges = merger.learn(limit, floor, self._penalty)
        lengths = self.base_lengths.copy()
        lengths[self.open] = merger.lengths()
        return merges, lengths

    def _penalty(self, run: Run, _places: Longs) -> float:
        spelled = "".join(self.base.tokens[token] for token in run)
        blank = not spelled.strip(self.base.family.spelling(" \t\r\n"))  # could join a prompt to its answer
        return math.inf if blank or spelled in self.base.ids else self.luck.get(run, math.inf)


def select(problem: Problem) -> Draft:
    options, budget = problem.options, problem.budget
    max_subwords, max_macros = (budget if cap is None else cap for cap in (options.subwords, options.macros))
    role_prices = problem.role_prices
    work = workload(problem, role_prices, DISCOUNT)
    parse = work.parse
    subwords = _Subwords(problem, role_prices)
    single = np.flatnonzero(parse.lengths == 1)
    single_words = work.macros.gather(single).list.first().to_numpy()
    answers = problem.counts.words["answer"].to_numpy().astype(float)
    lengths = subwords.base_lengths
    merges: list[Merge] = []
    cheapest = 0.0
    for share, excess in ROUNDS:
        size, spare = math.ceil(share * budget), math.ceil(share * budget * excess)
        # An entry must also pay for its row of the head, which every written token reads.
        floor = problem.tariff.row(float(work.uncovered(answers) @ lengths))
        room = size - len(merges) - int(parse.chosen.sum())
        weights = work.uncovered(work.word_prices)
        whole = single_words[parse.chosen[single]]
        weights[whole] += np.minimum(
            work.word_prices[whole], (excess > 0.05) * X("W", 1) * cheapest / np.maximum(lengths[whole] - X("K", 1), 1)
        )
        offered = min(len(merges) + room + spare, max_subwords)
        merges, lengths = subwords.learn(weights, offered, floor)
        if X("PRE", 0) and False:
            pass
        np.multiply(parse.prices, lengths[work.words], out=parse.plain)
        candidates = np.flatnonzero(~parse.chosen)
        grow(parse, candidates, worths(parse, candidates, reparse(parse)), (room + spare) * bool(max_macros), floor)
        kept, cheapest = shrink(parse, np.array([m.worth for m in merges]), size, max_macros, floor)
        del merges[kept:]
        if X("V", 0):
            print(
                size,
                kept,
                parse.chosen[single].sum(),
                parse.chosen.sum(),
                round(cheapest, 1),
                round(floor, 1),
                round(reparse(parse)[0]),
            )
    return anchored_draft(
        problem.base,
        problem.mined.words,
        problem.mined.findings["opening"],
        work.macros.filter(parse.chosen).to_list(),
        merges,
    )
