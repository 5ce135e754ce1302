"""Miners of whole units: words, lines and sentences."""

import numpy as np
import polars as pl

from vocabx.common.arrays import Flags, Longs, Ragged
from vocabx.vocabulary.candidates.miners.shard import MAX_MACRO_WORDS, Shard
from vocabx.vocabulary.candidates.miners.suffixes import Runs

LINE_END = r"[\r\n]"
SENTENCE_END = r"[.!?。！？।။\r\n][\"')\]»”]*\s*$"


def long_words(shard: Shard) -> Runs:
    """Words that the base splits. Blanks are left alone: the end of a prompt can join those that start an answer."""
    words = shard.words
    is_blank = ~words["text"].str.contains(r"\S") & ~words["anchored"]
    is_candidate = (words["tokens"].list.len() > 1) & ~words["private"] & ~is_blank
    starts = np.flatnonzero(is_candidate.to_numpy()[shard.text.words])
    return _recurring(shard, starts, np.ones_like(starts), pl.Series(shard.text.words[starts]))


def lines(shard: Shard) -> Runs:
    return _units(shard, shard.matching(LINE_END))


def sentences(shard: Shard) -> Runs:
    return _units(shard, shard.matching(SENTENCE_END))


def _units(shard: Shard, is_terminator: Flags) -> Runs:
    """The runs from one terminator, or barrier, to the next: each with and without its terminator."""
    edges = np.flatnonzero(np.append(shard.barriers | np.roll(is_terminator, 1), True))
    unit_starts = edges[:-1]
    unit_lengths = np.diff(edges)
    terminated = is_terminator[edges[1:] - 1]
    starts = np.concatenate((unit_starts, unit_starts[terminated]))
    lengths = np.concatenate((unit_lengths, unit_lengths[terminated] - 1))
    fits = (lengths > 1) & (lengths <= MAX_MACRO_WORDS)
    word_ids = Ragged.cut(shard.text.words, starts[fits], lengths[fits])
    return _recurring(shard, starts[fits], lengths[fits], word_ids.series("run"))


def _recurring(shard: Shard, starts: Longs, lengths: Longs, keys: pl.Series) -> Runs:
    """Group the occurrences that have equal `keys`, and keep the groups that stand in enough records."""
    occurrences = pl.DataFrame({"run": keys, "start": starts, "length": lengths, "record": shard.text.records[starts]})
    runs = (
        occurrences.group_by("run", maintain_order=True)
        .agg(pl.col("start", "length").first(), count=pl.len(), records=pl.col("record").n_unique())
        .filter(pl.col("records") >= shard.min_records)
        .cast({"count": pl.Int64})
    )
    return Runs(runs["start"].to_numpy(), runs["length"].to_numpy(), runs["count"].to_numpy())
