"""Pack several examples into one row that computes their common opening once.

Requests to one task mostly begin with the same system prompt. In a packed row it stands once, and the
mask lets each example see that opening and itself, so the logits are those of the examples run apart.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch

OPENING = -1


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


def common_opening(prompts: Sequence[Sequence[int]]) -> int:
    """How many first tokens all prompts share, leaving each at least one of its own."""
    limit = min(map(len, prompts)) - 1
    for length, column in enumerate(zip(*prompts, strict=False)):
        if length == limit or len(set(column)) > 1:
            return length
    return 0


def pack(examples: Sequence[Example], row_tokens: int) -> Iterator[Row]:
    """Rows of at most `row_tokens`; a longer example gets a row to itself."""
    if not examples:
        return
    shared = common_opening([example.prompt for example in examples])
    group: list[Example] = []
    used = shared
    for example in examples:
        own = len(example.prompt) + len(example.answer) - 1 - shared
        if group and used + own > row_tokens:
            yield _row(group, shared)
            group, used = [], shared
        group.append(example)
        used += own
    yield _row(group, shared)


def _row(examples: Sequence[Example], shared: int) -> Row:
    ids = list(examples[0].prompt[:shared])
    positions = list(range(shared))
    owners = [OPENING] * shared
    predicting: list[int] = []
    targets: list[int] = []
    for number, example in enumerate(examples):
        own = [*example.prompt[shared:], *example.answer[:-1]]
        ids += own
        positions += range(shared, shared + len(own))
        owners += [number] * len(own)
        predicting += range(len(ids) - len(example.answer), len(ids))
        targets += example.answer
    visible = None
    if len(examples) > 1:
        owner = torch.tensor(owners)
        visible = ((owner[:, None] == owner) | (owner == OPENING)).tril()[None, None]
    return Row(torch.tensor([ids]), torch.tensor([positions]), visible, torch.tensor(predicting), torch.tensor(targets))
