"""The ids of a conversation. These functions set the tokenizer to read quoted control tokens as text."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from tokenizers import Tokenizer

from vocabx.corpus.chat import ChatFormat, Piece, Prompt
from vocabx.corpus.conversation import Conversation


class Encoded(NamedTuple):
    prompt: list[int]
    answer: list[int]  # with the end token
    system_tokens: int  # how many of the prompt's have the system price


def encode(
    tokenizer: Tokenizer, chat: ChatFormat, conversations: Sequence[Conversation], reader: Tokenizer | None = None
) -> list[Encoded]:
    """`reader` splits the prompts, if they are not split as answers are."""
    reader = reader or tokenizer
    reader.encode_special_tokens = True
    prompts = [chat.prompt(conversation.context) for conversation in conversations]
    texts = list(dict.fromkeys(piece.text for prompt in prompts for piece in prompt.pieces if not piece.control))
    encodings = dict(zip(texts, reader.encode_batch(texts, add_special_tokens=False), strict=True))
    answers = encode_answers(tokenizer, chat, [conversation.answer for conversation in conversations])
    end = tokenizer.token_to_id(chat.end_token)
    encoded = []
    for prompt, answer in zip(prompts, answers, strict=True):
        ids: list[int] = []
        system_tokens = 0
        after_controls = _after_controls(reader, chat, prompt) if chat.adds_space else {}
        for start, text, control in prompt.pieces:
            ids += [tokenizer.token_to_id(text)] if control else after_controls.get(start) or encodings[text].ids
            if start + len(text) <= prompt.system_end:
                system_tokens = len(ids)
            elif start < prompt.system_end:
                system_tokens += sum(start + stop <= prompt.system_end for _, stop in encodings[text].offsets)
        encoded.append(Encoded(ids, [*answer, end], system_tokens))
    return encoded


def encode_answers(tokenizer: Tokenizer, chat: ChatFormat, answers: Sequence[str]) -> list[list[int]]:
    """Without the end token."""
    tokenizer.encode_special_tokens = True
    if not chat.written_controls:
        return [encoding.ids for encoding in tokenizer.encode_batch_fast(list(answers), add_special_tokens=False)]

    def ids_of(number: int, part: str) -> list[int]:
        return [tokenizer.token_to_id(part)] if number % 2 else tokenizer.encode(part, add_special_tokens=False).ids

    parted = map(re.compile(f"({'|'.join(map(re.escape, chat.written_controls))})").split, answers)
    return [[token for part in enumerate(parts) for token in ids_of(*part)] for parts in parted]


def _after_controls(tokenizer: Tokenizer, chat: ChatFormat, prompt: Prompt) -> dict[int, list[int]]:
    """Some tokenizers add their space only at the very start, so each piece is encoded behind its control token."""

    def ids_of(control: Piece, piece: Piece) -> list[int]:
        return list(tokenizer.encode(control.text + piece.text, add_special_tokens=False).ids[1:])

    tokenizer.encode_special_tokens = False
    pairs = [pair for pair in pairwise(prompt.pieces) if pair[0].control and not chat.quotes_a_control(pair[1].text)]
    found = {piece.start: ids_of(control, piece) for control, piece in pairs}
    tokenizer.encode_special_tokens = True
    return found
