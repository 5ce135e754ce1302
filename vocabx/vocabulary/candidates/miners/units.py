"""Miners of whole units: words, lines and sentences."""

import numpy as np
import polars as pl

from vocabx.common.arrays import Flags, Longs, Ragged
from vocabx.vocabulary.candidates.miners.view import MAX_MACRO_WORDS, Found, View

LINE_END = r"[\r\n]"
SENTENCE_END = r"[.!?。！？।။\r\n][\"')\]»”]*\s*$"


def long_words(view: View) -> Found:
    """Words that the base splits. Blanks are left alone: the end of a prompt can join those that start an answer."""
    split = ((view.words["tokens"].list.len() > 1) & ~view.words["private"]).to_numpy()[view.text.words]
    starts = np.flatnonzero(split & (view.matching(r"\S") | view.words["anchored"].to_numpy()[view.text.words]))
    return _recurring(view, starts, np.ones_like(starts), pl.Series(view.text.words[starts]))


def lines(view: View) -> Found:
    return _units(view, view.matching(LINE_END))


def sentences(view: View) -> Found:
    return _units(view, view.matching(SENTENCE_END))


def _units(view: View, closing: Flags) -> Found:
    """The runs from one closing word, or wall, to the next: each with and without its closing word."""
    cuts = np.flatnonzero(np.append(view.walls | np.roll(closing, 1), True))
    starts, lengths = cuts[:-1], np.diff(cuts)
    closed = closing[cuts[1:] - 1]
    starts, lengths = np.concatenate((starts, starts[closed])), np.concatenate((lengths, lengths[closed] - 1))
    wanted = (lengths > 1) & (lengths <= MAX_MACRO_WORDS)
    starts, lengths = starts[wanted], lengths[wanted]
    return _recurring(view, starts, lengths, Ragged.cut(view.text.words, starts, lengths).series("run"))


def _recurring(view: View, starts: Longs, lengths: Longs, identities: pl.Series) -> Found:
    runs = pl.DataFrame({"run": identities, "start": starts, "length": lengths, "record": view.text.records[starts]})
    found = (
        runs.group_by("run", maintain_order=True)
        .agg(pl.col("start", "length").first(), pl.len(), records=pl.col("record").n_unique())
        .filter(pl.col("records") >= view.min_records)
    )
    return Found(*(found[name].to_numpy().astype(np.int64) for name in ("start", "length", "len")))
