"""The count stage: for every candidate and word, exact counts over the whole training set.

Each table has these columns:

- one for each role: the occurrences, counting every copy of a record;
- `records`, `sources`: how many distinct ones hold it;
- `violations`: the occurrences that touch a copied value or span the edge of a decision;
- `quoted`: those that touch a quoted passage;
- `since`, `until`: the moments since its first occurrence, and the moment of its last. Shards merge these by maximum.
"""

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

COLUMNS = (*ROLE_NAMES, "records", "sources", "violations", "quoted", "since", "until")
RECORDS, SOURCES, VIOLATIONS, QUOTATIONS, SINCE, UNTIL = range(len(ROLE_NAMES), len(COLUMNS))
LAST_RECORD, LAST_SOURCE = range(2)  # the columns of `last_seen`


class Counts(Tables):
    """The folder that the count stage writes. Rows follow those of the mine stage's tables."""


class _Job(NamedTuple):
    macros: Trie
    subwords: Trie
    word_starts: Longs  # into `longest_subwords`
    longest_subwords: Ints  # at each token of each distinct word


class _Record(NamedTuple):
    """One record as plain numbers, for the inner loops: numba counts references to each array in a `Text`."""

    record_id: np.int64
    copies: float
    source_id: np.int64
    since: np.int64
    until: np.int64


_NO_RECORD = _Record(np.int64(NONE), 0.0, np.int64(NONE), np.int64(0), np.int64(0))


def write_counts(mined: Mined, folder: Path) -> None:
    word_tokens = Ragged.of(mined.words["tokens"])
    macro_trie = build_trie(Ragged.of(mined.macros["items"]))
    subword_trie = build_trie(Ragged.of(mined.subwords["items"]))
    job = _Job(macro_trie, subword_trie, word_tokens.starts, matches_within(subword_trie, word_tokens))
    tables = {"words": mined.words, "macros": mined.macros, "subwords": mined.subwords}
    totals = {name: np.zeros((len(table), len(COLUMNS))) for name, table in tables.items()}
    for shard_counts in map_shards(_count_shard, job, mined.texts()):
        for name, counts in shard_counts.items():
            total = totals[name]
            total[:, :SINCE] += counts[:, :SINCE]
            np.maximum(total[:, SINCE:], counts[:, SINCE:], out=total[:, SINCE:])
    for name, total in totals.items():
        pl.DataFrame(total.astype(np.int64), schema=COLUMNS, orient="row").write_parquet(folder / f"{name}.parquet")


def _count_shard(job: _Job, text: Text) -> dict[str, Floats]:
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(_count_words, text, job.word_starts, job.longest_subwords, job.subwords.parents)
        macro_counts = count_macros(text, job.macros, longest_matches(job.macros, text.words, text.marks))
    word_counts, subword_counts = future.result()
    return {"words": word_counts, "macros": macro_counts, "subwords": subword_counts}


@njit(cache=True, inline="always")
def _read_record(text: Text, record_id: int) -> _Record:
    source_id = np.int64(text.source_ids[record_id])
    since = np.int64(MOMENTS - text.moments[record_id, 0])
    until = np.int64(text.moments[record_id, 1])
    return _Record(np.int64(record_id), text.copies[record_id], source_id, since, until)


@njit(cache=True, inline="always")
def _count_occurrence(
    counts: Floats, last_seen: Ints, row: int, record: _Record, role: int, violates: bool, quoted: bool
) -> None:
    """`last_seen` holds, for each row, the last record and the last source that were counted."""
    counts[row, role] += record.copies
    counts[row, VIOLATIONS] += violates
    counts[row, QUOTATIONS] += quoted * record.copies
    if last_seen[row, LAST_RECORD] != record.record_id:
        last_seen[row, LAST_RECORD] = record.record_id
        counts[row, RECORDS] += 1
        counts[row, SINCE] = max(counts[row, SINCE], record.since)
        counts[row, UNTIL] = max(counts[row, UNTIL], record.until)
    if record.source_id >= 0:
        counts[row, SOURCES] += last_seen[row, LAST_SOURCE] != record.source_id
        last_seen[row, LAST_SOURCE] = record.source_id


@njit(cache=True, nogil=True)
def count_macros(text: Text, trie: Trie, longest: Ints) -> Floats:
    """A row of COLUMNS for each macro. An occurrence has the role of its last word."""
    marks, records = text.marks, text.records
    lengths, parents = trie.lengths, trie.parents
    counts = np.zeros((len(parents), len(COLUMNS)))
    last_seen = np.full((len(parents), 2), NONE, np.int32)
    # The sweep runs right to left, so these are the nearest such positions ahead.
    next_violation = len(longest)
    next_quoted = len(longest)
    record = _NO_RECORD
    for start in range(len(longest) - 1, -1, -1):
        if records[start] != record.record_id:
            record = _read_record(text, records[start])
        if marks[start] & COPIED:
            next_violation = start
        if marks[start] & QUOTED:
            next_quoted = start
        macro = longest[start]
        while macro != NONE:
            last = start + lengths[macro] - 1
            role = marks[last] & ROLE
            _count_occurrence(counts, last_seen, macro, record, role, next_violation <= last, next_quoted <= last)
            macro = parents[macro]
        if marks[start] & DECISION_EDGE:  # a macro may begin at the edge, but not before it
            next_violation = start
    return counts


@njit(cache=True, nogil=True)
def _count_words(text: Text, word_starts: Longs, longest_subwords: Ints, parents: Ints) -> tuple[Floats, Floats]:
    """The counts of the words, and of the subwords inside them."""
    marks, records = text.marks, text.records
    word_counts = np.zeros((len(word_starts) - 1, len(COLUMNS)))
    subword_counts = np.zeros((len(parents), len(COLUMNS)))
    word_last_seen = np.full((len(word_counts), 2), NONE, np.int32)
    subword_last_seen = np.full((len(subword_counts), 2), NONE, np.int32)
    record = _NO_RECORD
    for position, word in enumerate(text.words):
        if records[position] != record.record_id:
            record = _read_record(text, records[position])
        role = marks[position] & ROLE
        copied = marks[position] & COPIED > 0
        quoted = marks[position] & QUOTED > 0
        _count_occurrence(word_counts, word_last_seen, word, record, role, copied, quoted)
        for token_index in range(word_starts[word], word_starts[word + 1] - 1):
            subword = longest_subwords[token_index]
            while subword != NONE:
                _count_occurrence(subword_counts, subword_last_seen, subword, record, role, copied, quoted)
                subword = parents[subword]
    return word_counts, subword_counts
