"""The requests that the page shows. Personal details in them are masked."""

import json
from collections.abc import Sequence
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
    pairs = zip(base.encoded(masked), adapted.encoded(masked), strict=True)
    ranked = sorted(pairs, key=lambda pair: len(pair[1].prompt + pair[1].answer) / len(pair[0].prompt + pair[0].answer))
    before, after = ranked[len(ranked) // 2]
    return {
        when: {"prompt": _coloured(encoded.prompt, codec, base), "answer": _coloured(encoded.answer, codec, base)}
        for when, encoded, codec in (("Before", before, base), ("After", after, adapted))
    }


def changed_answers(answers: Sequence[Answered]) -> list[Answered]:
    """Those of which the control was surest come first."""
    changed = [answer for answer in answers if answer.adapted != answer.control]
    return sorted(changed, key=lambda answer: -(answer.confidence or 0))


def shown(answer: Answered, screen: Screen) -> Answered:
    texts = {name: screen.masked(getattr(answer, name)) for name in ("request", "reference", "adapted", "control")}
    cut = {name: text[:SHOWN_CHARACTERS] + "…" * bool(text[SHOWN_CHARACTERS:]) for name, text in texts.items()}
    return answer.model_copy(update=cut)


def _masked(turn: Message, screen: Screen) -> Message:
    def within_json(text: str) -> str:
        def walk(value: object) -> object:
            if isinstance(value, dict):
                return {screen.masked(key): walk(member) for key, member in value.items()}
            if isinstance(value, list):
                return list(map(walk, value))
            return screen.masked(str(value)) if screen.spans(str(value)) else value

        return text and json.dumps(walk(json.loads(text)))

    calls, tools, options = map(within_json, (turn.calls, turn.tools, turn.options))
    return Message(turn.role, screen.masked(turn.content), calls, tools, options, screen.masked(turn.reasoning))


def _coloured(ids: Sequence[int], codec: Codec, base: Codec) -> Coloured:
    stream = DecodeStream(skip_special_tokens=False)
    pieces = []
    waiting: list[int] = []  # the tokens of a character that is not yet whole
    for token_id in ids[:SHOWN_TOKENS]:
        waiting.append(token_id)
        text = stream.step(codec.tokenizer, token_id)
        if text:
            base_ids = [base.tokenizer.token_to_id(codec.tokenizer.id_to_token(token)) for token in waiting]
            pieces.append(Piece(text, tokens=len(waiting), new=None in base_ids))
            waiting = []
    return Coloured(len(ids), pieces)
