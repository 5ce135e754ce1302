"""The small causal networks that work a byte at a time. Each can go on from the memory of an earlier call."""

import torch
from torch import nn

from vocabx.research.kazbyte.symbols import NUM_SYMBOLS, START

# As in the Byte Latent Transformer, each byte comes with hashed embeddings of the n-grams that end at it.
NGRAM_LENGTHS = (2, 3, 4, 5, 6, 8, 10, 12)
BUCKETS_PER_COLUMN = 1024
HASH_FACTOR = 1_000_003
HASH_MODULUS = 2**31 - 1
NGRAM_DROPOUT = 0.2
INIT_STD = 0.1  # small, so that an n-gram which training never met says little
# What each module has read so far. A call updates it.
Memory = dict[nn.Module, torch.Tensor | tuple[torch.Tensor, ...]]


class Layer(nn.Module):
    """An LSTM and an MLP, each added to its input. Untrained, it changes nothing."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.lstm = nn.LSTM(width, width, batch_first=True)
        self.mix = zero_linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), zero_linear(2 * width, width)
        )

    def forward(self, states: torch.Tensor, memory: Memory) -> torch.Tensor:
        lstm_output, memory[self] = self.lstm(self.norm(states), memory.get(self))
        states = states + self.mix(lstm_output)
        return torch.as_tensor(states + self.mlp(states))


class Layers(nn.ModuleList):
    def __init__(self, width: int, num_layers: int) -> None:
        super().__init__(Layer(width) for _ in range(num_layers))

    def forward(self, states: torch.Tensor, memory: Memory) -> torch.Tensor:
        for layer in self:
            states = layer(states, memory)
        return states


class Encoder(nn.Module):
    def __init__(self, width: int, num_layers: int) -> None:
        super().__init__()
        self.symbols = nn.Embedding(NUM_SYMBOLS, width)
        # Of n-grams. Stored adapters have it under this name.
        self.runs = nn.Embedding(BUCKETS_PER_COLUMN * width, width // len(NGRAM_LENGTHS))
        nn.init.normal_(self.symbols.weight, std=INIT_STD)
        nn.init.normal_(self.runs.weight, std=INIT_STD)
        self.layers = Layers(width, num_layers)

    def forward(self, symbols: torch.Tensor, memory: Memory, extra_input: torch.Tensor | int = 0) -> torch.Tensor:
        ngrams = self.runs(self._ngram_buckets(symbols, memory))
        # Dropout takes out whole n-grams, not columns.
        ngrams = ngrams * nn.functional.dropout(torch.ones_like(ngrams[..., :1]), NGRAM_DROPOUT, self.training)
        return torch.as_tensor(self.layers(self.symbols(symbols) + ngrams.flatten(2) + extra_input, memory))

    def _ngram_buckets(self, symbols: torch.Tensor, memory: Memory) -> torch.Tensor:
        history_length = NGRAM_LENGTHS[-1] - 1
        history = memory.get(self, symbols.new_full((len(symbols), history_length), START))
        with_history = torch.cat((torch.as_tensor(history), symbols), 1)
        memory[self] = with_history[:, -history_length:]
        hashes = [symbols + 1]  # of the 1-grams, then of the 2-grams, and so on
        for back in range(1, history_length + 1):
            earlier_symbols = with_history[:, history_length - back : -back]
            hashes.append((hashes[-1] * HASH_FACTOR + earlier_symbols + 1) % HASH_MODULUS)
        return torch.stack([hashes[length - 1] for length in NGRAM_LENGTHS], -1) % self.runs.num_embeddings


def new_head(width: int) -> nn.Module:
    return nn.Sequential(nn.LayerNorm(width), nn.Linear(width, NUM_SYMBOLS))


def zero_linear(in_features: int, out_features: int) -> nn.Linear:
    """A linear layer that starts at zero."""
    layer = nn.Linear(in_features, out_features, bias=False)
    nn.init.zeros_(layer.weight)
    return layer
