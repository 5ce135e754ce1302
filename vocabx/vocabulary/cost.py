"""The cost model: a request costs `request + read + answer price * written * (1 - h + h * rows / base rows)`.

`read` and `written` count tokens, `rows` are those of the output head, and h is the head's share of the weights.
"""

from dataclasses import dataclass

import numpy as np

from vocabx.common.arrays import Floats
from vocabx.config.params import Params
from vocabx.config.sections.vocabulary import Prices
from vocabx.tokenizer.base import Base


@dataclass(frozen=True)
class CostModel:
    prices: Prices
    head_share: float
    base_rows: int
    prefix_cache: bool = False  # whether the server reads a system prompt only once

    @classmethod
    def of(cls, params: Params, base: Base) -> "CostModel":
        head_share = base.head_share if params.prices.head_share is None else params.prices.head_share
        return cls(params.prices, head_share, base.rows, params.serve.prefix_cache)

    def by_role(self, rows: int) -> Floats:
        """The price of a token in each role, for a model whose head has `rows`."""
        relative_model_size = 1 - self.head_share + self.head_share * rows / self.base_rows
        system_price = self.prices.system
        if system_price is None:
            system_price = 0.0 if self.prefix_cache else 1.0
        return np.array([system_price, self.prices.user, self.prices.answer * relative_model_size])

    def request(self, tokens: Floats, rows: int) -> float:
        """The cost of a request with this many `tokens` in each role."""
        return float(self.prices.request + tokens @ self.by_role(rows))

    def row(self, written: float) -> float:
        """What one more row of the head costs over `written` tokens."""
        return self.prices.answer * written * self.head_share / self.base_rows


def percent_reduction(new: float, old: float) -> float:
    """How many percent less `new` is. Every cut, predicted or measured, is this one."""
    return round(100 * (1 - float(new) / float(old)), 2)
