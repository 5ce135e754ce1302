"""The two references that add frequent n-grams: of words (MWT), and of base tokens (AdaptiVocab)."""

import heapq
from collections.abc import Iterator
from itertools import chain

import numpy as np

from vocabx.common.arrays import Floats, Ragged
from vocabx.corpus.conversation import ROLE_NAMES
from vocabx.tokenizer.anchors import anchored_edit
from vocabx.tokenizer.edit import Edit, Merge, Run
from vocabx.tokenizer.patterns import START
from vocabx.vocabulary.candidates.count import count_macros
from vocabx.vocabulary.candidates.miners.suffixes import repeated_runs
from vocabx.vocabulary.selection.parse import new_parse, toggle, worth
from vocabx.vocabulary.selection.problem import Problem
from vocabx.vocabulary.selection.prune import essential_tokens, keeping
from vocabx.vocabulary.selection.unsplit import crossword_edit, joinable
from vocabx.vocabulary.text import BREAK, Text
from vocabx.vocabulary.trie import build_trie, longest_matches

MAX_N = 3
SHORTLIST = 20  # n-grams weighed for each one taken


def multi_word(problem: Problem) -> Edit:
    """MWT (Gee et al. 2023): the most frequent word n-grams, matched left to right."""
    words, text = problem.unprotected
    ngrams, frequencies = _ngrams(text)
    opening = np.flatnonzero(((words["before"] == START) & (words["tokens"].list.len() > 1)).to_numpy())
    ranked = ngrams.series("words").gather(np.argsort(-frequencies, kind="stable")[: problem.budget])
    macros = [*opening[:, None].tolist(), *ranked.to_list()][: problem.budget]
    return anchored_edit(problem.base, words, macros, [], [], problem.mined.findings | {"digits_apart": False})


def adaptivocab(problem: Problem) -> Edit:
    """AdaptiVocab (Nakash et al. 2025): swap the rarest tokens for the n-grams that save most.

    A plain tokenizer can join tokens only two at a time, so a 3-gram also takes a row for one of its 2-grams.
    """
    base, text, tokens = problem.base, problem.unprotected[1], problem.unsplit
    marks = np.zeros(len(tokens.first_word), dtype=np.uint8)
    marks[tokens.passages.starts[:-1]] = BREAK
    text = text._replace(words=tokens.passages.items, marks=marks, records=text.records[tokens.first_word])
    runs: set[Run] = set()
    merges = []
    for run in _by_saving(text, SHORTLIST * problem.budget):
        halves = [half for half in (run[:2], run[1:]) if half in runs] or [run[:2]] if len(run) > 2 else []
        if len(runs) + len({run, *halves} - runs) > problem.budget:
            break
        if run not in runs and all(joinable(base, part) for part in (run, *halves)):
            merges += [Merge(half[:1], half[1:], 0) for half in halves if half not in runs]
            cuts = [2 if half == run[:2] else 1 for half in halves] or [1]
            merges += [Merge(run[:cut], run[cut:], 0) for cut in cuts]
            runs |= {run, *halves}
    edit = crossword_edit(base, problem.opening).with_merges(base, merges)

    uses = text.uses(len(base.tokens))
    needed = essential_tokens(base) | set(chain.from_iterable(edit.merges))
    # A higher id was rarer in the base's own training text.
    spare = sorted(set(base.tokens) - needed, key=lambda t: (uses[base.ids[t]], -base.ids[t]))
    return keeping(edit, set(edit.tokens) - set(spare[: len(edit.tokens) - base.own_size]))


def _ngrams(text: Text) -> tuple[Ragged, Floats]:
    starts, lengths, _ = repeated_runs(text.words, text.marks & BREAK > 0, text.records, 2, MAX_N).T
    ngrams = Ragged.cut(text.words, starts, lengths)
    trie = build_trie(ngrams)
    counts = count_macros(text, trie, longest_matches(trie, text.words, text.marks))
    return ngrams, counts[:, : len(ROLE_NAMES)].sum(axis=1)


def _by_saving(text: Text, limit: int) -> Iterator[Run]:
    """N-grams by frequency x (n - 1), less what those before them have taken."""
    ngrams, frequencies = _ngrams(text)
    scores = frequencies * (ngrams.lengths - 1)
    best = np.argsort(-scores, kind="stable")[:limit]
    ngrams = ngrams.take(best)
    parse = new_parse(text, build_trie(ngrams), text.copies[text.records], min_records=0, discount=0)
    heap = [(-score, number) for number, score in enumerate(scores[best].tolist())]
    while heap:
        number = heapq.heappop(heap)[1]
        score = worth(parse, number, np.empty(0))
        if heap and score < -heap[0][0]:
            heapq.heappush(heap, (-score, number))
        elif score > 0:
            toggle(parse, number)
            yield tuple(ngrams.items[ngrams.starts[number] : ngrams.starts[number + 1]].tolist())
