"""Fold, shuffle and split the logs into shards of train, validation and test conversations.

A request's side follows from the seeded hash of its chat's first call, so a training record is never held out as the
logs grow. The order is by hash too, and never by user, so any first part of a split is a fair sample of it. Only a
small index is held in memory.
"""

import tempfile
from array import array
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl

from vocabx.common.errors import VocabxError
from vocabx.common.files import write_json
from vocabx.config.sections.corpus import Corpus, Sample
from vocabx.corpus.chat import ChatFormat
from vocabx.corpus.readers.logs import Entry, LogReader
from vocabx.corpus.readers.paths import LogFiles
from vocabx.corpus.splits import MOMENTS, NO_SOURCE, digest, earlier_requests

MIN_TRAIN_RECORDS = 10
MAX_HELD_OUT_REQUESTS = 10_000
GREETING_CHARACTERS = 16
INDEX_COLUMNS = ("request", "source", "has_user", "record", "greeting", "implied", "offset", "size", "stamp")
NO_STAMP = -(2**63)
GLANCED_ANSWERS = 2000


def write_splits(
    reader: LogReader, test: Path | None, options: Sample, folder: Path, logs: LogFiles | None = None
) -> None:
    files = dict((logs or reader.files()).splits)
    if test is not None:
        others = (path for path in files.get("test", ()) if path.resolve() != test.resolve())
        files |= {"train": [*files["train"], *others], "test": [test]}
    with tempfile.TemporaryFile(dir=folder) as spool:
        parts = {split: _index(reader.entries(paths), spool, options.seed) for split, paths in files.items()}
        reader.finish()
        empty = [path for split, index in parts.items() if index.is_empty() for path in files[split]]
        if empty:
            raise VocabxError(f"{', '.join(map(str, empty))} holds no records; add some requests with their answers")
        is_stamped = bool((parts["train"]["stamp"] != NO_STAMP).all())
        parts |= _split_off(parts["train"], files, options)
        _require_records(parts["train"], reader.options)
        parts = {split: index.with_columns(source_id=NO_SOURCE) for split, index in parts.items()}
        parts["train"] = _with_source_ids(parts["train"], options.finetune_records)
        for split, index in parts.items():
            _write_shards(index, spool, options.shard_megabytes * 2**20, folder / split)
    facts: dict[str, float] = {split: len(index) for split, index in parts.items()}
    facts["sources"] = _count_sources(parts["train"])
    facts["skipped"] = reader.tally.skipped
    facts["stamped"] = int(is_stamped)
    temperature = reader.tally.temperature if reader.options.temperature is None else reader.options.temperature
    if temperature:
        facts["temperature"] = temperature
    write_json(folder / "sizes.json", facts)


def require_enough_sources(
    corpus: Corpus, sample: Sample, min_records: int, taught_records: int | None = None, chat: ChatFormat | None = None
) -> None:
    """Refuse a `select.min_records` that no token could meet, because too few users or requests are learned from.

    `taught_records` is `distill.records`, if the run distills. The whole log is read only if its start falls short.
    """
    limits = {"sample.finetune_records": sample.finetune_records, "distill.records": taught_records}
    for name, limit in limits.items():
        if limit is not None and limit < min_records:
            raise VocabxError(
                f"select.min_records is {min_records}, but {name} is only {limit}, so no token could qualify; raise "
                f"{name}, or lower select.min_records"
            )
    for answers in GLANCED_ANSWERS, None:
        reader = LogReader(corpus, chat, glancing=answers is not None)
        files = reader.files().splits
        with tempfile.TemporaryFile() as spool:
            index = _index(islice(reader.entries(files["train"]), answers), spool, sample.seed)
        if index.is_empty():
            raise VocabxError(f"{corpus.path} holds no records; add some requests with their answers")
        train = _split_off(index, files, sample)["train"]
        learned = _with_source_ids(train, sample.finetune_records)[:taught_records]
        if _count_sources(learned) >= min_records and len(train) >= MIN_TRAIN_RECORDS:
            return
    _require_records(train, corpus)
    sources = _count_sources(learned)
    if not learned["has_user"].any():
        raise VocabxError(
            f"select.min_records is {min_records}, but the run would learn from only {sources} distinct requests, so "
            "no token could qualify; add records, or lower select.min_records"
        )
    without_column = " without corpus.user_column" if corpus.user_column else ""
    raise VocabxError(
        f"a new token must come from {min_records} users (select.min_records), so that nobody's private text is "
        f"published in the tokenizer, but the {len(learned):,} records that the run would learn from name only "
        f"{sources}. Add other users' logs, or set corpus.user_column to the key that tells people apart. If the key "
        "names a service and not a person, or if one user's text may be published, set corpus.count_users to false"
        f"{without_column}: requests are then counted instead"
    )


