"""Cut bytes into patches, where a small byte model is unsure of the next one."""

from collections.abc import Sequence

import torch
from torch import nn

from vocabx.research.kazbyte.local import Encoder, Memory, new_head
from vocabx.research.kazbyte.symbols import NUM_SYMBOLS, START, Batch, Text, batches_of

IS_ASCII_ALNUM = torch.tensor([chr(symbol).isascii() and chr(symbol).isalnum() for symbol in range(NUM_SYMBOLS)])
MIN_ENTROPY_GAP = 1e-3  # nats by which two entropies must differ to be told apart


class Patcher(nn.Module):
    """With `whole_words`, no patch ends at an ASCII letter or digit."""

    threshold: torch.Tensor  # in nats

    def __init__(self, width: int, num_layers: int, whole_words: bool) -> None:
        super().__init__()
        self.whole_words = whole_words
        self.encoder = Encoder(width, num_layers)
        self.head = new_head(width)
        self.register_buffer("threshold", torch.zeros(()))

    @property
    def device(self) -> torch.device:
        return self.threshold.device

    def forward(self, symbols: torch.Tensor, memory: Memory) -> torch.Tensor:
        return torch.as_tensor(self.head(self.encoder(symbols, memory)))

    def logits(self, batch: Batch) -> torch.Tensor:
        return self.forward(batch.symbols, {})

    @torch.no_grad()
    def entropies(self, symbols: torch.Tensor, memory: Memory) -> torch.Tensor:
        """Of the next symbol, or 0 where no patch may end. In 32 bits, so that training and generation cut alike."""
        self.eval()
        with torch.autocast(self.device.type, enabled=False), torch.backends.cudnn.flags(True, allow_tf32=False):
            probs = self(symbols, memory).softmax(-1)
            entropies: torch.Tensor = torch.special.entr(probs).sum(-1)
        if self.whole_words:
            return entropies.masked_fill(IS_ASCII_ALNUM.to(self.device)[symbols], 0)
        return entropies

    def patch_ends(self, symbols: torch.Tensor, memory: Memory) -> torch.Tensor:
        """Whether a patch ends at each position, which no later byte can change. START is a patch of its own."""
        return (self.entropies(symbols, memory) > self.threshold) | (symbols == START)

    def fit_threshold(self, texts: Sequence[Text], patch_length: float, batch_bytes: int) -> None:
        """So that `texts` take one position of the body for every `patch_length` bytes."""
        entropies = []
        for batch in batches_of(texts, batch_bytes, self.device):
            is_byte = batch.mask & (batch.symbols != START)
            entropies.append(self.entropies(batch.symbols, {})[is_byte])
        descending = torch.cat(entropies).sort(descending=True).values
        num_cuts = max(0, int(len(descending) / patch_length) - len(texts))  # each START takes a position too
        # Halfway between two values, so that a common prefix never stands on the threshold itself.
        below = descending[min(num_cuts, len(descending) - 1)]
        above = descending[descending > below + MIN_ENTROPY_GAP]
        self.threshold.fill_((below + above[-1]) / 2 if len(above) else below + MIN_ENTROPY_GAP)
