"""Initialisers that need neither text nor a forward pass."""

from collections import Counter
from collections.abc import Callable, Sequence

import torch

from vocabx.model.load import is_tied
from vocabx.model.rows.start import InitContext, Rows

DECAY = 0.5  # of a piece's weight, with each step away from the end that counts most


def random(context: InitContext) -> Rows:
    """Normal, with each column's mean and standard deviation."""
    generator = torch.Generator().manual_seed(0)

    def sample_like(table: torch.Tensor) -> torch.Tensor:
        column_std, column_mean = torch.std_mean(table.float(), dim=0)
        return column_mean + column_std * torch.randn(len(context.new_ids), table.shape[1], generator=generator)

    input_rows = sample_like(context.base_rows.input)
    output_rows = input_rows if is_tied(context.model) else sample_like(context.base_rows.output)
    return Rows(input_rows, output_rows)


def mean(context: InitContext) -> Rows:
    def equal_weights(pieces: Sequence[int]) -> list[float]:
        return [1.0] * len(pieces)

    return Rows(
        _weighted_means(context.base_rows.input, context.new_pieces, equal_weights),
        _weighted_means(context.base_rows.output, context.new_pieces, equal_weights),
    )


def weighted(context: InitContext) -> Rows:
    """The last piece counts most for the input row, and the first for the output row.

    A piece also counts less the more new tokens hold it, so tokens that differ in one word start well apart.
    """
    tokens_holding = Counter(piece for pieces in context.new_pieces for piece in set(pieces))

    def favouring_first(pieces: Sequence[int]) -> list[float]:
        return [DECAY**position / tokens_holding[piece] for position, piece in enumerate(pieces)]

    def favouring_last(pieces: Sequence[int]) -> list[float]:
        return favouring_first(pieces[::-1])[::-1]

    input_rows = _weighted_means(context.base_rows.input, context.new_pieces, favouring_last)
    output_rows = _weighted_means(context.base_rows.output, context.new_pieces, favouring_first)
    return context.averaged_if_tied(Rows(input_rows, output_rows))


def ends(context: InitContext) -> Rows:
    """The output row is the first piece's, so that the token starts as likely as that is."""
    first_pieces = [pieces[0] for pieces in context.new_pieces]
    output_rows = context.base_rows.output[first_pieces].float()
    return context.averaged_if_tied(Rows(weighted(context).input, output_rows))


def _weighted_means(
    table: torch.Tensor, pieces_by_token: Sequence[list[int]], weights_of: Callable[[Sequence[int]], list[float]]
) -> torch.Tensor:
    rows = torch.empty(len(pieces_by_token), table.shape[1])
    for index, pieces in enumerate(pieces_by_token):
        weights = torch.tensor(weights_of(pieces))
        rows[index] = weights / weights.sum() @ table[pieces].float()
    return rows
