"""Fast Vocabulary Transfer (Gee et al. 2022): train the base's kind of tokenizer afresh on the domain.

The resize stage does the other half, starting each new row at the mean of its old pieces.
"""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from vocabx.tokenizer.edit import Edit
from vocabx.vocabulary.selection.problem import Problem
from vocabx.vocabulary.selection.prune import essential_tokens

DELIMITER = "\U000f0000"  # a private-use character, which parts the words that the trainer is given
MAX_REPEATS_PER_STRING = 10_000


class _Trained(NamedTuple):
    alphabet: list[str]
    merges: list[list[str]]


def retrained(problem: Problem, vocab_size: int | None = None) -> Edit:
    """As many entries as stay within the cap on new ones or, if given, `vocab_size` in all."""
    base = problem.base
    essential = essential_tokens(base)
    trained = _train(problem, vocab_size or len(base.tokens))
    tokens = dict.fromkeys(token for token in base.tokens if token in essential)  # an ordered set
    merges = []
    num_new = 0
    for parts in [*([symbol] for symbol in trained.alphabet), *trained.merges]:
        token = "".join(parts)
        num_new += token not in base.ids and token not in tokens
        is_full = len(tokens) == vocab_size if vocab_size else num_new > problem.budget
        if is_full:
            break
        if token in essential:
            continue
        if len(parts) == 1:
            tokens[token] = None
        elif all(part in tokens for part in parts):
            tokens[token] = None
            merges.append(parts)
    return replace(Edit.of(base), tokens=list(tokens), merges=merges)


def _train(problem: Problem, vocab_size: int) -> _Trained:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.CharDelimiterSplit(DELIMITER)
    trainer = trainers.BpeTrainer(vocab_size=vocab_size, show_progress=False)
    tokenizer.train_from_iterator(_training_strings(problem), trainer)
    model = json.loads(tokenizer.to_str())["model"]
    alphabet = [token for token in model["vocab"] if len(token) == 1]
    # The characters that the base has come first: they do not count against the cap.
    alphabet.sort(key=lambda symbol: (symbol not in problem.base.ids, symbol))
    return _Trained(alphabet, model["merges"])


def _training_strings(problem: Problem) -> Iterator[str]:
    """Each word as often as it occurs, since the trainer takes no counts."""
    family = problem.base.family
    words, text = problem.unprotected
    counts = text.word_counts(len(words)).astype(int).tolist()
    for word, is_left_out, count in zip(words["text"], words["added"] | words["private"], counts, strict=True):
        if is_left_out:
            continue
        delimited = "".join(family.spelling(piece) + DELIMITER for piece in family.words.findall(word))
        for remaining in range(count, 0, -MAX_REPEATS_PER_STRING):
            yield delimited * min(MAX_REPEATS_PER_STRING, remaining)
