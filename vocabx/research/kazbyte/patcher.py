"""Cut bytes into patches, where a small byte model is unsure of the next one."""

from collections.abc import Sequence

import torch
from torch import nn

from vocabx.research.kazbyte.local import Encoder, Memory, new_head
from vocabx.research.kazbyte.spelling import MAY_END
from vocabx.research.kazbyte.symbols import START, Batch, Text, grouped


class Patcher(nn.Module):
    """With `whole_words`, no patch ends at an ASCII letter or digit."""

    threshold: torch.Tensor  # in nats

    def __init__(self, width: int, layers: int, whole_words: bool) -> None:
        super().__init__()
        self.whole_words = whole_words
        self.encoder, self.head = Encoder(width, layers), new_head(width)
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
        """Of what follows each place, or 0 where no patch may end. In 32 bits: training and generation cut alike."""
        with torch.autocast(self.device.type, enabled=False), torch.backends.cudnn.flags(True, allow_tf32=False):
            entropies = torch.as_tensor(torch.special.entr(self.eval()(symbols, memory).softmax(-1)).sum(-1))
        return entropies * MAY_END.to(self.device)[symbols] if self.whole_words else entropies

    def ends(self, symbols: torch.Tensor, memory: Memory) -> torch.Tensor:
        """Whether a patch ends at each place, which no later byte can change. START is a patch of its own."""
        return (self.entropies(symbols, memory) > self.threshold) | (symbols == START)

    def fit_threshold(self, texts: Sequence[Text], patch_length: float, batch_bytes: int) -> None:
        """So that `texts` take one position of the body for every `patch_length` bytes."""
        batches = (Batch.of([texts[n] for n in group], self.device) for group in grouped(texts, batch_bytes))
        entropies = torch.cat([self.entropies(b.symbols, {})[b.real & (b.symbols != START)] for b in batches])
        cuts = max(0, int(len(entropies) / patch_length) - len(texts))
        # Halfway between two values, so that a common opening never stands on the threshold itself.
        falling = entropies.sort(descending=True).values
        lower = falling[min(cuts, len(falling) - 1)]
        higher = falling[falling > lower + 1e-3]
        self.threshold.fill_((lower + higher[-1]) / 2 if len(higher) else lower + 1e-3)
