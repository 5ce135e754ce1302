"""Read text as if its JSON, URL, HTML and Markdown escapes were spelled out."""

import html
import re
from typing import NamedTuple
from urllib.parse import unquote

from vocabx.corpus.chat import Span

# Each branch begins with a plain character, which lets `re` skip ahead to it.
ESCAPE = re.compile(
    r"\\\\{0,3}(?:u[0-9a-fA-F]{4}|[nt_./()+@-])"
    r"|%(?:[0-7][0-9a-fA-F]|[89a-fA-F][0-9a-fA-F](?:%[89a-fA-F][0-9a-fA-F])*)"
    r"|&#?[0-9a-zA-Z]{1,8};"
)


class Unescaped(NamedTuple):
    text: str
    starts: list[int]  # for each character, where it begins in the original
    ends: list[int]

    def original(self, span: Span) -> Span:
        return self.starts[span[0]], self.ends[span[1] - 1]


def unescaped(text: str) -> Unescaped | None:
    """None if `text` holds no escape."""
    parts: list[str] = []
    starts: list[int] = []
    ends: list[int] = []
    done = 0
    for escape in ESCAPE.finditer(text):
        meant = _meaning(escape[0])
        parts += text[done : escape.start()], meant
        starts += [*range(done, escape.start()), *[escape.start()] * len(meant)]
        ends += [*range(done + 1, escape.start() + 1), *[escape.end()] * len(meant)]
        done = escape.end()
    if not parts:
        return None
    rest = range(done, len(text) + 1)
    return Unescaped("".join(parts) + text[done:], [*starts, *rest[:-1]], [*ends, *rest[1:]])


def _meaning(escape: str) -> str:
    if escape[0] == "%":
        return unquote(escape)
    if escape[0] == "&":
        return html.unescape(escape)
    code = escape.lstrip("\\")
    return chr(int(code[1:], 16)) if code[0] == "u" else {"n": "\n", "t": "\t"}.get(code, code)
