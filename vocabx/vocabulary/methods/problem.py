"""What a selection method is given."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import polars as pl

from vocabx.corpus.protection import Protection
from vocabx.corpus.splits import Record, Splits, records_of
from vocabx.params import Select
from vocabx.vocabulary.base import Base
from vocabx.vocabulary.cost import Tariff
from vocabx.vocabulary.counting import Counts
from vocabx.vocabulary.estimating import Estimates
from vocabx.vocabulary.mining import Mined
from vocabx.vocabulary.text import Floats, Text
from vocabx.vocabulary.unsplit import Unsplit, crossword_draft, unsplit
from vocabx.vocabulary.words import Splitter, split_shard, word_table

MAX_ENCODED_BYTES = 40_000_000


@dataclass
class Problem:
    base: Base
    splits: Splits
    mined: Mined
    counts: Counts
    estimates: Estimates
    options: Select
    tariff: Tariff

    def choosing(self, **options: Any) -> Self:
        """The same problem with other `select` options. What has been worked out for the text is shared."""
        other = copy(self)
        other.options = self.options.model_copy(update=options)
        return other

    @property
    def budget(self) -> int:
        return self.base.free_entries(self.options.new_tokens)

    @property
    def role_prices(self) -> Floats:
        """The price of a token in each role, for a head of about the size that the result will have."""
        kept = self.mined.words["tokens"].explode().n_unique() if self.options.prune else len(self.base.tokens)
        return self.tariff.by_role(rows=kept + self.budget)

    @property
    def opening(self) -> str:
        return "".join(self.mined.findings["opening"])

    @cached_property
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

    @cached_property
    def unprotected(self) -> tuple[pl.DataFrame, Text]:
        """The words and the text of `affordable`, for the reference methods."""
        splitter = Splitter.of(self.base, Protection(frozenset(), frozenset(), copies=False, numbers=True))
        words, text = split_shard(splitter, self.affordable)
        return word_table(self.base, words), text

    @cached_property
    def unsplit(self) -> Unsplit:
        return unsplit(self.base, crossword_draft(self.base, self.opening), *self.unprotected)
