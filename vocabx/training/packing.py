"""Pack several examples into one row that computes what their prompts begin alike with only once.

Requests to one task mostly begin with the same system prompt. In a packed row it stands once, and the
mask lets each example see that opening and itself, so the logits are those of the examples run apart.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch


@dataclass(frozen=True)
class Example:
    prompt: Sequence[int]
    answer: Sequence[int]  # ends with the end token


@dataclass(frozen=True)
class Row:
    ids: torch.Tensor
    positions: torch.Tensor
    visible: torch.Tensor | None  # None: one example, under the model's own causal mask
    predicting: torch.Tensor  # the places whose next token is part of an answer
    targets: torch.Tensor
    examples: Sequence[Example]


def pack(examples: Sequence[Example], row_tokens: int) -> Iterator[Row]:
    """Rows of at most `row_tokens`; a longer example gets a row to itself."""
    packer = _Packer()
    for example in examples:
        own = len(example.prompt) + len(example.answer) - 1 - len(packer.shared_with(example))
        if packer.examples and len(packer.ids) + own > row_tokens:
            yield packer.row()
            packer = _Packer()
        packer.add(example)
    if packer.examples:
        yield packer.row()


class _Packer:
    def __init__(self) -> None:
        self.examples: list[Example] = []
        self.ids: list[int] = []
        self.paths: list[list[int]] = []  # the places of each example's tokens
        self.places: dict[tuple[int, int], int] = {}  # of a prompt's token, by the place before it and its id

    def shared_with(self, example: Example) -> list[int]:
        """The places that hold the start of its prompt already. The last token always gets one of its own."""
        path = [-1]
        for token in example.prompt[:-1]:
            if (path[-1], token) not in self.places:
                break
            path.append(self.places[path[-1], token])
        return path[1:]

    def add(self, example: Example) -> None:
        path = self.shared_with(example)
        for token in [*example.prompt, *example.answer[:-1]][len(path) :]:
            if len(path) < len(example.prompt) - 1:
                self.places[path[-1] if path else -1, token] = len(self.ids)
            path.append(len(self.ids))
            self.ids.append(token)
        self.examples.append(example)
        self.paths.append(path)

    def row(self) -> Row:
        size, several = len(self.ids), len(self.paths) > 1
        positions, visible = torch.arange(size), torch.zeros((size, size) if several else 0, dtype=torch.bool)
        for path in map(torch.tensor, self.paths) if several else ():
            positions[path], visible[path[:, None], path] = torch.arange(len(path)), True
        pairs = zip(self.paths, self.examples, strict=True)
        predicting = torch.tensor([place for path, own in pairs for place in path[-len(own.answer) :]])
        targets = torch.tensor([token for own in self.examples for token in own.answer])
        mask = visible.tril()[None, None] if several else None
        return Row(torch.tensor([self.ids]), positions[None], mask, predicting, targets, self.examples)
