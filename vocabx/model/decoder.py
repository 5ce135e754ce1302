"""A finished model, set up to read a few tokens at a time under any mask."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from transformers import PreTrainedModel

from vocabx.common.errors import VocabxError
from vocabx.model.cache import Cache
from vocabx.model.load import attention_span, eos_token_ids, load_model
from vocabx.model.packed_linear import pack_linear_layers
from vocabx.tokenizer.codec import Codec

FULL, SLIDING = "full_attention", "sliding_attention"
Masks = torch.Tensor | dict[str, torch.Tensor] | None


class Reading(NamedTuple):
    final: torch.Tensor  # each position's state, as the head takes it
    tapped: torch.Tensor  # its states after the tapped layers, side by side


class Decoder:
    def __init__(self, folder: Path, model: PreTrainedModel | None = None, *, exact: bool = True) -> None:
        """`model` is the folder's, if that is loaded. One that only teaches a drafter need not be `exact`."""
        self.folder = folder
        self.codec = Codec(folder)
        self.model = (model or load_model(folder, serving=exact)).requires_grad_(False)
        if not attention_span(self.model):
            raise VocabxError(f"{folder} has layers other than attention, and this decoder has no cache for them")
        self.config = self.model.config.get_text_config()
        if self.config.is_heterogeneous:
            raise VocabxError(f"{folder} has layers of several shapes, and this decoder has one cache for all")
        self.body = self.model.get_decoder()
        self.embed = self.model.get_input_embeddings()
        self.rows: torch.Tensor = self.model.get_output_embeddings().weight
        self.eos_token_ids = {self.codec.eos_token_id, *eos_token_ids(self.model)}
        if self.model.device.type == "cpu" and exact:
            self.model.float()  # in 16 bits, rounding differs between a tree and one token, and can change an answer
            pack_linear_layers(self.model)
        self.head = self.model.get_output_embeddings()
        self.device = self.rows.device

    def new_cache(self, capacity: int) -> Cache:
        return Cache(self.config, capacity, self.rows)

    def read(
        self,
        inputs: Sequence[int] | torch.Tensor,
        cache: Cache,
        sees: torch.Tensor | None = None,
        taps: Sequence[int] = (),
    ) -> Reading:
        """Ids, or vectors in their place. `sees` says which each one follows, itself included; or else, all before."""
        if sees is None:
            sees = torch.ones(len(inputs), len(inputs), dtype=torch.bool).tril()
        positions = cache.length + sees.sum(1) - 1
        visible = torch.nn.functional.pad(sees, (cache.length, 0), value=True)
        mask = self._masks(visible, torch.cat((torch.arange(cache.length), positions)))
        vectors = inputs if isinstance(inputs, torch.Tensor) else self.embed(torch.tensor(inputs, device=self.device))
        return self.run(vectors[None], positions[None], mask, taps, cache)

    def logits(self, final: torch.Tensor, ids: torch.Tensor | None = None) -> torch.Tensor:
        """For every token, or for these."""
        if ids is None:
            logits: torch.Tensor = self.head(final).float()
        else:
            logits = (final @ self.rows[ids].T + (0 if self.head.bias is None else self.head.bias[ids])).float()
        cap = getattr(self.config, "final_logit_softcapping", None)
        return cap * (logits / cap).tanh() if cap else logits

    def run(
        self, vectors: torch.Tensor, positions: torch.Tensor, mask: Masks, taps: Sequence[int], cache: Cache | None
    ) -> Reading:
        output = self.body(
            inputs_embeds=vectors,
            attention_mask=mask,
            position_ids=positions.to(self.device),
            cache=cache,
            use_cache=False,
            output_hidden_states=bool(taps),
        )
        final = output.last_hidden_state[0]
        return Reading(final, torch.cat([final[:, :0], *(output.hidden_states[tap + 1][0] for tap in taps)], dim=1))

    def _masks(self, visible: torch.Tensor, positions: torch.Tensor) -> Masks:
        """What to add to the attention scores. `positions` are the keys', of which the last are the queries' too."""

        def bias(seen: torch.Tensor) -> torch.Tensor:
            return torch.where(seen, 0.0, -torch.inf).to(self.rows)[None, None]

        window = attention_span(self.model)
        if len(positions) <= window:
            return bias(visible)
        near = bias(visible & (positions[-len(visible) :, None] - positions < window))
        return {FULL: bias(visible), SLIDING: near} if getattr(self.config, "layer_types", None) else near
