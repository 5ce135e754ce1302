"""A token's risk: the bits that are spent on its pieces after the first.

One position must then choose what the baseline chose over several. Over a whole text, the bits that tokens hide are all
of its bits less those at the places where a token begins. So the search pays back the bits at each beginning.

The baseline's own doubt misses the choices that it makes surely, by looking at the request. A fork's bits count those.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from vocabx.common.arrays import Floats, Longs, Ragged
from vocabx.corpus.conversation import ANSWER
from vocabx.tokenizer.base import Base
from vocabx.tokenizer.pipeline import SPACE_MARK
from vocabx.vocabulary.text import DOUBTED, ROLE, Text

MIN_DOUBT = 0.05  # bits
FORK_CONTEXT = 3  # tokens


class Bits(NamedTuple):
    """For each word of a text."""

    inside: Floats  # of its tokens after the first
    following: Floats  # of the next word's first token


def bits_of(base: Base, choices: pl.DataFrame, words: pl.DataFrame, text: Text) -> Bits:
    """`choices` is the teach stage's table, whose first rows are the records of `text`."""
    choices = choices[: len(text.copies)]
    tokens = Ragged.of(choices["ids"])
    bits = doubt_bits(choices) + fork_bits(tokens)
    sizes = np.array([len(base.bytes_of(token)) for token in range(tokens.items.max() + 1)])
    token_starts = _starts(tokens.owners, sizes[tokens.items])

    places = np.flatnonzero(text.marks & ROLE == ANSWER)
    spelled = words["text"] if base.family.byte_level else words["text"].str.replace_all(SPACE_MARK, " ")
    word_starts = _starts(text.records[places], spelled.str.len_bytes().to_numpy()[text.words[places]])
    owners = np.searchsorted(word_starts, token_starts, side="right") - 1
    opens = word_starts[owners] == token_starts
    first, inside = (np.bincount(places[owners], bits * own, len(text.words)).astype(float) for own in (opens, ~opens))
    return Bits(inside, np.append(first[1:], 0))


def mark_doubts(base: Base, choices: pl.DataFrame, words: pl.DataFrame, text: Text) -> Text:
    text.marks[1:][bits_of(base, choices, words, text).following[:-1] >= MIN_DOUBT] |= DOUBTED
    return text


def doubt_bits(choices: pl.DataFrame) -> Floats:
    """Each token's bits to the baseline."""
    chances = choices["chances"].explode().to_numpy()
    return -np.log2(chances[:: len(chances) // len(choices["ids"].explode())].astype(float))


def fork_bits(tokens: Ragged) -> Floats:
    """Each token's bits to someone who sees the few before it in the answer, but not the request."""
    before = {str(back): pl.col("token").shift(back).over("record") for back in range(1, FORK_CONTEXT + 1)}
    table = pl.DataFrame({"token": tokens.items, "record": tokens.owners}).with_columns(**before)
    return table.select((pl.len().over(*before) / pl.len().over(*before, "token")).log(2)).to_series().to_numpy()


def _starts(records: np.ndarray, sizes: np.ndarray) -> Longs:
    """A number that rises with each item's record, and with its first byte's place in that record."""
    before = np.cumsum(sizes, dtype=np.int64) - sizes
    return np.asarray((records.astype(np.int64) << 32) + before - before[np.searchsorted(records, records)])
