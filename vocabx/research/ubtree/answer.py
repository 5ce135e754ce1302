"""Text in, and streamed text out."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import chain
from pathlib import Path

from tokenizers.decoders import DecodeStream

from vocabx.common.files import file_times
from vocabx.corpus.conversation import Conversation
from vocabx.model.decoder import Decoder
from vocabx.research.ubtree.decode import decode
from vocabx.research.ubtree.drafter import Drafter
from vocabx.research.ubtree.folder import load_drafter


def answer(
    model: Path, drafter: Path | None, conversation: Conversation, max_tokens: int, temperature: float, seed: int
) -> Iterator[str]:
    """The answer goes on from the conversation's. Bad input is refused before the first piece is asked for."""
    target, own = _loaded(model, drafter, (file_times(model), drafter and file_times(drafter)))
    [(prompt, _)] = target.codec.examples([conversation])
    prompt += target.codec.reader.encode(conversation.answer, add_special_tokens=False).ids
    rounds = decode(target, prompt, max_tokens, own, temperature, seed)
    tokens = (token for each in chain([next(rounds)], rounds) for token in each.tokens if token not in target.end_ids)
    stream = DecodeStream(skip_special_tokens=False)  # which holds back half a character
    return filter(None, (stream.step(target.codec.tokenizer, token) for token in tokens))


@lru_cache(maxsize=1)
def _loaded(model: Path, drafter: Path | None, _file_times: object) -> tuple[Decoder, Drafter | None]:
    target = Decoder(model)
    return target, load_drafter(drafter, target) if drafter else None
