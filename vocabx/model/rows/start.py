"""What an initialiser of new tokens' rows is given, and what it gives back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from transformers import PreTrainedModel

from vocabx.config.sections.training import Resize
from vocabx.model.load import is_tied
from vocabx.tokenizer.base import Base
from vocabx.tokenizer.codec import Codec


class Rows(NamedTuple):
    """Rows of the embedding and of the head, one for each token, on the CPU. For a tied model the two are equal."""

    input: torch.Tensor
    output: torch.Tensor


@dataclass
class InitContext:
    base: Base
    model: PreTrainedModel  # the base's
    pieces: Sequence[Sequence[int]]  # the base ids behind each id of the new vocabulary
    training_ids: Callable[[], list[list[int]]]  # training records in the new vocabulary, read only if asked for
    options: Resize

    @cached_property
    def new_ids(self) -> list[int]:
        """The tokens that need a row."""
        return [token for token, pieces in enumerate(self.pieces) if len(pieces) > 1]

    @cached_property
    def new_pieces(self) -> list[list[int]]:
        """The base ids behind each of them."""
        return [list(self.pieces[token]) for token in self.new_ids]

    @cached_property
    def start_id(self) -> int:
        """The base token that plain text starts from."""
        return Codec(self.base.folder).start_id

    @cached_property
    def base_rows(self) -> Rows:
        return Rows(self.model.get_input_embeddings().weight.cpu(), self.model.get_output_embeddings().weight.cpu())

    def averaged_if_tied(self, rows: Rows) -> Rows:
        """In a tied model one row must serve both ends."""
        if not is_tied(self.model):
            return rows
        shared = (rows.input + rows.output) / 2
        return Rows(shared, shared)


Initialiser = Callable[[InitContext], Rows]  # gives 32-bit rows for `new_ids`
