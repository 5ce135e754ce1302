"""Small random texts of word ids, and readers of a built folder."""

import json

import numpy as np
import polars as pl
from hypothesis import strategies as st

from vocabx.common.arrays import Ragged
from vocabx.corpus.conversation import ANSWER
from vocabx.vocabulary.text import BREAK, Text

word_ids = st.integers(0, 2)
corpora = st.lists(st.lists(word_ids, min_size=1, max_size=14), min_size=1, max_size=6)
macro_lists = st.lists(st.lists(word_ids, min_size=2, max_size=5).map(tuple), min_size=1, max_size=8, unique=True)


def ragged(sequences):
    return Ragged.of(pl.Series([list(sequence) for sequence in sequences], dtype=pl.List(pl.Int32)))


def text_of(records):
    """Record n stands for n + 1 requests, and two records in a row have one source."""
    words = ragged(records)
    marks = np.full(len(words.items), ANSWER, dtype=np.uint8)
    marks[words.starts[:-1]] |= BREAK
    indices = np.arange(len(records), dtype=np.int32)
    moments = np.column_stack((indices, indices))
    return Text(words.items, marks, words.owners, copies=indices + 1.0, source_ids=indices // 2, moments=moments)


def read_report(folder):
    return json.loads((folder / "vocabulary.json").read_bytes())


def new_texts(folder):
    return pl.read_csv(folder / "new_tokens.csv", schema_overrides={"text": pl.String})["text"].to_list()
