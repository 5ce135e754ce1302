"""Grow a tree of continuations from the scores of pairs of tokens, and walk it."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch

# The probability that the answer goes on as the prompt does, by the number of tokens in common. Longest first.
COPY_PROBS = {2: 0.6, 1: 0.3}
Tokens = tuple[int, ...]
# From a depth (0 follows the root) and the token before, to the most probable tokens and their probabilities.
NextTokens = Callable[[int, int], Mapping[int, float]]


class TreeShape(NamedTuple):
    nodes: int  # the root included
    width: int  # most nodes at one depth


class _Node(NamedTuple):
    prob: float
    path: Tokens


@dataclass(frozen=True)
class Tree:
    """Each node as its tokens from the root, which is first. The likelier come earlier, so parents precede children."""

    paths: Sequence[Tokens]

    @property
    def tokens(self) -> list[int]:
        return [path[-1] for path in self.paths]

    def attention_mask(self) -> torch.Tensor:
        """Each node sees its ancestors and itself."""
        rows: dict[Tokens, list[bool]] = {(): [False] * len(self.paths)}
        for node, path in enumerate(self.paths):
            rows[path] = rows[path[:-1]].copy()
            rows[path][node] = True
        return torch.tensor([rows[path] for path in self.paths])

    def walk(self, choose: Callable[[int], int]) -> Iterator[tuple[int, int]]:
        """Each node that the target passes, and the token that it chooses there, up to a choice that is no child.

        The tree never sways a choice, so the tokens are exactly the target's own, greedy or sampled.
        """
        node_at = {path: node for node, path in enumerate(self.paths)}
        path = self.paths[0]
        while path in node_at:
            token = choose(node_at[path])
            yield node_at[path], token
            path += (token,)


def prompt_continuations(prompt: Sequence[int]) -> dict[Tokens, int]:
    """The token that last followed each short n-gram."""
    return {
        tuple(prompt[end - length : end]): prompt[end] for length in COPY_PROBS for end in range(length, len(prompt))
    }


def grow(
    recent: Tokens,
    next_tokens: NextTokens,
    max_depth: int,
    shape: TreeShape,
    eos_token_ids: Collection[int],
    continuations: Mapping[Tokens, int],
) -> Tree:
    """The most probable nodes below the last of the `recent` tokens. Nothing follows an end token."""
    root = _Node(1.0, recent[-1:])
    best = [root]
    frontier = [root]
    for depth in range(max_depth):
        # No child is likelier than its parent, so the best nodes are closed under ancestors, and a floor is safe.
        min_prob = best[-1].prob if len(best) == shape.nodes else -math.inf
        children = []
        for parent in frontier:
            if parent.prob <= min_prob or parent.path[-1] in eos_token_ids:
                continue
            probs = _with_lookup(next_tokens(depth, parent.path[-1]), recent[:-1] + parent.path, continuations)
            children += [_Node(parent.prob * prob, (*parent.path, token)) for token, prob in probs.items()]
        frontier = _most_probable(children, shape.width)
        best = _most_probable(best + frontier, shape.nodes)
    return Tree([node.path for node in best])


def _most_probable(nodes: list[_Node], count: int) -> list[_Node]:
    return sorted(nodes, key=lambda node: -node.prob)[:count]  # stable, so a parent wins a tie


def _with_lookup(
    probs: Mapping[int, float], history: Tokens, continuations: Mapping[Tokens, int]
) -> Mapping[int, float]:
    """The token that followed the end of `history` in the prompt gains probability, even if it was no candidate."""
    for length, copy_prob in COPY_PROBS.items():
        token = continuations.get(history[-length:])
        if token is not None:
            return {**probs, token: 1 - (1 - copy_prob) * (1 - probs.get(token, 0.0))}
    return probs
