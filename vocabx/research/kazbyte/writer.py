"""Generate a byte at a time. The local networks keep their memory, and the body its keys and values."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import torch

from vocabx.common.files import file_times
from vocabx.corpus.conversation import Conversation
from vocabx.model.decoder import Decoder
from vocabx.model.load import load_model
from vocabx.model.sampling import draw
from vocabx.research.kazbyte.folder import base_folder_of, load_adapter
from vocabx.research.kazbyte.local import Memory
from vocabx.research.kazbyte.model import ByteModel, require_positions
from vocabx.research.kazbyte.spelling import spans_of, unread_prefixes
from vocabx.research.kazbyte.symbols import END, START, Text
from vocabx.research.kazbyte.utf8 import allowed_after, character_of


class LoadedAdapter(NamedTuple):
    model: ByteModel
    body: Decoder  # the model's own base, set up for decoding


class Writer:
    """The state of one text."""

    def __init__(self, loaded: LoadedAdapter, max_bytes: int) -> None:
        self.model = loaded.model
        self.body = loaded.body
        self.text = b""
        self.memory: Memory = {}
        self.cache = self.body.new_cache(min(1 + max_bytes, self.body.config.max_position_embeddings))
        body_width = self.model.base.get_input_embeddings().embedding_dim
        self.last_body_state = torch.zeros((1, body_width), device=self.model.device)
        # Only with spelling:
        self.bytes_read = 0  # by the body
        self.last_cumulative_probs = torch.empty(0)

    @property
    def is_full(self) -> bool:
        return bool(self.cache.length >= self.body.config.max_position_embeddings)

    @torch.inference_mode()
    def read(self, more: bytes) -> torch.Tensor:
        """Logits of the symbol after `more`. The first call reads START too."""
        model = self.model
        adapter = model.adapter
        is_first_call = self.cache.length == 0
        symbols = torch.tensor([[START, *more] if is_first_call else [*more]], device=model.device)
        self.text += more
        positions = range(len(self.text) + 1 - symbols.shape[1], len(self.text) + 1)
        longest_ids = [model.base_tokens.longest_ending_at(self.text, position) for position in positions]
        token_rows = model.embed(symbols.new_tensor([longest_ids]))
        encoder_states = adapter.encode(symbols, token_rows.float(), self.memory)
        ends = model.patcher.patch_ends(symbols, self.memory)
        is_patch_end = ends[0].tolist()
        prefixes = unread_prefixes(self.text, is_patch_end, positions[0], self.bytes_read)  # before that moves

        # Index 0 is the last patch of the earlier calls, which guides the bytes before a patch ends in this one.
        patch_indices = ends.cumsum(1)
        body_states = self.last_body_state
        if any(is_patch_end):
            end_positions = list(compress(positions, is_patch_end))
            patch_rows = self._spelled_rows(end_positions) if adapter.spelling else token_rows[ends]
            new_states = self._run_body(adapter.patch_embeddings(encoder_states[ends], patch_rows))
            body_states = torch.cat((body_states, new_states))
            self.last_body_state = body_states[-1:]

        priors = None
        if adapter.spelling:
            # The body's head runs for each patch, not for each byte.
            cumulative_probs = model.cumulative_probs(body_states) if any(is_patch_end) else self.last_cumulative_probs
            self.last_cumulative_probs = cumulative_probs[-1:]
            priors = model.speller.priors(cumulative_probs, patch_indices[0], list(prefixes))[None]
        guidance = adapter.guidance(body_states)[patch_indices]
        return adapter.decode(encoder_states, guidance, priors, self.memory)[0, -1]

    def _spelled_rows(self, end_positions: list[int]) -> torch.Tensor:
        spans = spans_of(self.text, end_positions, self.bytes_read)
        self.bytes_read += sum(map(len, spans))
        return self.model.speller.rows(self.model.base.get_input_embeddings(), spans)

    def _run_body(self, embeddings: torch.Tensor) -> torch.Tensor:
        require_positions(self.model.base, self.cache.length + len(embeddings))
        states = self.body.read(embeddings, self.cache).final
        self.cache.keep(range(len(embeddings)))
        return states


def load_for_generation(folder: Path) -> LoadedAdapter:
    weights = base_folder_of(folder)
    model = load_adapter(folder, load_model(weights, serving=True))
    return LoadedAdapter(model, Decoder(weights, model.base))


def answer(folder: Path, conversation: Conversation, max_bytes: int, temperature: float, seed: int) -> Iterator[str]:
    """Whole characters, going on from the conversation's answer. Bad input is refused before the first is asked for."""
    prompt = Text.of(conversation).whole
    writer = Writer(_cached_adapter(folder, file_times(folder)), len(prompt) + max_bytes)
    logits = writer.read(prompt)
    return _characters(writer, logits, max_bytes, temperature, seed)


@lru_cache(maxsize=1)
def _cached_adapter(folder: Path, _file_times: object) -> LoadedAdapter:
    return load_for_generation(folder)


def _characters(writer: Writer, logits: torch.Tensor, max_bytes: int, temperature: float, seed: int) -> Iterator[str]:
    """A byte that would break UTF-8 is never drawn."""
    generator = torch.Generator().manual_seed(seed)
    pending = b""  # the start of a character
    for num_written in range(1, max_bytes + 1):
        valid_logits = logits.cpu().masked_fill(~allowed_after(pending), -torch.inf)
        symbol = int(draw(valid_logits, temperature, generator))
        if symbol == END:
            return
        pending += bytes([symbol])
        character = character_of(pending)
        if character:
            pending = b""
            yield character
        if num_written == max_bytes or writer.is_full:
            return
        logits = writer.read(bytes([symbol]))
