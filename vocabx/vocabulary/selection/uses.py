"""What the search tells pruning: how often each token is used, and how often it may be once long passages change."""

import numpy as np

from vocabx.common.arrays import Ragged
from vocabx.tokenizer.usage import Usage, tally
from vocabx.vocabulary.selection.bpe import NONE
from vocabx.vocabulary.selection.layer import MergeLayer
from vocabx.vocabulary.selection.problem import Problem
from vocabx.vocabulary.selection.workload import Workload
from vocabx.vocabulary.text import ROLE

PASSAGE = 8  # words; a shorter macro is a turn of phrase, which lasts


def present_uses(layer: MergeLayer, merges: int, size: int) -> Usage:
    """Read off the search, which is much quicker than encoding the text. All new tokens count as the last one."""
    work, text = layer.work, layer.work.text
    bare, tokens = work.bare(), layer.spelled(merges, size - 1)
    owners = tokens.owners
    written = bare[owners] & (tokens.items != NONE)
    macros = np.flatnonzero(work.parse.visited & ~bare)
    ids, places = np.append(tokens.items[written], np.full(len(macros), size - 1)), np.append(owners[written], macros)
    return tally(ids, text.marks[places] & ROLE, text.records[places], text.copies, size)


def later_uses(problem: Problem, work: Workload, size: int) -> Usage | None:
    """The base tokens under long macros, each macro as one record: a new schema or prompt will need their like."""
    parse, text, turnover = work.parse, work.text, problem.plan.options.turnover
    if not (turnover and problem.prunes_freely):
        return None
    places = np.flatnonzero(parse.visited & (parse.choice >= 0))
    places = places[parse.lengths[parse.choice[places]] >= PASSAGE]
    macros, firsts, which = np.unique(parse.choice[places], return_index=True, return_inverse=True)
    uses = turnover * np.bincount(which, text.copies[text.records[places]]).astype(float)
    words = Ragged.of(work.macros.gather(macros))
    tokens = Ragged.of(problem.mined.words["tokens"]).take(words.items)
    owners = words.owners[tokens.owners]
    return tally(tokens.items.astype(np.int64), (text.marks[places[firsts]] & ROLE)[owners], owners, uses, size)
