"""What an initialiser is given, and what it gives back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch

from vocabx.config.sections.training import Resize
from vocabx.model.load import is_tied
from vocabx.model.probe import Prober, Sighting


class Rows(NamedTuple):
    """One row for each token, in 32 bits on the CPU. For a tied model the two are equal."""

    input: torch.Tensor
    output: torch.Tensor


@dataclass
class Start:
    prober: Prober  # holds the base model
    pieces: Sequence[Sequence[int]]  # the base ids behind each id of the new vocabulary
    read: Callable[[], list[list[int]]]  # training records, in the new vocabulary
    options: Resize
    sightings: Sequence[Sighting] = ()  # what the probe stage found

    @cached_property
    def new_ids(self) -> list[int]:
        """The tokens that need a start."""
        return [number for number, own in enumerate(self.pieces) if len(own) > 1]

    @cached_property
    def tables(self) -> Rows:
        """The base's."""
        model = self.prober.model
        return Rows(*(end.weight.cpu() for end in (model.get_input_embeddings(), model.get_output_embeddings())))

    def rows(self, inputs: torch.Tensor, outputs: torch.Tensor) -> Rows:
        """Where one row must serve both ends, it is the mean of the two."""
        return Rows(*[(inputs + outputs) / 2] * 2) if is_tied(self.prober.model) else Rows(inputs, outputs)
