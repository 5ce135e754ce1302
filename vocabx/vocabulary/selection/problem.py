"""What a selection method is given."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar

import polars as pl

from vocabx.common.arrays import Floats
from vocabx.config.sections.vocabulary import Select
from vocabx.corpus.conversation import ANSWER, USER
from vocabx.corpus.privacy import Screen
from vocabx.corpus.protection import Protection
from vocabx.corpus.splits import Record, Splits, records_of
from vocabx.tokenizer.base import Base
from vocabx.vocabulary.candidates.count import Counts
from vocabx.vocabulary.candidates.estimate import Estimates, Plan
from vocabx.vocabulary.candidates.mine import Mined
from vocabx.vocabulary.cost import Tariff
from vocabx.vocabulary.marking import split_shards
from vocabx.vocabulary.selection.unsplit import Unsplit, crossword_edit, unsplit
from vocabx.vocabulary.text import Text
from vocabx.vocabulary.words import Splitter, word_table

MAX_ENCODED_BYTES = 40_000_000
Result = TypeVar("Result")


def shared(work_out: Callable[["Problem"], Result]) -> Callable[["Problem"], Result]:
    """Keep a result that does not depend on the `select` options."""

    def once(problem: "Problem") -> Result:
        if work_out.__name__ not in problem._worked_out:
            problem._worked_out[work_out.__name__] = work_out(problem)
        return problem._worked_out[work_out.__name__]

    return once


@dataclass
class Problem:
    base: Base
    splits: Splits
    mined: Mined
    counts: Counts
    estimates: Estimates
    plan: Plan
    options: Select
    tariff: Tariff
    screen: Screen
    probed: pl.DataFrame | None = None  # the probe stage's table
    choices: pl.DataFrame | None = None  # the teach stage's
    distills: bool = False  # it may without `choices`, to predict what a teacher would allow
    _worked_out: dict[str, Any] = field(default_factory=dict)  # shared with the problems that `choosing` makes

    def choosing(self, **options: Any) -> Self:
        """The same problem with other `select` options. What has been worked out for the text is shared."""
        return replace(self, options=self.options.model_copy(update=options))

    def planning(self, **options: Any) -> Self:
        """The same with other `estimate` options, of those that only the search reads."""
        return replace(self, plan=replace(self.plan, options=self.plan.options.model_copy(update=options)))

    @property
    def budget(self) -> int:
        return self.base.free_entries(self.options.new_tokens)

    @property
    def write_only(self) -> bool:
        """Only this method's macros can be kept out of prompts."""
        return self.options.write_only is True and self.options.method == "vocabx"

    @property
    def prunes_freely(self) -> bool:
        return self.options.prune and not self.distills

    @property
    def risk_weight(self) -> float:
        return self.options.risk_weight if self.distills else self.plan.options.risk_weight

    @property
    def novelty(self) -> int:
        """Too few to earn the parts of a single phrase their tokens, or to cost a phrase of `min_records` its own."""
        return max(0, min(self.plan.options.novelty, self.min_uses - 1, self.options.min_records - self.min_uses))

    @property
    def min_uses(self) -> int:
        """In the other records that hold its text, a longer token may cover it. A sample does not tell that."""
        own, min_records = None if self.distills else self.plan.options.min_uses, self.options.min_records
        return min(own or min_records, min_records) if self.plan.gains == "exact" else 0

    @property
    def role_prices(self) -> Floats:
        """The price of a token in each role, for a head of about the size that the result will have."""
        kept = self.mined.words["tokens"].explode().n_unique() if self.prunes_freely else len(self.base.tokens)
        prices = self.tariff.by_role(rows=kept + self.budget)
        if self.distills and not self.plan.options.reading:
            prices[USER] = 0
        if self.write_only:
            prices[:ANSWER] = 0
        return prices

    @property
    def words(self) -> pl.DataFrame:
        """The mined words. A pattern spells out the `forced` ones, so each needs enough records, as a token does."""
        common = self.counts.words["vouchers"] >= self.options.min_records
        return self.mined.words.with_columns(pl.col("forced") & common)

    @property
    def opening(self) -> str:
        return "".join(self.mined.findings["opening"])

    @property
    @shared
    def affordable(self) -> pl.DataFrame:
        """The training records, or a sample of them if they are too many to encode."""
        taken, room = [], MAX_ENCODED_BYTES
        for shard in self.splits.shards("train"):
            sizes = shard["conversation"].str.len_bytes().cast(pl.Int64)
            taken.append(shard.filter(sizes.cum_sum() - sizes < room))
            if (room := room - int(sizes.sum())) <= 0:
                break
        return pl.concat(taken)

    def records(self) -> Iterator[Record]:
        return records_of(self.affordable)

    @property
    @shared
    def unprotected(self) -> tuple[pl.DataFrame, Text]:
        """The words and the text of `affordable`, for the reference methods."""
        splitter = Splitter.of(self.base, Protection(frozenset(), frozenset(), copies=False, numbers=True), self.screen)
        [(words, text)] = split_shards(splitter, [self.affordable])
        return word_table(self.base, words), text

    @property
    @shared
    def unsplit(self) -> Unsplit:
        return unsplit(self.base, crossword_edit(self.base, self.opening), *self.unprotected)
