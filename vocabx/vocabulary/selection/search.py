"""The vocabx method: choose merges and macros together, by the price that each entry saves.

Each round relearns the merges on the text that macros leave uncovered, adds macros beyond the budget, and then
drops the cheapest entries of either layer until the budget holds. So slots move to the layer that pays more,
and an early choice that later ones made redundant does not stay.
"""

import math
from dataclasses import replace

import numpy as np

from vocabx.common.arrays import Ragged
from vocabx.tokenizer.anchors import anchored_edit
from vocabx.tokenizer.edit import Edit, Merge, Origin
from vocabx.tokenizer.usage import Usage, tally
from vocabx.vocabulary.selection.bpe import NONE
from vocabx.vocabulary.selection.cross_word import Crossing, may_cross
from vocabx.vocabulary.selection.layer import MergeLayer
from vocabx.vocabulary.selection.parse import grow, shrink
from vocabx.vocabulary.selection.problem import Problem
from vocabx.vocabulary.selection.subwords import Subwords
from vocabx.vocabulary.selection.workload import Workload, workload
from vocabx.vocabulary.text import ROLE

DISCOUNT = 1.0  # of a macro's best record
# Each round's size, as a share of the budget, and how far beyond that it grows before it drops.
ROUNDS = [(0.1, 0.3), (0.3, 0.3), (0.6, 0.3), (1.0, 0.3), (1.0, 0.3), (1.0, 0.1), (1.0, 0.02)]
# Merges cross words only once the macros have settled: earlier they would take phrases that a macro holds in one
# entry. But in shredded text merges do most of the work, and early macros would stand in their way.
CROSSING_ROUND = 5
SHREDDED = 2  # base tokens a word
PASSAGE = 8  # words; a shorter macro is a turn of phrase, which lasts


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
    usage = _usage(layer, len(merges), len(edit.tokens)) if known and options.prune else None
    expected = _turnover(problem, work, len(edit.tokens)) if problem.plan.turnover and problem.prunes_freely else None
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


def _turnover(problem: Problem, work: Workload, size: int) -> Usage:
    """The base tokens under long macros, each macro as one record: a new schema or prompt will need their like."""
    parse, text = work.parse, work.text
    places = np.flatnonzero(parse.visited & (parse.choice >= 0))
    places = places[parse.lengths[parse.choice[places]] >= PASSAGE]
    macros, firsts, which = np.unique(parse.choice[places], return_index=True, return_inverse=True)
    uses = problem.plan.turnover * np.bincount(which, text.copies[text.records[places]]).astype(float)
    words = Ragged.of(work.macros.gather(macros))
    tokens = Ragged.of(problem.mined.words["tokens"]).take(words.items)
    owners = words.owners[tokens.owners]
    return tally(tokens.items.astype(np.int64), (text.marks[places[firsts]] & ROLE)[owners], owners, uses, size)


def _usage(layer: MergeLayer, merges: int, size: int) -> Usage:
    """Read off the search, which is much quicker than encoding the text. All new tokens count as the last one."""
    work, text = layer.work, layer.work.text
    bare, tokens = work.bare(), layer.spelled(merges, size - 1)
    owners = tokens.owners
    written = bare[owners] & (tokens.items != NONE)
    macros = np.flatnonzero(work.parse.visited & ~bare)
    ids, places = np.append(tokens.items[written], np.full(len(macros), size - 1)), np.append(owners[written], macros)
    return tally(ids, text.marks[places] & ROLE, text.records[places], text.copies, size)
