"""What a selection method is given."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self, TypeVar

import polars as pl

from vocabx.common.arrays import Floats
from vocabx.config.sections.vocabulary import Select
from vocabx.corpus.conversation import ANSWER
from vocabx.corpus.privacy import Screen
from vocabx.corpus.protection import Protection
from vocabx.corpus.splits import Record, Splits, records_of
from vocabx.tokenizer.base import Base
from vocabx.vocabulary.candidates.count import Counts
from vocabx.vocabulary.candidates.estimate import Estimates, Plan
from vocabx.vocabulary.candidates.mine import Mined
from vocabx.vocabulary.cost import CostModel
from vocabx.vocabulary.marking import split_shards
from vocabx.vocabulary.selection.passages import Passages, crossword_edit, encode_passages
from vocabx.vocabulary.text import Text
from vocabx.vocabulary.words import Splitter, word_table

MAX_ENCODED_BYTES = 40_000_000
Result = TypeVar("Result")


class SplitText(NamedTuple):
    words: pl.DataFrame  # the word table
    text: Text


def shared(compute: Callable[["Problem"], Result]) -> Callable[["Problem"], Result]:
    """Cache a result that does not depend on the options, for a problem and all that are derived from it."""

    def cached(problem: "Problem") -> Result:
        if compute.__name__ not in problem._cache:
            problem._cache[compute.__name__] = compute(problem)
        return problem._cache[compute.__name__]

    return cached


@dataclass
class Problem:
    base: Base
    splits: Splits
    mined: Mined
    counts: Counts
    estimates: Estimates
    plan: Plan
    options: Select
    cost_model: CostModel
    screen: Screen
    distills: bool = False
    _cache: dict[str, Any] = field(default_factory=dict)  # see `shared`

    def choosing(self, **options: Any) -> Self:
        """The same problem with other `select` options."""
        return replace(self, options=self.options.model_copy(update=options))

    def planning(self, **options: Any) -> Self:
        """The same problem with other `estimate` options, of those that only the search reads."""
        plan = replace(self.plan, options=self.plan.options.model_copy(update=options))
        return replace(self, plan=plan)

    @property
    def budget(self) -> int:
        """How many entries the method may add."""
        return self.base.free_entries(self.options.new_tokens)

    @property
    def write_only(self) -> bool:
        """Whether macros stay out of prompts, which only the default method can arrange."""
        return self.options.write_only is True and self.options.method == "vocabx"

    @property
    def prunes_freely(self) -> bool:
        """Whether pruning may also drop tokens of the logs' scripts."""
        return self.options.prune and not self.distills

    @property
    def risk_weight(self) -> float:
        return self.options.risk_weight if self.distills else self.plan.options.risk_weight

    @property
    def min_uses(self) -> int:
        """How many sources must use a token, and not only hold its text under a longer one. A sample does not tell."""
        if self.plan.gains != "exact":
            return 0
        if self.distills or self.plan.options.min_uses is None:
            return self.options.min_records
        return min(self.plan.options.min_uses, self.options.min_records)

    @property
    def novelty(self) -> int:
        """`estimate.novelty`, held so low that it neither earns a single phrase's parts their tokens nor costs a phrase
        of `min_records` its token."""
        return max(0, min(self.plan.options.novelty, self.min_uses - 1, self.options.min_records - self.min_uses))

    @property
    def role_prices(self) -> Floats:
        """The price of a token in each role, for a head of about the size that the result will have."""
        kept_rows = self.mined.words["tokens"].explode().n_unique() if self.prunes_freely else len(self.base.tokens)
        prices = self.cost_model.by_role(rows=kept_rows + self.budget)
        if self.write_only:
            prices[:ANSWER] = 0
        return prices

    @property
    def words(self) -> pl.DataFrame:
        """The mined words. A pattern spells out the `forced` ones, so each needs enough sources, as a token does."""
        is_common = self.counts.words["sources"] >= self.options.min_records
        return self.mined.words.with_columns(pl.col("forced") & is_common)

    @property
    def opening(self) -> str:
        """See `Splitter.opening`."""
        return "".join(self.mined.findings["opening"])

    def records(self) -> Iterator[Record]:
        """The training records, or a sample of them if they are too many to encode."""
        return records_of(self._record_table)

    @property
    @shared
    def unprotected(self) -> SplitText:
        """`records` split into words without protection, for the reference methods."""
        no_protection = Protection(frozenset(), frozenset(), copies=False, numbers=True)
        [shard] = split_shards(Splitter.of(self.base, no_protection, self.screen), [self._record_table])
        return SplitText(word_table(self.base, shard.distinct_words), shard.text)

    @property
    @shared
    def unprotected_passages(self) -> Passages:
        words, text = self.unprotected
        return encode_passages(self.base, crossword_edit(self.base, self.opening), words, text)

    @property
    @shared
    def _record_table(self) -> pl.DataFrame:
        parts = []
        bytes_left = MAX_ENCODED_BYTES
        for shard in self.splits.shards("train"):
            sizes = shard["conversation"].str.len_bytes().cast(pl.Int64)
            offsets = sizes.cum_sum() - sizes
            parts.append(shard.filter(offsets < bytes_left))
            bytes_left -= int(sizes.sum())
            if bytes_left <= 0:
                break
        return pl.concat(parts)
