"""The requests that the page shows. Personal details in them are masked."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tokenizers.decoders import DecodeStream

from vocabx.corpus.chat import encode
from vocabx.corpus.conversation import Conversation, Message
from vocabx.corpus.privacy import Screen
from vocabx.evaluation.quality import metrics_for
from vocabx.tokenizer.codec import Codec

CHOSEN_FROM = 50
SHOWN_TOKENS = 600
SHOWN_CHARACTERS = 1200


class Piece(NamedTuple):
    text: str
    tokens: int  # more than one where a character is split
    new: bool


class Coloured(NamedTuple):
    tokens: int
    pieces: list[Piece]  # of the first SHOWN_TOKENS


class Worse(NamedTuple):
    loss: float
    request: str
    reference: str
    control: str
    adapted: str


def typical_request(
    conversations: Sequence[Conversation], base: Codec, adapted: Codec, screen: Screen
) -> dict[str, dict[str, Coloured]]:
    """The request whose share of tokens saved is the median: its prompt and answer, before and after."""
    masked = [
        Conversation(tuple(_masked(turn, screen) for turn in context), screen.masked(answer))
        for context, answer in conversations[:CHOSEN_FROM]
    ]
    pairs = zip(*(encode(codec.tokenizer, codec.chat, masked) for codec in (base, adapted)), strict=True)
    ranked = sorted(pairs, key=lambda pair: len(pair[1].prompt + pair[1].answer) / len(pair[0].prompt + pair[0].answer))
    return {
        when: {part: _coloured(getattr(encoded, part), codec, base) for part in ("prompt", "answer")}
        for when, encoded, codec in zip(("Before", "After"), ranked[len(ranked) // 2], (base, adapted), strict=True)
    }


def worse_answers(conversations: Sequence[Conversation], answers: Path, screen: Screen) -> tuple[list[Worse], int]:
    """Those that score below the control's by the main metric, worst first; and how many score above."""
    rows = [json.loads(line) for line in answers.read_bytes().splitlines()]
    metric = next(iter(metrics_for([row["reference"] for row in rows]).values()))
    worse, better = [], 0
    for conversation, row in zip(conversations, rows, strict=False):
        loss = metric(row["control"], row["reference"]) - metric(row["adapted"], row["reference"])
        better += loss < 0
        if loss > 0:
            request = conversation.context[-1].content if conversation.context else conversation.answer
            texts = (screen.masked(text) for text in (request, row["reference"], row["control"], row["adapted"]))
            shown = (text[:SHOWN_CHARACTERS] + "…" * bool(text[SHOWN_CHARACTERS:]) for text in texts)
            worse.append(Worse(loss, *shown))
    return sorted(worse, key=lambda answer: -answer.loss), better


def _masked(turn: Message, screen: Screen) -> Message:
    def within_json(text: str) -> str:
        def walk(value: object) -> object:
            if isinstance(value, dict):
                return {screen.masked(key): walk(item) for key, item in value.items()}
            if isinstance(value, list):
                return list(map(walk, value))
            return screen.masked(str(value)) if screen.spans(str(value)) else value

        return text and json.dumps(walk(json.loads(text)))

    return Message(turn.role, screen.masked(turn.content), within_json(turn.calls), within_json(turn.tools))


def _coloured(ids: Sequence[int], codec: Codec, base: Codec) -> Coloured:
    def pieces() -> Iterator[Piece]:
        stream, tokens, new = DecodeStream(skip_special_tokens=False), 0, False
        for number in ids[:SHOWN_TOKENS]:
            tokens, new = tokens + 1, new or base.tokenizer.token_to_id(codec.tokenizer.id_to_token(number)) is None
            if text := stream.step(codec.tokenizer, number):
                yield Piece(text, tokens, new)
                tokens, new = 0, False

    return Coloured(len(ids), list(pieces()))
