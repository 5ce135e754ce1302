"""Vocabularies of what the probe stage found that the model rebuilds: whole words, or any fragment of one.

A pattern ahead of the base's cuts out the longest item at each position, and `ignore_merges` makes it one id. An item
in the middle of a word may split it worse than the base does, so only those that save on the training set are taken.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import polars as pl

from vocabx.common.errors import VocabxError
from vocabx.corpus.conversation import ANSWER, ROLE_NAMES
from vocabx.research.fragmend.items import read_items
from vocabx.research.fragmend.lexicon import LETTER, count_words
from vocabx.tokenizer.anchors import chain_sparing, never_reached
from vocabx.tokenizer.base import Base
from vocabx.tokenizer.edit import Edit, Origin, splitting
from vocabx.tokenizer.patterns import END_OF_TEXT, longest_of
from vocabx.vocabulary.selection.methods import METHODS, Method
from vocabx.vocabulary.selection.problem import Problem, shared


def tokens2words(problem: Problem, items: pl.DataFrame) -> Edit:
    """Tokens2Words (Kaplan et al. 2025), held to the cap by the tokens that each word saves."""
    rebuilt_words = items.filter("word")["text"]
    words = _lexicon(problem).filter(pl.col("text").is_in(rebuilt_words.implode()))
    tokens_saved = pl.sum_horizontal(*ROLE_NAMES) * (pl.col("tokens") - 1)
    ranked = words.sort(tokens_saved, descending=True, maintain_order=True)["text"].to_list()
    space = problem.base.family.normalised(" ")
    word_start = f"(?:(?={space})|(?<![{LETTER}{space}]))"
    word_end = f"(?![{LETTER}])"
    return _edit_adding(problem.base, ranked[: problem.budget], word_start, word_end)


def fragmend(problem: Problem, items: pl.DataFrame) -> Edit:
    """FragMend (2026), held to the cap by the tokens that each fragment would save alone."""
    gains = _Gains(problem, items, role_prices=np.ones(len(ROLE_NAMES)))
    gain_alone = {fragment: gains.of(fragment, chosen=()) for fragment in gains.words_holding}
    saving = [fragment for fragment, gain in gain_alone.items() if gain > 0]
    ranked = sorted(saving, key=lambda fragment: (-gain_alone[fragment], fragment))
    return _edit_adding(problem.base, ranked[: problem.budget])


def fragmend_priced(problem: Problem, items: pl.DataFrame) -> Edit:
    """FragMend's items, taken one at a time by the price that each saves beyond those before it."""
    gains = _Gains(problem, items, problem.role_prices)
    words = _lexicon(problem)
    answer_tokens = float(words[ROLE_NAMES[ANSWER]].dot(words["tokens"]) or 0)
    row_cost = problem.cost_model.row(answer_tokens)

    # A fragment stands in at least as many records as its commonest word.
    sources = words["sources"].to_list()
    eligible = [
        fragment
        for fragment, word_indices in gains.words_holding.items()
        if max(sources[index] for index in word_indices) >= problem.options.min_records
    ]
    # Lazy greedy search: a fragment's gain is worked out again only when it comes to the top.
    heap = sorted((-gains.of(fragment, chosen=()), fragment) for fragment in eligible)
    chosen: dict[str, None] = {}  # a set that keeps its order
    while heap and len(chosen) < problem.budget:
        _, fragment = heapq.heappop(heap)
        gain = gains.of(fragment, chosen)
        if gain <= row_cost:
            continue
        if heap and gain < -heap[0][0]:
            heapq.heappush(heap, (-gain, fragment))
        else:
            chosen[fragment] = None
    return _edit_adding(problem.base, list(chosen))


PROBED_METHODS = {"tokens2words": tokens2words, "fragmend": fragmend, "fragmend-priced": fragmend_priced}


