"""Build regular expressions that mean the same to `tokenizers` (Oniguruma) and to the `regex` module."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from os.path import commonprefix

START = r"\A"
END_OF_TEXT = r"(?![\s\S])"
NEVER = "(?!)"
_ESCAPES = {ord(c): "\\" + c for c in "\\^$.|?*+()[]{}"} | {code: f"\\x{code:02x}" for code in range(32)}
_CLASS_ESCAPES = _ESCAPES | {ord(c): "\\" + c for c in "-&:"}


def literal(text: str) -> str:
    return text.translate(_ESCAPES)


def one_of(characters: Iterable[str]) -> str:
    return f"[{''.join(sorted(characters)).translate(_CLASS_ESCAPES)}]"


def longest_of(texts: Iterable[str]) -> str:
    """Match any of `texts`, longest first. Shaped as a trie, so the time does not grow with their number."""
    ordered = sorted(set(texts))
    return _branches(ordered) if ordered else NEVER


def _branches(texts: Sequence[str]) -> str:
    ends_here = texts[0] == ""
    branches = []
    for _, alike in groupby(texts[ends_here:], key=lambda text: text[0]):
        group = list(alike)
        stem = commonprefix(group)  # noqa: RUF071 (these are not paths)
        branches.append(literal(stem) + (_branches([text[len(stem) :] for text in group]) if len(group) > 1 else ""))
    return f"(?:{'|'.join(branches)}{'|' * ends_here})"
