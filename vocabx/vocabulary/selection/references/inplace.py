"""In-place BPE (Smith et al. 2026): go on merging from the base vocabulary by frequency, within words or across."""

import math

import numpy as np

from vocabx.common.arrays import Floats, Longs, Ragged
from vocabx.tokenizer.edit import BaseIds, Edit, Merge
from vocabx.vocabulary.selection.bpe import BpeTrainer
from vocabx.vocabulary.selection.passages import crossword_edit, joinable
from vocabx.vocabulary.selection.problem import Problem


def within_words(problem: Problem) -> Edit:
    words, text = problem.unprotected
    mergeable = words["mergeable"].to_numpy()
    tokens = Ragged.of(words["tokens"].filter(mergeable))
    word_counts = text.word_counts(len(words))[mergeable]
    merges = _most_frequent_merges(problem, tokens, np.repeat(word_counts, tokens.lengths))
    return Edit.of(problem.base).with_merges(problem.base, merges)


def across_words(problem: Problem) -> Edit:
    passages = problem.unprotected_passages
    token_counts = problem.unprotected.text.weights[passages.first_word]
    merges = _most_frequent_merges(problem, passages.tokens, token_counts)
    return crossword_edit(problem.base, problem.opening).with_merges(problem.base, merges)


def _most_frequent_merges(problem: Problem, sequences: Ragged, token_counts: Floats) -> list[Merge]:
    def penalty(base_ids: BaseIds, _positions: Longs) -> float:
        return 0 if joinable(problem.base, base_ids) else math.inf

    return BpeTrainer(sequences, token_counts).learn(problem.budget, min_gain=1, penalty=penalty)
