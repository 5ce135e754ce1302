"""The decoding loop. Plain decoding is the same loop, on trees of one node."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import torch

from vocabx.common.errors import VocabxError
from vocabx.model.decoder import Decoder
from vocabx.model.sampling import draw
from vocabx.research.ubtree.drafter import Drafter, Drafting
from vocabx.research.ubtree.tree import Tree


class Round(NamedTuple):
    tokens: list[int]
    nodes: list[int]  # where in the tree each was chosen


@torch.inference_mode()
def decode(
    target: Decoder,
    prompt: Sequence[int],
    max_tokens: int,
    drafter: Drafter | None = None,
    temperature: float = 0.0,
    seed: int = 0,
) -> Iterator[Round]:
    """What each pass of the target writes, starting with the one that reads the prompt. The end token is included."""
    if (room := target.config.max_position_embeddings - len(prompt)) < 1:
        raise VocabxError(
            f"the prompt takes {len(prompt):,} tokens, and the model has {len(prompt) + room:,} positions; shorten it"
        )
    limit, generator = len(prompt) + min(max_tokens, room), torch.Generator(target.device).manual_seed(seed)

    def chooser(final: torch.Tensor) -> Callable[[int], int]:
        logits = target.logits(final)
        return lambda node: int(draw(logits[node], temperature, generator))

    taps = drafter.proposer.taps if drafter else ()
    cache = target.new_cache(limit + (drafter.shape.nodes if drafter else 0))
    drafting = drafter and Drafting(drafter, target, prompt, limit)
    final, tapped = target.read(prompt, cache, taps=taps)
    cache.keep(range(len(prompt)))
    written = [*prompt, chooser(final[-1:])(0)]
    yield Round(written[-1:], [0])
    while len(written) < limit and written[-1] not in target.end_ids:
        depth = limit - len(written) - 1  # the walk writes one token beyond its last node
        tree = drafting.draft(tapped, written, depth) if drafting else Tree([(written[-1],)])
        final, tapped = target.read(tree.tokens, cache, tree.ancestors(), taps)
        nodes, tokens = [], []
        for node, token in tree.walk(chooser(final)):
            nodes.append(node)
            tokens.append(token)
            if token in target.end_ids:
                break
        cache.keep(nodes)
        tapped = tapped[nodes]
        written += tokens
        yield Round(tokens, nodes)
