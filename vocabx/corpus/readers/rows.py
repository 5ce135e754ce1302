"""Make a row of a CSV file into the record that it stands for. A table holds nothing but text."""

from typing import Any

from vocabx.config.sections.corpus import Corpus
from vocabx.corpus.readers.cells import NULL_WORDS, NullWord
from vocabx.corpus.readers.envelopes import is_request, is_response, is_roleless_message
from vocabx.corpus.readers.parts import are_parts
from vocabx.corpus.readers.shapes import ANSWERING, ASKING
from vocabx.corpus.readers.source import Source, keys_of, plain_key

OTHER_TEXT = ("instruction", "context", "text", "assistant")


def record_of(row: dict[str, str], options: Corpus) -> dict[str, Any]:
    source = Source(row, verbatim=options.verbatim)
    if options.side_columns:
        asking = {plain_key(options.prompt_column or "")}
        answering = {plain_key(options.answer_column or "")}
        said = asking | answering
    else:
        asking = {*ASKING, "user"} if "assistant" in source.keys else set(ASKING)
        answering = set(ANSWERING)
        said = {*asking, *answering, *OTHER_TEXT}

    def value_of(key: str, cell: str) -> Any:
        if cell.strip() in NULL_WORDS:
            if key not in said or options.null_cells == "missing":
                return None
            return cell if options.null_cells == "text" else NullWord(cell)
        if key in asking and not source.is_verbatim("user"):
            inner = source.perhaps_unpacked(cell)
            return inner if is_request(source, inner) or _are_typed_parts(inner) else cell
        if key in answering and not source.is_verbatim("assistant"):
            inner = source.perhaps_unpacked(cell)
            has_calls = is_roleless_message(inner) and "toolcalls" in keys_of(inner) and "type" in source.keys
            return inner if is_response(source, inner) or _are_typed_parts(inner) or has_calls else cell
        return cell

    return {name: value_of(plain_key(name), cell) for name, cell in row.items()}


def _are_typed_parts(value: Any) -> bool:
    return are_parts(value) and all("type" in keys_of(part) for part in value)
