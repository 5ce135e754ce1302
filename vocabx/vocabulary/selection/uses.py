"""What the search tells pruning: how often each token is used, and how often it may be once long passages change."""

import numpy as np

from vocabx.common.arrays import Ragged
from vocabx.tokenizer.usage import Usage, count_usage
from vocabx.vocabulary.selection.bpe import NONE
from vocabx.vocabulary.selection.layer import MergeLayer
from vocabx.vocabulary.selection.problem import Problem
from vocabx.vocabulary.selection.workload import Workload

MIN_PASSAGE_WORDS = 8  # a shorter macro is a turn of phrase, which lasts


def training_usage(layer: MergeLayer, num_merges: int, vocab_size: int) -> Usage:
    """Read off the search, which is much quicker than encoding the text. All new tokens count as the last one."""
    work = layer.work
    text = work.text
    new_id = vocab_size - 1
    uncovered = work.uncovered()
    tokens = layer.token_ids(num_merges, new_id)
    token_positions = tokens.owners
    is_used = uncovered[token_positions] & (tokens.items != NONE)
    macro_positions = np.flatnonzero(work.parse.token_starts & ~uncovered)
    token_ids = np.append(tokens.items[is_used], np.full(len(macro_positions), new_id))
    positions = np.append(token_positions[is_used], macro_positions)
    return count_usage(token_ids, text.roles[positions], text.records[positions], text.copies, vocab_size)


def future_usage(problem: Problem, work: Workload, vocab_size: int) -> Usage | None:
    """The base tokens under long macros: a new schema or prompt will need their like.

    Each such macro counts as one record, with `estimate.turnover` of its uses.
    """
    turnover = problem.plan.options.turnover
    if not (turnover and problem.prunes_freely):
        return None
    parse = work.parse
    text = work.text
    positions = np.flatnonzero(parse.token_starts & (parse.longest_chosen >= 0))
    positions = positions[parse.lengths[parse.longest_chosen[positions]] >= MIN_PASSAGE_WORDS]
    macros, first_uses, macro_indices = np.unique(
        parse.longest_chosen[positions], return_index=True, return_inverse=True
    )
    macro_uses = turnover * np.bincount(macro_indices, text.copies[text.records[positions]]).astype(float)
    macro_roles = text.roles[positions[first_uses]]

    words = Ragged.of(work.macros.gather(macros))
    tokens = Ragged.of(problem.mined.words["tokens"]).take(words.items)
    macro_of_token = words.owners[tokens.owners]
    token_ids = tokens.items.astype(np.int64)
    return count_usage(token_ids, macro_roles[macro_of_token], macro_of_token, macro_uses, vocab_size)
