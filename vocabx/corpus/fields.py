"""Find the values of a structured answer, and where each stands."""

import json
import re
from typing import NamedTuple

WHOLE_ANSWER = "answer"
WRAPPED_JSON = re.compile(r"\s*+(?:(?![{\[]).*?</think>\s*)?(?:```\w*\s*)?([{\[].*[}\]])\s*(?:```\s*)?", re.DOTALL)
JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|[{}\[\],:]|[^\s{}\[\],:"]+', re.DOTALL)
LABELLED_LINE = re.compile(r"(?:^|(?<=\A ))(\w[\w -]{0,39}): +(\S[^\r\n]*?)[ \r]*$", re.MULTILINE)


class Value(NamedTuple):
    path: tuple[str | int, ...]
    start: int  # inside the quotes, for a string
    end: int
    lead: int  # where the key, or the comma of a list, before it begins
    text: str  # without escapes

    @property
    def field(self) -> str:
        """The path without its list positions, such as `slots.city`."""
        return ".".join(key for key in self.path if isinstance(key, str)) or WHOLE_ANSWER


def json_span(answer: str) -> tuple[int, int] | None:
    """Where the answer's JSON object or list stands, after any reasoning block and inside any code fence."""
    found = WRAPPED_JSON.fullmatch(answer)
    if not found:
        return None
    try:
        json.loads(found[1])
    except (ValueError, RecursionError):
        return None
    return found.span(1)


def values_of(answer: str) -> list[Value]:
    """The values of JSON or of `label: value` lines. Any other answer is one value."""
    if span := json_span(answer):
        return _json_values(answer, *span)
    lines = list(LABELLED_LINE.finditer(answer))
    if lines and len(lines) == len(answer.strip().splitlines()):
        return [Value((line[1],), *line.span(2), line.start(), line[2]) for line in lines]
    text = answer.strip()
    start = answer.find(text)
    return [Value((), start, start + len(text), start, text)]


def _json_values(answer: str, start: int, end: int) -> list[Value]:
    values = []
    path: list[str | int] = []
    lead = start
    expects_key = False
    for token in JSON_TOKEN.finditer(answer, start, end):
        text = token[0]
        if text in ("{", "["):
            expects_key = text == "{"
            path.append("" if expects_key else 0)
        elif text in ("}", "]"):
            path.pop()
        elif text == ",":
            expects_key = isinstance(path[-1], str)
            if isinstance(path[-1], int):
                path[-1] += 1
                lead = token.start()
        elif expects_key:
            path[-1] = json.loads(text)
            lead = token.start()
            expects_key = False
        elif text.startswith('"'):
            values.append(Value(tuple(path), token.start() + 1, token.end() - 1, lead, json.loads(text)))
        elif text != ":":
            values.append(Value(tuple(path), *token.span(), lead, text))
    return values
