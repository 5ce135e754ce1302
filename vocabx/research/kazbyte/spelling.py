"""Let the body read and write with its own token rows, so that what it knows passes through bytes from the first step.

A patch ends at the space or mark after a word. The body reads that word as its tokens' rows, and its chances for the
next token are spelled out: each byte gets those of the tokens that go on with it.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np
import torch
from torch.nn.functional import embedding_bag, pad

from vocabx.common.arrays import Longs
from vocabx.research.kazbyte.old_tokens import OldTokens
from vocabx.research.kazbyte.symbols import END, START, SYMBOLS

ASCII, INNER_BYTES = 0x80, range(0x80, 0xC0)
DECAY = 0.5  # of a token's part in its patch's row, with each one that follows it
TOKEN_ENDS = START  # in a prior, the place of the chance that the token is complete; START itself never comes
MIN_MASS = 1e-12
CACHED_OPENINGS, MAX_OPENING = 2**15, 256  # no token is so long
MAY_END = torch.tensor([symbol >= ASCII or not chr(symbol).isalnum() for symbol in range(SYMBOLS)])


def settled(text: bytes, end: int) -> int:
    """How much the body has read once a patch ends at `end`. The character there opens the next token."""
    return next((place for place in reversed(range(end)) if text[place] not in INNER_BYTES), 0)


class Speller:
    def __init__(self, old_tokens: OldTokens) -> None:
        self.old_tokens = old_tokens
        self.spellings = sorted(old_tokens.ids)
        self.order = torch.tensor([old_tokens.ids[spelling] for spelling in self.spellings])
        self._edges = lru_cache(CACHED_OPENINGS)(self._find_edges)

    def rows(self, embedding: torch.nn.Module, spans: Sequence[bytes]) -> torch.Tensor:
        """For each, a mix of its tokens' rows in which the last counts most."""
        splits, device = [self.old_tokens.longest_first(span) for span in spans], next(embedding.parameters()).device
        rows = embedding(torch.tensor([token for own in splits for token in own], device=device)).detach()
        parts = [
            DECAY**back * (1 - DECAY) / (1 - DECAY ** len(own)) for own in splits for back in range(len(own))[::-1]
        ]
        firsts = torch.tensor([0, *map(len, splits[:-1])], device=device).cumsum(0)
        places, weights = torch.arange(len(rows), device=device), torch.tensor(parts, device=device)
        return embedding_bag(places, rows.float(), firsts, mode="sum", per_sample_weights=weights).to(rows.dtype)

    def summed(self, logits: torch.Tensor) -> torch.Tensor:
        """Running sums of the sorted tokens' chances, in which those that open alike are one range."""
        chances = logits.softmax(-1, dtype=torch.float32).index_select(1, self.order.to(logits.device))
        return pad(chances, (1, 0)).cumsum(1, dtype=torch.double)  # 32 bits would lose the rare words

    def priors(self, summed: torch.Tensor, patches: torch.Tensor, openings: Sequence[bytes]) -> torch.Tensor:
        """The next symbol's chances at places where the token after one of the `patches` has one of the `openings`.

        Where no token opens so, it counts as complete.
        """
        edges = torch.from_numpy(np.stack([self._edges(opening) for opening in openings])).to(summed.device)
        places = edges + patches[:, None] * summed.shape[1]
        masses = summed.flatten().gather(0, places.flatten()).view_as(edges).diff().clamp(min=0).roll(-1, 1)
        masses = masses + MIN_MASS * (torch.arange(END, device=summed.device) == TOKEN_ENDS)
        return pad(masses / masses.sum(1, keepdim=True), (0, 1)).float()

    def _find_edges(self, opening: bytes) -> Longs:
        """Among the sorted tokens: where those that open so begin, where each next byte's do, and where all end."""
        spellings, size = self.spellings, len(opening)
        first = bisect_left(spellings, opening)
        edges, place = np.zeros(END + 1, np.int64), first
        while place < len(spellings) and spellings[place].startswith(opening):
            group = spellings[place][: size + 1]
            if group == opening:
                place += 1
            else:
                place = bisect_left(spellings, True, place, key=lambda spelling: not spelling.startswith(group))
            edges[1 if group == opening else group[-1] + 2] = place
        return np.maximum.accumulate(np.maximum(edges, first))


def openings_of(text: bytes, ends: Sequence[bool], first: int = 0, read: int = 0) -> Iterator[bytes]:
    """What the body has yet to read, at each place from `first` on. `ends` tells whether a patch ends there."""
    for place, is_end in enumerate(ends, first):
        read = settled(text, place) if is_end else read
        yield text[read : min(place, read + MAX_OPENING)]


def spans_of(text: bytes, ends: Sequence[int], read: int = 0) -> list[bytes]:
    """What the body reads at each of `ends`, having `read` so much."""
    return [text[first:last] for first, last in pairwise((read, *(settled(text, end) for end in ends)))]
