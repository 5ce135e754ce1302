"""Pack several examples into one row that computes what their prompts begin alike with only once.

Requests to one task mostly begin with the same system prompt. In a packed row it stands once, and the
mask lets each example see that prefix and itself, so the logits are those of the examples run apart.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import torch

Tensors = TypeVar("Tensors", bound=tuple[Any, ...])


@dataclass(frozen=True)
class Example:
    prompt: Sequence[int]
    answer: Sequence[int]  # ends with the end token


class PackedBatch(NamedTuple):
    input_ids: torch.Tensor
    position_ids: torch.Tensor
    attention_mask: torch.Tensor | None  # None: one example, under the model's own causal mask
    label_positions: torch.Tensor  # the positions whose next token is part of an answer
    labels: torch.Tensor
    answer_lengths: list[int]


def to_device(tensors: Tensors, device: torch.device) -> Tensors:
    """A named tuple of tensors, and of such tuples, without waiting for the copy."""

    def moved(value: Any) -> Any:
        if isinstance(value, tuple):
            return to_device(value, device)
        return value.to(device, non_blocking=True) if isinstance(value, torch.Tensor) else value

    return type(tensors)(*map(moved, tensors))


def pack(examples: Sequence[Example], max_tokens: int) -> Iterator[PackedBatch]:
    for indices in microbatches(examples, max_tokens):
        yield pack_one([examples[index] for index in indices])


def microbatches(examples: Sequence[Example], max_tokens: int) -> Iterator[range]:
    """The indices of the examples that fit one row, in order. A longer example gets a row to itself."""
    packer = _Packer()
    start = 0
    for index, example in enumerate(examples):
        added_tokens = len(example.prompt) + len(example.answer) - 1 - len(packer.shared_with(example))
        if packer.examples and len(packer.ids) + added_tokens > max_tokens:
            yield range(start, index)
            packer = _Packer()
            start = index
        packer.add(example)
    if packer.examples:
        yield range(start, len(examples))


class Share(NamedTuple):
    """One pass of one process."""

    weight: float  # of its summed loss; 0 if the process has no work, and only joins in
    indices: Sequence[int]


def share_out(batch: Sequence[Example], max_tokens: int, process: int, processes: int, *, in_step: bool) -> list[Share]:
    """Every process needs a pass, to share its gradients. With `in_step`, as for sharded layers, all need as many."""

    def passes_of(rank: int) -> list[Sequence[int]]:
        indices = range(rank, len(batch), processes)
        return [indices[part.start : part.stop] for part in microbatches(batch[rank::processes], max_tokens)]

    shares = [Share(1 / len(batch), indices) for indices in passes_of(process)]
    needed = max(len(passes_of(rank)) for rank in range(processes)) if in_step else 1
    return shares + [Share(0.0, [0])] * (needed - len(shares))


def pack_one(examples: Sequence[Example]) -> PackedBatch:
    packer = _Packer()
    for example in examples:
        packer.add(example)
    return packer.batch()


class _Packer:
    def __init__(self) -> None:
        self.examples: list[Example] = []
        self.ids: list[int] = []
        self.paths: list[list[int]] = []  # the positions of each example's tokens in the row
        self.prompt_positions: dict[tuple[int, int], int] = {}  # by the position before, and the token

    def shared_with(self, example: Example) -> list[int]:
        """The positions that hold the start of its prompt already. The last token always gets one of its own."""
        path = [-1]
        for token in example.prompt[:-1]:
            if (path[-1], token) not in self.prompt_positions:
                break
            path.append(self.prompt_positions[path[-1], token])
        return path[1:]

    def add(self, example: Example) -> None:
        path = self.shared_with(example)
        for token in [*example.prompt, *example.answer[:-1]][len(path) :]:
            if len(path) < len(example.prompt) - 1:
                self.prompt_positions[path[-1] if path else -1, token] = len(self.ids)
            path.append(len(self.ids))
            self.ids.append(token)
        self.examples.append(example)
        self.paths.append(path)

    def batch(self) -> PackedBatch:
        length = len(self.ids)
        position_ids = torch.arange(length)
        attention_mask = None
        if len(self.paths) > 1:
            visible = torch.zeros(length, length, dtype=torch.bool)
            for path in map(torch.tensor, self.paths):
                position_ids[path] = torch.arange(len(path))
                visible[path[:, None], path] = True
            attention_mask = visible.tril()[None, None]
        answer_paths = [path[-len(example.answer) :] for path, example in zip(self.paths, self.examples, strict=True)]
        return PackedBatch(
            input_ids=torch.tensor([self.ids]),
            position_ids=position_ids[None],
            attention_mask=attention_mask,
            label_positions=torch.tensor([position for path in answer_paths for position in path]),
            labels=torch.tensor([token for example in self.examples for token in example.answer]),
            answer_lengths=[len(example.answer) for example in self.examples],
        )
