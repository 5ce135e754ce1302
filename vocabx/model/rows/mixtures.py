"""Rows that need neither text nor a forward pass."""

from collections import Counter
from collections.abc import Callable, Sequence

import torch

from vocabx.model.load import is_tied
from vocabx.model.rows.start import Rows, Start

DECAY = 0.5  # of a piece's weight, with each step away from the end that counts most


def random(start: Start) -> Rows:
    """Normal, with each column's own mean and spread."""
    generator = torch.Generator().manual_seed(0)

    def drawn(table: torch.Tensor) -> torch.Tensor:
        spread, centre = torch.std_mean(table.float(), dim=0)
        return centre + spread * torch.randn(len(start.new_ids), len(centre), generator=generator)

    inputs = drawn(start.tables.input)
    return Rows(inputs, inputs if is_tied(start.prober.model) else drawn(start.tables.output))


def mean(start: Start) -> Rows:
    return Rows(*(_mixed(start, table, lambda own: [1.0] * len(own)) for table in start.tables))


def weighted(start: Start) -> Rows:
    """The last piece counts most for the input row, and the first for the output row.

    A piece also counts less the more new tokens hold it, so tokens that differ in one word start well apart.
    """
    holders = Counter(piece for number in start.new_ids for piece in set(start.pieces[number]))

    def from_first(own: Sequence[int]) -> list[float]:
        return [DECAY**place / holders[piece] for place, piece in enumerate(own)]

    inputs = _mixed(start, start.tables.input, lambda own: from_first(own[::-1])[::-1])
    return start.rows(inputs, _mixed(start, start.tables.output, from_first))


def ends(start: Start) -> Rows:
    """Written as its first piece, so that it starts as likely as that is."""
    firsts = start.tables.output[[start.pieces[number][0] for number in start.new_ids]].float()
    return start.rows(weighted(start).input, firsts)


def _mixed(start: Start, table: torch.Tensor, weigh: Callable[[Sequence[int]], list[float]]) -> torch.Tensor:
    rows = torch.empty(len(start.new_ids), table.shape[1])
    for row, number in enumerate(start.new_ids):
        weights = torch.tensor(weigh(own := list(start.pieces[number])))
        rows[row] = weights / weights.sum() @ table[own].float()
    return rows
