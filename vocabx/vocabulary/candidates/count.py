"""The count stage: for every candidate and word, exact tallies over the whole training set."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from numba import njit

from vocabx.common.arrays import Floats, Ints, Longs, Ragged
from vocabx.corpus.conversation import ROLE_NAMES
from vocabx.corpus.splits import MOMENTS
from vocabx.vocabulary.candidates.mine import Mined, Tables
from vocabx.vocabulary.text import COPIED, DECISION_EDGE, QUOTED, ROLE, Text
from vocabx.vocabulary.trie import NONE, Trie, build_trie, longest_matches, matches_within
from vocabx.vocabulary.workers import map_shards

# Occurrences by role count every copy of a record. `violations` are occurrences that touch a copied value or
# span the edge of a decision, `quoted` those that touch a quoted passage. The last two are not sums: the moments
# `since` the first occurrence, and the moment of the last.
COLUMNS = (*ROLE_NAMES, "records", "vouchers", "violations", "quoted", "since", "until")
RECORDS, VOUCHERS, VIOLATIONS, QUOTATIONS, SINCE, UNTIL = range(3, 9)
TABLES = ("words", "macros", "subwords")
# Of a record, as plain numbers: numba counts references to each array in a Text.
Facts = tuple[int, float, int, int, int]
NO_RECORD = (NONE, 0.0, NONE, 0, 0)


class Counts(Tables):
    """The folder that the count stage writes. Rows follow those of the mine stage's tables."""


class _Job(NamedTuple):
    macros: Trie
    subwords: Trie
    word_starts: Longs
    in_words: Ints  # the longest subword at each token of each word


def write_counts(mined: Mined, folder: Path) -> None:
    tokens = Ragged.of(mined.words["tokens"])
    subwords = build_trie(Ragged.of(mined.subwords["items"]))
    job = _Job(build_trie(Ragged.of(mined.macros["items"])), subwords, tokens.starts, matches_within(subwords, tokens))
    totals = [np.zeros((len(getattr(mined, table)), len(COLUMNS))) for table in TABLES]
    for tallies in map_shards(_count_shard, job, mined.texts()):
        for total, tally in zip(totals, tallies, strict=True):
            total[:, :SINCE] += tally[:, :SINCE]
            np.maximum(total[:, SINCE:], tally[:, SINCE:], out=total[:, SINCE:])
    for table, total in zip(TABLES, totals, strict=True):
        pl.DataFrame(total.astype(np.int64), schema=COLUMNS, orient="row").write_parquet(folder / f"{table}.parquet")


def _count_shard(job: _Job, text: Text) -> tuple[Floats, Floats, Floats]:
    with ThreadPoolExecutor(1) as beside:
        in_words = beside.submit(_count_in_words, text, job.word_starts, job.in_words, job.subwords.parents)
        macros = count_macros(text, job.macros, longest_matches(job.macros, text.words, text.marks))
    words, subwords = in_words.result()
    return words, macros, subwords


@njit(cache=True, inline="always")
def _facts(text: Text, record: int) -> Facts:
    moments = text.moments
    return record, text.copies[record], text.vouchers[record], MOMENTS - moments[record, 0], moments[record, 1]


@njit(cache=True, inline="always")
def _tally(counts: Floats, last: Ints, row: int, facts: Facts, role: int, violates: bool, quoted: bool) -> None:
    """`last` holds, for each row, the last record and the last voucher that were counted."""
    record, copies, voucher, since, until = facts
    counts[row, role] += copies
    counts[row, VIOLATIONS] += violates
    counts[row, QUOTATIONS] += quoted * copies
    if last[row, 0] != record:
        last[row, 0] = record
        counts[row, RECORDS] += 1
        counts[row, SINCE] = max(counts[row, SINCE], since)
        counts[row, UNTIL] = max(counts[row, UNTIL], until)
    if voucher >= 0:
        counts[row, VOUCHERS] += last[row, 1] != voucher
        last[row, 1] = voucher


@njit(cache=True, nogil=True)
def count_macros(text: Text, trie: Trie, longest: Ints) -> Floats:
    """A macro has the role of its last word."""
    counts = np.zeros((len(trie.parents), len(COLUMNS)))
    last_counted = np.full((len(trie.parents), 2), NONE, np.int32)
    next_violation = next_quoted = len(longest)
    marks, records, lengths, parents, facts = text.marks, text.records, trie.lengths, trie.parents, NO_RECORD
    for start in range(len(longest) - 1, -1, -1):
        if records[start] != facts[0]:
            facts = _facts(text, records[start])
        if marks[start] & COPIED:
            next_violation = start
        if marks[start] & QUOTED:
            next_quoted = start
        macro = longest[start]
        while macro != NONE:
            last = start + lengths[macro] - 1
            _tally(counts, last_counted, macro, facts, marks[last] & ROLE, next_violation <= last, next_quoted <= last)
            macro = parents[macro]
        if marks[start] & DECISION_EDGE:
            next_violation = start
    return counts


@njit(cache=True, nogil=True)
def _count_in_words(text: Text, word_starts: Longs, in_words: Ints, parents: Ints) -> tuple[Floats, Floats]:
    words = np.zeros((len(word_starts) - 1, len(COLUMNS)))
    subwords = np.zeros((len(parents), len(COLUMNS)))
    last_of_word = np.full((len(words), 2), NONE, np.int32)
    last_of_subword = np.full((len(subwords), 2), NONE, np.int32)
    marks, records, facts = text.marks, text.records, NO_RECORD
    for place, word in enumerate(text.words):
        if records[place] != facts[0]:
            facts = _facts(text, records[place])
        role, copied, quoted = marks[place] & ROLE, marks[place] & COPIED > 0, marks[place] & QUOTED > 0
        _tally(words, last_of_word, word, facts, role, copied, quoted)
        for token in range(word_starts[word], word_starts[word + 1] - 1):
            subword = in_words[token]
            while subword != NONE:
                _tally(subwords, last_of_subword, subword, facts, role, copied, quoted)
                subword = parents[subword]
    return words, subwords
