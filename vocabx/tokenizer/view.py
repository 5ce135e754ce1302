"""A conversation as the pre-tokenizer gets it: normalised, and with the prefix spaces that the tokenizer adds."""

from bisect import bisect_right
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import regex

from vocabx.corpus.chat import ChatFormat, Piece, Prompt
from vocabx.corpus.conversation import Conversation, Message
from vocabx.tokenizer.families import Family
from vocabx.tokenizer.patterns import longest_of
from vocabx.tokenizer.pipeline import ALWAYS, FIRST, SPACE_MARK


class Rendered(NamedTuple):
    prompt: Prompt
    answer: str


class Spaced(NamedTuple):
    text: str
    offsets: list[int]  # in the original text, before which a space was added


def as_cut(conversation: Conversation, chat: ChatFormat, family: Family, added: Sequence[str]) -> Rendered:
    """Render a conversation as the text that is split into words. `added` are the added tokens that match in it."""
    context = conversation.context
    if family.normalizer_json:
        context = tuple(Message(*map(family.composed, message)) for message in context)
    prompt = chat.prompt(context)
    answer = family.composed(conversation.answer)
    if family.prefix:
        prompt = _prompt_with_prefix_spaces(prompt, family, added)
        answer = add_prefix_spaces(answer, family, added, starts_text=True).text
    return Rendered(prompt, answer)


def add_prefix_spaces(text: str, family: Family, added: Sequence[str], *, starts_text: bool) -> Spaced:
    """Put a space before those segments between added tokens that the tokenizer would give one."""
    if not family.prefix:
        return Spaced(text, [])
    token_edges = [edge for match in _any_of(tuple(added)).finditer(text) for edge in match.span()]
    edges = [0, *token_edges, len(text)]
    offsets = [start for start, end in zip(edges[::2], edges[1::2], strict=True) if start < end]
    if family.prefix == FIRST:
        offsets = [offset for offset in offsets if starts_text and offset == 0]
    if family.prefix != ALWAYS:
        offsets = [offset for offset in offsets if text[offset] not in (" ", SPACE_MARK)]
    segments = [text[start:end] for start, end in pairwise([0, *offsets, len(text)])]
    return Spaced(" ".join(segments), offsets)


def _prompt_with_prefix_spaces(prompt: Prompt, family: Family, added: Sequence[str]) -> Prompt:
    pieces = []
    space_offsets: list[int] = []
    for piece in prompt.pieces:
        if piece.control:
            spaced = Spaced(piece.text, [])
        else:
            spaced = add_prefix_spaces(piece.text, family, added, starts_text=piece.start == 0)
        pieces.append(Piece(piece.start + len(space_offsets), spaced.text, piece.control))
        space_offsets += [piece.start + offset for offset in spaced.offsets]
    contents = [
        (start + bisect_right(space_offsets, start), end + bisect_right(space_offsets, end - 1))
        for start, end in prompt.contents
    ]
    return Prompt("".join(piece.text for piece in pieces), pieces, contents)


@cache
def _any_of(tokens: tuple[str, ...]) -> regex.Pattern:
    return regex.compile(longest_of(tokens))
