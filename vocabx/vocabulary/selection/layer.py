"""What the two ways of learning the search's merges share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from vocabx.common.arrays import Flags, Floats, Ragged
from vocabx.tokenizer.base import Base
from vocabx.tokenizer.edit import Merge, Run
from vocabx.vocabulary.candidates import mine
from vocabx.vocabulary.selection.bpe import NONE, Merger
from vocabx.vocabulary.selection.workload import Workload


class MergeLayer(ABC):
    """`tokens` holds the base tokens of some words, and `splittable` whether merges may take those of each."""

    merger: Merger  # as the last round left it

    def __init__(self, base: Base, work: Workload, tokens: Ragged, splittable: Flags) -> None:
        self.base, self.work, self.tokens = base, work, tokens
        self.owners = tokens.owners
        self.vouchers: dict[Run, int] = {}  # of the merges that have been weighed
        self.lengths = tokens.lengths  # of each word, under the merges last learned
        self.fixed = ~splittable[self.owners]
        self.blanks = base.family.spelling(" \t\r\n")

    @abstractmethod
    def learn(self, wanted: int, limit: int, floor: float) -> list[Merge]:
        """Learn up to `limit` merges anew, of which about `wanted` will stay, and price the parse's words by them."""

    @abstractmethod
    def written(self) -> float:
        """About how many tokens the training set's answers now take."""

    def spelled(self, kept: int, new_id: int) -> Ragged:
        """`tokens` under the first `kept` merges; see `Merger.spelled`."""
        return self.tokens._replace(items=self.merger.spelled(kept, new_id))

    def start(self, parted: Flags, prices: Floats, risks: Floats | float = 0.0) -> Merger:
        """For each word: whether it is `parted` from the one before, a token's price in it, and the risk of a join."""
        firsts = np.append(self.fixed, True)
        firsts[self.tokens.starts[:-1][parted]] = True
        by_token = np.zeros(len(firsts))
        by_token[self.tokens.starts[:-1]] = risks
        self.merger = Merger(Ragged(self.tokens.items, np.flatnonzero(firsts)), prices[self.owners], by_token)
        return self.merger

    def barred(self, run: Run) -> bool:
        spelled = "".join(map(self.base.tokens.__getitem__, run))
        blank = not spelled.strip(self.blanks)  # could join a prompt to its answer
        return blank or spelled in self.base.ids or len(spelled) > mine.MAX_TOKEN_CHARACTERS

    def costs(self, merges: Sequence[Merge], wanted: int) -> Floats:
        """For each word, the tokens that begin in it, with their rents. This also brings `lengths` up to date."""
        symbols = self.merger.state.symbols
        begins = symbols != NONE
        self.lengths = np.bincount(self.owners[begins], minlength=len(self.lengths))
        first = self.merger.first_symbol
        uses = np.bincount(symbols[begins], self.merger.state.weights[begins], first + len(merges))[first:]
        by_symbol = 1 + np.append(np.zeros(first), rents(merges, uses.tolist(), wanted))
        return np.bincount(self.owners[begins], by_symbol[symbols[begins]], len(self.lengths)).astype(float)


def rents(merges: Sequence[Merge], uses: Sequence[float], wanted: int) -> list[float]:
    """What each merge's token costs beyond one token, where it keeps alive merges that little else needs.

    A macro for the same text would free their entries, each worth as much as the last of the `wanted` merges.
    The rent lets that macro show its gain. `uses` is the summed price of each token in the merged text.
    """
    entry = merges[:wanted][-1].worth if merges[:wanted] else 0.0
    by_run = {merge.left + merge.right: merge for merge in merges}

    def freed(run: Run, use: float) -> float:
        if (step := by_run.get(run)) is None or step.worth - use >= entry:
            return 0.0
        return entry - max(step.worth - use, 0) + freed(step.left, use) + freed(step.right, use)

    def rent(merge: Merge, use: float) -> float:
        steps = use and freed(merge.left, use) + freed(merge.right, use)
        return steps and (steps + entry - (merge.worth - use)) / use

    return [rent(merge, use) for merge, use in zip(merges, uses, strict=True)]
