"""Probe the commonest split words, and every fragment of them, for what the model rebuilds."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import polars as pl

from vocabx.research.fragmend.items import ITEM_COLUMNS, ITEMS
from vocabx.research.fragmend.probe import Prober, Query
from vocabx.tokenizer.base import Base

MAX_WORD_CHARACTERS = 24
MIN_FRAGMENT_CHARACTERS = 2


class SurveyCounts(NamedTuple):
    words: int
    words_rebuilt: int
    fragments: int
    fragments_rebuilt: int


def write_survey(base: Base, prober: Prober, words: Iterable[str], limit: int, folder: Path) -> SurveyCounts:
    """Write the items that the model rebuilds in the first `limit` of `words` that the base splits."""
    ids_by_word = _split_words(base, prober, words, limit)
    queries = _fragment_queries(base, prober, ids_by_word.values())
    rows = []
    for hit in prober.probe(queries):
        text = hit.text.decode()
        is_word = ids_by_word.get(text) == hit.ids
        rows.append((text, hit.ids, hit.layer, is_word))
    items = pl.DataFrame(rows, ITEM_COLUMNS, orient="row")
    items.write_parquet(folder / ITEMS)
    return SurveyCounts(
        words=len(ids_by_word),
        words_rebuilt=int(items["word"].sum()),
        fragments=len({text for query in queries for text in query.texts}),
        fragments_rebuilt=items["text"].n_unique(),
    )


def _split_words(base: Base, prober: Prober, words: Iterable[str], limit: int) -> dict[str, tuple[int, ...]]:
    ids_by_word: dict[str, tuple[int, ...]] = {}
    for word in words:
        if len(ids_by_word) == limit:
            break
        if len(word) > MAX_WORD_CHARACTERS:
            continue
        ids = base.ids_within(word)
        if len(ids) > 1 and prober.bytes_of(ids) == word.encode():
            ids_by_word[word] = tuple(ids)
    return ids_by_word


def _fragment_queries(base: Base, prober: Prober, words: Iterable[tuple[int, ...]]) -> list[Query]:
    """Each prefix of a word is asked for those of its suffixes that are not tokens already."""
    # A state depends on nothing after it, so words that begin alike share their queries.
    prefixes = dict.fromkeys(ids[:end] for ids in words for end in range(2, len(ids) + 1))
    queries = []
    for ids in prefixes:
        fragments = [text.encode() for text in _suffixes(prober.bytes_of(ids)) if len(base.ids_within(text)) > 1]
        if fragments:
            queries.append(Query(ids, tuple(fragments)))
    return queries


def _suffixes(prefix: bytes) -> list[str]:
    text = prefix.decode(errors="replace")
    if text.endswith("\ufffd"):  # it stops inside a character
        return []
    suffixes = (text[start:] for start in range(len(text)))
    return [suffix for suffix in suffixes if len(suffix.strip()) >= MIN_FRAGMENT_CHARACTERS]
