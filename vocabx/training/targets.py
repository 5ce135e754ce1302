"""From the baseline's answers and chances to what a model with new tokens is to write.

The baseline's chances are followed along the pieces of each new token. What leaves that path at a piece goes to the
tokens that begin that way, taken together, or else to the longest token that the path has completed.

A macro's chance is thus a product, and shared with its siblings, so a short rival can beat it although the baseline
decodes the macro's text. For greedy answers, each of the baseline's choices is therefore a target of its own.
"""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from itertools import accumulate
from typing import NamedTuple, cast

from tokenizers import Tokenizer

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
    # At each token of the answer: one among all tokens, and any among some. None if the baseline did not write it.
    targets: Sequence[Sequence[Target]]
    label_weight: float = 0.0  # if the answer is a label


class Fork(NamedTuple):
    taken: Ids  # the tokens that the baseline's piece leads to
    chance: float  # of that piece
    others: list[tuple[Ids, float]]  # the same for each other piece


class Translator:
    """From the baseline's ids and chances to the student's. `pieces` holds the base ids behind each of its tokens."""

    def __init__(self, codec: Codec, pieces: Pieces, *, greedy: bool = False) -> None:
        self.codec, self.pieces, self.greedy = codec, pieces, greedy
        self.token = {tuple(own): token for token, own in reversed(list(enumerate(pieces))) if own}
        self.beginning = defaultdict[Ids, Ids](tuple)
        for own, token in self.token.items():
            for length in range(1, len(own) + 1):
                self.beginning[own[:length]] = (token, *self.beginning[own[:length]])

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
        tokens, targets, start = self._split(answer.ids[given:], self.codec.tokenizer), [], given
        for token in tokens:
            place = answer, start, token
            targets.append(self.choices(*place) if self.greedy else [self.target(*place)])
            start += len(self.pieces[token])
        return TaughtExample([*prompt, *self._split(answer.ids[:given], self.codec.reader)], tokens, targets)

    def target(self, answer: Answer, start: int, token: int) -> Target:
        """The baseline's chances, where the student is to write `token` in place of its ids from `start` on."""
        target, reach = defaultdict[Ids, float](float), 1.0
        for fork in self._forks(answer, start):
            for tokens, chance in fork.others:
                target[tokens] += reach * chance
            reach *= fork.chance
        target[token,] += reach
        return _listed(target)

    def choices(self, answer: Answer, start: int, token: int) -> list[Target]:
        """The baseline's choices one by one: first among all tokens, and then among those that are still in play."""
        first, *later = self._forks(answer, start)
        closest, in_play = dict[frozenset[Ids], Target](), first.taken
        for fork in later:
            # The baseline may follow a longer token for a while, and `token` is then what is left when it turns off.
            taken = fork.taken if token in fork.taken else (*fork.taken, token)
            choice = {taken: fork.chance}
            for tokens, chance in fork.others:  # the likeliest first
                if token not in tokens:
                    choice.setdefault(tokens, chance)
            if unlisted := tuple(sorted(set(in_play).difference(*choice))):
                choice[unlisted] = MIN_CHANCE
            whole, in_play = sum(choice.values()), taken
            choice = {tokens: max(chance / whole, MIN_CHANCE) for tokens, chance in choice.items()}
            # Along a macro's sure pieces the same choice comes again and again.
            if len(choice) > 1 and choice[taken] <= closest.get(frozenset(choice), choice)[taken]:
                closest[frozenset(choice)] = choice
        return [_listed({first.taken: first.chance, **dict(first.others)}), *closest.values()]

    def _forks(self, answer: Answer, start: int) -> Iterator[Fork]:
        """The baseline's steps from `start` on, for as long as a token may go on."""
        width, path, completed = len(answer.chances) // len(answer.ids), cast(Ids, ()), cast(Ids, ())
        for first in range(start * width, len(answer.chances), width):
            steps = zip(answer.likeliest[first : first + width], answer.chances[first : first + width], strict=True)
            (taken, chance), *others = ((self.beginning.get((*path, piece), completed), own) for piece, own in steps)
            yield Fork(taken, chance, [other for other in others if other[0]])
            path = (*path, answer.likeliest[first])
            completed = (self.token[path],) if path in self.token else completed
            if taken == completed:  # no longer token begins this way
                break

    def _split(self, ids: Sequence[int], tokenizer: Tokenizer) -> list[int]:
        """As a tokenizer of the student splits their text, but for stretches that the baseline split its own way."""
        plain = [self.token[piece,] for piece in ids]
        end = plain[-1:] if plain[-1:] == [self.codec.end_id] else []
        text = self.codec.text(plain[: len(plain) - len(end)])
        own = [*encode_answers(tokenizer, self.codec.chat, [text])[0], *end]
        return respelled(own, self.pieces, ids, plain)


def _listed(target: Target) -> Target:
    return {tokens: chance for tokens, chance in target.items() if chance >= MIN_CHANCE}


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
            examples.append(TaughtExample(label.prompt, label.answer, [[]] * len(label.answer), weight))
        else:
            examples[place] = replace(taught[place], label_weight=weight)
    return examples
