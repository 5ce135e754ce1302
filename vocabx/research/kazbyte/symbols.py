"""Conversations as bytes, in padded batches, in the order that training takes them."""

import math
import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch.nn.utils.rnn import pad_sequence

from vocabx.config.sections.research import Bytes
from vocabx.corpus.conversation import Conversation

START, END = 256, 257
SYMBOLS = 258
NO_LABEL = -100
AFTER_TURN = "\n\n"


class Text(NamedTuple):
    prompt: bytes  # read, but not scored
    answer: bytes

    @classmethod
    def of(cls, conversation: Conversation) -> "Text":
        prompt = "".join(turn.tools + turn.content + turn.calls + AFTER_TURN for turn in conversation.context)
        return cls(prompt.encode(), conversation.answer.encode())

    @property
    def whole(self) -> bytes:
        return self.prompt + self.answer

    @property
    def places(self) -> int:
        """START and its bytes."""
        return 1 + len(self.prompt) + len(self.answer)


class Batch(NamedTuple):
    """One row for each text, padded at its end."""

    texts: Sequence[Text]
    symbols: torch.Tensor
    labels: torch.Tensor  # the symbol after each place, if that is the answer's or its END
    real: torch.Tensor  # the places that are not padding

    @classmethod
    def of(cls, texts: Sequence[Text], device: torch.device) -> "Batch":
        symbols = padded([[START, *text.whole] for text in texts], END, device)
        labels = padded([[NO_LABEL] * len(text.prompt) + [*text.answer, END] for text in texts], NO_LABEL, device)
        return cls(texts, symbols, labels, symbols != END)


def padded(rows: Sequence[Sequence[int]], filler: int, device: torch.device) -> torch.Tensor:
    return pad_sequence([torch.tensor(row) for row in rows], batch_first=True, padding_value=filler).to(device)


def grouped(texts: Sequence[Text], batch_bytes: int) -> list[list[int]]:
    """The numbers of texts of like length, as many together as fit `batch_bytes` once padded."""
    groups: list[list[int]] = []
    for number in sorted(range(len(texts)), key=lambda number: texts[number].places):
        if not groups or (len(groups[-1]) + 1) * texts[number].places > batch_bytes:
            groups.append([])
        groups[-1].append(number)
    return groups


def shuffled(texts: Sequence[Text], batch_bytes: int, seed: str) -> Iterator[list[Text]]:
    """Epoch after epoch, without end."""
    shuffler = random.Random(seed)
    while texts:
        texts = shuffler.sample(texts, len(texts))
        groups = grouped(texts, batch_bytes)
        yield from ([texts[number] for number in group] for group in shuffler.sample(groups, len(groups)))


class Step(NamedTuple):
    texts: Sequence[Text]
    known: bool  # whether they are in the language that the base knows


def plan(new: Sequence[Text], known: Sequence[Text], share: float, steps: int, options: Bytes, name: str) -> list[Step]:
    """`share` of the steps, spread evenly, are on the `new` texts. They stop at `max_epochs` of the main corpus."""
    epoch = len(grouped(new if share else known, options.batch_bytes)) / (share or 1)
    steps = min(steps, math.ceil(options.max_epochs * epoch))
    streams = [shuffled(texts, options.batch_bytes, f"{options.seed} {name}") for texts in (new, known)]
    turns = (math.ceil((step + 1) * share) == math.ceil(step * share) for step in range(steps))
    return [Step(next(streams[is_known]), is_known) for is_known in turns]
