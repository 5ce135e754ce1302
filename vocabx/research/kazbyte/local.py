"""The small causal networks that work a byte at a time. Each can go on from the memory of an earlier call."""

import torch
from torch import nn

from vocabx.research.kazbyte.symbols import START, SYMBOLS

# As in the Byte Latent Transformer, each byte comes with hashed embeddings of the runs that end at it.
RUN_LENGTHS = (2, 3, 4, 5, 6, 8, 10, 12)
SLOTS_PER_COLUMN = 1024
HASH_FACTOR, HASH_MODULUS = 1_000_003, 2**31 - 1
RUN_DROPOUT = 0.2
RUN_START = 0.1  # small, so that a run which training never met says little
# What each module has read so far. A call updates it.
Memory = dict[nn.Module, torch.Tensor | tuple[torch.Tensor, ...]]


class Layer(nn.Module):
    """An LSTM and an MLP, each added to its input. Untrained, it changes nothing."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.lstm = nn.LayerNorm(width), nn.LSTM(width, width, batch_first=True)
        self.mix = silent(width, width)
        self.mlp = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), silent(2 * width, width))

    def forward(self, states: torch.Tensor, memory: Memory) -> torch.Tensor:
        read, memory[self] = self.lstm(self.norm(states), memory.get(self))
        states = states + self.mix(read)
        return torch.as_tensor(states + self.mlp(states))


class Layers(nn.ModuleList):
    def __init__(self, width: int, count: int) -> None:
        super().__init__(Layer(width) for _ in range(count))

    def forward(self, states: torch.Tensor, memory: Memory) -> torch.Tensor:
        for layer in self:
            states = layer(states, memory)
        return states


class Encoder(nn.Module):
    def __init__(self, width: int, layers: int) -> None:
        super().__init__()
        self.symbols = nn.Embedding(SYMBOLS, width)
        self.runs = nn.Embedding(SLOTS_PER_COLUMN * width, width // len(RUN_LENGTHS))
        for table in self.symbols, self.runs:
            nn.init.normal_(table.weight, std=RUN_START)
        self.layers = Layers(width, layers)

    def forward(self, symbols: torch.Tensor, memory: Memory, added: torch.Tensor | int = 0) -> torch.Tensor:
        runs = self.runs(self._slots(symbols, memory))
        runs = runs * nn.functional.dropout(torch.ones_like(runs[..., :1]), RUN_DROPOUT, self.training)
        return torch.as_tensor(self.layers(self.symbols(symbols) + runs.flatten(2) + added, memory))

    def _slots(self, symbols: torch.Tensor, memory: Memory) -> torch.Tensor:
        reach = RUN_LENGTHS[-1] - 1
        earlier = memory.get(self, symbols.new_full((len(symbols), reach), START))
        read = torch.cat((torch.as_tensor(earlier), symbols), 1)
        memory[self] = read[:, -reach:]
        hashes = [symbols + 1]
        for back in range(1, reach + 1):
            hashes.append((hashes[-1] * HASH_FACTOR + read[:, reach - back : -back] + 1) % HASH_MODULUS)
        return torch.stack([hashes[length - 1] for length in RUN_LENGTHS], -1) % self.runs.num_embeddings


def new_head(width: int) -> nn.Module:
    return nn.Sequential(nn.LayerNorm(width), nn.Linear(width, SYMBOLS))


def silent(inputs: int, outputs: int) -> nn.Linear:
    """A linear layer that starts at zero."""
    layer = nn.Linear(inputs, outputs, bias=False)
    nn.init.zeros_(layer.weight)
    return layer
