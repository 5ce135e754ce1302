"""Requests in which words that the answer copies are swapped for words that the logs lack.

A model whose tokens hold the logs' own names would otherwise never be shown how to copy a new one.
"""

import random
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import regex

from vocabx.corpus.conversation import Conversation

WORD = regex.compile(r"\p{L}{3,}")
WORDING_SHARE = 0.3  # a word in more of the requests is their wording, not a value


def renamed(conversations: Sequence[Conversation], known: Iterable[str], count: int) -> Iterator[Conversation]:
    """Up to `count` of them, each with about half of its copied words swapped. New words come from the `known` ones."""
    asked = [set(WORD.findall(own.context[-1].content)) for own in conversations]
    uses, draw = Counter(word.lower() for words in asked for word in words), random.Random(0)
    if not (unused := sorted({word for word in known if WORD.fullmatch(word) and word.lower() not in uses})):
        return
    alike = {title: [word for word in unused if word.istitle() == title] or unused for title in (False, True)}
    copying = []
    for conversation, words in zip(conversations, asked, strict=True):
        shared = sorted(words.intersection(WORD.findall(conversation.answer)))
        if values := [word for word in shared if uses[word.lower()] <= WORDING_SHARE * len(conversations)]:
            copying.append((conversation, values))
    for conversation, values in draw.sample(copying, min(count, len(copying))):
        swaps = {word: draw.choice(alike[word.istitle()]) for word in draw.sample(values, -(-len(values) // 2))}
        yield _swapped(conversation, swaps)


def _swapped(conversation: Conversation, swaps: dict[str, str]) -> Conversation:
    *earlier, last = conversation.context
    content = WORD.sub(lambda found: swaps.get(found[0], found[0]), last.content)
    return conversation._replace(context=(*earlier, last._replace(content=content)))