def _require_records(train: pl.DataFrame, corpus: Corpus) -> None:
    if len(train) < MIN_TRAIN_RECORDS:
        raise VocabxError(
            f"{corpus.path} leaves {len(train)} distinct records to train on; "
            f"add logs until there are at least {MIN_TRAIN_RECORDS}"
        )


def _index(entries: Iterable[Entry], spool: IO[bytes], seed: int) -> pl.DataFrame:
    """Spool the records, and list the distinct ones in shuffled order."""
    rows = array("q")
    links = array("q")
    for entry in entries:
        conversation = entry.conversation
        text = conversation.to_json()
        request = digest(conversation.request, seed)
        source = request if entry.user is None else digest(ascii(entry.user), seed)
        record = digest(text, seed)
        spoken = sum(len(turn.content) for turn in conversation.context if turn.role != "system")
        is_greeting = spoken < GREETING_CHARACTERS
        offset = spool.tell()
        size = spool.write(text.encode())
        stamp = NO_STAMP if entry.stamp is None else round(1000 * entry.stamp)
        rows.extend((request, source, entry.user is not None, record, is_greeting, entry.implied, offset, size, stamp))
        for earlier in earlier_requests(conversation, seed):
            links.extend((record, earlier))
    order = pl.when((pl.col("stamp") != NO_STAMP).all()).then("stamp").otherwise("offset")
    # Records with one stamp, such as a day's, may each have come at any moment of it.
    logged = _table(rows, INDEX_COLUMNS).with_columns(
        earliest=((order.rank("min") - 1) / pl.len() * MOMENTS).cast(pl.Int32),
        latest=(order.rank("max") / pl.len() * MOMENTS).cast(pl.Int32),
    )
    folded = logged.group_by("record").agg(
        pl.col("request", "greeting", "offset", "size").first(),
        # A copy that names its user says whose the others are.
        pl.col("source").filter(pl.col("has_user") == pl.max("has_user")).min(),
        pl.min("implied", "stamp", "earliest"),
        pl.max("latest"),
        has_user=pl.max("has_user") == 1,
        copies=pl.len(),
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


def _split_off(train: pl.DataFrame, files: Mapping[str, Sequence[Path]], options: Sample) -> dict[str, pl.DataFrame]:
    """The held-out splits that have no `files`, and what they leave to train on."""
    parts = {}
    bound = 0.0
    for split, share in ("test", options.test_share), ("validation", options.validation_share):
        if split not in files:
            bound += share
            is_held_out = _is_held_out(train, bound if share else 0)
            parts[split] = train.filter(is_held_out)
            train = train.filter(~is_held_out)
    return parts | {"train": train}


def _is_held_out(index: pl.DataFrame, bound: float) -> pl.Expr:
    """The chats whose hash is in the lowest `bound` of its range, or else the one lowest."""
    chats = index["chat"].unique().sort()
    below = int((chats.cast(pl.Float64) / 2**64 + 0.5 < bound).sum())
    return pl.col("chat").is_in(chats[: min(max(below, bound > 0), MAX_HELD_OUT_REQUESTS)].implode())


def _with_source_ids(index: pl.DataFrame, finetune_records: int | None) -> pl.DataFrame:
    """Only the records that fine-tuning sees have one. Sources are numbered in the order in which they first come."""
    count = finetune_records or len(index)
    seen = index[:count].sort("request", "record").with_row_index("position")
    # Each call of a chat sends the earlier turns again, so only its last call counts.
    counts = ~pl.col("request").is_in(seen["earlier"].explode().drop_nulls().implode())
    seen = seen.with_columns(position=pl.when(counts).then("position"))
    first_position = pl.when(pl.col("position").is_not_null()).then(pl.min("position").over("source"))
    source_id = (first_position.rank("dense").cast(pl.Int32) - 1).fill_null(NO_SOURCE)
    seen = seen.with_columns(source_id=source_id).drop("position")
    return pl.concat((seen, index[count:].with_columns(source_id=NO_SOURCE)))


def _count_sources(index: pl.DataFrame) -> int:
    return index.filter(pl.col("source_id") != NO_SOURCE)["source_id"].n_unique()


def _write_shards(index: pl.DataFrame, spool: IO[bytes], shard_bytes: float, stem: Path) -> None:
    def read(offset: int, size: int) -> str:
        spool.seek(offset)
        return spool.read(size).decode()

    index = index.with_columns(shard=(pl.col("size").cum_sum() - pl.col("size")) // shard_bytes)
    for number, part in enumerate(index.partition_by("shard")):
        texts = pl.Series("conversation", [read(*place) for place in part.select("offset", "size").iter_rows()])
        part.select(texts, "copies", "source_id", "earliest", "latest").write_parquet(f"{stem}-{number:05}.parquet")
