"""Find what a `corpus.*_column` setting points at: a key, a dotted path, or a JMESPath expression."""

import re
from collections.abc import Collection
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError
from jmespath.functions import Functions, signature

from vocabx.corpus.readers.source import Source, keys_of, plain_key

JMESPATH_SYNTAX = re.compile(r"""[\[|({*@"'`]""")  # which a dotted path has no use for


class _Functions(Functions):
    def __init__(self, source: Source) -> None:
        self._source = source

    @signature({"types": []})
    def _func_from_json(self, value: Any) -> Any:
        return self._source.perhaps_unpacked(value)


def follow(source: Source, pointer: str) -> Any:
    """None if nothing is there. A column's own name comes first, since it may hold any character."""
    value = _follow_dots(source, pointer.strip())
    if value is not None or not JMESPATH_SYNTAX.search(pointer) or is_column(pointer, source.record):
        return value
    options = jmespath.Options(custom_functions=_Functions(source))
    # An expression that fits a record also fits its row in a table, whose cells hold the objects as text.
    unpacked = {key: source.perhaps_unpacked(cell) for key, cell in source.record.items()}
    try:
        value = jmespath.search(pointer, source.record, options)
        return jmespath.search(pointer, unpacked, options) if value is None else value
    except JMESPathError as error:
        cause = str(error).partition("\n")[0].rstrip(":")
        raise ValueError(f'"{pointer}" is no key of the record, and fails as JMESPath ({cause})') from None


def is_column(pointer: str, columns: Collection[str]) -> bool:
    return plain_key(pointer) in map(plain_key, columns)


def starts_in(pointer: str, columns: Collection[str]) -> bool:
    """Whether a table with these columns may hold what it points at."""
    starts = [pointer, pointer.partition(".")[0]]
    if JMESPATH_SYNTAX.search(pointer):
        starts += [name.strip('"') for name in re.findall(r'"[^"]*"|\w+', pointer)]
    return any(is_column(start, columns) for start in starts)


def _follow_dots(source: Source, path: str) -> Any:
    value: Any = source.record
    while path:
        if isinstance(value, dict) and is_column(path, value):
            spelled = {path: value[path]} if path in value else value
            return keys_of(spelled).get(plain_key(path))
        step, _, path = path.partition(".")
        if isinstance(value, list) and re.fullmatch(r"-?\d+", step) and -len(value) <= int(step) < len(value):
            value = value[int(step)]
        else:
            value = keys_of(value).get(plain_key(step))
        if path and value:
            value = source.unpacked(value, step)
    return value
