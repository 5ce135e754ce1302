"""Probe the commonest split words, and every fragment of them, for what the model rebuilds."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import polars as pl

from vocabx.model.probe import Prober, Question, Sighting
from vocabx.tokenizer.base import Base
from vocabx.vocabulary.lexicon import ITEM_COLUMNS, ITEMS, probed_items

MAX_WORD_CHARACTERS = 24
MIN_FRAGMENT_CHARACTERS = 2


def write_survey(base: Base, prober: Prober, words: Iterable[str], limit: int, folder: Path) -> dict[str, int]:
    """Write the accepted items of the first `limit` split `words`, and count what was asked and accepted."""
    encoded = ((word, base.ids_within(word)) for word in words if len(word) <= MAX_WORD_CHARACTERS)
    split = dict(islice(((w, ids) for w, ids in encoded if ids[1:] and prober.spelled(ids) == w.encode()), limit))
    # A state depends on nothing after it, so words that begin alike share their questions.
    beginnings = dict.fromkeys(tuple(ids[:end]) for ids in split.values() for end in range(2, len(ids) + 1))
    questions = [
        Question(ids, texts)
        for ids in beginnings
        if (texts := tuple(text.encode() for text in _endings(prober.spelled(ids)) if base.ids_within(text)[1:]))
    ]
    found = prober.sightings(questions)
    rows = [(text.decode(), ids, layer, split.get(text.decode()) == list(ids)) for text, ids, layer in found]
    items = pl.DataFrame(rows, ITEM_COLUMNS, orient="row")
    items.write_parquet(folder / ITEMS)
    return {
        "words": len(split),
        "words_rebuilt": int(items["word"].sum()),
        "fragments": len({text for question in questions for text in question.texts}),
        "fragments_rebuilt": items["text"].n_unique(),
    }


def read_survey(folder: Path) -> Sequence[Sighting]:
    items = probed_items(folder)
    rows = () if items is None else items.iter_rows()
    return [Sighting(text.encode(), tuple(ids), layer) for text, ids, layer, _ in rows]


def _endings(spelled: bytes) -> Iterator[str]:
    """None if the text stops inside a character."""
    text = spelled.decode(errors="replace")
    endings = () if text.endswith("\ufffd") else (text[start:] for start in range(len(text)))
    return (ending for ending in endings if len(ending.strip()) >= MIN_FRAGMENT_CHARACTERS)
