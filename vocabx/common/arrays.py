"""Kinds of array, and lists of lists as one array."""

from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import polars as pl

Ints = NDArray[np.int32]
Longs = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]


class Ragged(NamedTuple):
    """Lists of numbers, end to end."""

    items: Ints
    starts: Longs  # one more than there are lists

    @property
    def lengths(self) -> Longs:
        return np.diff(self.starts)

    @property
    def owners(self) -> Ints:
        """For each item, the number of its list."""
        return np.repeat(np.arange(len(self.starts) - 1, dtype=np.int32), self.lengths)

    @classmethod
    def of(cls, lists: "pl.Series") -> Self:
        starts = np.concatenate(([0], np.cumsum(lists.list.len().to_numpy(), dtype=np.int64)))
        return cls(np.array(lists.explode().drop_nulls().to_numpy(), dtype=np.int32), starts)

    @classmethod
    def cut(cls, source: Ints, firsts: Longs, lengths: Longs) -> Self:
        """The given slices of `source`."""
        starts = np.concatenate(([0], np.cumsum(lengths, dtype=np.int64)))
        return cls(source[np.repeat(firsts - starts[:-1], lengths) + np.arange(starts[-1])], starts)

    def take(self, rows: Ints | Longs) -> Self:
        return self.cut(self.items, self.starts[rows], self.lengths[rows])

    def series(self, name: str) -> "pl.Series":
        """For lists that are not empty."""
        import polars as pl  # training runs without it

        frame = pl.DataFrame({"owner": self.owners, name: self.items}).set_sorted("owner")
        return frame.group_by("owner", maintain_order=True).agg(name)[name]

    def sums(self, values: NDArray[np.generic]) -> Longs:
        """For each list, the sum of the whole numbers `values[item]`."""
        return np.diff(np.concatenate(([0], np.cumsum(values[self.items], dtype=np.int64)))[self.starts])
