"""The folder that the teach stage writes: splits whose answers are the teacher's, with its ids and probabilities."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from vocabx.common.files import replacing
from vocabx.corpus.conversation import Conversation, TeacherCompletion
from vocabx.corpus.splits import Splits

TOKEN_COLUMNS = {"ids": pl.List(pl.Int32), "probs": pl.List(pl.Float32)}


class TeacherDataset(Splits):
    def files(self, split: str) -> list[Path]:
        return sorted(self.folder.glob(f"{split}-*.parquet"))

    def stored_shards(self, split: str) -> Iterator[pl.DataFrame]:
        return (shard.drop(*TOKEN_COLUMNS, strict=False) for shard in super().stored_shards(split))


def completions_in(shard: pl.DataFrame) -> list[TeacherCompletion]:
    rows = shard.select("conversation", *TOKEN_COLUMNS).iter_rows()
    return [TeacherCompletion(Conversation.from_json(text), ids, probs) for text, ids, probs in rows]


def write_shard(records: pl.DataFrame, completions: Sequence[TeacherCompletion], file: Path) -> None:
    """`records` are rows of a split, whose answers the `completions` replace."""
    shard = records.with_columns(
        conversation=pl.Series([completion.conversation.to_json() for completion in completions], dtype=pl.String),
        ids=pl.Series([completion.ids for completion in completions], dtype=TOKEN_COLUMNS["ids"]),
        probs=pl.Series([completion.probs for completion in completions], dtype=TOKEN_COLUMNS["probs"]),
    )
    with replacing(file) as temporary:
        shard.write_parquet(temporary)
