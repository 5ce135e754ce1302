"""One logged record while it is read: its keys in any spelling, and which of its text has been taken."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from vocabx.corpus.readers.containers import parse_json, require_unicode

Keys = Mapping[str, Any]
# What says how a call went, and not what was said in it. These match keys as `plain_key` spells them.
BOOKKEEPING = re.compile(
    r".*(time|timestamp|edat)|error.*|stop(sequences?)?|(tool|function)(choice|call)|usage.*|.*logprobs|.*headers"
    r"|hiddenparams|modelmapinformation|statusfields|responseformat|cachecontrol|safety.*|useragent|rejected"
)
# So does a single word under one of these.
TAGS = re.compile(
    r".*(id|ids|hash|signature|fingerprint|url|date|version|reason|provider|tier|effort|alias)|role|from|type|object"
    r"|name|model(name|group)?|created|status|level|method|calltype|apibase|endpoint|environment|cachekey|enduser"
)
WORDS = re.compile(r"[^\W\d_]")


@lru_cache(maxsize=4096)
def plain_key(key: str) -> str:
    """`System Prompt`, `system_prompt` and `systemPrompt` are one key."""
    return re.sub(r"[\s_-]", "", key).lower()


def keys_of(value: Any) -> Keys:
    """Those that hold something; none unless `value` is an object."""
    return {plain_key(key): own for key, own in value.items() if own is not None} if isinstance(value, dict) else {}


def first_of(keys: Keys, *names: str) -> Any:
    """In a table the columns of other forms are there too, but empty."""
    present = [keys[name] for name in names if name in keys]
    return next(filter(None, present), present[0] if present else None)


class Source:
    """Every fault is a ValueError that names the cause."""

    def __init__(self, record: Any, separator: str = "\n") -> None:
        if not isinstance(record, dict):
            raise ValueError("the record is not a JSON object; write one object for each request")
        self.record, self.keys = record, keys_of(record)
        self.separator = separator  # between the text parts of a request
        self._taken: set[str | int] = set()  # texts, and the identities of whole lists and objects
        self._cells: dict[str, Any] = {}

    def column(self, path: str) -> Any:
        """A key, or a path of keys and list positions with dots between."""
        value: Any = self.record
        rest = path.strip()
        while rest:
            keys, (step, _, further) = keys_of(value), rest.partition(".")
            if isinstance(value, dict) and (rest in value or plain_key(rest) in keys):
                return value[rest] if rest in value else keys[plain_key(rest)]
            if isinstance(value, list) and re.fullmatch(r"-?\d+", step) and -len(value) <= int(step) < len(value):
                value = value[int(step)]
            else:
                value = keys.get(plain_key(step))
            value, rest = self.unpacked(value, step) if further and value else value, further
        return value

    def unpacked(self, value: Any, name: str) -> Any:
        """A table holds lists and objects as JSON text."""
        if not isinstance(value, str):
            return value
        try:
            return self._cells[value] if value in self._cells else self._cells.setdefault(value, parse_json(value))
        except ValueError as error:
            raise ValueError(f'"{name}" is {error}') from None

    def perhaps_unpacked(self, value: Any) -> Any:
        if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
            with suppress(ValueError):
                return self.unpacked(value, "")
        return value

    def text(self, value: Any, name: str) -> str:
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

    def unread(self) -> Iterator[str]:
        """The paths of the text that nothing has taken, without list positions."""
        waiting: list[tuple[str, Any]] = [("", self.record)]
        for path, value in waiting:
            if (value if isinstance(value, str) else id(value)) in self._taken:
                continue
            if isinstance(value, dict):
                waiting += ((f"{path}.{key}", own) for key, own in value.items() if _may_be_text(key, own))
            elif isinstance(value, list):
                waiting += ((path, own) for own in value)
            elif isinstance(value, str) and value in self._cells:
                waiting.append((path, self._cells[value]))
            elif isinstance(value, str) and WORDS.search(value) and value.lower() not in ("true", "false"):
                yield path[1:]


def _may_be_text(key: str, value: Any) -> bool:
    return not _is_bookkeeping(key, isinstance(value, str) and " " not in value.strip())


@lru_cache(maxsize=4096)
def _is_bookkeeping(key: str, is_word: bool) -> bool:
    return bool(BOOKKEEPING.fullmatch(plain_key(key)) or (is_word and TAGS.fullmatch(plain_key(key))))
