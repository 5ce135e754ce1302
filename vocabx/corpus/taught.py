"""The folder that the teach stage writes: splits whose training answers are the baseline's, and how it chose them."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import polars as pl

from vocabx.common.files import read_json, write_json
from vocabx.corpus.conversation import Conversation
from vocabx.corpus.held_out import HELD_OUT
from vocabx.corpus.splits import Record, Splits

CHOICES = pl.Schema({"ids": pl.List(pl.Int32), "likeliest": pl.List(pl.Int32), "chances": pl.List(pl.Float32)})


class Answer(NamedTuple):
    conversation: Conversation
    ids: list[int]  # as the baseline wrote them, with the end token if it reached one
    # The same number for each of those ids, end to end, with that id first.
    likeliest: list[int]
    chances: list[float]


class Taught(Splits):
    @property
    def choices(self) -> pl.DataFrame:
        """A row for each training record, and then one for each answer that only the model learns from."""
        return pl.read_parquet(self.folder / "choices.parquet")

    def answers(self) -> list[Answer]:
        return [Answer(Conversation.from_json(text), *rest) for text, *rest in self.choices.iter_rows()]


def write_taught(
    splits: Splits, answered: Mapping[str, Sequence[tuple[Record, Answer]]], others: Sequence[Answer], folder: Path
) -> None:
    """`answered` has the records of some splits, with their new answers. The `others` have no say in the vocabulary."""
    logged, schema = answered["train"], next(splits.shards("train")).schema
    for split, pairs in answered.items():
        rows = [(answer.conversation.to_json(), *record[1:]) for record, answer in pairs]
        pl.DataFrame(rows, schema, orient="row").write_parquet(folder / f"{split}-00000.parquet")
    for shard in (own for split in {*HELD_OUT} - {*answered} for own in splits.folder.glob(f"{split}-*")):
        shutil.copyfile(shard, folder / shard.name)
    sizes = {split: len(pairs) for split, pairs in answered.items()}
    sizes["vouchers"] = len({record.voucher for record, _ in logged} - {-1})
    write_json(folder / "sizes.json", read_json(splits.folder / "sizes.json") | sizes)
    answers = [(own.conversation.to_json(), *own[1:]) for own in (*(answer for _, answer in logged), *others)]
    pl.DataFrame(answers, {"conversation": pl.String, **CHOICES}, orient="row").write_parquet(
        folder / "choices.parquet"
    )
