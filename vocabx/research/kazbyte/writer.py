"""Write a byte at a time. The local networks keep their memory, and the body its keys and values."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, compress
from pathlib import Path

import torch

from vocabx.common.files import file_times
from vocabx.corpus.conversation import Conversation
from vocabx.model.decoder import Decoder
from vocabx.model.load import load_model
from vocabx.model.sampling import draw
from vocabx.research.kazbyte.folder import base_of, load_adapter
from vocabx.research.kazbyte.local import Memory
from vocabx.research.kazbyte.model import ByteModel, require_room
from vocabx.research.kazbyte.spelling import openings_of, spans_of
from vocabx.research.kazbyte.symbols import END, START, Text
from vocabx.research.kazbyte.utf8 import allowed_after, character_of


class Writer:
    """One text. `body` is the model's own base, set up for decoding."""

    def __init__(self, model: ByteModel, body: Decoder, max_bytes: int) -> None:
        self.model, self.body, self.text = model, body, b""
        self.memory: Memory = {}
        self.settled, self.summed = 0, torch.empty(0)  # if it spells: the bytes that it has read, and its chances
        self.final = torch.zeros((1, model.base.get_input_embeddings().embedding_dim), device=model.device)
        self.cache = body.new_cache(min(1 + max_bytes, body.config.max_position_embeddings))

    @property
    def is_full(self) -> bool:
        return bool(self.cache.length >= self.body.config.max_position_embeddings)

    def read(self, more: bytes) -> torch.Tensor:
        """Logits of the symbol after `more`. The first call reads START too."""
        model, adapter, opening = self.model, self.model.adapter, [] if self.cache.length else [START]
        self.text += more
        symbols = torch.tensor([[*opening, *more]], device=model.device)
        places = range(len(self.text) + 1 - symbols.shape[1], len(self.text) + 1)
        rows = model.rows(symbols.new_tensor([[model.old_tokens.longest_ending(self.text, end) for end in places]]))
        states, ends = adapter.encode(symbols, rows.float(), self.memory), model.patcher.ends(symbols, self.memory)
        final, before, priors = self.final, self.settled, None  # row 0 is for the bytes before a patch ends here
        if count := int(ends.sum()):
            require_room(model.base, self.cache.length + count)
            read = self._word_rows(places, ends) if adapter.spelling else rows[ends]
            final = torch.cat((final, self.body.read(adapter.patch_vectors(states[ends], read), self.cache).final))
            self.cache.keep(range(count))
        self.final, patches = final[-1:], ends.cumsum(1)
        if adapter.spelling:
            summed = model.summed_chances(final) if count else self.summed  # the head is not read for each byte
            openings, self.summed = list(openings_of(self.text, ends[0].tolist(), places[0], before)), summed[-1:]
            priors = model.speller.priors(summed, patches[0], openings)[None]
        return adapter.decode(states, adapter.guidance(final)[patches], priors, self.memory)[0, -1]

    def _word_rows(self, places: range, ends: torch.Tensor) -> torch.Tensor:
        spans = spans_of(self.text, list(compress(places, ends[0].tolist())), self.settled)
        self.settled += sum(map(len, spans))
        return self.model.speller.rows(self.model.base.get_input_embeddings(), spans)


@lru_cache(maxsize=1)
def _loaded(folder: Path, _file_times: object) -> tuple[ByteModel, Decoder]:
    model = load_adapter(folder, load_model(weights := base_of(folder), serving=True))
    return model, Decoder(weights, model.base)


def answer(folder: Path, conversation: Conversation, max_bytes: int, temperature: float, seed: int) -> Iterator[str]:
    """Whole characters, going on from the conversation's answer. Bad input is refused before the first is asked for."""
    pieces = _written(*_loaded(folder, file_times(folder)), Text.of(conversation).whole, max_bytes, temperature, seed)
    return filter(None, chain([next(pieces)], pieces))


@torch.inference_mode()
def _written(
    model: ByteModel, body: Decoder, prompt: bytes, max_bytes: int, temperature: float, seed: int
) -> Iterator[str]:
    writer, generator = Writer(model, body, len(prompt) + max_bytes), torch.Generator().manual_seed(seed)
    logits, pending = writer.read(prompt), b""
    yield ""
    for left in reversed(range(max_bytes)):
        symbol = int(draw(logits.cpu().masked_fill(~allowed_after(pending), -torch.inf), temperature, generator))
        if symbol == END:
            return
        pending += bytes([symbol])
        if character := character_of(pending):
            pending = b""
            yield character
        if not left or writer.is_full:
            return
        logits = writer.read(bytes([symbol]))