def all_methods(probe_folder: Path, required: str | None = None) -> dict[str, Method]:
    """The main path's values of `select.method`, and these too if the probe stage has written its table."""
    items = read_items(probe_folder)
    if items is not None:
        return METHODS | {name: partial(method, items=items) for name, method in PROBED_METHODS.items()}
    if required in PROBED_METHODS:
        raise VocabxError(f"select.method {required} needs the probe stage's table; run `vocabx run`")
    return METHODS


class _Gains:
    """What a fragment saves on the training words, given the fragments that are tokens already."""

    def __init__(self, problem: Problem, items: pl.DataFrame, role_prices: np.ndarray) -> None:
        lexicon = _lexicon(problem)
        fragments = set(items["text"])
        self.words = lexicon["text"].to_list()
        self.token_prices = (lexicon.select(ROLE_NAMES).to_numpy() @ role_prices).tolist()  # over all of a word's uses
        self.max_length = max(map(len, fragments), default=0)
        self.base_ids = cache(lambda text: problem.base.mid_text.encode(text, add_special_tokens=False).ids)
        self.recut_cost = problem.plan.options.recut_cost
        self.words_holding = defaultdict[str, list[int]](list)  # indices into `words`
        for index, word in enumerate(self.words):
            substrings = (text for start in range(len(word)) for text in self._longest_first(word, start))
            for fragment in fragments.intersection(substrings):
                self.words_holding[fragment].append(index)

    def of(self, fragment: str, chosen: Collection[str]) -> float:
        def was_token(text: str) -> bool:
            return text in chosen

        def is_token(text: str) -> bool:
            return text == fragment or text in chosen

        return sum(
            self.token_prices[index]
            * (self._cost(self.words[index], was_token) - self._cost(self.words[index], is_token))
            for index in self.words_holding[fragment]
        )

    def _longest_first(self, word: str, start: int) -> Iterator[str]:
        """The substrings of two characters or more at `start`."""
        last_end = min(len(word), start + self.max_length)
        return (word[start:end] for end in range(last_end, start + 1, -1))

    def _cost(self, word: str, is_token: Callable[[str], bool]) -> float:
        """Its tokens, and more if their pieces are not those in which the model has learned the word."""
        pieces: list[int] = []
        tokens_saved = 0
        covered = 0  # characters that `pieces` spell
        position = 0
        while position < len(word):
            fragment = next(filter(is_token, self._longest_first(word, position)), None)
            if fragment is None:
                position += 1
                continue
            pieces += self.base_ids(word[covered:position]) + self.base_ids(fragment)
            tokens_saved += len(self.base_ids(fragment)) - 1
            position += len(fragment)
            covered = position
        pieces += self.base_ids(word[covered:])
        is_recut = pieces != self.base_ids(word)
        return len(pieces) - tokens_saved + (self.recut_cost if is_recut else 0)


@shared
def _lexicon(problem: Problem) -> pl.DataFrame:
    """With the number of base `tokens` in each word."""
    words = count_words(problem.base, problem.records(), problem.screen)
    encodings = problem.base.mid_text.encode_batch_fast(words["text"].to_list(), add_special_tokens=False)
    return words.with_columns(tokens=pl.Series(map(len, encodings), dtype=pl.Int64))


def _edit_adding(base: Base, texts: Sequence[str], lookbehind: str = "", lookahead: str = "") -> Edit:
    texts = [base.family.normalised(text) for text in texts]
    tokens = [base.family.spelling(text) for text in texts]
    item_pattern = longest_of(texts)
    # The second step sees each piece of the first alone, and must not cut an item again.
    word_pattern = "|".join((rf"\A{item_pattern}{END_OF_TEXT}", *never_reached(base), base.family.word))
    pre_tokenizer = splitting(
        base, lookbehind + item_pattern + lookahead, word_pattern, then=chain_sparing(base, texts)
    )
    return replace(
        Edit.of(base).with_entries(tokens),
        pre_tokenizer=pre_tokenizer,
        ignore_merges=True,
        origins=dict.fromkeys(tokens, Origin("fragment")),
    )
