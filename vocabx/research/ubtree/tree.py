"""Grow a tree of continuations from the scores of pairs of tokens, and walk it."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch

# How likely the answer is to go on as the prompt does, after one token in common and after two.
COPY_CHANCES = {1: 0.3, 2: 0.6}
Tokens = tuple[int, ...]
# The likeliest tokens at a depth (0 follows the root) after a given token, each with its chance.
Followers = Callable[[int, int], Mapping[int, float]]


class Shape(NamedTuple):
    nodes: int  # the root included
    width: int  # most nodes at one depth


@dataclass(frozen=True)
class Tree:
    """Each node as its tokens from the root, which is first. The likelier come earlier, so parents precede children."""

    paths: Sequence[Tokens]

    @property
    def tokens(self) -> list[int]:
        return [path[-1] for path in self.paths]

    def ancestors(self) -> torch.Tensor:
        """Which nodes each one follows, itself included."""
        rows: dict[Tokens, list[bool]] = {(): [False] * len(self.paths)}
        for node, path in enumerate(self.paths):
            rows[path] = rows[path[:-1]].copy()
            rows[path][node] = True
        return torch.tensor([rows[path] for path in self.paths])

    def walk(self, choose: Callable[[int], int]) -> Iterator[tuple[int, int]]:
        """Each node that the target passes, and what it chooses there. The walk ends at a choice that is no child.

        The tree never sways a choice, so the tokens are exactly the target's own, greedy or sampled.
        """
        nodes, path = {path: node for node, path in enumerate(self.paths)}, self.paths[0]
        while path in nodes:
            yield nodes[path], (token := choose(nodes[path]))
            path += (token,)


def copies_in(prompt: Sequence[int]) -> dict[Tokens, int]:
    """What last followed each short run of tokens."""
    return {tuple(prompt[end - n : end]): prompt[end] for n in COPY_CHANCES for end in range(n, len(prompt))}


def grow(
    recent: Tokens,
    followers: Followers,
    depth: int,
    shape: Shape,
    end_ids: Collection[int],
    copies: Mapping[Tokens, int],
) -> Tree:
    """The likeliest nodes up to `depth` below the last of the `recent` tokens. Nothing follows an end token."""
    best = level = [(1.0, recent[-1:])]
    for number in range(depth):
        # No child is likelier than its parent, so the best nodes are closed under ancestors, and a floor is safe.
        floor = best[-1][0] if len(best) == shape.nodes else -math.inf
        children = [
            (chance * own, (*path, token))
            for chance, path in level
            if chance > floor and path[-1] not in end_ids
            for token, own in _with_copy(followers(number, path[-1]), recent[:-1] + path, copies).items()
        ]
        level = _likeliest(children, shape.width)
        best = _likeliest(best + level, shape.nodes)
    return Tree([path for _, path in best])


def _likeliest(nodes: list[tuple[float, Tokens]], count: int) -> list[tuple[float, Tokens]]:
    return sorted(nodes, key=lambda node: -node[0])[:count]  # stable, so a parent wins a tie


def _with_copy(chances: Mapping[int, float], before: Tokens, copies: Mapping[Tokens, int]) -> Mapping[int, float]:
    for length, chance in reversed(COPY_CHANCES.items()):
        if (token := copies.get(before[-length:])) is not None:
            return {**chances, token: 1 - (1 - chance) * (1 - chances.get(token, 0.0))}
    return chances
