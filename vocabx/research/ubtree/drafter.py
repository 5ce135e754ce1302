"""A proposer and a selector at work on one request."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from vocabx.model.cache import Cache
from vocabx.model.decoder import Decoder
from vocabx.research.ubtree.proposer import Proposer
from vocabx.research.ubtree.selector import Selector
from vocabx.research.ubtree.tree import Followers, Shape, Tree, copies_in, grow


@dataclass(frozen=True)
class Drafter:
    proposer: Proposer
    selector: Selector | None  # None: the proposer's scores alone
    shortlist: torch.Tensor  # the tokens that it may draft, besides those of the prompt
    candidates: int  # at each depth
    shape: Shape
    lookup: bool  # whether continuations from the prompt join the tree


class Drafting:
    def __init__(self, drafter: Drafter, target: Decoder, prompt: Sequence[int], capacity: int) -> None:
        self.drafter, self.target = drafter, target
        self.cache = Cache(drafter.proposer.config, capacity, drafter.proposer.norm.weight)
        self.ids = torch.cat((drafter.shortlist, drafter.shortlist.new_tensor(prompt))).unique()
        self.rows = target.rows[self.ids].float()
        self.copies = copies_in(prompt) if drafter.lookup else {}

    def draft(self, tapped: torch.Tensor, written: Sequence[int], depth: int) -> Tree:
        """The tree below the last `written` token. `tapped` is for the places kept since the last call."""
        proposer, cache = self.drafter.proposer, self.cache
        positions = torch.arange(cache.length, cache.length + len(tapped), device=tapped.device)
        context = [cache.update(*entries, layer) for layer, entries in enumerate(proposer.context(tapped, positions))]
        cache.keep(range(len(tapped)))
        [states] = proposer(self.target, self.ids.new_tensor(written[-1:]), positions[-1:] + 1, context)
        followers, depth = self._followers(states, written[-1]), min(depth, len(states))
        return grow(tuple(written[-2:]), followers, depth, self.drafter.shape, self.target.end_ids, self.copies)

    def _followers(self, states: torch.Tensor, root: int) -> Followers:
        """All pairs are scored at once. After a token that was no candidate, the proposer's own scores stand."""
        logits, slots = (self.rows @ states.T).T.topk(min(self.drafter.candidates, len(self.ids)))
        ids, scores, before = self.ids[slots], logits[:, None], [dict[int, int]()] * len(states)
        if selector := self.drafter.selector:
            tokens, places = torch.cat((torch.full_like(ids[:1], root), ids)).unique(return_inverse=True)
            embedded = self.target.embed(tokens).float()
            pairs = selector(states, logits, selector.phi(embedded)[places[:-1]], selector.psi(embedded)[places[1:]])
            scores = torch.cat((pairs, scores), dim=1)
            before = [{token: slot for slot, token in enumerate(own)} for own in tokens[places[:-1]].tolist()]
        chances, slots = scores.softmax(-1).topk(min(self.drafter.shape.width, ids.shape[1]))
        after, chances = ids[:, None].expand_as(scores).gather(2, slots).cpu(), chances.cpu()

        def followers(depth: int, token: int) -> dict[int, float]:
            place = depth, before[depth].get(token, -1)
            return dict(zip(after[place].tolist(), chances[place].tolist(), strict=True))

        return followers
