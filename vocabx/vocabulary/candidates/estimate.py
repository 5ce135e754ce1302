"""The estimate stage: decide what text the search runs on, and stand in for what that text lacks.

Where the training set is too large to search, gains are taken on a sample and scaled by the exact counts.
Many candidates are then not in the sample. Their gain is not zero: part of each one's saving is covered by
longer candidates around it, and the rest is its own. That share is measured on the candidates that the sample
has, and fitted for the others.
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

AFFORDABLE_WORDS = 8_000_000  # about 40 MB of English
MAX_QUOTED_SHARE = 0.02  # in enough prose even "of the" is quoted somewhere
MAX_FITTED = 100_000
NOTED_SHARE = 0.01


@dataclass(frozen=True)
class Plan:
    """How the search is to take a gain. It holds the `options`, so that a change to any reruns the select stage."""

    gains: str  # exact, sample or estimator
    records: int  # in the sample
    stamped: bool
    options: Estimate

    @property
    def order(self) -> Order:
        return ("stamps" if self.stamped else "file") if self.options.recurrence else "none"


class Estimates:
    """The folder that the estimate stage writes."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @cached_property
    def plan(self) -> Plan:
        saved = read_json(self.folder / "plan.json")
        return Plan(**saved | {"options": Estimate(**saved["options"])})

    @cached_property
    def shares(self) -> pl.DataFrame:
        """For each eligible macro: its `row` in the mined table, whether it was `seen`, and its own `share`."""
        return pl.read_parquet(self.folder / "shares.parquet")

    def sample(self, mined: Mined) -> Text:
        return _sample(mined, self.plan.records, None)


def eligible(counts: pl.DataFrame, min_records: int) -> Flags:
    """Which candidates are learnable and leave protected text alone."""
    unquoted = pl.col("quoted") <= MAX_QUOTED_SHARE * pl.sum_horizontal(ROLE_NAMES)
    wanted = (pl.col("vouchers") >= min_records) & (pl.col("violations") == 0) & unquoted
    return counts.select(wanted).to_series().to_numpy()


def write_estimates(
    splits: Splits, mined: Mined, counts: Counts, options: Estimate, min_records: int, folder: Path
) -> None:
    exact, size = options.gains == "exact", splits.size("train")
    sample = _sample(mined, size if exact else options.records or size, None if exact else AFFORDABLE_WORDS)
    whole = len(sample.copies) == size
    gains = "exact" if whole else "estimator" if options.gains == "auto" else options.gains
    rows = np.flatnonzero(eligible(counts.macros, min_records))
    macros = Ragged.of(mined.macros["items"].gather(rows))
    trie = build_trie(macros)
    occurrences, own = _own_occurrences(trie, longest_matches(trie, sample.words, sample.marks))
    seen = occurrences > 0
    shares = own / np.maximum(occurrences, 1)
    if gains == "estimator" and seen.any() and not seen.all():
        shares[~seen] = _fitted(_features(macros, trie, counts.macros[rows]), shares, seen)
    pl.DataFrame({"row": rows, "seen": seen, "share": shares}).write_parquet(folder / "shares.parquet")
    plan = Plan(gains, len(sample.copies), bool(splits.size("stamped")), options)
    lapsed = int((recurrences(counts.macros[rows], "file") < 1).sum()) if plan.order == "file" else 0
    if lapsed > NOTED_SHARE * len(rows):
        print(
            f"{lapsed:,} of {len(rows):,} phrases come in only one stretch of the logs, and count for less. If the "
            "logs are sorted by anything but time, set estimate.recurrence to false.",
            file=sys.stderr,
        )
    write_json(folder / "plan.json", plan)


def _sample(mined: Mined, records: int, max_words: int | None) -> Text:
    parts: list[Text] = []
    words = 0
    for text in mined.texts():
        if max_words is not None and words + len(text.words) > max_words:
            records = min(records, int(text.records[max_words - words]) + 1)
        parts.append(text.first(records))
        records -= len(parts[-1].copies)
        words += len(parts[-1].words)
        if not records:
            break
    return Text.joined(parts)


def _features(macros: Ragged, trie: Trie, counts: pl.DataFrame) -> Floats:
    """What the exact counts tell of how far each candidate stands alone."""
    total = counts.select(pl.sum_horizontal(ROLE_NAMES)).to_series().to_numpy().astype(float)
    left_over, largest_host = _hosts(trie, macros.starts, matches_within(trie, macros), total)
    return np.column_stack((left_over / total, largest_host / total, total, counts["records"], trie.lengths))


def _fitted(features: Floats, shares: Floats, seen: Flags) -> Floats:
    from sklearn.ensemble import HistGradientBoostingRegressor  # slow to import

    known = np.random.default_rng(0).permutation(np.flatnonzero(seen))[:MAX_FITTED]
    model = HistGradientBoostingRegressor(max_iter=60, early_stopping=False, random_state=0)
    # Rounded, so that the last bits of a sum over threads cannot change the vocabulary.
    return np.asarray(model.fit(features[known], shares[known]).predict(features[~seen]).clip(0, 1).round(4))


@njit(cache=True)
def _own_occurrences(trie: Trie, longest: Ints) -> tuple[Floats, Floats]:
    """For each candidate: its occurrences, and those that lie inside no longer one."""
    occurrences, own = np.zeros(len(trie.parents)), np.zeros(len(trie.parents))
    reach = 0
    for place, macro in enumerate(longest):
        if macro != NONE and place + trie.lengths[macro] > reach:
            reach = place + trie.lengths[macro]
            own[macro] += 1
        while macro != NONE:
            occurrences[macro] += 1
            macro = trie.parents[macro]
    return occurrences, own


@njit(cache=True)
def _hosts(trie: Trie, starts: Longs, longest: Ints, total: Floats) -> tuple[Floats, Floats]:
    """For each candidate: the count left when the candidates that hold it take theirs, and the largest of theirs."""
    left_over, largest = total.copy(), np.zeros(len(total))
    for host in np.argsort(-trie.lengths, kind="mergesort"):
        left_over[host] = max(left_over[host], 0.0)
        for macro in longest[starts[host] : starts[host + 1]]:
            while macro != NONE:
                if macro != host:
                    left_over[macro] -= left_over[host]
                    largest[macro] = max(largest[macro], total[host])
                macro = trie.parents[macro]
    return left_over, largest
