"""Read the conversations that the sample stage wrote."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import polars as pl

from vocabx.common.files import read_json
from vocabx.corpus.conversation import Conversation

SYSTEM_SAMPLE = 200
MOMENTS = 1_000_000  # a record's place in the order of the logs is a number up to this


class Record(NamedTuple):
    conversation: Conversation
    copies: int  # how many times the logs hold it
    # Whom the record counts for towards `select.min_records`: its user or else its request, as a number that rises
    # through the training set. -1 if it does not count.
    voucher: int
    earliest: int = 0  # the moments of its first copy and its last
    latest: int = MOMENTS


class Splits:
    """The folder that the sample stage writes."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def size(self, name: str) -> int:
        """The distinct records of a split, the `vouchers`, the records `skipped`, or whether all are `stamped`."""
        return int(read_json(self.folder / "sizes.json")[name])

    def shards(self, split: str) -> Iterator[pl.DataFrame]:
        return map(pl.read_parquet, sorted(self.folder.glob(f"{split}-*.parquet")))

    def records(self, split: str, limit: int | None = None) -> Iterator[Record]:
        return islice((record for shard in self.shards(split) for record in records_of(shard)), limit)

    def conversations(self, split: str) -> Iterator[Conversation]:
        return (record.conversation for record in self.records(split))

    def usual_system_prompt(self) -> str | None:
        """The one that most training records start with, if there is one."""
        openings = [record.conversation.context[:1] for record in self.records("train", SYSTEM_SAMPLE)]
        counts = Counter(turn.content for opening in openings for turn in opening if turn.role == "system")
        return next((text for text, count in counts.items() if 2 * count > len(openings)), None)


def records_of(shard: pl.DataFrame) -> Iterator[Record]:
    return (Record(Conversation.from_json(text), *rest) for text, *rest in shard.iter_rows())


def digest(text: str, seed: int = 0) -> int:
    return int.from_bytes(_hash(text, seed).digest(), signed=True)


def earlier_requests(conversation: Conversation, seed: int) -> Iterator[int]:
    """The `digest` of each request that an assistant's turn in the prompt answered, in one pass."""
    if any(turn.role == "assistant" for turn in conversation.context):
        so_far, gap = _hash("", seed), ""
        for turn in conversation.context:
            if turn.role == "assistant":
                yield int.from_bytes(so_far.digest(), signed=True)
            if gist := turn.gist:
                so_far.update((gap + gist).encode())
                gap = " "


def _hash(text: str, seed: int) -> hashlib.blake2b:
    return hashlib.blake2b(f"{seed}:{text}".encode(), digest_size=8)
