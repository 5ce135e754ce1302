"""In-place BPE (Smith et al. 2026): go on merging from the base vocabulary by frequency, within words or across."""

import math

import numpy as np

from vocabx.common.arrays import Floats, Ragged
from vocabx.tokenizer.edit import Edit, Merge
from vocabx.vocabulary.selection.bpe import Merger
from vocabx.vocabulary.selection.problem import Problem
from vocabx.vocabulary.selection.unsplit import crossword_edit, joinable


def within_words(problem: Problem) -> Edit:
    words, text = problem.unprotected
    uses = text.uses(len(words))
    wanted = words["splittable"].to_numpy()
    tokens = Ragged.of(words["tokens"].filter(wanted))
    merges = _most_frequent(problem, tokens, np.repeat(uses[wanted], tokens.lengths))
    return Edit.of(problem.base).with_merges(problem.base, merges)


def across_words(problem: Problem) -> Edit:
    text, tokens = problem.unprotected[1], problem.unsplit
    merges = _most_frequent(problem, tokens.passages, text.copies[text.records[tokens.first_word]])
    return crossword_edit(problem.base, problem.opening).with_merges(problem.base, merges)


def _most_frequent(problem: Problem, sequences: Ragged, uses: Floats) -> list[Merge]:
    merger = Merger(sequences, uses)
    return merger.learn(problem.budget, 1, lambda run, _: 0 if joinable(problem.base, run) else math.inf)
