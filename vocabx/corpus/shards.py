"""Fold, shuffle and split the logs into shards of train, validation and test conversations.

A request's side follows from the seeded hash of its chat's first call, so a training record is never held out as the
logs grow. The order is by hash too, so any first part of a split is a fair sample of it. Only a small index is held in
memory.
"""

import tempfile
from array import array
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl

from vocabx.common.errors import VocabxError
from vocabx.common.files import write_json
from vocabx.config.sections.corpus import Sample
from vocabx.corpus.readers.logs import Entry, LogReader
from vocabx.corpus.readers.paths import LogFiles
from vocabx.corpus.splits import MOMENTS, digest, earlier_requests

MIN_TRAIN_RECORDS = 10
MAX_HELD_OUT_REQUESTS = 10_000
GREETING_CHARACTERS = 16
INDEX_COLUMNS = ("request", "source", "record", "greeting", "implied", "offset", "size", "stamp")
NO_STAMP = -(2**63)


def write_splits(
    reader: LogReader, test: Path | None, options: Sample, folder: Path, logs: LogFiles | None = None
) -> None:
    files = (logs or reader.files()).splits
    if test is not None:
        others = (path for path in files.get("test", ()) if path.resolve() != test.resolve())
        files |= {"train": [*files["train"], *others], "test": [test]}
    with tempfile.TemporaryFile(dir=folder) as spool:
        parts = {split: _index(reader.entries(own), spool, options.seed) for split, own in files.items()}
        reader.finish()
        if empty := [path for split, index in parts.items() if index.is_empty() for path in files[split]]:
            raise VocabxError(f"{', '.join(map(str, empty))} holds no records; add some requests with their answers")
        stamped = bool((parts["train"]["stamp"] != NO_STAMP).all())
        bound = 0.0
        for split, share in (("test", options.test_share), ("validation", options.validation_share)):
            if split not in parts:
                bound += share
                parts[split], parts["train"] = _held_out(parts["train"], bound if share else 0)
        if len(parts["train"]) < MIN_TRAIN_RECORDS:
            raise VocabxError(
                f"{reader.options.path} leaves {len(parts['train'])} distinct records to train on; "
                f"add logs until there are at least {MIN_TRAIN_RECORDS}"
            )
        parts = {
            split: _vouching(index, options.finetune_records) if split == "train" else index.with_columns(voucher=-1)
            for split, index in parts.items()
        }
        for split, index in parts.items():
            _write_shards(index, spool, options.shard_megabytes * 2**20, folder / split)
    counts = {"vouchers": int(parts["train"]["voucher"].to_numpy().max()) + 1, "skipped": reader.tally.skipped}
    counts["stamped"] = int(stamped)
    write_json(folder / "sizes.json", {split: len(index) for split, index in parts.items()} | counts)


def _index(entries: Iterable[Entry], spool: IO[bytes], seed: int) -> pl.DataFrame:
    """Spool the records, and list the distinct ones in shuffled order."""
    rows, links = array("q"), array("q")
    for conversation, user, _, implied, stamp in entries:
        text, request = conversation.to_json(), digest(conversation.request, seed)
        record = digest(text, seed)
        rows.extend((request, request if user is None else digest(ascii(user), seed), record))
        spoken = sum(len(turn.content) for turn in conversation.context if turn.role != "system")
        rows.extend((spoken < GREETING_CHARACTERS, implied, spool.tell()))
        rows.extend((spool.write(text.encode()), NO_STAMP if stamp is None else round(1000 * stamp)))
        for earlier in earlier_requests(conversation, seed):
            links.extend((record, earlier))
    firsts = pl.col("request", "greeting", "offset", "size").first()
    order = pl.when((pl.col("stamp") != NO_STAMP).all()).then("stamp").otherwise("offset")
    # Records with one stamp, such as a day's, may each have come at any moment of it.
    earliest, latest = (
        (rank / pl.len() * MOMENTS).cast(pl.Int32) for rank in (order.rank("min") - 1, order.rank("max"))
    )
    logged = _table(rows, INDEX_COLUMNS).with_columns(earliest=earliest, latest=latest)
    folded = logged.group_by("record").agg(
        firsts, pl.min("source", "implied", "stamp", "earliest"), pl.max("latest"), copies=pl.len()
    )
    continued = _table(links, ("record", "earlier")).group_by("record").agg("earlier")
    index = folded.join(continued, on="record", how="left").sort("record")
    return index.with_columns(chat=_first_calls(index))


def _first_calls(index: pl.DataFrame) -> pl.Series:
    """For each record, the first request of its chat. A greeting, or a shot that was never a call, opens many chats."""
    continued = index.filter(implied=0).unique("request")["earlier"].explode().drop_nulls()
    is_shot = (pl.col("implied") == 1) & pl.col("request").is_in(continued.filter(continued.is_duplicated()).implode())
    calls = index.filter(pl.col("greeting") == 0, ~is_shot)["request"].implode()
    earlier = index.select("record", "earlier").explode("earlier").filter(pl.col("earlier").is_in(calls))
    firsts = index.select("record", "request").join(
        earlier.unique("record", keep="first"), on="record", how="left", maintain_order="left"
    )
    return firsts["earlier"].fill_null(firsts["request"])


def _table(rows: "array[int]", columns: Sequence[str]) -> pl.DataFrame:
    return pl.DataFrame(dict(zip(columns, np.asarray(rows).reshape(-1, len(columns)).T, strict=True)))


def _held_out(index: pl.DataFrame, bound: float) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The chats whose hash is in the lowest `bound` of its range, or else the one lowest; and the others."""
    requests = index["chat"].unique().sort()
    below = int((requests.cast(pl.Float64) / 2**64 + 0.5 < bound).sum())
    held = pl.col("chat").is_in(requests[: min(max(below, bound > 0), MAX_HELD_OUT_REQUESTS)].implode())
    return index.filter(held), index.filter(~held)


def _vouching(index: pl.DataFrame, finetuned: int | None) -> pl.DataFrame:
    """The fine-tuning records first, and those of one source together, so that a pass can count distinct sources."""
    first, others = index[: finetuned or len(index)], index[finetuned or len(index) :]
    # Each call of a chat sends the earlier turns again, so only its last call counts.
    counts = ~pl.col("request").is_in(first["earlier"].explode().drop_nulls().implode())
    number = pl.when(counts).then("source").rank("dense").cast(pl.Int32) - 1
    first = first.sort("source", "record").with_columns(voucher=number.fill_null(-1))
    return pl.concat((first, others.with_columns(voucher=-1)))


def _write_shards(index: pl.DataFrame, spool: IO[bytes], shard_bytes: float, stem: Path) -> None:
    def read(offset: int, size: int) -> str:
        spool.seek(offset)
        return spool.read(size).decode()

    shard = pl.col("shard")
    index = index.with_columns(shard=(pl.col("size").cum_sum() - pl.col("size")) // shard_bytes)
    # Shards are counted apart, so a source that runs on into the next one counts only in its first.
    index = index.with_columns(voucher=pl.when(shard == shard.min().over("voucher")).then("voucher").otherwise(-1))
    for number, part in enumerate(index.partition_by("shard")):
        texts = pl.Series("conversation", [read(*place) for place in part.select("offset", "size").iter_rows()])
        part.select(texts, "copies", "voucher", "earliest", "latest").write_parquet(f"{stem}-{number:05}.parquet")
