"""The decoding loop. Without a drafter it runs on trees of one node, so that timings differ by the drafter alone."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch

from vocabx.model.decoder import Decoder
from vocabx.model.sampling import draw
from vocabx.research.ubtree.drafter import Drafter, DraftSession
from vocabx.research.ubtree.tree import Tree
from vocabx.serving.streaming import tokens_that_fit


class Round(NamedTuple):
    """What one forward pass of the target writes."""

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
    """The rounds of one answer, starting with the pass that reads the prompt. The end token is included."""
    max_length = len(prompt) + tokens_that_fit(target, prompt, max_tokens)
    generator = torch.Generator(target.device).manual_seed(seed)
    tapped_layers = drafter.proposer.tapped_layers if drafter else ()
    cache = target.new_cache(max_length + (drafter.shape.nodes if drafter else 0))
    session = DraftSession(drafter, target, prompt, max_length) if drafter else None

    prefill = target.read(prompt, cache, taps=tapped_layers)
    cache.keep(range(len(prompt)))
    features = prefill.tapped
    first_token = int(draw(target.logits(prefill.final[-1:])[0], temperature, generator))
    ids = [*prompt, first_token]
    yield Round([first_token], [0])

    while len(ids) < max_length and ids[-1] not in target.eos_token_ids:
        max_depth = max_length - len(ids) - 1  # the walk writes one token beyond its last node
        tree = session.draft(features, ids, max_depth) if session else Tree([(ids[-1],)])
        output = target.read(tree.tokens, cache, tree.attention_mask(), tapped_layers)
        accepted = _verify(target, tree, target.logits(output.final), temperature, generator)
        cache.keep(accepted.nodes)
        features = output.tapped[accepted.nodes]
        ids += accepted.tokens
        yield accepted


def _verify(target: Decoder, tree: Tree, logits: torch.Tensor, temperature: float, generator: torch.Generator) -> Round:
    def choose(node: int) -> int:
        return int(draw(logits[node], temperature, generator))

    accepted = Round([], [])
    for node, token in tree.walk(choose):
        accepted.tokens.append(token)
        accepted.nodes.append(node)
        if token in target.eos_token_ids:
            break
    return accepted
