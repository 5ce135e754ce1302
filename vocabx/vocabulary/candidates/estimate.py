"""The estimate stage: decide what text the search runs on, and stand in for what that text lacks.

Where the training set is too large to search, gains are taken on a sample and scaled by the exact counts.
Many candidates are then not in the sample, and their gain is not zero. A candidate's *standalone share* is the share of
its occurrences that no longer candidate covers. It is measured for the candidates that the sample has, and predicted
for the others by gradient boosting.
"""

import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl
from numba import njit

from vocabx.common.arrays import Flags, Floats, Ints, Longs, Ragged
from vocabx.common.files import read_json, write_json
from vocabx.config.sections.vocabulary import Estimate
from vocabx.corpus.conversation import ROLE_NAMES
from vocabx.corpus.splits import Splits
from vocabx.vocabulary.candidates.count import Counts
from vocabx.vocabulary.candidates.mine import Mined
from vocabx.vocabulary.recurrence import Order, recurrences
from vocabx.vocabulary.text import Text
from vocabx.vocabulary.trie import NONE, Trie, build_trie, longest_matches, matches_within

MAX_SAMPLE_WORDS = 8_000_000  # about 40 MB of English
MAX_QUOTED_SHARE = 0.02  # in enough prose even "of the" is quoted somewhere
MAX_TRAINING_ROWS = 100_000  # for the regressor
LAPSED_SHARE_TO_WARN = 0.01


@dataclass(frozen=True)
class Plan:
    """How the search is to take a gain. It holds the `options`, so that a change to any reruns the select stage."""

    gains: str  # exact, sample or estimator
    records: int  # in the sample
    stamped: bool  # whether the records have time stamps
    options: Estimate

    @property
    def order(self) -> Order:
        if not self.options.recurrence:
            return "none"
        return "stamps" if self.stamped else "file"


