"""Text as base tokens that no word pattern parts, for the methods whose merges cross words."""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from vocabx.common.arrays import Longs, Ragged
from vocabx.tokenizer.base import Base
from vocabx.tokenizer.edit import Edit, Run, splitting, tokenizer_of
from vocabx.tokenizer.families import BYTE_TOKEN
from vocabx.tokenizer.patterns import START, literal
from vocabx.tokenizer.pipeline import SPACE_MARK
from vocabx.vocabulary.text import Text


class Unsplit(NamedTuple):
    passages: Ragged  # the tokens between one added token, private word or opening of an answer and the next
    # For each token, the places in the text of the words that hold its first and its last byte.
    first_word: Longs
    last_word: Longs
    starts_word: np.ndarray


def crossword_edit(base: Base, opening: str) -> Edit:
    """The base with one cut left: after the words that open an answer, so that no token runs on into it."""
    pre_tokenizer = splitting(base, *([START * base.opens_after_a_token + literal(opening)] if opening else []))
    return replace(Edit.of(base), pre_tokenizer=pre_tokenizer, ignore_merges=False, absorbed=base.family.layout_tokens)


def unsplit(base: Base, edit: Edit, words: pl.DataFrame, text: Text) -> Unsplit:
    """Encode `text` with `edit`, which has the base's entries."""
    closed = (words["added"] | words["private"]).to_numpy()[text.words]
    apart = closed | words["opens"].to_numpy()[text.words]
    places = np.flatnonzero(~closed)
    cuts = np.flatnonzero(np.append((apart | np.roll(apart, 1))[places], True))
    texts = words["text"] if base.family.byte_level else words["text"].str.replace_all(SPACE_MARK, " ")
    spelled = np.array(texts.to_list(), dtype=object)[text.words[places]]
    passages = ["".join(spelled[start:end]) for start, end in pairwise(cuts.tolist())]
    distinct = list(dict.fromkeys(passages))
    tokenizer = tokenizer_of(base, edit, mid_text=True)
    tokenizer.encode_special_tokens = True
    ids = dict(zip(distinct, tokenizer.encode_batch_fast(distinct, add_special_tokens=False), strict=True))
    tokens = Ragged.of(pl.Series([ids[passage].ids for passage in passages], dtype=pl.List(pl.Int32)))

    sizes = np.array([_size(base, token) for token in base.tokens])[tokens.items]
    ends, word_ends = np.cumsum(sizes), np.cumsum(words["text"].str.len_bytes().to_numpy()[text.words[places]])
    first, last = np.searchsorted(word_ends, ends - sizes, side="right"), np.searchsorted(word_ends, ends)
    return Unsplit(tokens, places[first], places[last], ends - sizes == np.append(0, word_ends)[first])


def joinable(base: Base, run: Run) -> bool:
    """Whether these base tokens, as one entry, would decode to the same text and not pass for an added token."""
    parts = [base.tokens[token] for token in run]
    whole = "".join(parts)
    return whole not in base.added and (base.family.byte_level or not any(map(BYTE_TOKEN.fullmatch, [*parts, whole])))


def _size(base: Base, token: str) -> int:
    if base.family.byte_level:
        return len(token)
    return 1 if BYTE_TOKEN.fullmatch(token) else len(token.encode())
