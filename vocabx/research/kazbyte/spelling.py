"""Let the body read and write with its own token rows, so that what it knows passes through bytes from the first step.

Two projections that start at random carry nothing of that until they have trained for very long. So a patch ends at
the space or mark after a word, and the body reads that word as its tokens' rows. Its probabilities for the next token
are spelled out as a prior over the next byte: each byte gets those of the tokens that go on with it.

That costs one pass of the head for each patch and, in training, about 30 bytes for each patch and vocabulary entry.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np
import torch
from torch.nn.functional import embedding_bag, pad

from vocabx.common.arrays import Longs
from vocabx.research.kazbyte.base_tokens import BaseTokens
from vocabx.research.kazbyte.symbols import START

CONTINUATION_BYTES = range(0x80, 0xC0)  # of UTF-8
DECAY = 0.5  # of a token's weight in its patch's row, with each token that follows it
TOKEN_COMPLETE = START  # where a prior holds the probability that the token is complete; START itself never comes
MIN_PROB = 1e-12
CACHED_PREFIXES = 2**15
MAX_PREFIX_BYTES = 256  # no token is so long


class Speller:
    def __init__(self, base_tokens: BaseTokens) -> None:
        self.base_tokens = base_tokens
        self.sorted_tokens = sorted(base_tokens.ids)  # so those with a prefix in common are one range
        self.sorted_ids = torch.tensor([base_tokens.ids[token] for token in self.sorted_tokens])
        self._boundaries = lru_cache(CACHED_PREFIXES)(self._find_boundaries)

    def rows(self, embedding: torch.nn.Module, spans: Sequence[bytes]) -> torch.Tensor:
        """For each span, a weighted mean of its tokens' rows in which the last counts most."""
        ids: list[int] = []
        weights: list[float] = []
        offsets = []
        for span in spans:
            span_ids = self.base_tokens.greedy_ids(span)
            offsets.append(len(ids))
            ids += span_ids
            length = len(span_ids)
            weights += [DECAY**back * (1 - DECAY) / (1 - DECAY**length) for back in reversed(range(length))]
        device = next(embedding.parameters()).device
        rows = embedding(torch.tensor(ids, device=device)).detach()
        means = embedding_bag(
            torch.arange(len(rows), device=device),
            rows.float(),
            torch.tensor(offsets, device=device),
            mode="sum",
            per_sample_weights=torch.tensor(weights, device=device),
        )
        return means.to(rows.dtype)

    def cumulative_probs(self, logits: torch.Tensor) -> torch.Tensor:
        """Over the sorted tokens, starting at 0."""
        probs = logits.softmax(-1, dtype=torch.float32).index_select(1, self.sorted_ids.to(logits.device))
        return pad(probs, (1, 0)).cumsum(1, dtype=torch.double)  # 32 bits would lose the rare words

    def priors(
        self, cumulative_probs: torch.Tensor, patch_indices: torch.Tensor, prefixes: Sequence[bytes]
    ) -> torch.Tensor:
        """The next symbol's probabilities, for each pair of a patch and a prefix of the token after it.

        Where no token has that prefix, the token counts as complete.
        """
        device = cumulative_probs.device
        boundaries = torch.from_numpy(np.stack([self._boundaries(prefix) for prefix in prefixes])).to(device)
        flat_indices = boundaries + patch_indices[:, None] * cumulative_probs.shape[1]
        at_boundaries = cumulative_probs.flatten().gather(0, flat_indices.flatten()).view_as(boundaries)
        # The complete token sorts before every byte, but its place in a prior is after them.
        masses = at_boundaries.diff().clamp(min=0).roll(-1, 1)
        masses = masses + MIN_PROB * (torch.arange(masses.shape[1], device=device) == TOKEN_COMPLETE)
        probs = masses / masses.sum(1, keepdim=True)
        return pad(probs, (0, 1)).float()  # END gets nothing

    def _find_boundaries(self, prefix: bytes) -> Longs:
        """Indices into the sorted tokens that enclose 257 ranges: `prefix` itself, and `prefix` with each next byte."""
        tokens = self.sorted_tokens
        boundaries = np.zeros(1 + 1 + 256, np.int64)
        boundaries[0] = index = bisect_left(tokens, prefix)
        while index < len(tokens) and tokens[index].startswith(prefix):
            if tokens[index] == prefix:
                index += 1
                boundaries[1] = index
            else:
                extended = tokens[index][: len(prefix) + 1]
                index = bisect_left(tokens, True, index, key=lambda token: not token.startswith(extended))
                boundaries[2 + extended[-1]] = index
        return np.maximum.accumulate(boundaries)  # an empty range ends where the one before it does


def bytes_read(text: bytes, patch_end: int) -> int:
    """How much the body has read once a patch ends there. The patch's last character opens the next token."""
    return next((index for index in reversed(range(patch_end)) if text[index] not in CONTINUATION_BYTES), 0)


def unread_prefixes(
    text: bytes, is_patch_end: Sequence[bool], first_position: int = 0, already_read: int = 0
) -> Iterator[bytes]:
    """What the body has yet to read, at each position from `first_position` on."""
    for position, is_end in enumerate(is_patch_end, first_position):
        if is_end:
            already_read = bytes_read(text, position)
        yield text[already_read : min(position, already_read + MAX_PREFIX_BYTES)]


def spans_of(text: bytes, patch_ends: Sequence[int], already_read: int = 0) -> list[bytes]:
    """What the body reads at each of `patch_ends`."""
    offsets = [already_read, *(bytes_read(text, end) for end in patch_ends)]
    return [text[start:end] for start, end in pairwise(offsets)]
