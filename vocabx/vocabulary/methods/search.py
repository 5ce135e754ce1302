"""The vocabx method: choose subwords and macros together, by the price that each entry saves.

Each round relearns the merges on the text that macros leave uncovered, adds macros beyond the budget, and then
drops the cheapest entries of either layer until the budget holds. So slots move to the layer that pays more,
and an early choice that later ones made redundant does not stay.
"""

import math

import numpy as np

from vocabx.vocabulary.anchoring import anchored_draft
from vocabx.vocabulary.bpe import Merge
from vocabx.vocabulary.draft import Draft
from vocabx.vocabulary.methods.problem import Problem
from vocabx.vocabulary.methods.subwords import Subwords
from vocabx.vocabulary.methods.workload import workload
from vocabx.vocabulary.parse import grow, reparse, shrink, worths

DISCOUNT = 1.0  # of a macro's best record
# Each round's size, as a share of the budget, and how far beyond that it grows before it drops.
ROUNDS = [(0.1, 0.3), (0.3, 0.3), (0.6, 0.3), (1.0, 0.3), (1.0, 0.3), (1.0, 0.1), (1.0, 0.02)]


def select(problem: Problem) -> Draft:
    options, budget = problem.options, problem.budget
    max_subwords, max_macros = (budget if cap is None else cap for cap in (options.subwords, options.macros))
    work = workload(problem, DISCOUNT)
    parse, subwords = work.parse, Subwords(problem, work)
    answers = problem.counts.words["answer"].to_numpy().astype(float)
    merges: list[Merge] = []
    for share, excess in ROUNDS:
        size, spare = math.ceil(share * budget), math.ceil(share * budget * excess)
        # An entry must also pay for its row of the head, which every written token reads.
        floor = problem.tariff.row(float(work.uncovered(answers) @ subwords.lengths))
        room = size - len(merges) - int(parse.chosen.sum())
        merges = subwords.learn(min(len(merges) + room + spare, max_subwords), floor)
        candidates = np.flatnonzero(~parse.chosen)
        grow(parse, candidates, worths(parse, candidates, reparse(parse)), (room + spare) * bool(max_macros), floor)
        del merges[shrink(parse, np.array([merge.worth for merge in merges]), size, max_macros, floor) :]
    findings, macros = problem.mined.findings, work.macros.filter(parse.chosen).to_list()
    return anchored_draft(
        problem.base, problem.mined.words, macros, merges, findings["opening"], findings["digits_apart"]
    )
