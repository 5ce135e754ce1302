"""Build regular expressions that mean the same to `tokenizers` (Oniguruma) and to the `regex` module."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from os.path import commonprefix

START = r"\A"
END_OF_TEXT = r"(?![\s\S])"
NEVER = "(?!)"

_CONTROL_ESCAPES = {code: f"\\x{code:02x}" for code in range(32)}
_ESCAPES = {ord(character): "\\" + character for character in "\\^$.|?*+()[]{}"} | _CONTROL_ESCAPES
_CLASS_ESCAPES = _ESCAPES | {ord(character): "\\" + character for character in "-&:"}


def literal(text: str) -> str:
    return text.translate(_ESCAPES)


def one_of(characters: Iterable[str]) -> str:
    members = "".join(sorted(characters)).translate(_CLASS_ESCAPES)
    return f"[{members}]"


def longest_of(texts: Iterable[str]) -> str:
    """Match any of `texts`, longest first. Shaped as a trie, so the time does not grow with their number."""
    sorted_texts = sorted(set(texts))
    return _trie_pattern(sorted_texts) if sorted_texts else NEVER


def _trie_pattern(sorted_texts: Sequence[str]) -> str:
    branches = []
    nonempty = [text for text in sorted_texts if text]
    for _, same_initial in groupby(nonempty, key=lambda text: text[0]):
        group = list(same_initial)
        stem = commonprefix(group)  # noqa: RUF071 (these are not paths)
        endings = _trie_pattern([text[len(stem) :] for text in group]) if len(group) > 1 else ""
        branches.append(literal(stem) + endings)
    # The empty alternative comes last, so that any longer match wins.
    empty_alternative = "|" if sorted_texts[0] == "" else ""
    return f"(?:{'|'.join(branches)}{empty_alternative})"
