"""Vocabularies of what the probe stage found that the model rebuilds: whole words, or any fragment of one.

A pattern ahead of the base's cuts out the longest item at each place, and `ignore_merges` makes it one id. An item in
the middle of a word may split it worse than the base does, so only those that save on the training set are taken.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl

from vocabx.common.errors import VocabxError
from vocabx.corpus.conversation import ANSWER, ROLE_NAMES
from vocabx.tokenizer.anchors import chain_sparing, never_reached
from vocabx.tokenizer.base import Base
from vocabx.tokenizer.edit import Edit, Origin, splitting
from vocabx.tokenizer.patterns import END_OF_TEXT, longest_of
from vocabx.vocabulary.lexicon import LETTER, lexicon
from vocabx.vocabulary.selection.problem import Problem, shared


def tokens2words(problem: Problem) -> Edit:
    """Tokens2Words (Kaplan et al. 2025), held to the cap by the tokens that each word saves."""
    words = _words(problem).filter(pl.col("text").is_in(_items(problem).filter("word")["text"].implode()))
    saved = words.select(pl.sum_horizontal(*ROLE_NAMES)).to_series() * (words["tokens"] - 1)
    texts = words.sort(saved, descending=True, maintain_order=True)["text"][: problem.budget].to_list()
    space = problem.base.family.normalised(" ")
    return _edit(problem.base, texts, f"(?:(?={space})|(?<![{LETTER}{space}]))", f"(?![{LETTER}])")


def fragmend(problem: Problem) -> Edit:
    """FragMend (2026), held to the cap by the tokens that each fragment would save alone."""
    gain = _Gains(problem, np.ones(len(ROLE_NAMES)))
    alone = {item: gain(item, ()) for item in gain.hosts}
    ranked = sorted((item for item in alone if alone[item] > 0), key=lambda item: (-alone[item], item))
    return _edit(problem.base, ranked[: problem.budget])


def priced(problem: Problem) -> Edit:
    """FragMend's items, taken one at a time by the price that each saves beyond those before it."""
    gain, words = _Gains(problem, problem.role_prices), _words(problem)
    vouchers = words["vouchers"].to_list()
    floor = problem.tariff.row(float(words[ROLE_NAMES[ANSWER]].dot(words["tokens"]) or 0))
    # An item stands in at least as many records as its commonest word.
    common = [item for item, own in gain.hosts.items() if max(vouchers[n] for n in own) >= problem.options.min_records]
    heap, chosen = sorted((-gain(item, ()), item) for item in common), dict[str, None]()
    while heap and len(chosen) < problem.budget:
        item = heapq.heappop(heap)[1]
        if (worth := gain(item, chosen)) > floor:
            if heap and worth < -heap[0][0]:
                heapq.heappush(heap, (-worth, item))
            else:
                chosen[item] = None
    return _edit(problem.base, list(chosen))


class _Gains:
    def __init__(self, problem: Problem, role_prices: np.ndarray) -> None:
        words, items = _words(problem), set(_items(problem)["text"])
        self.words, self.prices = words["text"].to_list(), (words.select(ROLE_NAMES).to_numpy() @ role_prices).tolist()
        self.longest = max(map(len, items), default=0)
        self.ids = cache(lambda text: problem.base.mid_text.encode(text, add_special_tokens=False).ids)
        self.recut_cost = problem.plan.options.recut_cost
        hosts = defaultdict(list)
        for number, word in enumerate(self.words):
            for item in items.intersection(part for start in range(len(word)) for part in self._parts(word, start)):
                hosts[item].append(number)
        self.hosts: Mapping[str, list[int]] = hosts

    def __call__(self, item: str, chosen: Collection[str]) -> float:
        before, after = chosen.__contains__, lambda part: part == item or part in chosen
        hosts = ((self.prices[number], self.words[number]) for number in self.hosts[item])
        return sum(price * (self._cost(word, before) - self._cost(word, after)) for price, word in hosts)

    def _parts(self, word: str, start: int) -> Iterator[str]:
        """Longest first."""
        return (word[start:end] for end in range(min(len(word), start + self.longest), start + 1, -1))

    def _cost(self, word: str, is_item: Callable[[str], bool]) -> float:
        """Its tokens, and more if their pieces are not those in which the model has learned the word."""
        pieces, saved, done, place = list[int](), 0, 0, 0
        while place < len(word):
            if item := next(filter(is_item, self._parts(word, place)), ""):
                pieces += self.ids(word[done:place]) + self.ids(item)
                saved, done = saved + len(self.ids(item)) - 1, place + len(item)
            place += len(item) or 1
        pieces += self.ids(word[done:])
        return len(pieces) - saved + self.recut_cost * (pieces != self.ids(word))


def _items(problem: Problem) -> pl.DataFrame:
    if problem.probed is None:
        raise VocabxError(f"select.method {problem.options.method} needs the probe stage's table; run `vocabx run`")
    return problem.probed


@shared
def _words(problem: Problem) -> pl.DataFrame:
    words = lexicon(problem.base, problem.records(), problem.screen)
    encodings = problem.base.mid_text.encode_batch_fast(words["text"].to_list(), add_special_tokens=False)
    return words.with_columns(tokens=pl.Series(map(len, encodings), dtype=pl.Int64))


def _edit(base: Base, texts: Sequence[str], before: str = "", after: str = "") -> Edit:
    texts = list(map(base.family.normalised, texts))
    items, tokens = longest_of(texts), list(map(base.family.spelling, texts))
    # The second step sees each piece of the first alone, and must not cut an item again.
    words = "|".join((rf"\A{items}{END_OF_TEXT}", *never_reached(base), base.family.word))
    return replace(
        Edit.of(base).with_entries(tokens),
        pre_tokenizer=splitting(base, before + items + after, words, then=chain_sparing(base, texts)),
        ignore_merges=True,
        origins=dict.fromkeys(tokens, Origin("fragment")),
    )
