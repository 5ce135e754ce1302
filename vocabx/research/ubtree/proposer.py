"""The block proposer (DFlash): a few Qwen3 layers that guess a whole block of tokens in one pass.

A block is the newest token and then mask tokens. It attends to itself both ways, and to one context vector for each
token that the target has read. Names and config are those that vLLM and llama.cpp expect.
"""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import nn
from transformers import Qwen3Config
from transformers.models.qwen3.modeling_qwen3 import Qwen3DecoderLayer, Qwen3RotaryEmbedding, rotate_half

from vocabx.model.decoder import Decoder

ARCHITECTURE = "DFlashDraftModel"
TAPS = 4
ROPE_THETA = 10_000.0
Rotation = tuple[torch.Tensor, torch.Tensor]
Entries = tuple[torch.Tensor, torch.Tensor]  # one layer's keys and values: (1, key heads, places, head width)


def taps_of(target: Decoder) -> list[int]:
    """Spread evenly from the first layer, which knows what was written, to the last but one."""
    return sorted(set(np.linspace(0, max(0, target.config.num_hidden_layers - 2), TAPS).round().astype(int).tolist()))


def config_for(target: Decoder, layers: int, block: int) -> Qwen3Config:
    own = target.config
    shape = ("vocab_size", "hidden_size", "intermediate_size", "num_attention_heads", "num_key_value_heads")
    return Qwen3Config(
        **{name: getattr(own, name) for name in (*shape, "max_position_embeddings")},
        head_dim=getattr(own, "head_dim", None) or own.hidden_size // own.num_attention_heads,
        architectures=[ARCHITECTURE],
        num_hidden_layers=layers,
        rope_parameters={"rope_type": "default", "rope_theta": ROPE_THETA},
        dtype="float32",
        block_size=block,
        num_target_layers=own.num_hidden_layers,
        # No block starts with the end token, so it is free to be the mask.
        dflash_config={"mask_token_id": target.codec.end_id, "target_layer_ids": taps_of(target)},
    )


class Proposer(nn.Module):
    def __init__(self, config: Qwen3Config) -> None:
        super().__init__()
        self.config, width = config, config.hidden_size
        self.taps: list[int] = config.dflash_config["target_layer_ids"]
        self.fc = nn.Linear(len(self.taps) * width, width, bias=False)
        self.hidden_norm, self.norm = (nn.RMSNorm(width, config.rms_norm_eps) for _ in range(2))
        self.layers: Any = nn.ModuleList(Qwen3DecoderLayer(config, n) for n in range(config.num_hidden_layers))
        self.rotary = Qwen3RotaryEmbedding(config)

    @classmethod
    def load(cls, folder: Path, device: torch.device) -> "Proposer":
        proposer = cls(Qwen3Config.from_json_file(folder / "config.json"))
        proposer.load_state_dict(load_file(folder / "model.safetensors"))
        return proposer.to(device).requires_grad_(False)

    def save(self, folder: Path) -> None:
        self.config.save_pretrained(folder)
        save_file(self.state_dict(), folder / "model.safetensors", {"format": "pt"})

    def context(self, tapped: torch.Tensor, positions: torch.Tensor) -> list[Entries]:
        """Each layer's keys and values for places that the target has read."""
        vectors = self.hidden_norm(self.fc(tapped.float()).float())[None]
        rotation = self.rotary(vectors, positions[None])
        return [self._entries(layer.self_attn, vectors, rotation) for layer in self.layers]

    def forward(
        self,
        target: Decoder,
        newest: torch.Tensor,
        positions: torch.Tensor,
        context: list[Entries],
        visible: torch.Tensor | None = None,
    ) -> torch.Tensor:
        """For each block, the states that predict the tokens after its `newest` one, which stands at its position.

        `visible` says which places of the context each block may see.
        """
        masks = self.config.block_size - 1
        ids = nn.functional.pad(newest[:, None], (0, masks), value=self.config.dflash_config["mask_token_id"])
        states = target.embed(ids).float()
        rotation = self.rotary(states, positions[:, None] + torch.arange(masks + 1, device=ids.device))
        for layer, entries in zip(self.layers, context, strict=True):
            states = states + self._attend(layer.self_attn, layer.input_layernorm(states), rotation, entries, visible)
            states = states + layer.mlp(layer.post_attention_layernorm(states))
        return torch.as_tensor(self.norm(states[:, 1:]))

    def _attend(
        self, attention: Any, states: torch.Tensor, rotation: Rotation, context: Entries, visible: torch.Tensor | None
    ) -> torch.Tensor:
        keys, values = self._entries(attention, states, rotation)
        queries = _rotated(attention.q_norm(self._heads(attention.q_proj(states))), rotation) * attention.scaling
        queries = queries.reshape(*keys.shape[:2], -1, keys.shape[3])  # heads that share a key, stacked
        # All blocks share the context, so it is scored apart and never copied for each.
        far = torch.einsum("bhqd,hkd->bhqk", queries, context[0][0])
        if visible is not None:
            far = far.masked_fill(~visible[:, None, None], -torch.inf)
        far, near = torch.cat((far, queries @ keys.mT), -1).softmax(-1).split((far.shape[3], keys.shape[2]), -1)
        mixed = torch.einsum("bhqk,hkd->bhqd", far, context[1][0]) + near @ values
        heads = mixed.reshape(len(states), -1, states.shape[1], keys.shape[3])
        return torch.as_tensor(attention.o_proj(heads.transpose(1, 2).flatten(2)))

    def _entries(self, attention: Any, states: torch.Tensor, rotation: Rotation) -> Entries:
        keys = attention.k_norm(self._heads(attention.k_proj(states)))
        return _rotated(keys, rotation), self._heads(attention.v_proj(states))

    def _heads(self, projected: torch.Tensor) -> torch.Tensor:
        return torch.as_tensor(projected.unflatten(-1, (-1, self.config.head_dim)).transpose(1, 2))


def _rotated(heads: torch.Tensor, rotation: Rotation) -> torch.Tensor:
    cos, sin = (part[:, None] for part in rotation)
    return torch.as_tensor(heads * cos + rotate_half(heads) * sin)
