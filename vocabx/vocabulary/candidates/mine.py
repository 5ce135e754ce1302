"""The mine stage: cut the training set into words, and list the candidates of both layers.

A macro candidate is a run of words. A subword candidate is a run of base tokens inside a word.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from vocabx.common.arrays import Flags, Ragged
from vocabx.common.files import read_json, write_json
from vocabx.config.sections.protect import Protect
from vocabx.config.sections.vocabulary import Mine
from vocabx.corpus.privacy import Screen
from vocabx.corpus.protection import SURVEYED_RECORDS, find_protection
from vocabx.corpus.splits import Splits
from vocabx.corpus.taught import Taught
from vocabx.tokenizer.base import Base
from vocabx.vocabulary.candidates.miners import MINERS, View
from vocabx.vocabulary.marking import split_shards
from vocabx.vocabulary.risk import mark_doubts
from vocabx.vocabulary.surprise import mark_forks
from vocabx.vocabulary.text import Text
from vocabx.vocabulary.words import Splitter, Word, word_table
from vocabx.vocabulary.workers import map_shards

MAX_CANDIDATES = 1_000_000  # in each layer; those that could save most are kept
MAX_CANDIDATE_WORDS = 12_000_000
MAX_SUBWORD_TOKENS = 16
MAX_TOKEN_CHARACTERS = 32_000  # about what a spreadsheet's cell holds


class Tables:
    """A folder with one table each for the words and the two layers of candidates."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @cached_property
    def words(self) -> pl.DataFrame:
        return pl.read_parquet(self.folder / "words.parquet")

    @cached_property
    def macros(self) -> pl.DataFrame:
        return pl.read_parquet(self.folder / "macros.parquet")

    @cached_property
    def subwords(self) -> pl.DataFrame:
        return pl.read_parquet(self.folder / "subwords.parquet")


class Mined(Tables):
    """The folder that the mine stage writes."""

    @cached_property
    def findings(self) -> dict[str, Any]:
        """The decision and envelope fields, the words that open an answer, and how numbers were cut."""
        return dict(read_json(self.folder / "findings.json"))

    @property
    def shard_files(self) -> list[Path]:
        return sorted(self.folder.glob("text-*.arrays"))

    def texts(self) -> Iterator[Text]:
        return map(Text.load, self.shard_files)


class _Job(NamedTuple):
    words: pl.DataFrame
    miners: list[str]
    min_records: int
    numbers_stay_whole: bool
    forks: bool


def write_mined(base: Base, splits: Splits, protect: Protect, miners: Mine, min_records: int, folder: Path) -> None:
    surveyed = (record.conversation for record in splits.records("train", SURVEYED_RECORDS))
    protection, screen = find_protection(surveyed, protect), Screen.of(protect)
    splitter = Splitter.of(base, protection, screen)
    findings = {
        "decisions": sorted(name for name in protection.decisions if not screen.spans(name)),
        "envelope": sorted(name for name in protection.envelope if not screen.spans(name)),
        "opening": splitter.plain_words(splitter.opening),
        "numbers_free": not protection.numbers,
        "digits_apart": splitter.digits_apart,
    }
    write_json(folder / "findings.json", findings)

    numbers: defaultdict[Word, int] = defaultdict(count().__next__)
    uses = np.zeros(0, dtype=np.int64)
    for shard, (local, text) in enumerate(split_shards(splitter, splits.shards("train"))):
        text = text._replace(words=np.array([numbers[word] for word in local], dtype=np.int32)[text.words])
        text.save(folder / f"text-{shard:05}.arrays")
        uses = np.bincount(text.words, minlength=len(numbers)) + np.pad(uses, (0, len(numbers) - len(uses)))
    words = word_table(base, list(numbers))
    words.write_parquet(folder / "words.parquet")
    _subwords(words, uses, min_records).write_parquet(folder / "subwords.parquet")

    mined = Mined(folder)
    if isinstance(splits, Taught):
        [file] = mined.shard_files
        mark_doubts(base, splits.choices, words, Text.load(file)).save(file)
    # One shard of several cannot tell what recurs over the whole, so there any repeat is proposed.
    threshold = min_records if len(mined.shard_files) == 1 else min(min_records, 2)
    forks = miners.forks and not isinstance(splits, Taught)
    job = _Job(words, [name for name in MINERS if getattr(miners, name)], threshold, protection.numbers, forks)
    macros = pl.DataFrame(schema={"items": pl.List(pl.Int32), "miner": pl.UInt8, "saving": pl.Int64})
    for proposed in map_shards(_mine_shard, job, mined.texts()):
        merged = pl.concat((macros, proposed)).group_by("items", maintain_order=True)
        macros = _strongest(merged.agg(pl.col("miner").min(), pl.col("saving").sum()))
    names = pl.Series("miner", job.miners, dtype=pl.Enum(list(MINERS))).gather(macros["miner"])
    macros.select("items", names).write_parquet(folder / "macros.parquet")


