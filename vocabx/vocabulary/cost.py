"""What a request costs: `request + read + answer price * written * (1 - h + h * rows / base rows)`."""

from dataclasses import dataclass

import numpy as np

from vocabx.common.arrays import Floats
from vocabx.config.params import Prices
from vocabx.tokenizer.base import Base


@dataclass(frozen=True)
class Tariff:
    prices: Prices
    head_share: float
    base_rows: int

    @classmethod
    def of(cls, prices: Prices, base: Base) -> "Tariff":
        return cls(prices, base.head_share if prices.head_share is None else prices.head_share, base.rows)

    def by_role(self, rows: int) -> Floats:
        """The price of a token in each role, for a model whose head has `rows`."""
        head = 1 - self.head_share + self.head_share * rows / self.base_rows
        return np.array([self.prices.system, self.prices.user, self.prices.answer * head])

    def request(self, tokens: Floats, rows: int) -> float:
        """The cost of a request with this many `tokens` in each role."""
        return float(self.prices.request + tokens @ self.by_role(rows))

    def row(self, written: float) -> float:
        """What one more row of the head costs over `written` tokens."""
        return self.prices.answer * written * self.head_share / self.base_rows


def cut(new: float, old: float) -> float:
    """How many percent less `new` is. Every cut, predicted or measured, is this one."""
    return round(100 * (1 - float(new) / float(old)), 2)
