"""Teach a model with new tokens to write what its baseline writes, as likely as the baseline does.

The baseline's chances are followed along the pieces of each new token. What leaves that path at a piece goes to the
tokens that begin that way, taken together, or else to the longest token that the path has completed.
"""

import random
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import cast

import torch
from transformers import PreTrainedModel

from vocabx.common.errors import VocabxError
from vocabx.config.params import Distill, Finetune
from vocabx.corpus.encoding import encode_answers
from vocabx.corpus.taught import Answer
from vocabx.tokenizer.codec import Codec
from vocabx.training.checkpoint import Checkpoint
from vocabx.training.finetune import train
from vocabx.training.loss import answer_logits
from vocabx.training.packing import Example, Row

MIN_CHANCE = 1e-5  # a smaller one counts with all the tokens that the baseline did not list
Ids = tuple[int, ...]
Target = dict[Ids, float]  # the chance of each set of tokens


@dataclass(frozen=True)
class TaughtExample(Example):
    targets: Sequence[Target]  # at each token of the answer
    weight: float = 1.0


class Translator:
    """From the baseline's ids and chances to the student's. `pieces` holds the base ids behind each of its tokens."""

    def __init__(self, codec: Codec, pieces: Sequence[Sequence[int]]) -> None:
        self.codec, self.pieces = codec, pieces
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
        target, width = defaultdict[Ids, float](float), len(answer.chances) // len(answer.ids)
        reach, path, completed = 1.0, cast(Ids, ()), cast(Ids, ())
        for first in range(start * width, len(answer.chances), width):
            for other in range(first + 1, first + width):
                if (chance := reach * answer.chances[other]) < MIN_CHANCE:
                    break
                if tokens := self.beginning.get((*path, answer.likeliest[other]), completed):
                    target[tokens] += chance
            reach, path = reach * answer.chances[first], (*path, answer.likeliest[first])
            completed = (self.token[path],) if path in self.token else completed
            if self.beginning.get(path, completed) == completed:  # no longer token begins this way
                break
        target[token,] += reach
        return dict(target)

    def _split(self, ids: Sequence[int]) -> list[int]:
        """As the student's tokenizer splits their text; or one by one, if the baseline split it in a way of its own."""
        plain = [self.token[piece,] for piece in ids]
        end = plain[-1:] if plain[-1:] == [self.codec.end_id] else []
        text = self.codec.text(plain[: len(plain) - len(end)])
        own = [*encode_answers(self.codec.tokenizer, self.codec.chat, [text])[0], *end]
        return own if [piece for token in own for piece in self.pieces[token]] == list(ids) else plain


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
            examples.append(TaughtExample(label.prompt, label.answer, [{(own,): 1.0} for own in label.answer], weight))
            continue
        targets = [{own: chance / (1 + weight) for own, chance in target.items()} for target in taught[place].targets]
        for target, token in zip(targets, label.answer, strict=True):
            target[token,] += weight / (1 + weight)
        examples[place] = TaughtExample(label.prompt, label.answer, targets, 1 + weight)
    return examples


def divergences(model: PreTrainedModel, row: Row, first_pieces: Mapping[int, int] | None = None) -> torch.Tensor:
    """Terms whose sum is the divergence from the baseline, in nats, with each set of tokens as one outcome.

    With `first_pieces`, there is one more term for each place: see `_intrusions`.
    """
    examples = cast(Sequence[TaughtExample], row.examples)
    targets = [target for example in examples for target in example.targets]
    sets = [(place, tokens, chance) for place, target in enumerate(targets) for tokens, chance in target.items()]
    members = [(number, place, token) for number, (place, tokens, _) in enumerate(sets) for token in tokens]
    numbers, places, tokens = torch.tensor(members, device=model.device).T
    logs = (logits := answer_logits(model, row)).log_softmax(-1, dtype=torch.float32)
    listed = logs[places, tokens].double().exp()
    given = listed.new_zeros(len(sets)).index_add(0, numbers, listed)
    wanted = listed.new_tensor([chance for _, _, chance in sets])
    # All that is not listed at a place is one more outcome.
    given_rest = 1 - listed.new_zeros(len(targets)).index_add(0, places, listed)
    wanted_rest = listed.new_tensor([1 - sum(target.values()) for target in targets])
    given = torch.cat((given.clamp(min=1e-300), given_rest.clamp(min=MIN_CHANCE)))
    wanted = torch.cat((wanted, wanted_rest.clamp(min=0)))
    weights = [example.weight for example in examples for _ in example.targets]
    scales = listed.new_tensor([weights[place] for place, _, _ in sets] + weights)
    terms = (scales * (torch.xlogy(wanted, wanted) - wanted * given.log())).float()
    return torch.cat((terms, _intrusions(logits, places, tokens, first_pieces))) if first_pieces else terms


def _intrusions(
    logits: torch.Tensor, places: torch.Tensor, tokens: torch.Tensor, first_pieces: Mapping[int, int]
) -> torch.Tensor:
    """Wherever the baseline gives a new token no chance, it should stand below its own first piece.

    The divergence alone teaches that only where the piece is likely. A name that the logs lack may need the piece
    elsewhere, and would get the whole token, with the quotes and braces in it.
    """
    new, firsts = torch.tensor([*first_pieces.items()], device=logits.device).T
    listed = torch.zeros_like(logits, dtype=torch.bool).index_put(
        (places, tokens), places.new_ones((), dtype=torch.bool)
    )
    leads = (logits[:, new] - logits[:, firsts].detach()).float()
    return torch.nn.functional.softplus(leads).masked_fill(listed[:, new], 0).mean(1)


def distill(
    model: PreTrainedModel,
    translator: Translator,
    answers: Sequence[Answer],
    labelled: Sequence[Example],
    shared: Finetune,
    options: Distill,
    checkpoint: Checkpoint | None = None,
) -> Iterator[float]:
    """The other rows stay as they are, so a word that the logs lack is read and written as before."""
    own = options.model_dump(include={"epochs", "batch_size", "learning_rate", "new_row_rate"})
    recipe = shared.model_copy(update=own | {"embedding_rate": 0.0, "row_warmup": 0})
    examples = with_labels(taught_examples(translator, answers, options.prefill_share), labelled, options.label_weight)
    losses = partial(divergences, first_pieces=translator.first_pieces)
    return train(model, examples, translator.contested, recipe, checkpoint, "distilling", losses)
