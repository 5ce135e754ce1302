"""Stream an answer that a drafter speeds up."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from vocabx.common.files import file_times
from vocabx.corpus.conversation import Conversation
from vocabx.research.ubtree.decode import decode
from vocabx.research.ubtree.drafter import Drafter
from vocabx.research.ubtree.folder import load_drafter
from vocabx.serving.streaming import cached_decoder, prompt_ids, text_pieces, tokens_that_fit


def answer(
    model: Path, drafter_folder: Path, conversation: Conversation, max_tokens: int, temperature: float, seed: int
) -> Iterator[str]:
    """The same pieces as `vocabx.serving.streaming.answer` gives. Bad input is refused as early."""
    target = cached_decoder(model)
    drafter = _cached_drafter(model, drafter_folder, (file_times(model), file_times(drafter_folder)))
    prompt = prompt_ids(target, conversation)
    max_tokens = tokens_that_fit(target, prompt, max_tokens)
    rounds = decode(target, prompt, max_tokens, drafter, temperature, seed)
    return text_pieces(target, (token for accepted in rounds for token in accepted.tokens))


@lru_cache(maxsize=1)
def _cached_drafter(model: Path, folder: Path, _file_times: object) -> Drafter:
    return load_drafter(folder, cached_decoder(model))
