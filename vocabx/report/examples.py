"""The requests that the page shows. Personal details in them are masked."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tokenizers.decoders import DecodeStream

from vocabx.corpus.conversation import Conversation, Message
from vocabx.corpus.privacy import Screen
from vocabx.evaluation.results import Answered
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


def typical_request(
    conversations: Sequence[Conversation], base: Codec, adapted: Codec, screen: Screen
) -> dict[str, dict[str, Coloured]]:
    """The request whose share of tokens saved is the median: its prompt and answer, before and after."""
    masked = [
        Conversation(tuple(_masked(turn, screen) for turn in context), screen.masked(answer))
        for context, answer in conversations[:CHOSEN_FROM]
    ]
    pairs = zip(*(codec.encoded(masked) for codec in (base, adapted)), strict=True)
    ranked = sorted(pairs, key=lambda pair: len(pair[1].prompt + pair[1].answer) / len(pair[0].prompt + pair[0].answer))
    return {
        when: {part: _coloured(getattr(encoded, part), codec, base) for part in ("prompt", "answer")}
        for when, encoded, codec in zip(("Before", "After"), ranked[len(ranked) // 2], (base, adapted), strict=True)
    }


def changed_answers(answers: Path) -> list[Answered]:
    """Those of which the control was surest come first."""
    rows = map(Answered.model_validate_json, answers.read_bytes().splitlines())
    return sorted((row for row in rows if row.adapted != row.control), key=lambda row: -(row.confidence or 0))


def shown(answer: Answered, screen: Screen) -> Answered:
    texts = {name: screen.masked(text) for name, text in answer if isinstance(text, str)}
    cut = {name: text[:SHOWN_CHARACTERS] + "…" * bool(text[SHOWN_CHARACTERS:]) for name, text in texts.items()}
    return answer.model_copy(update=cut)


def _masked(turn: Message, screen: Screen) -> Message:
    def within_json(text: str) -> str:
        def walk(value: object) -> object:
            if isinstance(value, dict):
                return {screen.masked(key): walk(item) for key, item in value.items()}
            if isinstance(value, list):
                return list(map(walk, value))
            return screen.masked(str(value)) if screen.spans(str(value)) else value

        return text and json.dumps(walk(json.loads(text)))

    calls, tools, options = map(within_json, (turn.calls, turn.tools, turn.options))
    return Message(turn.role, screen.masked(turn.content), calls, tools, options, screen.masked(turn.reasoning))


def _coloured(ids: Sequence[int], codec: Codec, base: Codec) -> Coloured:
    def pieces() -> Iterator[Piece]:
        stream, tokens, new = DecodeStream(skip_special_tokens=False), 0, False
        for number in ids[:SHOWN_TOKENS]:
            tokens, new = tokens + 1, new or base.tokenizer.token_to_id(codec.tokenizer.id_to_token(number)) is None
            if text := stream.step(codec.tokenizer, number):
                yield Piece(text, tokens, new)
                tokens, new = 0, False

    return Coloured(len(ids), list(pieces()))