class Estimates:
    """The folder that the estimate stage writes."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @cached_property
    def plan(self) -> Plan:
        saved = read_json(self.folder / "plan.json")
        return Plan(saved["gains"], saved["records"], saved["stamped"], Estimate(**saved["options"]))

    @cached_property
    def shares(self) -> pl.DataFrame:
        """For each eligible macro: its `row` in the mined table, whether it was `seen`, and its standalone `share`."""
        return pl.read_parquet(self.folder / "shares.parquet")

    def sample(self, mined: Mined) -> Text:
        return _first_records(mined, self.plan.records)


def eligible(counts: pl.DataFrame, min_records: int) -> Flags:
    """Which candidates are common enough to learn, and leave protected text alone."""
    common = pl.col("sources") >= min_records
    seldom_quoted = pl.col("quoted") <= MAX_QUOTED_SHARE * pl.sum_horizontal(ROLE_NAMES)
    return counts.select(common & (pl.col("violations") == 0) & seldom_quoted).to_series().to_numpy()


def write_estimates(
    splits: Splits, mined: Mined, counts: Counts, options: Estimate, min_records: int, folder: Path
) -> None:
    train_size = splits.size("train")
    if options.gains == "exact":
        sample = _first_records(mined, train_size)
    else:
        sample = _first_records(mined, options.records or train_size, MAX_SAMPLE_WORDS)
    sample_size = len(sample.copies)
    gains = "estimator" if options.gains == "auto" else options.gains
    if sample_size == train_size:
        gains = "exact"
    plan = Plan(gains, sample_size, bool(splits.size("stamped")), options)

    rows = np.flatnonzero(eligible(counts.macros, min_records))
    macros = Ragged.of(mined.macros["items"].gather(rows))
    macro_counts = counts.macros[rows]
    trie = build_trie(macros)
    occurrences, standalone = _count_standalone(trie, longest_matches(trie, sample.words, sample.marks))
    seen = occurrences > 0
    shares = standalone / np.maximum(occurrences, 1)
    if gains == "estimator" and seen.any() and not seen.all():
        shares[~seen] = _predict_unseen_shares(_features(macros, trie, macro_counts), shares, seen)

    pl.DataFrame({"row": rows, "seen": seen, "share": shares}).write_parquet(folder / "shares.parquet")
    write_json(folder / "plan.json", plan)
    if plan.order == "file":
        _warn_if_many_lapsed(macro_counts)


def _warn_if_many_lapsed(counts: pl.DataFrame) -> None:
    num_lapsed = int((recurrences(counts, "file") < 1).sum())
    if num_lapsed > LAPSED_SHARE_TO_WARN * len(counts):
        print(
            f"{num_lapsed:,} of {len(counts):,} phrases come in only one stretch of the logs, and count for less. If "
            "the logs are sorted by anything but time, set estimate.recurrence to false.",
            file=sys.stderr,
        )


def _first_records(mined: Mined, num_records: int, max_words: int | None = None) -> Text:
    """The record in which `max_words` is passed is the last."""
    parts: list[Text] = []
    records_left = num_records
    words_taken = 0
    for text in mined.texts():
        if max_words is not None and words_taken + len(text.words) > max_words:
            records_left = min(records_left, int(text.records[max_words - words_taken]) + 1)
        part = text.head(records_left)
        parts.append(part)
        records_left -= len(part.copies)
        words_taken += len(part.words)
        if records_left == 0:
            break
    return Text.concatenate(parts)


def _features(macros: Ragged, trie: Trie, counts: pl.DataFrame) -> Floats:
    """What the exact counts tell of how far each candidate stands alone."""
    totals = counts.select(pl.sum_horizontal(ROLE_NAMES)).to_series().to_numpy().astype(float)
    remaining, largest_container = _subtract_containers(trie, macros.starts, matches_within(trie, macros), totals)
    return np.column_stack((remaining / totals, largest_container / totals, totals, counts["records"], trie.lengths))


def _predict_unseen_shares(features: Floats, shares: Floats, seen: Flags) -> Floats:
    from sklearn.ensemble import HistGradientBoostingRegressor  # slow to import

    training_rows = np.random.default_rng(0).permutation(np.flatnonzero(seen))[:MAX_TRAINING_ROWS]
    model = HistGradientBoostingRegressor(max_iter=60, early_stopping=False, random_state=0)
    model.fit(features[training_rows], shares[training_rows])
    predictions = model.predict(features[~seen]).clip(0, 1)
    # Rounded, so that the last bits of a sum over threads cannot change the vocabulary.
    return np.asarray(predictions.round(4))


@njit(cache=True)
def _count_standalone(trie: Trie, longest: Ints) -> tuple[Floats, Floats]:
    """For each candidate: its occurrences, and those that lie inside no longer one."""
    occurrences = np.zeros(len(trie.parents))
    standalone = np.zeros(len(trie.parents))
    covered_to = 0
    for position, macro in enumerate(longest):
        if macro != NONE and position + trie.lengths[macro] > covered_to:
            covered_to = position + trie.lengths[macro]
            standalone[macro] += 1
        while macro != NONE:
            occurrences[macro] += 1
            macro = trie.parents[macro]
    return occurrences, standalone


@njit(cache=True)
def _subtract_containers(trie: Trie, starts: Longs, longest: Ints, totals: Floats) -> tuple[Floats, Floats]:
    """For each candidate: its count less those of the candidates that contain it, and the largest of theirs."""
    remaining = totals.copy()
    largest_container = np.zeros(len(totals))
    for container in np.argsort(-trie.lengths, kind="mergesort"):
        remaining[container] = max(remaining[container], 0.0)
        for macro in longest[starts[container] : starts[container + 1]]:
            while macro != NONE:
                if macro != container:
                    remaining[macro] -= remaining[container]
                    largest_container[macro] = max(largest_container[macro], totals[container])
                macro = trie.parents[macro]
    return remaining, largest_container
