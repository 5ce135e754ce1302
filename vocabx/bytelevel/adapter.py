"""The adapter: an encoder and a projection in the embedding's place, a projection and a decoder in the head's."""

import torch
from torch import nn
from torch.nn.functional import layer_norm, rms_norm

from vocabx.bytelevel.local import Encoder, Layers, Memory, new_head, silent
from vocabx.bytelevel.patcher import Patcher

OWN_SHARE = 0.3  # beside an old token's row, how large the encoder's part of a patch starts


class Adapter(nn.Module):
    """With `token_rows`, each byte comes with the base's row of the longest token that ends at it, as in Bolmo."""

    scale: torch.Tensor  # the typical size of an entry in the base's rows

    def __init__(self, width: int, layers: int, body_width: int, token_rows: bool, scale: float = 1.0) -> None:
        super().__init__()
        self.register_buffer("scale", torch.tensor(scale))
        self.encoder, self.decoder, self.head = Encoder(width, layers), Layers(width, layers), new_head(width)
        self.from_rows = silent(body_width, width) if token_rows else None
        self.to_body, self.from_body = nn.Linear(width, body_width), silent(body_width, width)

    def start_from(self, patcher: Patcher) -> None:
        """The adapter then predicts as the patcher does, and has only to learn what the body adds."""
        self.encoder.load_state_dict(patcher.encoder.state_dict())
        self.head.load_state_dict(patcher.head.state_dict())

    def encode(self, symbols: torch.Tensor, rows: torch.Tensor, memory: Memory) -> torch.Tensor:
        added = 0 if self.from_rows is None else self.from_rows(rms_norm(rows, rows.shape[-1:]))
        return torch.as_tensor(self.encoder(symbols, memory, added))

    def patch_vectors(self, states: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
        """What the body reads, from the states and rows at the patches' last bytes."""
        own = self.scale * self.to_body(layer_norm(states, states.shape[-1:]))
        return torch.as_tensor(own if self.from_rows is None else rows + OWN_SHARE * own).to(rows.dtype)

    def guidance(self, final: torch.Tensor) -> torch.Tensor:
        """What the decoder takes from the body's last states."""
        return torch.as_tensor(self.from_body(layer_norm(final.float(), final.shape[-1:])))

    def decode(self, states: torch.Tensor, guidance: torch.Tensor, memory: Memory) -> torch.Tensor:
        """Logits of the next symbol. `guidance` is from the last patch that has ended."""
        return torch.as_tensor(self.head(self.decoder(states + guidance, memory)))
