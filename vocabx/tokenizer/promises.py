"""Prove on the user's text what a tokenizer file promises.

1. Text comes back from its ids, as far as it does from the base's.
2. Where no new token stands, the split is the base's.
3. No token spans a prompt and its answer, unless one of the base's does.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate
from os.path import commonprefix
from typing import NamedTuple

import regex
from tokenizers import Tokenizer

from vocabx.common.errors import VocabxError
from vocabx.corpus.conversation import PREFILL, RAW, Conversation
from vocabx.tokenizer.base import Base
from vocabx.tokenizer.edit import Edit

SHOWN_BYTES = 40  # on each side of a fault


class _Encoding(NamedTuple):
    ids: list[int]
    tokens: list[str]
    data: bytes  # of all the tokens
    index_at: dict[int, int]  # by the byte offset at which a token begins, its index; and likewise for the end

    def tokens_between(self, start: int, end: int) -> list[str]:
        return self.tokens[self.index_at[start] : self.index_at[end]]


class _Difference(NamedTuple):
    """A span between two byte offsets at which both tokenizers split, where their tokens differ."""

    start: int
    end: int
    old_tokens: list[str]
    new_tokens: list[str]


def prove(base: Base, edit: Edit, adapted: Tokenizer, conversations: Sequence[Conversation]) -> None:
    """Raise `VocabxError` at a broken promise. An edit that does not keep the base's split makes only the first."""
    prompts = [base.chat.prompt(conversation.context).text for conversation in conversations]
    answers = [conversation.answer for conversation in conversations]
    texts = list(dict.fromkeys([*prompts, *answers]))
    exchanges = [
        (prompt, prompt + conversation.answer)
        for prompt, conversation in zip(prompts, conversations, strict=True)
        if edit.keeps_base_split and _prompt_is_closed(base, conversation)
    ]
    all_texts = list(dict.fromkeys([*texts, *(whole for _, whole in exchanges)]))
    old = _encode_all(base, base.complete, all_texts)
    new = _encode_all(base, adapted, all_texts)

    kept_tokens = set(edit.tokens)
    for text in texts:
        _check_round_trip(base, adapted, text, old[text], new[text])
        if edit.keeps_base_split:
            _check_split(base, edit, kept_tokens, old[text], new[text])
    for prompt, whole in exchanges:
        prompt_end = len(old[prompt].data)
        if prompt_end in old[whole].index_at and prompt_end not in new[whole].index_at:
            raise _broken_promise(base, "join a prompt to its answer", old[whole], prompt_end)


def _prompt_is_closed(base: Base, conversation: Conversation) -> bool:
    """A prefill or a plain completion's prompt is not: it may end anywhere, even inside a word."""
    return bool(conversation.context and base.chat.closing) and conversation.context[-1].role not in (PREFILL, RAW)


def _check_round_trip(base: Base, adapted: Tokenizer, text: str, old: _Encoding, new: _Encoding) -> None:
    decoded = adapted.decode(new.ids, skip_special_tokens=False)
    if decoded == text:
        return
    decoded_by_base = base.complete.decode(old.ids, skip_special_tokens=False)
    if decoded != decoded_by_base:
        agreed = commonprefix([decoded, decoded_by_base])  # noqa: RUF071 (these are not paths)
        raise _broken_promise(base, "not give text back as it was", old, len(agreed.encode()))


def _check_split(base: Base, edit: Edit, kept_tokens: set[str], old: _Encoding, new: _Encoding) -> None:
    for difference in _differences(old, new):
        has_new_token = any(edit.adds(base, token) for token in difference.new_tokens)
        has_pruned_token = not kept_tokens.issuperset(difference.old_tokens)
        if not (has_new_token or has_pruned_token or _is_forced(base, edit, old, difference)):
            raise _broken_promise(base, "change the base's split where no new token stands", old, difference.start)


def _broken_promise(base: Base, fault: str, encoding: _Encoding, offset: int) -> VocabxError:
    excerpt = encoding.data[max(offset - SHOWN_BYTES, 0) : offset + SHOWN_BYTES].decode(errors="ignore")
    return VocabxError(
        f"a vocabulary made from {base.name} would {fault}, in the text {excerpt!r}; its tokenizer is not of a "
        "supported kind for these logs, so keep new tokens out of that text with protect.patterns, or use another"
    )


def _encode_all(base: Base, tokenizer: Tokenizer, texts: list[str]) -> dict[str, _Encoding]:
    """Encode as a server does, with special tokens in the text read as such."""
    previous_setting = tokenizer.encode_special_tokens
    tokenizer.encode_special_tokens = False
    batch = tokenizer.encode_batch_fast(texts, add_special_tokens=False)
    tokenizer.encode_special_tokens = previous_setting

    id_to_token = cache(tokenizer.id_to_token)
    bytes_of = cache(lambda token: token.encode() if token in base.added else base.family.bytes_of(token))
    encodings = {}
    for text, encoding in zip(texts, batch, strict=True):
        tokens = list(map(id_to_token, encoding.ids))
        token_bytes = list(map(bytes_of, tokens))
        offsets = accumulate(map(len, token_bytes), initial=0)
        index_at = {offset: index for index, offset in enumerate(offsets)}
        encodings[text] = _Encoding(encoding.ids, tokens, b"".join(token_bytes), index_at)
    return encodings


def _differences(old: _Encoding, new: _Encoding) -> Iterator[_Difference]:
    shared_offsets = [offset for offset in new.index_at if offset in old.index_at]
    start = 0
    for end in shared_offsets:
        old_tokens = old.tokens_between(start, end)
        new_tokens = new.tokens_between(start, end)
        if old_tokens != new_tokens:
            yield _Difference(start, end, old_tokens, new_tokens)
        start = end


def _is_forced(base: Base, edit: Edit, old: _Encoding, difference: _Difference) -> bool:
    """Whether the span touches a decision, which is parted from the punctuation around it on purpose."""
    text = base.family.normalised(old.data.decode(errors="ignore"))
    start = len(old.data[: difference.start].decode(errors="ignore"))  # in characters
    end = len(old.data[: difference.end].decode(errors="ignore"))
    return any(match.start() <= end and start <= match.end() for match in regex.finditer(edit.forced_split, text))
