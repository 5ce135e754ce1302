"""Ask a model what it has made of some tokens (Patchscopes, as Tokens2Words and FragMend use it).

The hidden state at the last token, from one layer, goes in as the embedding in each slot of `X, X, X, X,`. The layer
has rebuilt a text if greedy decoding then begins with it. For a model that cannot read raw states, the state may first
be mapped to an input row.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import torch
from transformers import DynamicCache, PreTrainedModel

from vocabx.common.progress import tracked
from vocabx.config.sections.research import Probe
from vocabx.model.hidden_states import BATCH_SIZE, embedding_scale, last_token_states
from vocabx.model.load import layers_of, mixed_precision
from vocabx.research.fragmend.items import Hit
from vocabx.research.fragmend.row_maps import RowMaps, fit_row_maps
from vocabx.tokenizer.base import Base
from vocabx.tokenizer.codec import Codec

SLOTS = 4
CPU_STATES = 192  # decoded from at once
GPU_STATES = 2048
MIN_FORWARD_BATCH = 32  # queries whose states are computed at once


class Query(NamedTuple):
    ids: tuple[int, ...]
    texts: tuple[bytes, ...]  # that the hidden state at its last token may hold


@dataclass
class Prober:
    model: PreTrainedModel
    token_bytes: Sequence[bytes]  # of each id
    start_id: int
    mapped: bool = False  # whether states are mapped to input rows before the model reads them
    layer_step: int = 1
    depth: int | None = None

    @classmethod
    def of(cls, base: Base, model: PreTrainedModel, options: Probe) -> Self:
        token_bytes = [base.family.bytes_of(token) for token in base.tokens[: base.own_size]]
        start_id = Codec(base.folder).start_id
        return cls(model, token_bytes, start_id, options.mapped is True, options.layer_step, options.depth)

    @cached_property
    def row_maps(self) -> RowMaps:
        return fit_row_maps(self.model, self.start_id, len(self.token_bytes), self.depth)

    def bytes_of(self, ids: Sequence[int]) -> bytes:
        return b"".join(self.token_bytes[token] for token in ids)

    def states(self, sequences: Sequence[Sequence[int]], batch_size: int = BATCH_SIZE) -> Iterator[torch.Tensor]:
        return last_token_states(self.model, self.start_id, sequences, self.depth, batch_size)

    def probe(self, queries: Sequence[Query]) -> Iterator[Hit]:
        queries = sorted(queries, key=lambda query: len(query.ids))  # for less padding
        layers = range(len(layers_of(self.model)))[: self.depth : self.layer_step]
        max_states = GPU_STATES if self.model.device.type == "cuda" else CPU_STATES
        batch_size = max(1, max_states // len(layers))
        batches = [queries[first : first + batch_size] for first in range(0, len(queries), batch_size)]

        forward_batch_size = batch_size * math.ceil(MIN_FORWARD_BATCH / batch_size)
        forward_batches = self.states([query.ids for query in queries], forward_batch_size)
        state_batches = (part for states in forward_batches for part in states.split(batch_size))
        for batch, states in tracked(zip(batches, state_batches, strict=True), "probing", len(batches)):
            yield from self._probe_batch(batch, states, layers)

    def _probe_batch(self, queries: Sequence[Query], states: torch.Tensor, layers: range) -> Iterator[Hit]:
        if self.mapped:
            states = self.row_maps.input.apply(states) * embedding_scale(self.model)
        targets = [[text.strip() for text in query.texts] for query in queries for _ in layers]
        outputs = self.decode_states(states[:, layers].flatten(0, 1), targets)
        for index, query in enumerate(queries):
            layer_outputs = outputs[index * len(layers) : (index + 1) * len(layers)]
            for text in query.texts:
                for layer, output in zip(layers, layer_outputs, strict=True):
                    if text.strip() and output.startswith(text.strip()):
                        yield Hit(text, query.ids, layer)
                        break

    @torch.no_grad()
    def decode_states(self, states: torch.Tensor, targets: Sequence[Sequence[bytes]]) -> list[bytes]:
        """What the model writes for each state, for as long as that could still become one of its `targets`."""
        inputs_embeds = self._patched_prompts(states)
        cache = DynamicCache(config=self.model.config)
        outputs = [b""] * len(states)
        active = list(range(len(states)))  # the state that each row of the batch is for
        max_steps = 1 + max(len(text) for texts in targets for text in texts)
        for _ in range(max_steps):
            next_ids = self._next_ids(inputs_embeds, cache)
            unfinished_rows = []
            for row, token in enumerate(next_ids[:, 0].tolist()):
                index = active[row]
                output = (outputs[index] + self.token_bytes[token]).removeprefix(b" ")
                outputs[index] = output
                if any(text.startswith(output) and text != output for text in targets[index]):
                    unfinished_rows.append(row)
            if not unfinished_rows:
                break
            rows = torch.tensor(unfinished_rows, device=self.model.device)
            cache.reorder_cache(rows)  # a hybrid's recurrent layers have no batch_select_indices
            inputs_embeds = self.model.get_input_embeddings()(next_ids[rows])
            active = [active[row] for row in unfinished_rows]
        return outputs

    def _patched_prompts(self, states: torch.Tensor) -> torch.Tensor:
        """`X, X, X, X,` as embeddings, once for each state."""
        placeholder = 0
        comma = self.token_bytes.index(b",")
        ids = torch.tensor([self.start_id, *[placeholder, comma] * SLOTS], device=self.model.device)
        prompts: torch.Tensor = self.model.get_input_embeddings()(ids).repeat(len(states), 1, 1)
        prompts[:, 1::2] = states[:, None]
        return prompts

    def _next_ids(self, inputs_embeds: torch.Tensor, cache: DynamicCache) -> torch.Tensor:
        with mixed_precision(self.model.device):
            states = self.model.get_decoder()(inputs_embeds=inputs_embeds, cache=cache).last_hidden_state
            last_states = states[:, -1:].contiguous()  # or else torch copies the head for each row
            logits: torch.Tensor = self.model.get_output_embeddings()(last_states)
        return logits[..., : len(self.token_bytes)].argmax(-1)
