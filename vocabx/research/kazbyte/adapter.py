"""The adapter: an encoder and a projection in the embedding's place, a projection and a decoder in the head's."""

import torch
from torch import nn
from torch.nn.functional import layer_norm, rms_norm

from vocabx.research.kazbyte.local import Encoder, Layers, Memory, new_head, silent
from vocabx.research.kazbyte.patcher import Patcher
from vocabx.research.kazbyte.spelling import TOKEN_ENDS
from vocabx.research.kazbyte.symbols import SYMBOLS

OWN_SHARE = 0.3  # beside an old token's row, how large the encoder's part of a patch starts
DOUBT = 0.01  # the share of a prior that goes to the decoder's own chances, so that it rules no byte out


class Adapter(nn.Module):
    """With `token_rows`, each byte comes with the base's row of the longest token that ends at it, as in Bolmo.

    With `spelling`, the body reads token rows, to which the encoder only adds, and its head gives the decoder a prior.
    """

    scale: torch.Tensor  # the typical size of an entry in the base's rows

    def __init__(
        self, width: int, layers: int, body_width: int, token_rows: bool, spelling: bool, scale: float = 1.0
    ) -> None:
        super().__init__()
        self.register_buffer("scale", torch.tensor(scale))
        self.encoder, self.decoder, self.head = Encoder(width, layers), Layers(width, layers), new_head(width)
        self.from_rows = silent(body_width, width) if token_rows else None
        self.to_body, self.from_body = (silent if spelling else nn.Linear)(width, body_width), silent(body_width, width)
        self.spelling = spelling
        if spelling:
            self.from_prior, self.trust = silent(SYMBOLS, width), silent(width, 1)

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
        alone = self.from_rows is None and not self.spelling
        return torch.as_tensor(own if alone else rows + OWN_SHARE * own).to(rows.dtype)

    def guidance(self, final: torch.Tensor) -> torch.Tensor:
        """What the decoder takes from the body's last states."""
        return torch.as_tensor(self.from_body(layer_norm(final.float(), final.shape[-1:])))

    def decode(
        self, states: torch.Tensor, guidance: torch.Tensor, priors: torch.Tensor | None, memory: Memory
    ) -> torch.Tensor:
        """Logits of the next symbol. `guidance` and `priors` are from the last patch that has ended."""
        if priors is None:
            return torch.as_tensor(self.head(self.decoder(states + guidance, memory)))
        states = self.decoder(states + guidance + self.from_prior(priors), memory)
        own = self.head(states).log_softmax(-1, dtype=torch.float32)
        # Once the token is complete, the body has no say in what follows.
        complete = priors[..., TOKEN_ENDS, None]
        going_on = priors.index_fill(-1, torch.tensor(TOKEN_ENDS, device=priors.device), 0)
        spelled = (going_on + (complete + DOUBT) * own.exp()).clamp(min=torch.finfo(own.dtype).tiny).log()
        return torch.lerp(own, spelled, self.trust(layer_norm(states, states.shape[-1:])).float())
