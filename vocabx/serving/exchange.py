"""What an engine is asked, and what it gives back."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol, Self, runtime_checkable

from vocabx.corpus.conversation import Conversation, Message
from vocabx.corpus.encoding import encode_answers
from vocabx.tokenizer.codec import Codec

SPARE_POSITIONS = 16
UNANSWERED_TOKENS = 256  # the limit, if the logs hold requests alone


class Request(NamedTuple):
    context: tuple[Message, ...]  # empty for plain text, which is continued from `lead`
    lead: str
    ids: list[int]
    max_tokens: int
    filler: int | None = None  # for timing alone: write this token `max_tokens` times
    temperature: float = 0.0  # 0 is greedy; above it, the whole distribution is sampled, with no top-k or top-p
    seed: int = 0

    @property
    def bias(self) -> dict[str, int]:
        return {} if self.filler is None else {str(self.filler): 100}


@dataclass(frozen=True)
class Reply:
    text: str = ""
    prompt_tokens: int = 0
    completion_tokens: int = 0  # the end token included
    ended: bool = False  # by its end token, not by the limit
    seconds: float = 0.0
    prefill_seconds: float = 0.0
    lost_seconds: float = 0.0  # on attempts that failed, and on waits between them
    retries: int = 0
    failure: str | None = None
    rounds: int = 0  # passes of the model after the prompt's, where the engine tells


class Engine(Protocol):
    def answer(self, requests: Sequence[Request], concurrency: int) -> list[Reply]:
        """The replies, in order, with `concurrency` requests under way at once."""


@runtime_checkable
class Sleeper(Protocol):
    """An engine that may have handed its device to another."""

    def ready(self) -> None: ...


class Served(NamedTuple):
    """What an engine is started with."""

    side: str
    folder: Path
    positions: int  # enough for any of the requests and its answer
    as_text: bool = False  # it is sent chats, as a client sends them, and not ids
    file: Path | None = None  # its GGUF file, if there is one already

    @classmethod
    def of(cls, side: str, folder: Path, requests: Sequence[Request]) -> Self:
        return cls(side, folder, max(len(request.ids) + request.max_tokens for request in requests) + SPARE_POSITIONS)


class Side(NamedTuple):
    engine: Engine
    requests: Sequence[Request]


def answer_limit(codec: Codec, conversations: Sequence[Conversation]) -> int:
    """Well above the longest logged answer, in this vocabulary's tokens."""
    answers = [conversation.answer for conversation in conversations]
    longest = max(map(len, encode_answers(codec.tokenizer, codec.chat, answers)))
    return int(1.25 * (longest + 1)) + 8 if longest else UNANSWERED_TOKENS


def shared_limit(codecs: Iterable[Codec], conversations: Sequence[Conversation]) -> int:
    """One limit, or a runaway answer would cost less on the side that is cut off sooner."""
    return max(answer_limit(codec, conversations) for codec in codecs)


def requests_for(
    codec: Codec, conversations: Sequence[Conversation], max_tokens: int | None, temperature: float = 0.0, seed: int = 0
) -> list[Request]:
    """The requests' seeds count up from `seed`, so that their samples are independent, and the same on a rerun."""
    max_tokens = max_tokens or answer_limit(codec, conversations)
    prompts = [prompt for prompt, _ in codec.examples(conversations)]
    leads = [lead_of(conversation) for conversation in conversations]
    encoded_leads = codec.reader.encode_batch_fast(leads, add_special_tokens=False)
    requests = []
    for index, conversation in enumerate(conversations):
        ids = prompts[index] + encoded_leads[index].ids
        requests.append(
            Request(conversation.context, leads[index], ids, max_tokens, temperature=temperature, seed=seed + index)
        )
    return requests


def lead_of(conversation: Conversation) -> str:
    """Plain text has no prompt, so the model is given its first half, up to a space."""
    if conversation.context:
        return ""
    half = conversation.answer[: len(conversation.answer) // 2]
    return half.rpartition(" ")[0] or half


def by_length(requests: Sequence[Request], size: int) -> list[list[int]]:
    """Their indices, in batches of like length, for less padding."""
    order = sorted(range(len(requests)), key=lambda index: len(requests[index].ids))
    return [order[start : start + size] for start in range(0, len(order), size)]