def _mine_shard(job: _Job, text: Text) -> pl.DataFrame:
    view = View(mark_forks(text) if job.forks else text, job.words, job.min_records)
    found = [MINERS[name](view) for name in job.miners]
    none = np.zeros(0, dtype=np.int64)
    starts, lengths, occurrences = (np.concatenate((none, *(f[column] for f in found))) for column in range(3))
    miners = np.repeat(np.arange(len(found), dtype=np.uint8), [len(f.starts) for f in found])
    tokens = np.concatenate(([0], np.cumsum(job.words["tokens"].list.len().to_numpy()[text.words], dtype=np.int64)))
    savings = occurrences * (tokens[starts + lengths] - tokens[starts] - 1)
    runs = pl.DataFrame({"start": starts, "length": lengths, "miner": miners, "saving": savings})
    sizes = np.concatenate(([0], np.cumsum(job.words["text"].str.len_chars().to_numpy()[text.words], dtype=np.int64)))
    fits = sizes[starts + lengths] - sizes[starts] <= MAX_TOKEN_CHARACTERS
    runs = _strongest(runs.filter(~view.copied[starts] & fits), pl.col("length"))
    items = Ragged.cut(text.words, runs["start"].to_numpy(), runs["length"].to_numpy())
    runs = runs.select(items.series("items"), "miner", "saving")
    if job.numbers_stay_whole:
        runs = runs.filter(_numbers_stay_whole(items, job.words))
    return runs.sort("miner", maintain_order=True).unique("items", keep="first", maintain_order=True)


def _strongest(runs: pl.DataFrame, length: pl.Expr | None = None) -> pl.DataFrame:
    length = pl.col("items").list.len() if length is None else length
    ranked = runs.sort("saving", descending=True, maintain_order=True).head(MAX_CANDIDATES)
    return ranked.filter(length.cast(pl.Int64).cum_sum() <= MAX_CANDIDATE_WORDS)


def _numbers_stay_whole(runs: Ragged, words: pl.DataFrame) -> Flags:
    """A free-standing number keeps the base's digits, which arithmetic depends on.

    So a run may hold a number only as part of a phrase, or as one digit between marks, as in `[0]`.
    """

    def has(pattern: str) -> Flags:
        return words["text"].str.contains(pattern).to_numpy() & ~words["anchored"].to_numpy()

    bare = has(r"^[\s▁]*\p{N}*$")
    enclosed = ~bare[runs.items[runs.starts[:-1]]] & ~bare[runs.items[runs.starts[1:] - 1]]
    index = enclosed & (runs.sums(has(r"\p{N}\p{N}")) == 0) & (runs.sums(has(r"\p{N}")) == 1)
    return (runs.sums(has(r"\p{N}")) == 0) | (runs.sums(has(r"\p{L}")) > 0) | index


def _subwords(words: pl.DataFrame, uses: np.ndarray, min_records: int) -> pl.DataFrame:
    """Runs of base tokens inside words that occur often enough, grown a token at a time."""
    tokens = Ragged.of(words["tokens"])
    owners = tokens.owners
    starts = np.flatnonzero(words["splittable"].to_numpy()[owners])
    identities = tokens.items[starts].astype(np.int64)
    found = [pl.DataFrame(schema={"items": pl.List(pl.Int32), "saving": pl.Float64})]
    for length in range(2, MAX_SUBWORD_TOKENS + 1):
        fits = starts + length <= tokens.starts[owners[starts] + 1]
        starts = starts[fits]
        keys = (identities[fits] << 32) + tokens.items[starts + length - 1]
        _, firsts, identities = np.unique(keys, return_index=True, return_inverse=True)
        totals = np.bincount(identities, uses[owners[starts]]).astype(float)
        often = totals >= min_records
        runs = Ragged.cut(tokens.items, starts[firsts[often]], np.full(often.sum(), length))
        found.append(pl.DataFrame({"items": runs.series("items"), "saving": totals[often]}))
        starts, identities = starts[often[identities]], identities[often[identities]]
    return _strongest(pl.concat(found)).select("items")
