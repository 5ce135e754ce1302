"""The patcher, the adapter and the body as one model of bytes."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import PreTrainedModel

from vocabx.common.errors import VocabxError
from vocabx.research.kazbyte.adapter import Adapter
from vocabx.research.kazbyte.old_tokens import OldTokens
from vocabx.research.kazbyte.patcher import Patcher
from vocabx.research.kazbyte.spelling import Speller, openings_of, spans_of
from vocabx.research.kazbyte.symbols import Batch, padded

ATTENTION = {"q_proj", "k_proj", "v_proj", "qkv_proj", "o_proj"}


class Patches(NamedTuple):
    states: torch.Tensor  # the encoder's, at each byte
    ends: torch.Tensor  # the bytes at which a patch ends
    final: torch.Tensor  # the body's last state at each patch

    def at_bytes(self, values: torch.Tensor) -> torch.Tensor:
        """For each byte, the value of the last patch that has ended by then."""
        return values[torch.arange(len(values), device=values.device)[:, None], self.ends.cumsum(1) - 1]


@dataclass
class ByteModel:
    patcher: Patcher
    adapter: Adapter
    base: PreTrainedModel
    old_tokens: OldTokens

    @property
    def device(self) -> torch.device:
        return self.patcher.device

    @property
    def attention(self) -> dict[str, torch.nn.Parameter]:
        """The body's Q, K, V and O matrices."""
        named = self.base.get_decoder().named_parameters()
        return {name: weight for name, weight in named if name.endswith(".weight") and name.split(".")[-2] in ATTENTION}

    @cached_property
    def speller(self) -> Speller:
        return Speller(self.old_tokens)

    def rows(self, ids: torch.Tensor) -> torch.Tensor:
        return torch.as_tensor(self.base.get_input_embeddings()(ids).detach())

    def patches(self, batch: Batch, ends: torch.Tensor | None = None) -> Patches:
        """Cut where the patcher says, or at `ends`."""
        ends = self.patcher.ends(batch.symbols, {}) & batch.real if ends is None else ends
        wholes, longest = (text.whole for text in batch.texts), self.old_tokens.longest_ending
        rows = self.rows(padded([[longest(own, end) for end in range(len(own) + 1)] for own in wholes], 0, self.device))
        states = self.adapter.encode(batch.symbols, rows, {})
        # Each row's ends come first. The places after them are padding, which no real patch can see.
        places = ends.byte().argsort(dim=1, descending=True, stable=True)[:, : int(ends.sum(1).max())]
        last = torch.arange(len(places), device=self.device)[:, None], places
        rows = self._word_rows(batch, ends) if self.adapter.spelling else rows[last]
        return Patches(states, ends, self.through_body(self.adapter.patch_vectors(states[last], rows)))

    def _word_rows(self, batch: Batch, ends: torch.Tensor) -> torch.Tensor:
        spans = [
            spans_of(text.whole, own.nonzero()[:, 0].tolist()) for text, own in zip(batch.texts, ends, strict=True)
        ]
        rows = self.speller.rows(self.base.get_input_embeddings(), [span for own in spans for span in own])
        return pad_sequence(list(rows.split([len(own) for own in spans])), batch_first=True)

    def through_body(self, vectors: torch.Tensor) -> torch.Tensor:
        require_room(self.base, vectors.shape[1])
        return torch.as_tensor(self.base.get_decoder()(inputs_embeds=vectors, use_cache=False).last_hidden_state)

    def decode(self, batch: Batch, patches: Patches) -> torch.Tensor:
        priors = self._priors(batch, patches) if self.adapter.spelling else None
        return self.adapter.decode(patches.states, patches.at_bytes(self.adapter.guidance(patches.final)), priors, {})

    def _priors(self, batch: Batch, patches: Patches) -> torch.Tensor:
        ends, final = patches.ends, patches.final
        real = torch.arange(final.shape[1], device=self.device) < ends.sum(1, keepdim=True)
        pairs = zip(batch.texts, ends.tolist(), strict=True)
        openings = [opening for text, own in pairs for opening in openings_of(text.whole, own)]
        priors = self.speller.priors(self.summed_chances(final[real]), ends.flatten().cumsum(0) - 1, openings)
        return priors.unflatten(0, ends.shape)

    def summed_chances(self, final: torch.Tensor) -> torch.Tensor:
        return self.speller.summed(self.base.get_output_embeddings()(final.to(self.base.dtype)))

    def logits(self, batch: Batch) -> torch.Tensor:
        return self.decode(batch, self.patches(batch))

    @contextmanager
    def first_layers(self, count: int) -> Iterator[None]:
        """Meanwhile the body has only so many. With none, just its last norm is left."""
        body = self.base.get_decoder()
        whole, body.layers = body.layers, body.layers[:count]
        try:
            yield
        finally:
            body.layers = whole


def require_room(base: PreTrainedModel, positions: int) -> None:
    if positions > (limit := base.config.get_text_config().max_position_embeddings):
        raise VocabxError(f"a text takes {positions:,} positions, and the model has {limit:,}; shorten it")
