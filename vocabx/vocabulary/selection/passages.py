"""Text as base tokens that no word pattern parts, for the methods whose merges cross words.

A passage is the text between one added token, private word or opening of an answer and the next.
"""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from vocabx.common.arrays import Flags, Longs, Ragged
from vocabx.tokenizer.base import Base
from vocabx.tokenizer.edit import BaseIds, Edit, splitting, tokenizer_of
from vocabx.tokenizer.families import BYTE_TOKEN
from vocabx.tokenizer.patterns import START, literal
from vocabx.vocabulary.text import Text
from vocabx.vocabulary.words import raw_texts


class Passages(NamedTuple):
    tokens: Ragged
    # For each token:
    first_word: Longs  # the position in the text of the word that holds its first byte
    last_word: Longs  # and its last
    starts_word: Flags


def crossword_edit(base: Base, opening: str) -> Edit:
    """The base with one split left: after the words that open an answer, so that no token runs on into it."""
    anchor = START if base.opens_after_a_token else ""
    patterns = [anchor + literal(opening)] if opening else []
    return replace(
        Edit.of(base), pre_tokenizer=splitting(base, *patterns), ignore_merges=False, absorbed=base.family.layout_tokens
    )


def encode_passages(base: Base, edit: Edit, words: pl.DataFrame, text: Text) -> Passages:
    """Encode `text` with `edit`, which has the base's entries."""
    is_left_out = (words["added"] | words["private"]).to_numpy()[text.words]
    stands_alone = is_left_out | words["opens"].to_numpy()[text.words]
    positions = np.flatnonzero(~is_left_out)
    starts_passage = (stands_alone | np.roll(stands_alone, 1))[positions]
    edges = np.flatnonzero(np.append(starts_passage, True)).tolist()
    word_texts = np.array(raw_texts(base, words).to_list(), dtype=object)[text.words[positions]]
    tokens = _encode(base, edit, ["".join(word_texts[start:end]) for start, end in pairwise(edges)])

    # Align tokens with words by their byte offsets.
    token_lengths = np.array([_byte_length(base, token) for token in base.tokens])[tokens.items]
    token_ends = np.cumsum(token_lengths)
    token_starts = token_ends - token_lengths
    word_ends = np.cumsum(words["text"].str.len_bytes().to_numpy()[text.words[positions]])
    word_starts = np.append(0, word_ends)
    first_words = np.searchsorted(word_ends, token_starts, side="right")
    last_words = np.searchsorted(word_ends, token_ends)
    return Passages(tokens, positions[first_words], positions[last_words], token_starts == word_starts[first_words])


def joinable(base: Base, base_ids: BaseIds) -> bool:
    """Whether these base tokens, as one entry, would decode to the same text and not pass for an added token."""
    pieces = [base.tokens[token_id] for token_id in base_ids]
    joined = "".join(pieces)
    if joined in base.added:
        return False
    return base.family.byte_level or not any(map(BYTE_TOKEN.fullmatch, [*pieces, joined]))


def _encode(base: Base, edit: Edit, passages: list[str]) -> Ragged:
    tokenizer = tokenizer_of(base, edit, mid_text=True)
    tokenizer.encode_special_tokens = True
    distinct = list(dict.fromkeys(passages))
    encodings = dict(zip(distinct, tokenizer.encode_batch_fast(distinct, add_special_tokens=False), strict=True))
    return Ragged.of(pl.Series([encodings[passage].ids for passage in passages], dtype=pl.List(pl.Int32)))


def _byte_length(base: Base, token: str) -> int:
    """As the word table spells it, where a space mark takes three bytes."""
    if base.family.byte_level:
        return len(token)
    return 1 if BYTE_TOKEN.fullmatch(token) else len(token.encode())
