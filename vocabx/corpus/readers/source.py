"""One logged record while it is read: its keys in any spelling, and which of its text has been taken."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from vocabx.corpus.readers.cells import NullWord, parse_cell, require_unicode

Keys = Mapping[str, Any]  # an object's, as `plain_key` spells them
# What says how a call went, and not what was said in it.
BOOKKEEPING = re.compile(
    r".*(time|timestamp|edat)|error.*|stop(sequences?)?|(tool|function)(choice|call)|usage.*|.*logprobs|.*headers"
    r"|hiddenparams|modelmapinformation|statusfields|responseformat|cachecontrol|safety.*|useragent|rejected"
    r"|responsemetadata|cachepoint|.*contenttype|identity"
)
# So does a single word under one of these.
TAGS = re.compile(
    r".*(id|ids|hash|signature|fingerprint|url|date|version|reason|provider|tier|effort|alias|type)|role|from|object"
    r"|name|model(name|group)?|created|status|level|method|apibase|endpoint|environment|cachekey|enduser|user"
    r"|operation|region|accepted|approved|train"
)
WORDS = re.compile(r"[^\W\d_]")
OPENS_OBJECT = re.compile(r'\s*"?[\[{]')


@lru_cache(maxsize=4096)
def plain_key(key: str) -> str:
    """`System Prompt`, `system_prompt` and `systemPrompt` are one key."""
    return re.sub(r"[\s_-]", "", key).lower()


def keys_of(value: Any) -> Keys:
    """Those that hold something; none unless `value` is an object."""
    if not isinstance(value, dict):
        return {}
    return {plain_key(key): member for key, member in value.items() if not _is_missing(member)}


def first_of(keys: Keys, *names: str) -> Any:
    """In a table the columns of other forms are there too, but empty."""
    empty = None
    for name in names:
        value = keys.get(name)
        if value:
            return value
        if empty is None:
            empty = value
    return empty


class Source:
    """Every fault is a ValueError that names the cause."""

    def __init__(self, record: Any, separator: str = "\n", verbatim: str = "neither") -> None:
        if not isinstance(record, dict):
            raise ValueError("the record is not a JSON object; write one object for each request")
        self.record = record
        self.keys = keys_of(record)
        self.separator = separator  # between the text parts of a request
        self._verbatim = verbatim
        self._taken: set[str | int] = set()  # texts, and the identities of whole lists and objects
        self._parsed: dict[str, Any] = {}

    def is_verbatim(self, role: str) -> bool:
        """Whether `corpus.verbatim` says that this role's side is text, whatever it looks like."""
        return self._verbatim in ("both", "answer" if role == "assistant" else "prompt")

    def unpacked(self, value: Any, name: str) -> Any:
        """A table holds lists and objects as text."""
        if not isinstance(value, str):
            return value
        if value not in self._parsed:
            try:
                self._parsed[value] = parse_cell(value)
            except ValueError as error:
                raise ValueError(f'"{name}" is {error}') from None
        return self.perhaps_unpacked(self._parsed[value])  # some exports encode JSON text once more

    def perhaps_unpacked(self, value: Any) -> Any:
        """The list or object that `value` spells, or else `value`."""
        if isinstance(value, str) and OPENS_OBJECT.match(value):
            with suppress(ValueError):
                inner = self.unpacked(value, "")
                return inner if isinstance(inner, dict | list) else value
        return value

    def keys_in(self, value: Any) -> Keys:
        return keys_of(self.perhaps_unpacked(value))

    def text(self, value: Any, name: str) -> str:
        if isinstance(value, NullWord):
            raise ValueError(
                f"{name} is {value}, which a table may hold for a missing value, but which can also be said; set "
                "corpus.null_cells to missing or to text"
            )
        if not isinstance(value, str):
            raise ValueError(f"{name} is {'missing' if value is None else 'not text'}; make it a string or text parts")
        self._taken.add(value)
        return require_unicode(value, f"{name} holds half of a surrogate pair; remove or complete the \\u escape")

    def as_json(self, value: Any, name: str) -> str:
        return self.text(json.dumps(self.take(value), ensure_ascii=False, default=str), name)

    def cell(self, value: Any, name: str) -> str:
        """A label may be stored as a number, and a structured answer as an object."""
        return self.text(value, name) if value is None or isinstance(value, str) else self.as_json(value, name)

    def take(self, value: Any) -> Any:
        self._taken.add(value if isinstance(value, str) else id(value))
        return value

    def walk(self, value: Any) -> Iterator[tuple[str, Any]]:
        """`value` and all within it, JSON text included, outermost first. Each has its dotted path."""
        waiting = [("", value)]
        for path, node in waiting:
            inner = self.perhaps_unpacked(node)
            yield path.removeprefix("."), inner
            if isinstance(inner, dict | list):
                members = inner.items() if isinstance(inner, dict) else enumerate(inner)
                waiting += ((f"{path}.{step}", member) for step, member in members)

    def unread(self) -> Iterator[str]:
        """The paths of the text that nothing has taken, without list positions."""
        waiting: list[tuple[str, Any]] = [("", self.record)]
        for path, value in waiting:
            if (value if isinstance(value, str) else id(value)) in self._taken:
                continue
            if isinstance(value, dict):
                waiting += ((f"{path}.{key}", member) for key, member in value.items() if _may_be_text(key, member))
            elif isinstance(value, list):
                waiting += ((path, member) for member in value)
            elif isinstance(value, str) and value in self._parsed:
                waiting.append((path, self._parsed[value]))
            elif isinstance(value, str) and WORDS.search(value) and value.lower() not in ("true", "false"):
                yield path[1:]


def _is_missing(value: Any) -> bool:
    """pandas has NaN for a missing value."""
    return value is None or (isinstance(value, float) and math.isnan(value))


def _may_be_text(key: str, value: Any) -> bool:
    words = value if isinstance(value, list) else [value]
    return not _is_bookkeeping(key, all(isinstance(word, str) and " " not in word.strip() for word in words))


@lru_cache(maxsize=4096)
def _is_bookkeeping(key: str, is_word: bool) -> bool:
    return bool(BOOKKEEPING.fullmatch(plain_key(key)) or (is_word and TAGS.fullmatch(plain_key(key))))
