"""The search's layer of merges: what learning them within words and across words have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from vocabx.common.arrays import Flags, Floats, Longs, Ragged
from vocabx.tokenizer.base import Base
from vocabx.tokenizer.edit import BaseIds, Merge, spell
from vocabx.tokenizer.seams import Seam
from vocabx.vocabulary.candidates import mine
from vocabx.vocabulary.selection.bpe import BpeTrainer
from vocabx.vocabulary.selection.workload import Workload


class MergeLayer(ABC):
    """`tokens` holds the base tokens of some words, and `mergeable` whether merges may take those of each."""

    trainer: BpeTrainer  # as the last round left it

    def __init__(self, base: Base, work: Workload, tokens: Ragged, mergeable: Flags) -> None:
        self.base = base
        self.work = work
        self.tokens = tokens
        self.word_of_token = tokens.owners
        self.word_lengths = tokens.lengths  # in tokens, under the merges last learned
        self.num_sources: dict[BaseIds, int] = {}  # of the merges that have been weighed
        self._frozen = ~mergeable[self.word_of_token]
        self._blanks = base.family.spelling(" \t\r\n")

    @abstractmethod
    def learn(self, expected: int, max_merges: int, min_gain: float) -> list[Merge]:
        """Learn merges anew, of which about `expected` will stay, and price the parse's words by them."""

    @abstractmethod
    def answer_tokens(self) -> float:
        """About how many tokens the training set's answers now take."""

    @abstractmethod
    def penalty(self, base_ids: BaseIds, token_positions: Longs) -> float:
        """See `bpe.Penalty`."""

    def seams(self) -> list[Seam]:
        """Those that the merges last learned cross."""
        return []

    def token_ids(self, num_kept: int, new_id: int) -> Ragged:
        """For each position of the text, its word's tokens under the first merges; see `BpeTrainer.token_ids`."""
        return self.tokens._replace(items=self.trainer.token_ids(num_kept, new_id))

    def reset_trainer(self, starts_sequence: Flags, prices: Floats, risks: Floats | float = 0.0) -> None:
        """For each word: whether it is parted from the one before, a token's price in it, and the risk of a join."""
        word_starts = self.tokens.starts[:-1]
        is_edge = np.append(self._frozen, True)
        is_edge[word_starts[starts_sequence]] = True
        token_risks = np.zeros(len(is_edge))
        token_risks[word_starts] = risks
        sequences = Ragged(self.tokens.items, np.flatnonzero(is_edge))
        self.trainer = BpeTrainer(sequences, prices[self.word_of_token], token_risks)

    def train(self, max_merges: int, min_gain: float) -> list[Merge]:
        merges = self.trainer.learn(max_merges, min_gain, self.penalty)
        symbol_words = self.word_of_token[self.trainer.starts_symbol()]
        self.word_lengths = np.bincount(symbol_words, minlength=len(self.word_lengths))
        return merges

    def is_forbidden(self, base_ids: BaseIds) -> bool:
        token = spell(self.base, base_ids)
        is_blank = not token.strip(self._blanks)  # could join a prompt to its answer
        return is_blank or token in self.base.ids or len(token) > mine.MAX_TOKEN_CHARACTERS

    def word_costs(self, merges: Sequence[Merge], expected: int) -> Floats:
        """For each word, the number of tokens that begin in it, plus their rents."""
        trainer = self.trainer
        starts_symbol = trainer.starts_symbol()
        symbols = trainer.state.symbols[starts_symbol]
        num_symbols = trainer.first_new_symbol + len(merges)
        symbol_prices = np.bincount(symbols, trainer.state.weights[starts_symbol], num_symbols)
        merge_rents = rents(merges, symbol_prices[trainer.first_new_symbol :].tolist(), expected)
        symbol_costs = 1 + np.append(np.zeros(trainer.first_new_symbol), merge_rents)
        symbol_words = self.word_of_token[starts_symbol]
        return np.bincount(symbol_words, symbol_costs[symbols], len(self.word_lengths)).astype(float)


def rents(merges: Sequence[Merge], total_prices: Sequence[float], expected: int) -> list[float]:
    """What each merge's token costs beyond one token, where it keeps alive merges that little else needs.

    A macro for the same text would free their entries, each worth as much as the last of the `expected` merges.
    The rent lets that macro show its gain. `total_prices` sums the price of each token over the merged text.
    """
    staying = merges[:expected]
    entry_value = staying[-1].gain if staying else 0.0
    merge_of = {merge.base_ids: merge for merge in merges}

    def freed_value(base_ids: BaseIds, lost_gain: float) -> float:
        merge = merge_of.get(base_ids)
        if merge is None or merge.gain - lost_gain >= entry_value:
            return 0.0
        value = entry_value - max(merge.gain - lost_gain, 0)
        return value + freed_value(merge.left, lost_gain) + freed_value(merge.right, lost_gain)

    def rent(merge: Merge, total_price: float) -> float:
        if not total_price:
            return 0.0
        freed = freed_value(merge.left, total_price) + freed_value(merge.right, total_price)
        if not freed:
            return 0.0
        return (freed + entry_value - (merge.gain - total_price)) / total_price

    return [rent(merge, total_price) for merge, total_price in zip(merges, total_prices, strict=True)]
