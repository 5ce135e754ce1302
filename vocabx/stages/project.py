"""What every stage is given."""

from dataclasses import dataclass
from functools import cached_property

from vocabx.config.layout import Layout
from vocabx.config.params import Params
from vocabx.corpus.splits import Splits
from vocabx.corpus.taught import TeacherDataset
from vocabx.tokenizer.base import Base


@dataclass
class Project:
    params: Params
    layout: Layout

    @cached_property
    def base(self) -> Base:
        return Base(self.params.model.name)

    @property
    def splits(self) -> Splits:
        return Splits(self.layout.splits)

    @property
    def learned(self) -> Splits:
        """The records that the vocabulary and the adapted model are made from."""
        return TeacherDataset(self.layout.taught) if self.params.distills else self.splits
