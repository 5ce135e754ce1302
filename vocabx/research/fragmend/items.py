"""The probe stage's table: the words and fragments, together called items, that the model rebuilds."""

from pathlib import Path
from typing import NamedTuple

import polars as pl

from vocabx.config.layout import ITEMS

# The fields of a `Hit`, and whether its `ids` spell a whole word and nothing else.
ITEM_COLUMNS = pl.Schema({"text": pl.String(), "ids": pl.List(pl.Int32), "layer": pl.Int32(), "word": pl.Boolean()})


class Hit(NamedTuple):
    """The hidden state at the last of `ids` holds `text`."""

    text: bytes
    ids: tuple[int, ...]  # base tokens that spell the text alone, or a word up to the text's end
    layer: int  # the earliest that rebuilds the text; 0 is the first layer's output


def read_items(folder: Path) -> pl.DataFrame | None:
    """None if the stage was not asked to probe."""
    return pl.read_parquet(folder / ITEMS) if (folder / ITEMS).is_file() else None


def read_hits(folder: Path) -> list[Hit]:
    items = read_items(folder)
    if items is None:
        return []
    return [Hit(text.encode(), tuple(ids), layer) for text, ids, layer in items["text", "ids", "layer"].iter_rows()]
