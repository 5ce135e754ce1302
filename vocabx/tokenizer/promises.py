"""Prove on the user's own text what a tokenizer file promises.

1. Text comes back from its ids, as far as it does from the base's.
2. Where no new token stands, the split is the base's.
3. No token spans a prompt and its answer, unless one of the base's does.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate
from typing import NamedTuple

import regex
from tokenizers import Tokenizer

from vocabx.common.errors import VocabxError
from vocabx.corpus.conversation import PREFILL, RAW, Conversation
from vocabx.tokenizer.base import Base
from vocabx.tokenizer.edit import Edit

SHOWN_BYTES = 40  # on each side of a fault


class Split(NamedTuple):
    ids: list[int]
    tokens: list[str]
    parts: list[bytes]
    starts: dict[int, int]  # for the byte at which a token begins, its place; and so for the end


def prove(base: Base, edit: Edit, adapted: Tokenizer, conversations: Sequence[Conversation]) -> None:
    """A method that does not keep the base's cuts makes only the first promise."""
    prompts, answers = [base.chat.prompt(own.context).text for own in conversations], [c.answer for c in conversations]
    # A prefill or a plain completion's prompt may end anywhere, even inside a word.
    closed = [
        bool(own.context and base.chat.closing) and own.context[-1].role not in (PREFILL, RAW) for own in conversations
    ]
    joined = [(prompt, prompt + answer) for prompt, answer, own in zip(prompts, answers, closed, strict=True) if own]
    texts = list(dict.fromkeys([*prompts, *answers, *(whole for _, whole in joined if edit.keeps_cuts)]))
    before, after = (dict(zip(texts, _splits(base, own, texts), strict=True)) for own in (base.complete, adapted))

    def refuse(promise: str, text: str, place: int) -> VocabxError:
        shown = b"".join(before[text].parts)[max(place - SHOWN_BYTES, 0) : place + SHOWN_BYTES].decode(errors="ignore")
        return VocabxError(
            f"a vocabulary made from {base.name} would {promise}, in the text {shown!r}; its tokenizer is not of a "
            "supported kind for these logs, so keep new tokens out of that text with protect.patterns, or use another"
        )

    kept = set(edit.tokens)
    for text in dict.fromkeys([*prompts, *answers]):
        given = adapted.decode(after[text].ids, skip_special_tokens=False)
        if given != text and given != (wanted := base.complete.decode(before[text].ids, skip_special_tokens=False)):
            place = next((n for n, pair in enumerate(zip(given, wanted, strict=False)) if pair[0] != pair[1]), 0)
            raise refuse("not give text back as it was", text, len(wanted[:place].encode()))
        for start, end, old, new in _changes(before[text], after[text]) if edit.keeps_cuts else ():
            explained = any(edit.adds(base, token) for token in new) or not kept.issuperset(old)
            if not explained and not _is_forced(base, edit, before[text], start, end):
                raise refuse("change the base's split where no new token stands", text, start)
    for prompt, whole in joined if edit.keeps_cuts else ():
        if (seam := max(before[prompt].starts)) in before[whole].starts and seam not in after[whole].starts:
            raise refuse("join a prompt to its answer", whole, seam)


def _splits(base: Base, tokenizer: Tokenizer, texts: list[str]) -> Iterator[Split]:
    """As a server has them, with control tokens read as such."""
    setting, tokenizer.encode_special_tokens = tokenizer.encode_special_tokens, False
    encodings = tokenizer.encode_batch_fast(texts, add_special_tokens=False)
    tokenizer.encode_special_tokens = setting
    token_of = cache(tokenizer.id_to_token)
    bytes_of = cache(lambda token: token.encode() if token in base.added else base.family.bytes_of(token))
    for encoding in encodings:
        parts = list(map(bytes_of, tokens := list(map(token_of, encoding.ids))))
        starts = {start: place for place, start in enumerate(accumulate(map(len, parts), initial=0))}
        yield Split(encoding.ids, tokens, parts, starts)


def _changes(before: Split, after: Split) -> Iterator[tuple[int, int, list[str], list[str]]]:
    """Each stretch between two cuts that both make, in which their tokens differ."""
    start = 0
    for end in (place for place in after.starts if place in before.starts):
        old, new = (own.tokens[own.starts[start] : own.starts[end]] for own in (before, after))
        if old != new:
            yield start, end, old, new
        start = end


def _is_forced(base: Base, edit: Edit, split: Split, start: int, end: int) -> bool:
    """Whether the stretch touches a decision, which is parted from the marks around it on purpose."""
    whole = b"".join(split.parts)
    text, first, last = (base.family.normalised(whole[:stop].decode(errors="ignore")) for stop in (None, start, end))
    return any(own.start() <= len(last) and len(first) <= own.end() for own in regex.finditer(edit.forced, text))
