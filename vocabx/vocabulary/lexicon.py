"""The words of the training set as a reader sees them, and the table of those that the model rebuilds.

The base's own words will not do here: its pattern cuts a Hindi or Burmese word at every vowel sign.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

import polars as pl
import regex

from vocabx.corpus.conversation import ANSWER, ROLE_NAMES, SYSTEM, USER
from vocabx.corpus.privacy import Screen
from vocabx.corpus.splits import Record
from vocabx.tokenizer.base import Base

LETTER = "\\p{L}\\p{M}\u200c\u200d"  # the inside of a character class
WORD = regex.compile(f" ?[{LETTER}]+")
ITEMS = "items.parquet"
# `ids` are the base tokens at whose last one `layer` holds `text`; they spell it alone, or a word up to its end.
ITEM_COLUMNS = pl.Schema({"text": pl.String(), "ids": pl.List(pl.Int32), "layer": pl.Int32(), "word": pl.Boolean()})


def lexicon(base: Base, records: Iterable[Record], screen: Screen) -> pl.DataFrame:
    """Each word outside personal details, commonest first, with its uses by role and its `vouchers`."""
    uses = defaultdict[str, list[int]](lambda: [0] * len(ROLE_NAMES))
    vouchers, last_voucher = Counter[str](), dict[str, int]()
    for (context, answer), copies, voucher, *_ in records:
        turns = [(SYSTEM if turn.role == "system" else USER, turn.content) for turn in context]
        for role, text in (*turns, (ANSWER, answer)):
            for word, count in Counter(WORD.findall(screen.masked(base.family.composed(text)))).items():
                uses[word][role] += count * copies
                if voucher > last_voucher.get(word, -1):
                    vouchers[word], last_voucher[word] = vouchers[word] + 1, voucher
    schema = {"text": pl.String, **dict.fromkeys((*ROLE_NAMES, "vouchers"), pl.Int64)}
    table = pl.DataFrame([(word, *own, vouchers[word]) for word, own in uses.items()], schema, orient="row")
    return table.sort(pl.sum_horizontal(*ROLE_NAMES), "text", descending=[True, False])


def probed_items(folder: Path) -> pl.DataFrame | None:
    """What the probe stage accepted, if it was asked to probe."""
    return pl.read_parquet(folder / ITEMS) if (folder / ITEMS).is_file() else None
