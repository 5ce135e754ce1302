"""The vocabx method: choose merges and macros together, by the price that each entry saves.

Each round relearns the merges on the text that macros leave uncovered, adds macros beyond the budget, and then
drops the cheapest entries of either layer until the budget holds. So slots move to the layer that pays more,
and an early choice that later ones made redundant does not stay.
"""

import math
from dataclasses import replace

import numpy as np

from vocabx.tokenizer.anchors import anchored_edit
from vocabx.tokenizer.edit import Edit, Merge, Origin
from vocabx.vocabulary.selection.cross_word import Crossing, may_cross
from vocabx.vocabulary.selection.layer import MergeLayer
from vocabx.vocabulary.selection.parse import grow, shrink
from vocabx.vocabulary.selection.problem import Problem
from vocabx.vocabulary.selection.subwords import Subwords
from vocabx.vocabulary.selection.uses import later_uses, present_uses
from vocabx.vocabulary.selection.workload import workload

DISCOUNT = 1.0  # of a macro's best record
# Each round's size, as a share of the budget, and how far beyond that it grows before it drops.
ROUNDS = [(0.1, 0.3), (0.3, 0.3), (0.6, 0.3), (1.0, 0.3), (1.0, 0.3), (1.0, 0.1), (1.0, 0.02)]
# Merges cross words only once the macros have settled: earlier they would take phrases that a macro holds in one
# entry. But in shredded text merges do most of the work, and early macros would stand in their way.
CROSSING_ROUND = 5
SHREDDED = 2  # base tokens a word


def select(problem: Problem) -> Edit:
    options, budget = problem.options, problem.budget
    max_merges, max_macros = (budget if cap is None else cap for cap in (options.subwords, options.macros))
    max_merges *= not problem.distills  # the risk of a merge inside a word is not priced
    work = workload(problem, DISCOUNT)
    parse = work.parse
    layer: MergeLayer = Subwords(problem, work)
    crossing_round = 0 if layer.lengths[work.text.words].mean() >= SHREDDED else CROSSING_ROUND
    merges: list[Merge] = []
    for number, (share, excess) in enumerate(ROUNDS):
        # An entry must also pay for its row of the head, which every written token reads.
        floor = problem.tariff.row(layer.written())
        if number == crossing_round and max_merges and may_cross(problem, work):
            layer = Crossing(problem, work)
        size, spare = math.ceil(share * budget), math.ceil(share * budget * excess)
        wanted = size - int(parse.chosen.sum())
        more_macros = (wanted - len(merges) + spare) * bool(max_macros)
        merges = layer.learn(wanted, min(wanted + spare, max_merges), floor)
        grow(parse, more_macros, floor)
        del merges[shrink(parse, np.array([merge.worth for merge in merges]), size, max_macros, floor) :]

    seams = layer.seams() if isinstance(layer, Crossing) else []
    macros = work.macros.filter(parse.chosen).to_list()
    edit = anchored_edit(problem.base, problem.words, macros, merges, seams, problem.mined.findings)
    known = work.exact and not problem.write_only  # the search puts macros into prompts too
    usage = present_uses(layer, len(merges), len(edit.tokens)) if known and options.prune else None
    expected = later_uses(problem, work, len(edit.tokens))
    return replace(edit, usage=usage, expected=expected, origins=_origins(problem, layer, merges))


def _origins(problem: Problem, layer: MergeLayer, merges: list[Merge]) -> dict[str, Origin]:
    base, words = problem.base, problem.mined.words["text"].to_list()
    origins = {
        "".join(base.tokens[token] for token in left + right): Origin("merge", None, layer.vouchers[left + right])
        for left, right, _ in merges
    }
    rows = problem.estimates.shares["row"].filter(layer.work.parse.chosen)
    vouchers = problem.counts.macros["vouchers"].gather(rows)
    for (items, miner), records in zip(problem.mined.macros[rows].iter_rows(), vouchers, strict=True):
        origins[base.family.spelling("".join(words[word] for word in items))] = Origin("macro", miner, records)
    return origins
