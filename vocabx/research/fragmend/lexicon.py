"""The words of the training set as a reader sees them.

The base's own words will not do here: its pattern cuts a Hindi or Burmese word at every vowel sign.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable

import polars as pl
import regex

from vocabx.corpus.conversation import ANSWER, ROLE_NAMES, SYSTEM, USER
from vocabx.corpus.privacy import Screen
from vocabx.corpus.splits import Record
from vocabx.tokenizer.base import Base

LETTER = "\\p{L}\\p{M}\u200c\u200d"  # the inside of a character class
WORD = regex.compile(f" ?[{LETTER}]+")


def count_words(base: Base, records: Iterable[Record], screen: Screen) -> pl.DataFrame:
    """Each word outside personal details, commonest first, with its uses by role.

    Its `sources` are the users or requests that count for it towards `select.min_records`.
    """
    uses_by_role = defaultdict[str, list[int]](lambda: [0] * len(ROLE_NAMES))
    sources = Counter[str]()
    last_source: dict[str, int] = {}  # their numbers rise through the records
    for record in records:
        conversation = record.conversation
        turns = [(SYSTEM if turn.role == "system" else USER, turn.content) for turn in conversation.context]
        for role, text in (*turns, (ANSWER, conversation.answer)):
            for word in WORD.findall(screen.masked(base.family.composed(text))):
                uses_by_role[word][role] += record.copies
                if record.source_id > last_source.get(word, -1):
                    sources[word] += 1
                    last_source[word] = record.source_id
    schema = {"text": pl.String, **dict.fromkeys((*ROLE_NAMES, "sources"), pl.Int64)}
    table = pl.DataFrame([(word, *uses, sources[word]) for word, uses in uses_by_role.items()], schema, orient="row")
    return table.sort(pl.sum_horizontal(*ROLE_NAMES), "text", descending=[True, False])
