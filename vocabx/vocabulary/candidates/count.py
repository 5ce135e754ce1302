"""The count stage: for every candidate and word, exact tallies over the whole training set."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from numba import njit

from vocabx.common.arrays import Floats, Ints, Longs, Ragged
from vocabx.corpus.conversation import ROLE_NAMES
from vocabx.vocabulary.candidates.mine import Mined, Tables
from vocabx.vocabulary.text import COPIED, DECISION_EDGE, QUOTED, ROLE, Text
from vocabx.vocabulary.trie import NONE, Trie, build_trie, longest_matches, matches_within
from vocabx.vocabulary.workers import map_shards

# Occurrences by role count every copy of a record. `violations` are occurrences that touch a copied value or
# span the edge of a decision, `quoted` those that touch a quoted passage.
COLUMNS = (*ROLE_NAMES, "records", "vouchers", "violations", "quoted")
RECORDS, VOUCHERS, VIOLATIONS, QUOTATIONS = range(3, 7)
TABLES = ("words", "macros", "subwords")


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
            total += tally
    for table, total in zip(TABLES, totals, strict=True):
        pl.DataFrame(total.astype(np.int64), schema=COLUMNS, orient="row").write_parquet(folder / f"{table}.parquet")


def _count_shard(job: _Job, text: Text) -> tuple[Floats, Floats, Floats]:
    words, subwords = _count_in_words(text, job.word_starts, job.in_words, job.subwords.parents)
    return words, count_macros(text, job.macros, longest_matches(job.macros, text.words, text.marks)), subwords


@njit(cache=True, inline="always")
def _tally(counts: Floats, last: Ints, row: int, text: Text, place: int, violates: bool, quoted: bool) -> None:
    """`last` holds, for each row, the last record and the last voucher that were counted."""
    record = text.records[place]
    voucher = text.vouchers[record]
    counts[row, text.marks[place] & ROLE] += text.copies[record]
    counts[row, VIOLATIONS] += violates
    counts[row, QUOTATIONS] += quoted * text.copies[record]
    counts[row, RECORDS] += last[row, 0] != record
    last[row, 0] = record
    if voucher >= 0:
        counts[row, VOUCHERS] += last[row, 1] != voucher
        last[row, 1] = voucher


@njit(cache=True)
def count_macros(text: Text, trie: Trie, longest: Ints) -> Floats:
    """A macro has the role of its last word."""
    counts = np.zeros((len(trie.parents), len(COLUMNS)))
    last_counted = np.full((len(trie.parents), 2), NONE, np.int32)
    next_violation = next_quoted = len(longest)
    for start in range(len(longest) - 1, -1, -1):
        if text.marks[start] & COPIED:
            next_violation = start
        if text.marks[start] & QUOTED:
            next_quoted = start
        macro = longest[start]
        while macro != NONE:
            last = start + trie.lengths[macro] - 1
            _tally(counts, last_counted, macro, text, last, next_violation <= last, next_quoted <= last)
            macro = trie.parents[macro]
        if text.marks[start] & DECISION_EDGE:
            next_violation = start
    return counts


@njit(cache=True)
def _count_in_words(text: Text, word_starts: Longs, in_words: Ints, parents: Ints) -> tuple[Floats, Floats]:
    words = np.zeros((len(word_starts) - 1, len(COLUMNS)))
    subwords = np.zeros((len(parents), len(COLUMNS)))
    last_of_word = np.full((len(words), 2), NONE, np.int32)
    last_of_subword = np.full((len(subwords), 2), NONE, np.int32)
    for place, word in enumerate(text.words):
        copied, quoted = text.marks[place] & COPIED > 0, text.marks[place] & QUOTED > 0
        _tally(words, last_of_word, word, text, place, copied, quoted)
        for token in range(word_starts[word], word_starts[word + 1] - 1):
            subword = in_words[token]
            while subword != NONE:
                _tally(subwords, last_of_subword, subword, text, place, copied, quoted)
                subword = parents[subword]
    return words, subwords
