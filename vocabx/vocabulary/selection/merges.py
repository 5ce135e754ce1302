"""The vocabx criterion held to BPE merges across words, the one form that llama.cpp can apply by itself.

Prices, protection, the cost of a row and pruning are those of the default method; risk and lapsed text are not priced.
A long token needs a row for each merge on the way to it, and no new token holds a digit. Without a word pattern some
uncovered text changes its split, and an answer that begins with white space may join the end of the prompt.
"""

import math
from dataclasses import replace

import numpy as np
import regex

from vocabx.common.arrays import Flags, Longs
from vocabx.common.errors import VocabxError
from vocabx.corpus.conversation import ANSWER
from vocabx.tokenizer.base import Base
from vocabx.tokenizer.edit import BaseIds, Edit, Merge, spell, splitting
from vocabx.tokenizer.families import SUPERBPE
from vocabx.vocabulary.candidates.estimate import MAX_QUOTED_SHARE
from vocabx.vocabulary.selection.bpe import BpeTrainer
from vocabx.vocabulary.selection.passages import Passages, encode_passages, joinable
from vocabx.vocabulary.selection.problem import Problem
from vocabx.vocabulary.text import COPIED, DECISION_EDGE, QUOTED, Text, count_sources

DIGIT = regex.compile(r"\p{N}")


def select(problem: Problem) -> Edit:
    base = problem.base
    if not base.family.byte_level:
        raise VocabxError(f"select.method merges needs a byte-level tokenizer, which {base.name} lacks; use vocabx")
    edit = replace(Edit.of(base), pre_tokenizer=splitting(base, *SUPERBPE), ignore_merges=False)
    text = problem.estimates.sample(problem.mined)
    passages = encode_passages(base, edit, problem.mined.words, text)
    records = text.records[passages.last_word]
    roles = text.roles[passages.last_word]
    prices = problem.role_prices[roles]
    protected = _ProtectedTokens(text, passages)
    opening = base.family.spelling(problem.opening)

    def penalty(base_ids: BaseIds, starts: Longs) -> float:
        """What the merge saves in its best record."""
        token = spell(base, base_ids)
        distinct_records, record_indices = np.unique(records[starts], return_inverse=True)
        allowed = (
            joinable(base, base_ids)
            and not DIGIT.search(base.family.text_of(token))
            and not (opening and opening in token)
            and count_sources(text.source_ids[distinct_records]) >= problem.options.min_records
            and not protected.forbids(starts, starts + len(base_ids))
        )
        return float(np.bincount(record_indices, prices[starts]).max()) if allowed else math.inf

    # The opening of an answer is joined first and never extended, so that no token runs on into the answer.
    opening_merges = _merge_left_to_right(base, opening)[: problem.budget]
    copies = text.copies[records]
    row_price = problem.cost_model.row(copies[roles == ANSWER].sum())
    trainer = BpeTrainer(passages.tokens, prices * copies)
    learned_merges = trainer.learn(problem.budget - len(opening_merges), row_price, penalty)
    return edit.with_merges(base, opening_merges + learned_merges)


def _merge_left_to_right(base: Base, token: str) -> list[Merge]:
    base_ids = tuple(piece.id for piece in base.complete.model.tokenize(token))
    return [Merge(base_ids[:end], (base_ids[end],), gain=0) for end in range(1, len(base_ids))]


class _ProtectedTokens:
    """Prefix sums over the tokens, so that any span of them is checked at once."""

    def __init__(self, text: Text, passages: Passages) -> None:
        marks = text.marks[passages.first_word] | text.marks[passages.last_word]
        is_decision_edge = text.marks & DECISION_EDGE > 0
        spans_words = passages.first_word != passages.last_word
        self.copied = _prefix_sums(marks & COPIED > 0)
        self.quoted = _prefix_sums(marks & QUOTED > 0)
        self.starting_at_edge = _prefix_sums(passages.starts_word & is_decision_edge[passages.first_word])
        self.spanning_edge = _prefix_sums(spans_words & is_decision_edge[passages.last_word])

    def forbids(self, starts: Longs, ends: Longs) -> bool:
        """Whether a token with these occurrences would hold protected text."""
        violations = self.copied[ends] - self.copied[starts]
        violations += self.starting_at_edge[ends] - self.starting_at_edge[starts + 1]
        violations += self.spanning_edge[ends] - self.spanning_edge[starts]
        quoted_share = (self.quoted[ends] > self.quoted[starts]).mean()
        return bool(violations.any() or quoted_share > MAX_QUOTED_SHARE)


def _prefix_sums(flags: Flags) -> Longs:
    return np.append(0, np.cumsum(flags))
