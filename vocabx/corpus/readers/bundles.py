"""Take the records out of a JSON value that holds many: a whole table, a page of an API, or a trace.

Each function of `BUNDLES` gives None for a value that is not its own.
"""

from collections.abc import Callable, Collection
from typing import Any

from vocabx.corpus.readers.messages import is_message
from vocabx.corpus.readers.parts import are_parts
from vocabx.corpus.readers.source import first_of, keys_of

IsHeader = Callable[[Collection[str]], bool]
Records = list[Any] | None
LISTS = ("data", "records", "rows", "results", "items", "logs", "runs", "spans", "examples", "train")
# Two sides of one record may have these keys in common. Two columns have their row labels in common.
SIDE_KEYS = {"body", "headers", "role", "from", "content", "text", "value", "type", "parts", "messages", "model"}


def records_in(value: Any, is_header: IsHeader, *, is_whole_file: bool) -> Records:
    if not isinstance(value, dict):
        return None
    found = (bundle(value, is_header) for bundle in (*BUNDLES, *(WHOLE_FILE_BUNDLES if is_whole_file else ())))
    return next((records for records in found if records is not None), None)


def _numbered_columns(value: dict[str, Any], is_header: IsHeader) -> Records:
    """pandas' default: `{"prompt": {"0": ...}, "completion": {"0": ...}}`."""
    objects = {name: cells for name, cells in value.items() if isinstance(cells, dict)}
    columns = {name: cells for name, cells in objects.items() if any(map(str.isdecimal, cells))}
    if not columns or not is_header(columns):
        return None
    labels = dict.fromkeys(label for cells in columns.values() for label in cells)
    return [{name: cells.get(label) for name, cells in columns.items()} for label in labels]


def _labelled_columns(value: dict[str, Any], is_header: IsHeader) -> Records:
    """The same, from a frame whose index is not numbers."""
    columns = {name: cells for name, cells in value.items() if isinstance(cells, dict)}
    labels = list(next(iter(columns.values()), ()))
    if len(columns) < 2 or len(labels) < 2 or any(cells.keys() != set(labels) for cells in columns.values()):
        return None
    if SIDE_KEYS.intersection(labels) or is_header(labels) or not is_header(columns):
        return None
    return [{name: cells[label] for name, cells in columns.items()} for label in labels]


def _listed_columns(value: dict[str, Any], is_header: IsHeader) -> Records:
    """`{"prompt": [...], "completion": [...]}`, as from a `datasets` table."""
    columns = list(value.values())
    if not columns or not all(isinstance(column, list) and len(column) == len(columns[0]) > 1 for column in columns):
        return None
    # One record's sides are lists too: of messages, or of their parts.
    is_one_record = any(are_parts(column) or any(map(_may_be_message, column)) for column in columns)
    if is_one_record or not is_header(value):
        return None
    return [dict(zip(value, cells, strict=True)) for cells in zip(*columns, strict=True)]


def _may_be_message(value: Any) -> bool:
    is_pair = isinstance(value, list) and len(value) == 2 and isinstance(value[0], str)
    return is_pair or is_message(value) or bool(keys_of(value).keys() & {"role", "from", "parts"})


def _labelled_rows(value: dict[str, Any], is_header: IsHeader) -> Records:
    """pandas' `orient="index"`, or any records by their ids."""
    rows = list(value.values())
    is_table = rows and all(isinstance(row, dict) and is_header(row) for row in rows) and not is_header(value)
    return rows if is_table else None


def _split_table(value: dict[str, Any], is_header: IsHeader) -> Records:
    """pandas' `orient="split"`, and Datasette's `rows`."""
    names = value.get("columns")
    rows = first_of(value, "data", "rows")
    if not isinstance(names, list) or not isinstance(rows, list) or is_header(value):
        return None
    if not all(isinstance(row, list) and len(row) == len(names) for row in rows):
        return None
    return [dict(zip(map(str, names), row, strict=True)) for row in rows]


def _page(value: dict[str, Any], is_header: IsHeader) -> Records:
    """`{"data": [...], "meta": ...}`, as APIs, databases and pandas' `orient="table"` give."""
    rows = first_of(value, *LISTS)
    if not isinstance(rows, list) or not rows or is_header(value):
        return None
    has_records = any(isinstance(row, dict) and is_header(row) and not is_message(row) for row in rows)
    return rows if has_records else None


def _langfuse_trace(value: dict[str, Any], is_header: IsHeader) -> Records:
    """Its own input and output are the application's. The model's are in its observations."""
    observations = value.get("observations")
    if not isinstance(observations, list) or not all("type" in keys_of(entry) for entry in observations):
        return None
    if not any(is_header(entry) for entry in observations):
        return None
    user = keys_of(value).get("userid") or keys_of(value.get("trace")).get("userid")
    return [{"userId": user, **entry} if user else entry for entry in observations]


def _otlp_export(value: dict[str, Any], is_header: IsHeader) -> Records:
    def listed(holder: Any, name: str) -> list[Any]:
        members = keys_of(holder).get(name)
        return members if isinstance(members, list) else []

    if "resourceSpans" not in value and "resource_spans" not in value:
        return None
    scopes = (scope for resource in listed(value, "resourcespans") for scope in listed(resource, "scopespans"))
    return [{"attributes": [], **span} for scope in scopes for span in listed(scope, "spans") if isinstance(span, dict)]


BUNDLES = (_split_table, _page, _langfuse_trace, _otlp_export)
# On one line of several, these would more likely be a single record.
WHOLE_FILE_BUNDLES = (_numbered_columns, _labelled_columns, _listed_columns, _labelled_rows)
