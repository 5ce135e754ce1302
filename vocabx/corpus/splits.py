"""Fold, shuffle and split the logs into shards of train, validation and test conversations.

The order is that of a seeded hash, so it does not depend on the order of the logs, and any first part of a
split is a fair sample of it. Only a small index is held in memory.
"""

import hashlib
import tempfile
from array import array
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import polars as pl

from vocabx.corpus.logs import Conversation, log_files, read_log
from vocabx.errors import VocabxError
from vocabx.files import read_json, write_json
from vocabx.params import Sample

MIN_TRAIN_RECORDS = 10
MAX_HELD_OUT_REQUESTS = 10_000
INDEX_COLUMNS = ("request", "record", "offset", "size")


class Record(NamedTuple):
    conversation: Conversation
    copies: int  # how many times the logs hold it
    finetuned: bool  # whether fine-tuning will see it


class Splits:
    """The folder that the sample stage writes."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def size(self, split: str) -> int:
        """The number of distinct records."""
        return int(read_json(self.folder / "sizes.json")[split])

    def shards(self, split: str) -> Iterator[pl.DataFrame]:
        return map(pl.read_parquet, sorted(self.folder.glob(f"{split}-*.parquet")))

    def records(self, split: str, limit: int | None = None) -> Iterator[Record]:
        return islice((record for shard in self.shards(split) for record in records_of(shard)), limit)


def records_of(shard: pl.DataFrame) -> Iterator[Record]:
    return (Record(Conversation.from_json(text), copies, finetuned) for text, copies, finetuned in shard.iter_rows())


def first_records(corpus: Path, count: int = 1000) -> list[Conversation]:
    """A quick look at the training logs, without splitting them."""
    files, _ = log_files(corpus)
    if records := list(islice((record for path in files for record in read_log(path)), count)):
        return records
    raise VocabxError(f"{corpus} holds no records; add one JSON record a line")


def write_splits(corpus: Path, test: Path | None, options: Sample, folder: Path) -> None:
    train_files, test_files = log_files(corpus)
    if test is not None:
        train_files += [path for path in test_files if path.resolve() != test.resolve()]
        test_files = [test]
    with tempfile.TemporaryFile(dir=folder) as spool:
        parts = {"train": _index(train_files, spool, options.seed)}
        requests = parts["train"]["request"].unique().sort()
        total = len(requests)
        if test_files:
            parts["test"] = _index(test_files, spool, options.seed)
        for split, share in (("test", options.test_share), ("validation", options.validation_share)):
            if split not in parts:
                # By request, so that no prompt stands on both sides.
                taken = min(int(np.ceil(share * total)), MAX_HELD_OUT_REQUESTS)
                held = pl.col("request").is_in(requests[:taken].implode())
                parts[split], parts["train"] = parts["train"].filter(held), parts["train"].filter(~held)
                requests = requests[taken:]
        if len(parts["train"]) < MIN_TRAIN_RECORDS:
            raise VocabxError(
                f"{corpus} leaves {len(parts['train'])} distinct records to train on; "
                f"add logs until there are at least {MIN_TRAIN_RECORDS}"
            )
        for split, index in parts.items():
            finetuned = (options.finetune_records or len(index)) if split == "train" else 0
            _write_shards(index, spool, finetuned, options.shard_megabytes * 2**20, folder / split)
    write_json(folder / "sizes.json", {split: len(index) for split, index in parts.items()})


def _index(files: Sequence[Path], spool: IO[bytes], seed: int) -> pl.DataFrame:
    """Spool the records, and list the distinct ones in shuffled order."""

    def digest(data: bytes) -> int:
        return int.from_bytes(hashlib.blake2b(b"%d:%b" % (seed, data), digest_size=8).digest(), signed=True)

    rows = array("q")
    for path in files:
        for conversation in read_log(path):
            data = conversation.to_json().encode()
            request = " ".join(message.content for message in conversation.context) or conversation.answer
            rows.extend((digest(" ".join(request.casefold().split()).encode()), digest(data), spool.tell(), len(data)))
            spool.write(data)
    if not rows:
        raise VocabxError(f"{', '.join(map(str, files))} holds no records; add one JSON record a line")
    index = pl.DataFrame(np.asarray(rows).reshape(-1, len(INDEX_COLUMNS)), schema=INDEX_COLUMNS, orient="row")
    return index.group_by("record").agg(pl.all().first(), copies=pl.len()).sort("record")


def _write_shards(index: pl.DataFrame, spool: IO[bytes], finetuned: int, shard_bytes: float, stem: Path) -> None:
    def read(offset: int, size: int) -> str:
        spool.seek(offset)
        return spool.read(size).decode()

    index = index.with_columns(
        finetuned=pl.int_range(pl.len()) < finetuned, shard=(pl.col("size").cum_sum() - pl.col("size")) // shard_bytes
    )
    for number, shard in enumerate(index.partition_by("shard")):
        texts = pl.Series("conversation", [read(*place) for place in shard.select("offset", "size").iter_rows()])
        shard.select(texts, "copies", "finetuned").write_parquet(f"{stem}-{number:05}.parquet")
