"""The block proposer (DFlash): a few Qwen3 layers that guess a whole block of tokens in one pass.

A block is an anchor, the newest token, and then mask tokens. It attends to itself both ways, and to one context vector
for each token that the target has read. That vector is made from the target's features: its hidden states after a few
layers, side by side. The weights' names and the config are those that vLLM and llama.cpp expect.
"""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import nn
from transformers import Qwen3Config
from transformers.models.qwen3.modeling_qwen3 import Qwen3DecoderLayer, Qwen3RotaryEmbedding, rotate_half

from vocabx.model.decoder import Decoder

ARCHITECTURE = "DFlashDraftModel"
NUM_TAPPED_LAYERS = 4
ROPE_THETA = 10_000.0
PositionEmbeddings = tuple[torch.Tensor, torch.Tensor]  # cos and sin, as transformers gives them


class KeysValues(NamedTuple):
    """One layer's, each of shape (batch, key head, position, head size)."""

    keys: torch.Tensor
    values: torch.Tensor


def layers_to_tap(target: Decoder) -> list[int]:
    """Spread evenly from the first layer, which knows what was written, to the last but one."""
    last = max(0, target.config.num_hidden_layers - 2)
    return sorted(set(np.linspace(0, last, NUM_TAPPED_LAYERS).round().astype(int).tolist()))


def config_for(target: Decoder, num_layers: int, block_size: int) -> Qwen3Config:
    config = target.config
    return Qwen3Config(
        vocab_size=config.vocab_size,
        hidden_size=config.hidden_size,
        intermediate_size=config.intermediate_size,
        num_attention_heads=config.num_attention_heads,
        num_key_value_heads=config.num_key_value_heads,
        max_position_embeddings=config.max_position_embeddings,
        head_dim=getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads,
        architectures=[ARCHITECTURE],
        num_hidden_layers=num_layers,
        rope_parameters={"rope_type": "default", "rope_theta": ROPE_THETA},
        dtype="float32",
        block_size=block_size,
        num_target_layers=config.num_hidden_layers,
        # No block starts with the end token, so it is free to be the mask.
        dflash_config={"mask_token_id": target.codec.eos_token_id, "target_layer_ids": layers_to_tap(target)},
    )


class Proposer(nn.Module):
    def __init__(self, config: Qwen3Config) -> None:
        super().__init__()
        self.config = config
        self.tapped_layers: list[int] = config.dflash_config["target_layer_ids"]
        self.fc = nn.Linear(len(self.tapped_layers) * config.hidden_size, config.hidden_size, bias=False)
        self.hidden_norm = nn.RMSNorm(config.hidden_size, config.rms_norm_eps)
        self.norm = nn.RMSNorm(config.hidden_size, config.rms_norm_eps)
        self.layers: Any = nn.ModuleList(Qwen3DecoderLayer(config, index) for index in range(config.num_hidden_layers))
        self.rotary = Qwen3RotaryEmbedding(config)

    @classmethod
    def load(cls, folder: Path, device: torch.device) -> "Proposer":
        proposer = cls(Qwen3Config.from_json_file(folder / "config.json"))
        proposer.load_state_dict(load_file(folder / "model.safetensors"))
        return proposer.to(device).requires_grad_(False)

    def save(self, folder: Path) -> None:
        self.config.save_pretrained(folder)
        save_file(self.state_dict(), folder / "model.safetensors", {"format": "pt"})

    def context(self, features: torch.Tensor, positions: torch.Tensor) -> list[KeysValues]:
        """Each layer's keys and values for positions that the target has read, as a batch of one."""
        vectors = self.hidden_norm(self.fc(features.float()).float())[None]
        position_embeddings = self.rotary(vectors, positions[None])
        return [self._keys_values(layer.self_attn, vectors, position_embeddings) for layer in self.layers]

    def forward(
        self,
        target: Decoder,
        anchor_ids: torch.Tensor,
        anchor_positions: torch.Tensor,
        context: list[KeysValues],
        context_mask: torch.Tensor | None = None,
    ) -> torch.Tensor:
        """For each block, the hidden states that predict the tokens after its anchor.

        `context_mask` says which positions of the context each block may see.
        """
        block_size = self.config.block_size
        mask_token_id = self.config.dflash_config["mask_token_id"]
        ids = nn.functional.pad(anchor_ids[:, None], (0, block_size - 1), value=mask_token_id)
        states = target.embed(ids).float()
        positions = anchor_positions[:, None] + torch.arange(block_size, device=ids.device)
        position_embeddings = self.rotary(states, positions)
        for layer, layer_context in zip(self.layers, context, strict=True):
            normalised = layer.input_layernorm(states)
            states = states + self._attend(
                layer.self_attn, normalised, position_embeddings, layer_context, context_mask
            )
            states = states + layer.mlp(layer.post_attention_layernorm(states))
        return torch.as_tensor(self.norm(states[:, 1:]))

    def _attend(
        self,
        attention: Any,
        states: torch.Tensor,
        position_embeddings: PositionEmbeddings,
        context: KeysValues,
        context_mask: torch.Tensor | None,
    ) -> torch.Tensor:
        block = self._keys_values(attention, states, position_embeddings)
        num_blocks, num_key_heads, block_size, head_size = block.keys.shape
        queries = attention.q_norm(self._split_heads(attention.q_proj(states)))
        queries = _apply_rope(queries, position_embeddings) * attention.scaling
        queries = queries.reshape(num_blocks, num_key_heads, -1, head_size)  # heads that share a key, stacked

        # All blocks share the context, so it is scored apart and never copied for each.
        context_scores = torch.einsum("bhqd,hkd->bhqk", queries, context.keys[0])
        if context_mask is not None:
            context_scores = context_scores.masked_fill(~context_mask[:, None, None], -torch.inf)
        block_scores = queries @ block.keys.mT
        weights = torch.cat((context_scores, block_scores), -1).softmax(-1)
        context_weights, block_weights = weights.split((context_scores.shape[-1], block_size), -1)

        outputs = torch.einsum("bhqk,hkd->bhqd", context_weights, context.values[0]) + block_weights @ block.values
        heads = outputs.reshape(num_blocks, -1, block_size, head_size)
        return torch.as_tensor(attention.o_proj(heads.transpose(1, 2).flatten(2)))

    def _keys_values(self, attention: Any, states: torch.Tensor, position_embeddings: PositionEmbeddings) -> KeysValues:
        keys = attention.k_norm(self._split_heads(attention.k_proj(states)))
        return KeysValues(_apply_rope(keys, position_embeddings), self._split_heads(attention.v_proj(states)))

    def _split_heads(self, projected: torch.Tensor) -> torch.Tensor:
        return torch.as_tensor(projected.unflatten(-1, (-1, self.config.head_dim)).transpose(1, 2))


def _apply_rope(heads: torch.Tensor, position_embeddings: PositionEmbeddings) -> torch.Tensor:
    cos, sin = position_embeddings
    return torch.as_tensor(heads * cos[:, None] + rotate_half(heads) * sin[:, None])
