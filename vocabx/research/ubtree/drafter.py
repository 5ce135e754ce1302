"""A proposer and a selector at work on one request."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from vocabx.model.cache import Cache
from vocabx.model.decoder import Decoder
from vocabx.research.ubtree.proposer import KeysValues, Proposer
from vocabx.research.ubtree.selector import Selector
from vocabx.research.ubtree.tree import NextTokens, Tree, TreeShape, grow, prompt_continuations

UNPAIRED = -1  # the row of scores that does not depend on the token before


@dataclass(frozen=True)
class Drafter:
    proposer: Proposer
    selector: Selector | None  # None: the proposer's scores alone
    shortlist: torch.Tensor  # the tokens that it may draft, besides those of the prompt
    candidates: int  # at each depth
    shape: TreeShape
    lookup: bool  # whether continuations from the prompt join the tree


class DraftSession:
    def __init__(self, drafter: Drafter, target: Decoder, prompt: Sequence[int], max_length: int) -> None:
        self.drafter = drafter
        self.target = target
        self.cache = Cache(drafter.proposer.config, max_length, drafter.proposer.norm.weight)
        self.draftable_ids = torch.cat((drafter.shortlist, drafter.shortlist.new_tensor(prompt))).unique()
        self.head_rows = target.rows[self.draftable_ids].float()
        self.continuations = prompt_continuations(prompt) if drafter.lookup else {}

    def draft(self, features: torch.Tensor, ids: Sequence[int], max_depth: int) -> Tree:
        """The tree below the last of `ids`. `features` are the target's, at the positions kept since the last call."""
        context = self._extend_context(features)
        root = self.draftable_ids.new_tensor([ids[-1]])
        root_position = self.draftable_ids.new_tensor([self.cache.length])
        [states] = self.drafter.proposer(self.target, root, root_position, context)
        next_tokens = self._next_tokens(states, ids[-1])
        depth = min(max_depth, len(states))
        return grow(
            tuple(ids[-2:]), next_tokens, depth, self.drafter.shape, self.target.eos_token_ids, self.continuations
        )

    def _extend_context(self, features: torch.Tensor) -> list[KeysValues]:
        positions = torch.arange(self.cache.length, self.cache.length + len(features), device=features.device)
        new_entries = self.drafter.proposer.context(features, positions)
        context = [KeysValues(*self.cache.update(*entries, layer)) for layer, entries in enumerate(new_entries)]
        self.cache.keep(range(len(features)))
        return context

    def _next_tokens(self, states: torch.Tensor, root: int) -> NextTokens:
        """All pairs are scored at once. After a token that was no candidate, the proposer's own scores stand."""
        num_candidates = min(self.drafter.candidates, len(self.draftable_ids))
        logits, indices = (self.head_rows @ states.T).T.topk(num_candidates)
        candidates = self.draftable_ids[indices]  # (depth, candidate)
        scores = logits[:, None]  # (depth, previous token, candidate)
        row_after: list[dict[int, int]] = [{} for _ in states]  # at each depth, the row for each previous token
        if self.drafter.selector:
            with_root = torch.cat((torch.full_like(candidates[:1], root), candidates))
            scores = torch.cat((self._pair_scores(self.drafter.selector, states, logits, with_root), scores), dim=1)
            row_after = [{token: row for row, token in enumerate(tokens)} for tokens in with_root[:-1].tolist()]

        top_probs, top_indices = scores.softmax(-1).topk(min(self.drafter.shape.width, num_candidates))
        top_ids = candidates[:, None].expand_as(scores).gather(2, top_indices).cpu()
        top_probs = top_probs.cpu()

        def next_tokens(depth: int, previous: int) -> dict[int, float]:
            row = row_after[depth].get(previous, UNPAIRED)
            return dict(zip(top_ids[depth, row].tolist(), top_probs[depth, row].tolist(), strict=True))

        return next_tokens

    def _pair_scores(
        self, selector: Selector, states: torch.Tensor, logits: torch.Tensor, with_root: torch.Tensor
    ) -> torch.Tensor:
        """`with_root` holds the root, and then each depth's candidates. A token that recurs is embedded once."""
        distinct_ids, indices = with_root.unique(return_inverse=True)
        embeddings = self.target.embed(distinct_ids).float()
        previous = selector.phi(embeddings)[indices[:-1]]
        candidates = selector.psi(embeddings)[indices[1:]]
        return torch.as_tensor(selector(states, logits, previous, candidates))
