"""What a selection method is given."""

from collections.abc import Iterator
from dataclasses import dataclass

from vocabx.corpus.splits import Record, Splits
from vocabx.params import Select
from vocabx.vocabulary.base import Base
from vocabx.vocabulary.cost import Tariff
from vocabx.vocabulary.counting import Counts
from vocabx.vocabulary.estimating import Estimates
from vocabx.vocabulary.mining import Mined

MAX_ENCODED_CHARACTERS = 40_000_000


@dataclass(frozen=True)
class Problem:
    base: Base
    splits: Splits
    mined: Mined
    counts: Counts
    estimates: Estimates
    options: Select
    tariff: Tariff

    @property
    def budget(self) -> int:
        return self.base.free_entries(self.options.new_tokens)

    def records(self) -> Iterator[Record]:
        """The training records, or a sample of them if they are too many to encode."""
        characters = 0
        for record in self.splits.records("train"):
            yield record
            context, answer = record.conversation
            characters += len(answer) + sum(len(message.content) for message in context)
            if characters > MAX_ENCODED_CHARACTERS:
                return
