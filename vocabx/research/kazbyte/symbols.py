"""Conversations as bytes, in padded batches. A symbol is a byte, START or END."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch.nn.utils.rnn import pad_sequence

from vocabx.corpus.conversation import Conversation

START = 256
END = 257
NUM_SYMBOLS = 258
IGNORE_INDEX = -100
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
    def num_symbols(self) -> int:
        """START and its bytes."""
        return 1 + len(self.prompt) + len(self.answer)


class Batch(NamedTuple):
    """One row for each text, padded at its end."""

    texts: Sequence[Text]
    symbols: torch.Tensor
    labels: torch.Tensor  # the symbol after each position, if that is the answer's or its END
    mask: torch.Tensor  # False at padding

    @classmethod
    def of(cls, texts: Sequence[Text], device: torch.device) -> "Batch":
        symbols = padded([[START, *text.whole] for text in texts], END, device)
        labels = [[IGNORE_INDEX] * len(text.prompt) + [*text.answer, END] for text in texts]
        return cls(texts, symbols, padded(labels, IGNORE_INDEX, device), symbols != END)


def padded(rows: Sequence[Sequence[int]], padding_value: int, device: torch.device) -> torch.Tensor:
    return pad_sequence([torch.tensor(row) for row in rows], batch_first=True, padding_value=padding_value).to(device)


def group_by_length(texts: Sequence[Text], batch_bytes: int) -> list[list[int]]:
    """The indices of texts of like length, as many together as fit `batch_bytes` once padded."""
    groups: list[list[int]] = []
    for index in sorted(range(len(texts)), key=lambda index: texts[index].num_symbols):
        if not groups or (len(groups[-1]) + 1) * texts[index].num_symbols > batch_bytes:
            groups.append([])
        groups[-1].append(index)
    return groups


def batches_of(texts: Sequence[Text], batch_bytes: int, device: torch.device) -> Iterator[Batch]:
    for group in group_by_length(texts, batch_bytes):
        yield Batch.of([texts[index] for index in group], device)
