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
from vocabx.research.kazbyte.base_tokens import BaseTokens
from vocabx.research.kazbyte.patcher import Patcher
from vocabx.research.kazbyte.spelling import Speller, spans_of, unread_prefixes
from vocabx.research.kazbyte.symbols import Batch, padded

ATTENTION_WEIGHTS = tuple(f".{name}.weight" for name in ("q_proj", "k_proj", "v_proj", "qkv_proj", "o_proj"))


class Patches(NamedTuple):
    encoder_states: torch.Tensor  # at each byte
    ends: torch.Tensor  # whether a patch ends at each byte
    body_states: torch.Tensor  # the last hidden state at each patch

    def at_bytes(self, patch_values: torch.Tensor) -> torch.Tensor:
        """For each byte, the value of the last patch that has ended by then."""
        rows = torch.arange(len(patch_values), device=patch_values.device)[:, None]
        return patch_values[rows, self.ends.cumsum(1) - 1]


@dataclass
class ByteModel:
    patcher: Patcher
    adapter: Adapter
    base: PreTrainedModel
    base_tokens: BaseTokens

    @property
    def device(self) -> torch.device:
        return self.patcher.device

    @property
    def attention_weights(self) -> dict[str, torch.nn.Parameter]:
        """The body's Q, K, V and O matrices."""
        parameters = self.base.get_decoder().named_parameters()
        return {name: weight for name, weight in parameters if name.endswith(ATTENTION_WEIGHTS)}

    @cached_property
    def speller(self) -> Speller:
        return Speller(self.base_tokens)

    def logits(self, batch: Batch) -> torch.Tensor:
        return self.decode(batch, self.encode(batch))

    def encode(self, batch: Batch) -> Patches:
        """Cut where the patcher says, and run the patches through the body."""
        ends = self.patcher.patch_ends(batch.symbols, {}) & batch.mask
        token_rows = self._longest_token_rows(batch)
        encoder_states = self.adapter.encode(batch.symbols, token_rows, {})
        # Each row's ends come first. The positions after them are padding, which no real patch can see.
        max_patches = int(ends.sum(1).max())
        end_positions = ends.byte().argsort(dim=1, descending=True, stable=True)[:, :max_patches]
        rows = torch.arange(len(end_positions), device=self.device)[:, None]
        patch_rows = self._spelled_rows(batch, ends) if self.adapter.spelling else token_rows[rows, end_positions]
        embeddings = self.adapter.patch_embeddings(encoder_states[rows, end_positions], patch_rows)
        return Patches(encoder_states, ends, self.run_body(embeddings))

    def decode(self, batch: Batch, patches: Patches) -> torch.Tensor:
        priors = self.priors(batch, patches) if self.adapter.spelling else None
        guidance = patches.at_bytes(self.adapter.guidance(patches.body_states))
        return self.adapter.decode(patches.encoder_states, guidance, priors, {})

    def priors(self, batch: Batch, patches: Patches) -> torch.Tensor:
        """At each byte, what the body's probabilities for the next token say of the next symbol."""
        max_patches = patches.body_states.shape[1]
        is_patch = torch.arange(max_patches, device=self.device) < patches.ends.sum(1, keepdim=True)
        cumulative_probs = self.cumulative_probs(patches.body_states[is_patch])
        patch_indices = patches.ends.flatten().cumsum(0) - 1  # counted through the whole batch
        prefixes: list[bytes] = []
        for text, is_patch_end in zip(batch.texts, patches.ends.tolist(), strict=True):
            prefixes += unread_prefixes(text.whole, is_patch_end)
        return self.speller.priors(cumulative_probs, patch_indices, prefixes).unflatten(0, patches.ends.shape)

    def cumulative_probs(self, body_states: torch.Tensor) -> torch.Tensor:
        logits = self.base.get_output_embeddings()(body_states.to(self.base.dtype))
        return self.speller.cumulative_probs(logits)

    def embed(self, base_ids: torch.Tensor) -> torch.Tensor:
        return torch.as_tensor(self.base.get_input_embeddings()(base_ids).detach())

    def run_body(self, inputs_embeds: torch.Tensor) -> torch.Tensor:
        require_positions(self.base, inputs_embeds.shape[1])
        return torch.as_tensor(self.base.get_decoder()(inputs_embeds=inputs_embeds, use_cache=False).last_hidden_state)

    @contextmanager
    def without_layers(self) -> Iterator[None]:
        """Meanwhile the body is just its last norm."""
        body = self.base.get_decoder()
        all_layers = body.layers
        body.layers = all_layers[:0]
        try:
            yield
        finally:
            body.layers = all_layers

    def _longest_token_rows(self, batch: Batch) -> torch.Tensor:
        ids = []
        for text in batch.texts:
            whole = text.whole
            ids.append([self.base_tokens.longest_ending_at(whole, end) for end in range(text.num_symbols)])
        return self.embed(padded(ids, 0, self.device))

    def _spelled_rows(self, batch: Batch, ends: torch.Tensor) -> torch.Tensor:
        spans = []
        for text, is_patch_end in zip(batch.texts, ends, strict=True):
            spans += spans_of(text.whole, is_patch_end.nonzero()[:, 0].tolist())
        rows = self.speller.rows(self.base.get_input_embeddings(), spans)
        return pad_sequence(list(rows.split(ends.sum(1).tolist())), batch_first=True)


def require_positions(base: PreTrainedModel, positions: int) -> None:
    limit = base.config.get_text_config().max_position_embeddings
    if positions > limit:
        raise VocabxError(f"a text takes {positions:,} positions, and the model has {limit:,}; shorten it")
