"""The vocabx method: choose merges and macros together, by the price that each entry saves.

Each round relearns the merges on the text that macros leave uncovered, adds macros beyond the budget, and then
drops the weakest entries of either layer until the budget holds. So entries move to the layer that pays more,
and an early choice that later ones made redundant does not stay.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from vocabx.tokenizer.anchors import anchored_edit
from vocabx.tokenizer.edit import Edit, Merge, Origin, spell
from vocabx.vocabulary.selection.cross_word import CrossWordMerges, may_cross_words
from vocabx.vocabulary.selection.layer import MergeLayer
from vocabx.vocabulary.selection.parse import grow, shrink
from vocabx.vocabulary.selection.problem import Problem
from vocabx.vocabulary.selection.subwords import WithinWordMerges
from vocabx.vocabulary.selection.uses import future_usage, training_usage
from vocabx.vocabulary.selection.workload import workload


class Round(NamedTuple):
    budget_share: float  # of the entries that it ends with
    overshoot: float  # how far beyond that it grows before it drops


ROUNDS = [
    Round(0.1, 0.3),
    Round(0.3, 0.3),
    Round(0.6, 0.3),
    Round(1.0, 0.3),
    Round(1.0, 0.3),
    Round(1.0, 0.1),
    Round(1.0, 0.02),
]
BEST_RECORD_DISCOUNT = 1.0
# Merges cross words only once the macros have settled: earlier they would take phrases that a macro holds in one
# entry. But where the base's fertility (tokens a word) is high, merges do most of the work, and cross from the start.
CROSSING_ROUND = 5
HIGH_FERTILITY = 2


def select(problem: Problem) -> Edit:
    options = problem.options
    budget = problem.budget
    max_macros = budget if options.macros is None else options.macros
    max_merges = budget if options.subwords is None else options.subwords
    max_merges *= not problem.distills  # the risk of a merge inside a word is not priced
    work = workload(problem, BEST_RECORD_DISCOUNT)
    layer: MergeLayer = WithinWordMerges(problem, work)
    fertility = layer.word_lengths[work.text.words].mean()
    crossing_round = 0 if fertility >= HIGH_FERTILITY else CROSSING_ROUND

    merges: list[Merge] = []
    for index, (budget_share, overshoot) in enumerate(ROUNDS):
        # An entry must also pay for its row of the head, which every written token reads.
        row_price = problem.cost_model.row(layer.answer_tokens())
        if index == crossing_round and max_merges and may_cross_words(problem, work):
            layer = CrossWordMerges(problem, work)
        max_entries = math.ceil(budget_share * budget)
        extra_entries = math.ceil(budget_share * budget * overshoot)
        room_for_merges = max_entries - int(work.parse.chosen.sum())
        macros_to_add = room_for_merges - len(merges) + extra_entries if max_macros else 0

        merges = layer.learn(room_for_merges, min(room_for_merges + extra_entries, max_merges), row_price)
        grow(work.parse, macros_to_add, row_price)
        merge_gains = np.array([merge.gain for merge in merges])
        num_kept = shrink(work.parse, merge_gains, max_entries, max_macros, row_price)
        merges = merges[:num_kept]
    return _edit_of(problem, layer, merges)


def _edit_of(problem: Problem, layer: MergeLayer, merges: list[Merge]) -> Edit:
    work = layer.work
    macros = work.macros.filter(work.parse.chosen).to_list()
    edit = anchored_edit(problem.base, problem.words, macros, merges, layer.seams(), problem.mined.findings)
    vocab_size = len(edit.tokens)
    knows_usage = work.exact and not problem.write_only  # the search puts macros into prompts too
    return replace(
        edit,
        usage=training_usage(layer, len(merges), vocab_size) if knows_usage and problem.options.prune else None,
        future_usage=future_usage(problem, work, vocab_size),
        origins=_origins(problem, layer, merges),
    )


def _origins(problem: Problem, layer: MergeLayer, merges: list[Merge]) -> dict[str, Origin]:
    base = problem.base
    origins = {
        spell(base, merge.base_ids): Origin("merge", records=layer.num_sources[merge.base_ids]) for merge in merges
    }
    word_texts = problem.mined.words["text"].to_list()
    rows = problem.estimates.shares["row"].filter(layer.work.parse.chosen)
    macros = problem.mined.macros[rows].with_columns(problem.counts.macros["sources"].gather(rows))
    for word_ids, miner, num_sources in macros.select("items", "miner", "sources").iter_rows():
        text = "".join(word_texts[word_id] for word_id in word_ids)
        origins[base.family.spelling(text)] = Origin("macro", miner, num_sources)
    return origins
