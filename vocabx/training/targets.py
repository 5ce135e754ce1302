"""From the baseline's answers and chances to what a model with new tokens is to write.

The baseline's chances are followed along the pieces of each new token. What leaves that path at a piece goes to the
tokens that begin that way, taken together, or else to the longest token that the path has completed.
"""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from itertools import accumulate
from typing import NamedTuple, cast

from vocabx.common.errors import VocabxError
from vocabx.corpus.encoding import encode_answers
from vocabx.corpus.taught import Answer
from vocabx.tokenizer.codec import Codec
from vocabx.training.packing import Example

MIN_CHANCE = 1e-9  # a smaller one counts with all the tokens that the baseline did not list
Ids = tuple[int, ...]
Pieces = Sequence[Sequence[int]]
Target = dict[Ids, float]  # the chance of each set of tokens


@dataclass(frozen=True)
class TaughtExample(Example):
    targets: Sequence[Target]  # at each token of the answer; empty ones if the baseline did not write it
    label_weight: float = 0.0  # if the answer is a label


class Fork(NamedTuple):
    taken: float  # the chance of the piece that the baseline wrote
    others: list[tuple[Ids, float]]  # the tokens that another piece leads to, and its chance


class Translator:
    """From the baseline's ids and chances to the student's. `pieces` holds the base ids behind each of its tokens."""

    def __init__(self, codec: Codec, pieces: Pieces, *, greedy: bool = False) -> None:
        self.codec, self.pieces, self.greedy = codec, pieces, greedy
        self.token = {tuple(own): token for token, own in reversed(list(enumerate(pieces))) if own}
        self.beginning = defaultdict[Ids, Ids](tuple)
        for own, token in self.token.items():
            for length in range(1, len(own) + 1):
                self.beginning[own[:length]] += (token,)

    @property
    def contested(self) -> list[int]:
        """The new tokens, and their first pieces, which must give way to them."""
        return sorted(token for start, own in self.beginning.items() if not start[1:] and own[1:] for token in own)

    @property
    def first_pieces(self) -> dict[int, int]:
        """Of each new token."""
        return {token: self.token[own[:1]] for own, token in self.token.items() if own[1:] and own[:1] in self.token}

    def example(self, answer: Answer, prompt: Sequence[int], given: int = 0) -> TaughtExample | None:
        """The first `given` of the baseline's ids are a prefill. None if the student lacks one of its tokens."""
        if any((piece,) not in self.token for piece in answer.ids):
            return None
        tokens, targets, start = self._split(answer.ids[given:]), [], given
        for token in tokens:
            targets.append(self.target(answer, start, token))
            start += len(self.pieces[token])
        return TaughtExample([*prompt, *self._split(answer.ids[:given])], tokens, targets)

    def target(self, answer: Answer, start: int, token: int) -> Target:
        """Where the student is to write `token`, in place of the baseline's ids from `start` on."""
        target = (_same_odds if self.greedy else _same_chances)(list(self._forks(answer, start)), token)
        return {tokens: chance for tokens, chance in target.items() if chance >= MIN_CHANCE}

    def _forks(self, answer: Answer, start: int) -> Iterator[Fork]:
        """The baseline's steps from `start` on, for as long as a token may go on."""
        width, path, completed = len(answer.chances) // len(answer.ids), cast(Ids, ()), cast(Ids, ())
        for first in range(start * width, len(answer.chances), width):
            others = (
                (self.beginning.get((*path, answer.likeliest[other]), completed), answer.chances[other])
                for other in range(first + 1, first + width)
            )
            yield Fork(answer.chances[first], [(tokens, chance) for tokens, chance in others if tokens])
            path = (*path, answer.likeliest[first])
            completed = (self.token[path],) if path in self.token else completed
            if self.beginning.get(path, completed) == completed:  # no longer token begins this way
                break

    def _split(self, ids: Sequence[int]) -> list[int]:
        """As the student's tokenizer splits their text, but for stretches that the baseline split its own way."""
        plain = [self.token[piece,] for piece in ids]
        end = plain[-1:] if plain[-1:] == [self.codec.end_id] else []
        text = self.codec.text(plain[: len(plain) - len(end)])
        own = [*encode_answers(self.codec.tokenizer, self.codec.chat, [text])[0], *end]
        return respelled(own, self.pieces, ids, plain)


def _same_chances(forks: Sequence[Fork], token: int) -> Target:
    """Sampling then gives what the baseline samples. But a long token's chance is a product, which a rival can beat."""
    target, reach = defaultdict[Ids, float](float), 1.0
    for taken, others in forks:
        for tokens, chance in others:
            target[tokens] += reach * chance
        reach *= taken
    target[token,] += reach
    return target


def _same_odds(forks: Sequence[Fork], token: int) -> Target:
    """Each rival keeps the odds that it had where it left the path, so greedy decoding gives the baseline's answer."""
    odds, first = defaultdict[Ids, float](float), forks[0]
    for taken, others in forks:
        for tokens, chance in others:
            odds[tokens] = max(odds[tokens], chance / taken)
    odds[token,] = 1.0
    unlisted = max(1 - first.taken - sum(chance for _, chance in first.others), 0) / first.taken
    whole = sum(odds.values()) + unlisted
    return {tokens: own / whole for tokens, own in odds.items()}


def respelled(tokens: Sequence[int], pieces: Pieces, ids: Sequence[int], plain: Sequence[int]) -> list[int]:
    """Those of `tokens` whose pieces stand in `ids`, and between them `plain`, which has a token for each of `ids`."""
    spelled = [piece for token in tokens for piece in pieces[token]]
    if spelled == list(ids):
        return list(tokens)
    starts = dict(zip(accumulate((len(pieces[token]) for token in tokens), initial=0), tokens, strict=False))
    spans = [[token] for token in plain]
    for first, place, size in SequenceMatcher(None, spelled, ids, autojunk=False).get_matching_blocks():
        for step in range(size):
            if (token := starts.get(first + step)) is not None and 1 < (length := len(pieces[token])) <= size - step:
                spans[place + step : place + step + length] = [[token], *[[]] * (length - 1)]
    return [token for span in spans for token in span]


def taught_examples(translator: Translator, answers: Sequence[Answer], prefill_share: float) -> list[TaughtExample]:
    draw, encoded = random.Random(0), translator.codec.examples([answer.conversation for answer in answers])
    examples = (
        translator.example(answer, prompt, draw.randrange(len(answer.ids)) if draw.random() < prefill_share else 0)
        for answer, (prompt, _) in zip(answers, encoded, strict=True)
    )
    if taught := list(filter(None, examples)):
        return taught
    raise VocabxError("the vocabulary lacks tokens of every answer of the baseline; choose another select.method")


def with_labels(taught: Sequence[TaughtExample], labelled: Sequence[Example], weight: float) -> list[TaughtExample]:
    """A label that is the baseline's answer too joins that example, which gives the same gradient in one pass."""
    examples = list(taught)
    places = {(*own.prompt, None, *own.answer): place for place, own in enumerate(taught)}
    for label in labelled:
        if (place := places.pop((*label.prompt, None, *label.answer), None)) is None:
            examples.append(TaughtExample(label.prompt, label.answer, [{}] * len(label.answer), weight))
        else:
            examples[place] = replace(taught[place], label_weight=weight)
    return examples
