"""The vocabx criterion held to BPE merges across words, the one form that llama.cpp can apply by itself.

Prices, protection, the cost of a row and pruning are those of the default method. But a long token needs a row
for each merge on the way to it, and without a word pattern some uncovered text changes its split.
"""

import math
from dataclasses import replace

import numpy as np
import regex

from vocabx.common.arrays import Longs
from vocabx.common.errors import VocabxError
from vocabx.corpus.conversation import ANSWER
from vocabx.tokenizer.edit import Edit, Merge, Run, splitting
from vocabx.tokenizer.families import SUPERBPE
from vocabx.vocabulary.candidates.estimate import MAX_QUOTED_SHARE
from vocabx.vocabulary.selection.bpe import Merger
from vocabx.vocabulary.selection.problem import Problem
from vocabx.vocabulary.selection.unsplit import joinable, unsplit
from vocabx.vocabulary.text import COPIED, DECISION_EDGE, QUOTED, ROLE, count_vouchers

DIGIT = regex.compile(r"\p{N}")


def select(problem: Problem) -> Edit:
    base, options = problem.base, problem.options
    if not base.family.byte_level:
        raise VocabxError(f"select.method merges needs a byte-level tokenizer, which {base.name} lacks; use vocabx")
    edit = replace(Edit.of(base), pre_tokenizer=splitting(base, *SUPERBPE), ignore_merges=False)
    text = problem.estimates.sample(problem.mined)
    tokens = unsplit(base, edit, problem.mined.words, text)
    records, roles = text.records[tokens.last_word], text.marks[tokens.last_word] & ROLE
    prices = problem.role_prices[roles]
    touched = text.marks[tokens.first_word] | text.marks[tokens.last_word]
    decision_edges = text.marks & DECISION_EDGE > 0
    # Running totals, so that any run of tokens is checked at once.
    at_edge = tokens.starts_word & decision_edges[tokens.first_word]
    over_edge = (tokens.first_word != tokens.last_word) & decision_edges[tokens.last_word]
    flags = touched & COPIED, touched & QUOTED, at_edge, over_edge
    copied, quoted, edges, fused = (np.append(0, np.cumsum(own > 0)) for own in flags)
    opening = base.family.spelling(problem.opening)

    def penalty(run: Run, places: Longs) -> float:
        ends, spelled = places + len(run), "".join(base.tokens[token] for token in run)
        in_records, owners = np.unique(records[places], return_inverse=True)
        allowed = (
            joinable(base, run)
            and not DIGIT.search(base.family.text_of(spelled))
            and (not opening or opening not in spelled)
            and count_vouchers(text.vouchers[in_records]) >= options.min_records
            and not (
                copied[ends] - copied[places] + edges[ends] - edges[places + 1] + fused[ends] - fused[places]
            ).any()
            and (quoted[ends] > quoted[places]).mean() <= MAX_QUOTED_SHARE
        )
        return float(np.bincount(owners, prices[places]).max()) if allowed else math.inf

    # The opening of an answer is joined first and never extended, so that no token runs on into the answer.
    pieces = tuple(token.id for token in base.complete.model.tokenize(opening))
    first = [Merge(pieces[:end], pieces[end : end + 1], 0) for end in range(1, len(pieces))][: problem.budget]
    merger = Merger(tokens.passages, prices * text.copies[records])
    written = text.copies[records][roles == ANSWER].sum()
    learned = merger.learn(problem.budget - len(first), problem.tariff.row(written), penalty)
    return edit.with_merges(base, first + learned)
