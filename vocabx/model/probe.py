"""Ask a model what it has made of a run of tokens (Patchscopes, as Tokens2Words and FragMend use it).

The state at the run's last token, from one layer, goes in as the embedding in each slot of `X, X, X, X,`. The layer has
rebuilt a text if greedy decoding then begins with it. For a model that cannot read raw states, the state may first be
mapped to the input row that it would start.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import DynamicCache, PreTrainedModel

from vocabx.common.progress import tracked
from vocabx.config.sections.research import Probe
from vocabx.model.load import layers_of, load_model, mixed_precision, token_tables
from vocabx.model.weights import weights_folder
from vocabx.tokenizer.base import Base
from vocabx.tokenizer.codec import Codec

SLOTS = 4
CPU_BATCH, GPU_BATCH = 192, 2048  # states at a time
STATE_BATCH = 128
MAP_TOKENS = 8192  # existing tokens that the maps are fitted on


class Question(NamedTuple):
    ids: tuple[int, ...]
    texts: tuple[bytes, ...]  # that its last state may hold


class Sighting(NamedTuple):
    text: bytes
    ids: tuple[int, ...]
    layer: int  # the earliest that rebuilds the text; 0 is the first layer's output


def unit(vectors: torch.Tensor) -> torch.Tensor:
    """With a root mean square of 1."""
    return torch.nn.functional.rms_norm(vectors.float(), vectors.shape[-1:], eps=1e-12)


def procrustes(products: torch.Tensor) -> torch.Tensor:
    """The orthogonal matrix that takes some states nearest to their rows, from `states.T @ rows`."""
    left, _, right = torch.linalg.svd(products)
    return torch.as_tensor(left @ right)


@contextmanager
def _no_deeper(model: PreTrainedModel, depth: int | None) -> Iterator[None]:
    """A decoder runs as many layers as its config names. One more than `depth`, as the last state comes normalised."""
    config = model.get_decoder().config
    layers = config.num_hidden_layers
    config.num_hidden_layers = min(layers, (depth or layers) + 1)
    try:
        yield
    finally:
        config.num_hidden_layers = layers


@dataclass
class Prober:
    model: PreTrainedModel
    spellings: Sequence[bytes]  # of each id
    start_id: int  # goes first: a model's states at the first place are huge, and alike for all tokens
    mapped: bool = False
    layer_step: int = 1
    depth: int | None = None

    def spelled(self, ids: Sequence[int]) -> bytes:
        return b"".join(self.spellings[token] for token in ids)

    def states(self, runs: Sequence[Sequence[int]], batch: int = STATE_BATCH) -> Iterator[torch.Tensor]:
        """A batch at a time: for each run and layer, the state at the run's last token."""
        for first in range(0, len(runs), batch):
            some = runs[first : first + batch]
            ids = pad_sequence([torch.tensor([self.start_id, *run]) for run in some], batch_first=True)
            with torch.no_grad(), mixed_precision(self.model.device), _no_deeper(self.model, self.depth):
                output = self.model.get_decoder()(ids.to(self.model.device), output_hidden_states=True, use_cache=False)
            ends = torch.arange(len(some)), torch.tensor([len(run) for run in some])
            yield torch.stack([layer[ends] for layer in output.hidden_states[1:][: self.depth]], dim=1)

    def sightings(self, questions: Sequence[Question]) -> Iterator[Sighting]:
        questions = sorted(questions, key=lambda question: len(question.ids))  # for less padding
        layers = range(len(layers_of(self.model)))[: self.depth : self.layer_step]
        size = max(1, (GPU_BATCH if self.model.device.type == "cuda" else CPU_BATCH) // len(layers))
        runs = [question.ids for question in questions]
        found = (part for states in self.states(runs, size * math.ceil(32 / size)) for part in states.split(size))
        firsts = range(0, len(questions), size)
        for first, states in tracked(zip(firsts, found, strict=True), "probing", len(firsts)):
            some = questions[first : first + size]
            wanted = [[text.strip() for text in question.texts] for question in some for _ in layers]
            if self.mapped:
                states = self.as_rows(states, 0) * float(getattr(self.model.get_input_embeddings(), "embed_scale", 1))
            said = iter(self.repeated(states[:, layers].flatten(0, 1), wanted))
            for ids, texts in some:
                by_layer = dict(zip(layers, said, strict=False))
                for text in filter(bytes.strip, texts):
                    if hits := [layer for layer, own in by_layer.items() if own.startswith(text.strip())]:
                        yield Sighting(text, ids, hits[0])

    @torch.no_grad()
    def repeated(self, states: torch.Tensor, wanted: Sequence[Sequence[bytes]]) -> list[bytes]:
        """What the model writes for each state, for as long as that could still become one of its `wanted` texts."""
        model, device = self.model, self.model.device
        embed = model.get_input_embeddings()
        prompt = embed(torch.tensor([self.start_id, *[0, self.spellings.index(b",")] * SLOTS], device=device))
        embedded = prompt.repeat(len(states), 1, 1)
        embedded[:, 1::2] = states[:, None]
        cache = DynamicCache(config=model.config)
        said, running = [b""] * len(states), list(range(len(states)))
        for _ in range(1 + max(len(text) for own in wanted for text in own)):
            with mixed_precision(device):
                last = model.get_decoder()(inputs_embeds=embedded, cache=cache).last_hidden_state[:, -1:]
                logits = model.get_output_embeddings()(last.contiguous())  # else torch copies the head for each row
            ids, going = logits[..., : len(self.spellings)].argmax(-1), []
            for row, (number, token) in enumerate(zip(running, ids[:, 0].tolist(), strict=True)):
                so_far = said[number] + self.spellings[token]
                said[number] = so_far.removeprefix(b" ")
                if any(text.startswith(said[number]) and text != said[number] for text in wanted[number]):
                    going.append(row)
            if not going:
                break
            rows = torch.tensor(going, device=device)
            cache.batch_select_indices(rows)
            embedded, running = embed(ids[rows]), [running[row] for row in going]
        return said

    def as_rows(self, states: torch.Tensor, end: int) -> torch.Tensor:
        """What `states` gives, as input rows (`end` 0) or output rows (1) of the table's mean size."""
        maps, size = self._maps[end % len(self._maps)]
        return size * torch.einsum("rld,lde->rle", unit(states), maps)

    @cached_property
    def _maps(self) -> list[tuple[torch.Tensor, float]]:
        """For each distinct table: the layers' maps from existing tokens' states to its rows, and a row's size."""
        tables = token_tables(self.model)
        existing = min(len(self.spellings), len(tables[0]))
        tokens = torch.randperm(existing, generator=torch.Generator().manual_seed(0))[:MAP_TOKENS]
        products = torch.zeros((), device=self.model.device)
        for some, states in zip(tokens.split(STATE_BATCH), self.states(tokens[:, None].tolist()), strict=True):
            rows = unit(torch.stack([table[some] for table in tables]))
            products = torch.einsum("rld,tre->tlde", unit(states), rows).add_(products)
        sizes = (float(table[tokens].float().square().mean(1).sqrt().mean()) for table in tables)
        return [(torch.stack(list(map(procrustes, own))), size) for own, size in zip(products, sizes, strict=True)]


def prober_of(base: Base, options: Probe) -> Prober:
    model = load_model(weights_folder(base.name))
    spellings = [base.family.bytes_of(token) for token in base.tokens[: base.own_size]]
    start_id = Codec(base.folder).start_id
    return Prober(model, spellings, start_id, options.mapped is True, options.layer_step, options.depth)
