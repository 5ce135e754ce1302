"""Read the conversations that the sample stage wrote."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from vocabx.common.files import read_json
from vocabx.corpus.conversation import Conversation

SYSTEM_SAMPLE = 200
MOMENTS = 1_000_000  # a record's place in the order of the logs is a number up to this
NO_SOURCE = -1


class Record(NamedTuple):
    conversation: Conversation
    copies: int  # how many times the logs hold it
    # Whom the record counts for towards `select.min_records`: a number for its user or, without one, for its request.
    # NO_SOURCE if it does not count.
    source_id: int
    earliest: int = 0  # the moments of its first copy and its last
    latest: int = MOMENTS


class Splits:
    """The folder that the sample stage writes."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def size(self, name: str) -> int:
        """The distinct records of a split, the `sources`, the records `skipped`, or whether all are `stamped`."""
        return int(read_json(self.folder / "sizes.json")[name])

    @property
    def temperature(self) -> float:
        """The one that most logged requests were sampled at. 0 if the logs record none."""
        return float(read_json(self.folder / "sizes.json").get("temperature", 0.0))

    def records(self, split: str, limit: int | None = None) -> Iterator[Record]:
        """Any first part is a fair sample. A user's records lie apart, so count their source_ids with a set."""
        return islice((record for shard in self.stored_shards(split) for record in records_of(shard)), limit)

    def shards(self, split: str) -> Iterator[pl.DataFrame]:
        """For code that counts source_ids in one pass: they never fall, within a shard or from one to the next.

        Each shard is a fair sample, but its rows are ordered by source_id. Shards are counted apart and added up, so a
        source counts only in the first shard that has it.
        """
        highest = NO_SOURCE
        for shard in self.stored_shards(split):
            source_ids = shard["source_id"].to_numpy().copy()
            source_ids[source_ids <= highest] = NO_SOURCE
            highest = max(highest, int(source_ids.max(initial=NO_SOURCE)))
            order = np.arange(len(source_ids))
            counted = np.flatnonzero(source_ids != NO_SOURCE)
            order[counted] = counted[np.argsort(source_ids[counted], kind="stable")]
            yield shard.with_columns(source_id=pl.Series(source_ids))[order]

    def conversations(self, split: str) -> Iterator[Conversation]:
        return (record.conversation for record in self.records(split))

    def usual_system_prompt(self) -> str | None:
        """The one that most training records start with, if there is one."""
        openings = [record.conversation.context[:1] for record in self.records("train", SYSTEM_SAMPLE)]
        counts = Counter(turn.content for opening in openings for turn in opening if turn.role == "system")
        return next((text for text, count in counts.items() if 2 * count > len(openings)), None)

    def stored_shards(self, split: str) -> Iterator[pl.DataFrame]:
        """In the order of `records`."""
        return map(pl.read_parquet, sorted(self.folder.glob(f"{split}-*.parquet")))


def records_of(shard: pl.DataFrame) -> Iterator[Record]:
    return (Record(Conversation.from_json(text), *rest) for text, *rest in shard.iter_rows())


def digest(text: str, seed: int = 0) -> int:
    return int.from_bytes(_hash(text, seed).digest(), signed=True)


def earlier_requests(conversation: Conversation, seed: int) -> Iterator[int]:
    """The `digest` of each request that an assistant's turn in the prompt answered, in one pass."""
    if any(turn.role == "assistant" for turn in conversation.context):
        so_far = _hash("", seed)
        gap = ""
        for turn in conversation.context:
            if turn.role == "assistant":
                yield int.from_bytes(so_far.digest(), signed=True)
            gist = turn.gist
            if gist:
                so_far.update((gap + gist).encode())
                gap = " "


def _hash(text: str, seed: int) -> hashlib.blake2b:
    return hashlib.blake2b(f"{seed}:{text}".encode(), digest_size=8)
