"""The adapter: an encoder and a projection in the embedding's place, a projection and a decoder in the head's."""

import torch
from torch import nn
from torch.nn.functional import layer_norm, rms_norm

from vocabx.research.kazbyte.local import Encoder, Layers, Memory, new_head, zero_linear
from vocabx.research.kazbyte.patcher import Patcher
from vocabx.research.kazbyte.spelling import TOKEN_COMPLETE
from vocabx.research.kazbyte.symbols import NUM_SYMBOLS

ENCODER_WEIGHT = 0.3  # of the encoder's part of a patch, where that is added to a base token's row
SMOOTHING = 0.01  # the share of a prior that goes to the decoder's own probabilities, so that it rules no byte out


class Adapter(nn.Module):
    """With `spelling`, the body reads token rows, to which the encoder only adds, and gives the decoder a prior.

    Two other designs are no longer trained, but stored adapters have them. Without `spelling`, the body is reached
    through the projections alone. With `token_rows`, the encoder reads each byte with the base's row of the longest
    token that ends at it, as in Bolmo.
    """

    scale: torch.Tensor  # the typical size of an entry in the base's rows

    def __init__(
        self,
        width: int,
        num_layers: int,
        body_width: int,
        *,
        token_rows: bool = False,
        spelling: bool = True,
        scale: float = 1.0,
    ) -> None:
        super().__init__()
        self.spelling = spelling
        self.register_buffer("scale", torch.tensor(scale))
        self.encoder = Encoder(width, num_layers)
        self.decoder = Layers(width, num_layers)
        self.head = new_head(width)
        self.from_rows = zero_linear(body_width, width) if token_rows else None
        self.to_body = zero_linear(width, body_width) if spelling else nn.Linear(width, body_width)
        self.from_body = zero_linear(body_width, width)
        if spelling:
            self.from_prior = zero_linear(NUM_SYMBOLS, width)
            self.trust = zero_linear(width, 1)

    def start_from(self, patcher: Patcher) -> None:
        """The adapter then predicts as the patcher does, and has only to learn what the body adds."""
        self.encoder.load_state_dict(patcher.encoder.state_dict())
        self.head.load_state_dict(patcher.head.state_dict())

    def encode(self, symbols: torch.Tensor, token_rows: torch.Tensor, memory: Memory) -> torch.Tensor:
        extra_input = 0 if self.from_rows is None else self.from_rows(rms_norm(token_rows, token_rows.shape[-1:]))
        return torch.as_tensor(self.encoder(symbols, memory, extra_input))

    def patch_embeddings(self, encoder_states: torch.Tensor, token_rows: torch.Tensor) -> torch.Tensor:
        """What the body reads, from the encoder's state at each patch's last byte and the patch's token row."""
        embeddings: torch.Tensor = self.scale * self.to_body(_normalised(encoder_states))
        if self.spelling or self.from_rows is not None:
            embeddings = token_rows + ENCODER_WEIGHT * embeddings
        return embeddings.to(token_rows.dtype)

    def guidance(self, body_states: torch.Tensor) -> torch.Tensor:
        """What the decoder takes from the body's last hidden states."""
        return torch.as_tensor(self.from_body(_normalised(body_states.float())))

    def decode(
        self, encoder_states: torch.Tensor, guidance: torch.Tensor, priors: torch.Tensor | None, memory: Memory
    ) -> torch.Tensor:
        """Logits of the next symbol. `guidance` and `priors` are from the last patch that has ended."""
        if priors is None:
            return torch.as_tensor(self.head(self.decoder(encoder_states + guidance, memory)))
        states = self.decoder(encoder_states + guidance + self.from_prior(priors), memory)
        decoder_log_probs = self.head(states).log_softmax(-1, dtype=torch.float32)
        # Once the token is complete, the body has no say in what follows.
        complete_prob = priors[..., TOKEN_COMPLETE, None]
        continuing_probs = priors.index_fill(-1, torch.tensor(TOKEN_COMPLETE, device=priors.device), 0)
        spelled_probs = continuing_probs + (complete_prob + SMOOTHING) * decoder_log_probs.exp()
        spelled_log_probs = spelled_probs.clamp(min=torch.finfo(torch.float32).tiny).log()
        trust = self.trust(_normalised(states)).float()
        return torch.lerp(decoder_log_probs, spelled_log_probs, trust)


def _normalised(states: torch.Tensor) -> torch.Tensor:
    return layer_norm(states, states.shape[-1:])
