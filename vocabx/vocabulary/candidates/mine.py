"""The mine stage: split the training set into words, and list the candidates of both layers.

A macro candidate is a run of words. A subword candidate is a run of base tokens inside a word. In both tables the
column `items` holds the run's ids.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from vocabx.common.arrays import Flags, Longs, Ragged
from vocabx.common.files import read_json, write_json
from vocabx.config.sections.protect import Protect
from vocabx.config.sections.vocabulary import Mine
from vocabx.corpus.privacy import Screen
from vocabx.corpus.protection import SURVEYED_RECORDS, find_protection
from vocabx.corpus.splits import Splits
from vocabx.tokenizer.base import Base
from vocabx.vocabulary.candidates.miners import MINERS, Runs, Shard
from vocabx.vocabulary.marking import new_word_ids, split_shards
from vocabx.vocabulary.surprise import mark_forks
from vocabx.vocabulary.text import Text
from vocabx.vocabulary.words import Splitter, Word, word_table
from vocabx.vocabulary.workers import map_shards

FINDINGS_FILE = "findings.json"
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
        """The decision and envelope fields, the words that open an answer, and how numbers were split."""
        return dict(read_json(self.folder / FINDINGS_FILE))

    @property
    def shard_files(self) -> list[Path]:
        return sorted(self.folder.glob("text-*.arrays"))

    def texts(self) -> Iterator[Text]:
        return map(Text.load, self.shard_files)


class _WordCounts(NamedTuple):
    words: list[Word]
    counts: Longs


class _Job(NamedTuple):
    words: pl.DataFrame
    miners: Sequence[str]
    min_records: int
    protect_numbers: bool
    mark_forks: bool


def write_findings(base: Base, splits: Splits, protect: Protect, folder: Path) -> Splitter:
    """Survey the records for what to protect, and give the splitter that does so."""
    surveyed = (record.conversation for record in splits.records("train", SURVEYED_RECORDS))
    splitter = Splitter.of(base, find_protection(surveyed, protect), Screen.of(protect))
    write_json(folder / FINDINGS_FILE, _findings(splitter))
    return splitter


def write_mined(base: Base, splits: Splits, protect: Protect, miners: Mine, min_records: int, folder: Path) -> None:
    splitter = write_findings(base, splits, protect, folder)
    distinct = _write_texts(splitter, splits, folder)
    words = word_table(base, distinct.words)
    words.write_parquet(folder / "words.parquet")
    _mine_subwords(words, distinct.counts, min_records).write_parquet(folder / "subwords.parquet")

    mined = Mined(folder)
    # One shard of several cannot tell what recurs over the whole, so there any repeat is proposed.
    min_records_in_shard = min_records if len(mined.shard_files) == 1 else min(min_records, 2)
    miner_names = [name for name in MINERS if name in miners.kinds]
    job = _Job(words, miner_names, min_records_in_shard, splitter.protection.numbers, miners.forks)
    _mine_macros(job, mined).write_parquet(folder / "macros.parquet")


def _findings(splitter: Splitter) -> dict[str, Any]:
    protection = splitter.protection
    return {
        "decisions": sorted(name for name in protection.decisions if not splitter.screen.spans(name)),
        "envelope": sorted(name for name in protection.envelope if not splitter.screen.spans(name)),
        "opening": splitter.plain_words(splitter.opening),
        "numbers_free": not protection.numbers,
        "digits_apart": splitter.digits_apart,
    }


def _write_texts(splitter: Splitter, splits: Splits, folder: Path) -> _WordCounts:
    """Save each shard's text, with word ids that all the shards share."""
    word_ids = new_word_ids()
    counts = np.zeros(0, dtype=np.int64)
    for index, shard in enumerate(split_shards(splitter, splits.shards("train"))):
        shared_ids = np.array([word_ids[word] for word in shard.distinct_words], dtype=np.int32)
        text = shard.text._replace(words=shared_ids[shard.text.words])
        text.save(folder / f"text-{index:05}.arrays")
        counts = np.pad(counts, (0, len(word_ids) - len(counts)))
        counts += np.bincount(text.words, minlength=len(word_ids))
    return _WordCounts(list(word_ids), counts)


def _mine_macros(job: _Job, mined: Mined) -> pl.DataFrame:
    macros = pl.DataFrame(schema={"items": pl.List(pl.Int32), "miner": pl.UInt8, "saving": pl.Int64})
    for proposed in map_shards(_mine_shard, job, mined.texts()):
        grouped = pl.concat((macros, proposed)).group_by("items", maintain_order=True)
        macros = _top_by_saving(grouped.agg(pl.col("miner").min(), pl.col("saving").sum()))
    miner_names = pl.Series("miner", job.miners, dtype=pl.Enum(list(MINERS)))
    return macros.select("items", miner_names.gather(macros["miner"]))


