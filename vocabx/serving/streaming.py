"""Stream a model's answer to one request, in this process."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path

import torch
from tokenizers.decoders import DecodeStream

from vocabx.common.errors import VocabxError
from vocabx.common.files import file_times
from vocabx.corpus.conversation import Conversation
from vocabx.model.decoder import Decoder
from vocabx.model.sampling import draw


def answer(model: Path, conversation: Conversation, max_tokens: int, temperature: float, seed: int) -> Iterator[str]:
    """The answer goes on from the conversation's. Bad input is refused before the first piece is asked for."""
    decoder = cached_decoder(model)
    prompt = prompt_ids(decoder, conversation)
    max_tokens = tokens_that_fit(decoder, prompt, max_tokens)
    return text_pieces(decoder, _generate(decoder, prompt, max_tokens, temperature, seed))


def cached_decoder(model: Path) -> Decoder:
    """The last model stays loaded, until one of its files changes."""
    return _load_decoder(model, file_times(model))


def prompt_ids(decoder: Decoder, conversation: Conversation) -> list[int]:
    """The request, and then as much of the answer as there is."""
    [(request_ids, _)] = decoder.codec.examples([conversation])
    answer_ids: list[int] = decoder.codec.reader.encode(conversation.answer, add_special_tokens=False).ids
    return request_ids + answer_ids


def tokens_that_fit(decoder: Decoder, prompt: Sequence[int], max_tokens: int) -> int:
    """An answer also ends at the model's last position."""
    positions: int = decoder.config.max_position_embeddings
    if len(prompt) >= positions:
        raise VocabxError(
            f"the prompt takes {len(prompt):,} tokens, and the model has {positions:,} positions; shorten it"
        )
    return min(max_tokens, positions - len(prompt))


def text_pieces(decoder: Decoder, tokens: Iterable[int]) -> Iterator[str]:
    """Whole characters only, and nothing for the end token."""
    stream = DecodeStream(skip_special_tokens=False)
    for token in tokens:
        if token in decoder.eos_token_ids:
            return
        piece = stream.step(decoder.codec.tokenizer, token)
        if piece:
            yield piece


@lru_cache(maxsize=1)
def _load_decoder(model: Path, _file_times: object) -> Decoder:
    return Decoder(model)


@torch.inference_mode()
def _generate(decoder: Decoder, prompt: Sequence[int], max_tokens: int, temperature: float, seed: int) -> Iterator[int]:
    """A token for each forward pass, for as long as the caller asks."""
    generator = torch.Generator(decoder.device).manual_seed(seed)
    cache = decoder.new_cache(len(prompt) + max_tokens)
    input_ids = prompt
    for _ in range(max_tokens):
        last_state = decoder.read(input_ids, cache).final[-1:]
        cache.keep(range(len(input_ids)))
        token = int(draw(decoder.logits(last_state)[0], temperature, generator))
        yield token
        input_ids = [token]
