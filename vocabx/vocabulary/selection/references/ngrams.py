"""The two references that add frequent n-grams: of words (MWT), and of base tokens (AdaptiVocab)."""

import heapq
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from vocabx.common.arrays import Floats, Ragged
from vocabx.corpus.conversation import ROLE_NAMES
from vocabx.tokenizer.anchors import anchored_edit
from vocabx.tokenizer.base import Base
from vocabx.tokenizer.edit import BaseIds, Edit, Merge
from vocabx.tokenizer.patterns import START
from vocabx.vocabulary.candidates.count import count_macros
from vocabx.vocabulary.candidates.miners.suffixes import repeated_runs
from vocabx.vocabulary.selection.parse import gain, new_parse, toggle
from vocabx.vocabulary.selection.passages import crossword_edit, joinable
from vocabx.vocabulary.selection.problem import Problem
from vocabx.vocabulary.selection.prune import essential_tokens, keeping
from vocabx.vocabulary.text import BREAK, Text
from vocabx.vocabulary.trie import build_trie, longest_matches

MAX_N = 3
SHORTLIST_FACTOR = 20  # n-grams weighed for each one taken


class _NgramCounts(NamedTuple):
    ngrams: Ragged
    frequencies: Floats


def multi_word(problem: Problem) -> Edit:
    """Multi-Word Tokenization (Gee et al. 2023): the most frequent word n-grams, matched left to right."""
    words, text = problem.unprotected
    ngrams, frequencies = _count_ngrams(text)
    most_frequent = ngrams.series("words").gather(np.argsort(-frequencies, kind="stable")[: problem.budget])
    # The opening of an answer is an n-gram too, but stands in the text as one anchored word.
    is_opening = (words["before"] == START) & (words["tokens"].list.len() > 1)
    openings = [[word_id] for word_id in is_opening.arg_true()]
    macros = [*openings, *most_frequent.to_list()][: problem.budget]
    findings = problem.mined.findings | {"digits_apart": False}
    return anchored_edit(problem.base, words, macros, merges=[], seams=[], findings=findings)


def adaptivocab(problem: Problem) -> Edit:
    """AdaptiVocab (Nakash et al. 2025): swap the rarest tokens for the n-grams that save most."""
    base = problem.base
    text = _text_of_tokens(problem)
    ranked = _ngrams_by_saving(text, SHORTLIST_FACTOR * problem.budget)
    edit = crossword_edit(base, problem.opening).with_merges(base, _merges_for(base, ranked, problem.budget))

    token_counts = text.word_counts(len(base.tokens))
    removable = set(base.tokens) - essential_tokens(base) - set(chain.from_iterable(edit.merges))
    # A higher id was rarer in the base's training text.
    rarest_first = sorted(removable, key=lambda token: (token_counts[base.ids[token]], -base.ids[token]))
    num_added = len(edit.tokens) - base.own_size
    return keeping(edit, set(edit.tokens) - set(rarest_first[:num_added]))


def _text_of_tokens(problem: Problem) -> Text:
    """The training text with base tokens in place of words."""
    text = problem.unprotected.text
    passages = problem.unprotected_passages
    marks = np.zeros(len(passages.first_word), dtype=np.uint8)
    marks[passages.tokens.starts[:-1]] = BREAK
    return text._replace(words=passages.tokens.items, marks=marks, records=text.records[passages.first_word])


def _merges_for(base: Base, ngrams: Iterator[BaseIds], budget: int) -> list[Merge]:
    """A plain tokenizer joins tokens only two at a time, so a 3-gram also takes a row for one of its 2-grams."""
    added: set[BaseIds] = set()
    merges = []
    for ngram in ngrams:
        bigrams = []
        if len(ngram) == 3:
            bigrams = [bigram for bigram in (ngram[:2], ngram[1:]) if bigram in added] or [ngram[:2]]
        entries = {ngram, *bigrams}
        if len(added) + len(entries - added) > budget:
            break
        if ngram in added or not all(joinable(base, entry) for entry in entries):
            continue
        merges += [Merge(bigram[:1], bigram[1:], gain=0) for bigram in bigrams if bigram not in added]
        left_lengths = [2 if bigram == ngram[:2] else 1 for bigram in bigrams] or [1]
        merges += [Merge(ngram[:length], ngram[length:], gain=0) for length in left_lengths]
        added |= entries
    return merges


def _count_ngrams(text: Text) -> _NgramCounts:
    runs = repeated_runs(text.words, text.marks & BREAK > 0, text.records, min_records=2, max_length=MAX_N)
    ngrams = Ragged.cut(text.words, runs.starts, runs.lengths)
    trie = build_trie(ngrams)
    counts = count_macros(text, trie, longest_matches(trie, text.words, text.marks))
    return _NgramCounts(ngrams, counts[:, : len(ROLE_NAMES)].sum(axis=1))


def _ngrams_by_saving(text: Text, shortlist_size: int) -> Iterator[BaseIds]:
    """Lazy greedy, by frequency x (n - 1), less what the n-grams before have taken."""
    ngrams, frequencies = _count_ngrams(text)
    savings = frequencies * (ngrams.lengths - 1)
    best_rows = np.argsort(-savings, kind="stable")[:shortlist_size]
    shortlist = ngrams.take(best_rows)
    parse = new_parse(text, build_trie(shortlist), text.weights, min_sources=0, discount=0)
    heap = [(-saving, index) for index, saving in enumerate(savings[best_rows].tolist())]  # sorted, so a heap
    while heap:
        _, index = heapq.heappop(heap)
        saving = gain(parse, index)
        if heap and saving < -heap[0][0]:
            heapq.heappush(heap, (-saving, index))
        elif saving > 0:
            toggle(parse, index)
            yield tuple(shortlist.items[shortlist.starts[index] : shortlist.starts[index + 1]].tolist())