def _mine_shard(job: _Job, text: Text) -> pl.DataFrame:
    """Each distinct run, with the index of the first `miner` that finds it, and the most tokens that it could save."""
    shard = Shard(mark_forks(text) if job.mark_forks else text, job.words, job.min_records)
    runs_by_miner = [MINERS[name](shard) for name in job.miners]
    runs = Runs.concatenate(runs_by_miner)
    miners = np.repeat(np.arange(len(job.miners), dtype=np.uint8), [len(found.starts) for found in runs_by_miner])
    num_tokens = runs.sums(job.words["tokens"].list.len().to_numpy()[text.words])
    num_characters = runs.sums(job.words["text"].str.len_chars().to_numpy()[text.words])
    savings = runs.counts * (num_tokens - 1)
    table = pl.DataFrame({"start": runs.starts, "length": runs.lengths, "miner": miners, "saving": savings})
    allowed = ~shard.copied[runs.starts] & (num_characters <= MAX_TOKEN_CHARACTERS)
    table = _top_by_saving(table.filter(allowed), length=pl.col("length"))

    word_ids = Ragged.cut(text.words, table["start"].to_numpy(), table["length"].to_numpy())
    table = table.select(word_ids.series("items"), "miner", "saving")
    if job.protect_numbers:
        table = table.filter(_holds_no_bare_number(word_ids, job.words))
    return table.sort("miner", maintain_order=True).unique("items", keep="first", maintain_order=True)


def _top_by_saving(candidates: pl.DataFrame, length: pl.Expr | None = None) -> pl.DataFrame:
    """As many as the caps on their number and on their summed `length` allow."""
    if length is None:
        length = pl.col("items").list.len()
    ranked = candidates.sort("saving", descending=True, maintain_order=True).head(MAX_CANDIDATES)
    return ranked.filter(length.cast(pl.Int64).cum_sum() <= MAX_CANDIDATE_WORDS)


def _holds_no_bare_number(runs: Ragged, words: pl.DataFrame) -> Flags:
    """A free-standing number keeps the base's digits, which arithmetic depends on.

    So a run may hold a number only as part of a phrase, or as one digit between punctuation, as in `[0]`.
    """

    def words_matching(pattern: str) -> Flags:
        return words["text"].str.contains(pattern).to_numpy() & ~words["anchored"].to_numpy()

    num_numbers = runs.sums(words_matching(r"\p{N}"))
    has_letters = runs.sums(words_matching(r"\p{L}")) > 0
    has_long_number = runs.sums(words_matching(r"\p{N}\p{N}")) > 0
    is_number_or_blank = words_matching(r"^[\s▁]*\p{N}*$")
    first_words = runs.items[runs.starts[:-1]]
    last_words = runs.items[runs.starts[1:] - 1]
    is_enclosed = ~is_number_or_blank[first_words] & ~is_number_or_blank[last_words]
    is_enclosed_digit = is_enclosed & (num_numbers == 1) & ~has_long_number
    return (num_numbers == 0) | has_letters | is_enclosed_digit


def _mine_subwords(words: pl.DataFrame, word_counts: Longs, min_records: int) -> pl.DataFrame:
    """Frequent n-grams of base tokens inside words. As in Apriori, only a frequent one is extended by a token."""
    tokens = Ragged.of(words["tokens"])
    word_of_token = tokens.owners
    # For each occurrence of an n-gram that is still frequent: where it starts, and an id that equal n-grams share.
    starts = np.flatnonzero(words["mergeable"].to_numpy()[word_of_token])
    ngram_ids = tokens.items[starts].astype(np.int64)
    tables = [pl.DataFrame(schema={"items": pl.List(pl.Int32), "saving": pl.Float64})]
    for length in range(2, MAX_SUBWORD_TOKENS + 1):
        fits_in_word = starts + length <= tokens.starts[word_of_token[starts] + 1]
        starts = starts[fits_in_word]
        keys = (ngram_ids[fits_in_word] << 32) + tokens.items[starts + length - 1]
        _, first_occurrences, ngram_ids = np.unique(keys, return_index=True, return_inverse=True)
        ngram_counts = np.bincount(ngram_ids, word_counts[word_of_token[starts]]).astype(float)
        is_frequent = ngram_counts >= min_records
        ngrams = Ragged.cut(tokens.items, starts[first_occurrences[is_frequent]], np.full(is_frequent.sum(), length))
        tables.append(pl.DataFrame({"items": ngrams.series("items"), "saving": ngram_counts[is_frequent]}))
        survives = is_frequent[ngram_ids]
        starts = starts[survives]
        ngram_ids = ngram_ids[survives]
    return _top_by_saving(pl.concat(tables)).select("items")
