"""A conversation as the pre-tokenizer gets it: normalised, and with the spaces that the tokenizer adds."""

from bisect import bisect_right
from collections.abc import Sequence
from functools import cache
from itertools import pairwise

import regex

from vocabx.corpus.chat import ChatFormat, Piece, Prompt
from vocabx.corpus.conversation import Conversation, Message
from vocabx.tokenizer.families import Family
from vocabx.tokenizer.patterns import longest_of
from vocabx.tokenizer.pipeline import ALWAYS, FIRST, SPACE_MARK


def as_cut(conversation: Conversation, chat: ChatFormat, family: Family, added: Sequence[str]) -> tuple[Prompt, str]:
    context, answer = conversation
    if family.normalizer:
        context = tuple(Message(*map(family.composed, turn)) for turn in context)
    prompt, answer = chat.prompt(context), family.composed(answer)
    if not family.prefix:
        return prompt, answer
    pieces, places = list[Piece](), list[int]()
    for start, text, control in prompt.pieces:
        own, more = (text, []) if control else spaced(text, family, added, first=not start)
        pieces.append(Piece(start + len(places), own, control))
        places += [start + place for place in more]
    contents = [
        (start + bisect_right(places, start), end + bisect_right(places, end - 1)) for start, end in prompt.contents
    ]
    answer, _ = spaced(answer, family, added, first=True)
    return Prompt("".join(piece.text for piece in pieces), pieces, contents), answer


def spaced(text: str, family: Family, added: Sequence[str], *, first: bool) -> tuple[str, list[int]]:
    """`text` with the added spaces, and the places in it before which they go. Added tokens part it into stretches."""
    if not family.prefix:
        return text, []
    edges = [0, *(edge for token in _any_of(tuple(added)).finditer(text) for edge in token.span()), len(text)]
    starts = [start for start, end in zip(edges[::2], edges[1::2], strict=True) if start < end]
    if family.prefix == FIRST:
        starts = [start for start in starts if first and not start]
    places = [start for start in starts if family.prefix == ALWAYS or text[start] not in (" ", SPACE_MARK)]
    return " ".join(text[start:end] for start, end in pairwise([0, *places, len(text)])), places


@cache
def _any_of(tokens: tuple[str, ...]) -> regex.Pattern:
    return regex.compile(longest_of(tokens))
