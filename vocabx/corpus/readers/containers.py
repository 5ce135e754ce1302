"""Take the records out of one file: JSON Lines, a JSON array, CSV or Parquet, compressed or not."""

import csv
import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from io import BytesIO
from itertools import chain, islice, tee
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import polars as pl
from xopen import xopen

from vocabx.common.errors import VocabxError
from vocabx.corpus.readers.bundles import IsHeader, records_in
from vocabx.corpus.readers.cells import TOO_DEEP, parse_json, require_shallow, require_unicode
from vocabx.corpus.readers.paths import kind_of

MAX_RECORD_CHARACTERS = 4_000_000
MAX_TABLE_CHARACTERS = 1_000_000_000  # of a table that is one JSON object, and so must be read at once
HEADER_LINES = 20  # a spreadsheet may have titles above its header
MAX_BLANK_LINES = 1_100_000  # beyond one for each line of text; a spreadsheet may write all its 1,048,576 rows
TOO_LONG = f"the record is over {MAX_RECORD_CHARACTERS:,} characters; split the record"
NOT_UTF8 = "not UTF-8 text; save the file as UTF-8 (in a spreadsheet, as CSV UTF-8), and unpack a .zip"
OPEN_QUOTE = 'a " opens a cell that runs on over lines which look like rows; quote such cells, and double the " inside'
DELIMITERS = ",;\t"
NO_DELIMITER = "\x1f"  # a single column does not show which one its program leaves unquoted
BLANK = DELIMITERS + " \r\n"
BETWEEN_VALUES = re.compile(r"[\s\ufeff,\[\]]*")
OPENS_VALUES = re.compile(r'\s*(?:\[\s*(?:[\[\]{"]|$)|\{\s*$)')  # and not, say, a line "[12:00] started"
RULER = re.compile(r"(?=.*[-=_]{3})[-=_+:\s]+")
ROW_COUNT = re.compile(r"\(\d+ rows?( affected)?\)")  # which database clients print below a table
TOTAL = re.compile(r"(?i)(grand |sub)?totals?\b:?[^A-Za-z]*|sum:?")


class Row(NamedTuple):
    place: str  # in the file
    record: Any  # or the ValueError that it gave


class Totals(dict[str, str]):
    """A table's last row, if it sums up the others."""


class NoHeaderError(VocabxError):
    """A table that does not look like a log."""


class _Header(NamedTuple):
    last_line: int
    delimiter: str
    names: list[str]
    is_spaced: bool  # it was typed with a space after each delimiter


def rows_of(path: Path, is_header: IsHeader) -> Iterator[Row]:
    """A fault past which no further record can be found raises at once."""
    try:
        if kind_of(path) == "parquet":
            yield from _parquet(path)
        elif kind_of(path) == "csv":
            with _opened(path) as text:
                yield from _with_totals_marked(_csv(text, is_header))
        else:
            yield from _json_records(path, is_header)
    except NoHeaderError as error:
        raise NoHeaderError(f"{path}, {error}") from None
    except ValueError as error:
        raise VocabxError(f"{path}, {error}") from None
    except pl.exceptions.PolarsError as error:
        raise VocabxError(f"{path} is not a whole Parquet file ({error}); export it again") from None
    except Exception as error:  # each compression library has a type of its own
        if isinstance(error, OSError) and error.strerror:
            raise VocabxError(f"cannot read {path}: {error.strerror}") from None
        raise VocabxError(f"{path} is not a whole compressed file ({error}); compress it again, or rename it") from None


def _opened(path: Path) -> TextIO:
    # Escaping lets a bad byte be reported with its line.
    return xopen(path, "rt", threads=0, encoding="utf-8-sig", errors="surrogateescape", newline="")


def _checked(text: str) -> str:
    if len(text) > MAX_RECORD_CHARACTERS:
        raise ValueError(TOO_LONG)
    return require_unicode(text, NOT_UTF8)


def _sized(record: Any) -> Any:
    if len(json.dumps(record, ensure_ascii=False, default=str)) > MAX_RECORD_CHARACTERS:
        raise ValueError(TOO_LONG)
    return record


def _attempt(read: Callable[[Any], Any], source: Any) -> Any:
    try:
        return read(source)
    except ValueError as error:
        return error


def _lines(text: TextIO) -> Iterator[str]:
    """A line that is too long comes in parts."""
    spare_blank_lines = MAX_BLANK_LINES
    for number, line in enumerate(iter(lambda: text.readline(MAX_RECORD_CHARACTERS + 1), ""), start=1):
        spare_blank_lines += 1 if line.strip(BLANK + '"\ufeff') else -1
        if spare_blank_lines < 0:
            raise ValueError(f"line {number}: the file has over {MAX_BLANK_LINES:,} blank lines; remove them")
        yield line


def _json_records(path: Path, is_header: IsHeader) -> Iterator[Row]:
    table = _json_table(path, is_header)
    if table is not None:
        yield from (Row(f"row {number}", _attempt(_sized, record)) for number, record in enumerate(table, start=1))
        return
    with _opened(path) as text:
        for row in _json(text):
            records = records_in(row.record, is_header, is_whole_file=False)
            if records is None:
                yield row
            else:
                yield from (Row(f"{row.place}, record {number}", record) for number, record in enumerate(records, 1))


def _json_table(path: Path, is_header: IsHeader) -> list[Any] | None:
    """The records of a file that is one object, which may be far longer than a record."""
    with _opened(path) as text:
        first_line = text.readline(MAX_RECORD_CHARACTERS + 1)
        opening = first_line + text.read(MAX_RECORD_CHARACTERS)
        if not opening.lstrip().startswith("{"):
            return None
        with suppress(ValueError, RecursionError):
            _, end = json.JSONDecoder().raw_decode(opening.lstrip())
            if opening.lstrip()[end:].strip():
                return None  # another object follows
        if first_line.rstrip().endswith("}") and opening[len(first_line) :].lstrip().startswith("{"):
            return None  # JSON Lines, the first of which is broken
        whole = opening + text.read(MAX_TABLE_CHARACTERS)
    table = _attempt(lambda source: parse_json(require_unicode(source, NOT_UTF8)), whole)
    return records_in(table, is_header, is_whole_file=True)


def _json(text: TextIO) -> Iterator[Row]:
    is_first = True
    for number, part in enumerate(_lines(text), start=1):
        line = part.removeprefix("\ufeff")  # on any line: logs are often files joined end to end
        if is_first and OPENS_VALUES.match(line):
            yield from _json_values(text, line, number)
            return
        if line.strip():
            is_first = False
            yield Row(f"line {number}", _attempt(lambda source: parse_json(_checked(source)), line))
        while len(part) > MAX_RECORD_CHARACTERS and not part.endswith(("\n", "\r")):
            part = next(_lines(text), "")


def _json_values(text: TextIO, buffer: str, line: int) -> Iterator[Row]:
    """The items of an array, or indented objects one after another."""
    decode = json.JSONDecoder().raw_decode
    start = 0
    open_arrays = 0
    has_ended = False
    while True:
        if not has_ended and len(buffer) - start <= MAX_RECORD_CHARACTERS:
            more = text.read(2 * MAX_RECORD_CHARACTERS)
            buffer = buffer[start:] + more
            start = 0
            has_ended = not more
            continue
        gap = BETWEEN_VALUES.match(buffer, start)
        if gap and gap[0]:
            line += gap[0].count("\n")
            open_arrays += gap[0].count("[") - gap[0].count("]")
            start = gap.end()
            continue
        if start == len(buffer):
            if open_arrays > 0:
                raise ValueError(f"line {line}: the array is not closed, so the file may be cut short")
            return
        try:
            record, end = decode(buffer, start)
        except RecursionError:
            raise ValueError(f"line {line}: {TOO_DEEP}") from None
        except json.JSONDecodeError as error:
            is_endless = not has_ended and error.msg.startswith("Unterminated")
            is_too_long = is_endless or error.pos - start > MAX_RECORD_CHARACTERS
            line += buffer.count("\n", start, error.pos)
            raise ValueError(f"line {line}: {TOO_LONG if is_too_long else f'not JSON ({error.msg})'}") from None
        fault = _attempt(_checked, buffer[start:end])
        yield Row(f"line {line}", fault if isinstance(fault, ValueError) else _attempt(require_shallow, record))
        line += buffer.count("\n", start, end)
        start = end


def _csv(text: TextIO, is_header: IsHeader) -> Iterator[Row]:
    csv.field_size_limit(MAX_RECORD_CHARACTERS)
    lines = _lines(text)
    first_lines = list(islice(lines, HEADER_LINES))
    if not "".join(first_lines).strip():
        return
    above, delimiter, names, is_spaced = _header(first_lines, is_header)
    lines, raw_lines = tee(chain(first_lines[above:], lines))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=is_spaced, strict=True)

    def record(cells: list[str]) -> dict[str, str]:
        _checked("".join(cells))
        if any(cell.strip() for cell in cells[len(names) :]):
            raise ValueError(f"the row has more cells than the header's {len(names)}; quote those with {delimiter!r}")
        return dict(zip(names, cells, strict=False))

    number = above + 1
    try:
        for cells in reader:
            spanned = list(islice(raw_lines, above + reader.line_num + 1 - number))
            if delimiter == "\t" and spanned[1:] and all(line.count("\t") == len(names) - 1 for line in spanned):
                raise ValueError(f"line {number}: {OPEN_QUOTE}")
            # Files that were joined end to end each bring their header, in any order of columns.
            headings = [cell.lstrip("\ufeff").strip() for cell in cells]
            shared = {heading.lower() for heading in headings if heading} & {name.lower() for name in names}
            if (len(shared) > 1 and is_header(headings)) or (len(names) == len(shared) == len(headings)):
                names = headings
            elif "".join(cells).strip(BLANK) and not _is_decoration(cells, len(names)):
                yield Row(f"line {number}", _attempt(record, cells))
            number = above + reader.line_num + 1
    except csv.Error as error:
        cause = TOO_LONG if "limit" in str(error) else f"not CSV ({error}); close the quotes, and double those inside"
        raise ValueError(f"line {number}: {cause}") from None


def _is_decoration(cells: list[str], columns: int) -> bool:
    """A ruler, or a count of the rows. In a single column, either could be a text."""
    joined = "".join(cells).strip()
    return columns > 1 and bool(RULER.fullmatch(joined) or ROW_COUNT.fullmatch(joined))


def _with_totals_marked(rows: Iterator[Row]) -> Iterator[Row]:
    waiting = None  # a row that has totals, if it proves to be the last
    for row in rows:
        if waiting:
            yield waiting
        waiting = row if _has_totals(row.record) else None
        if not waiting:
            yield row
    if waiting:
        yield Row(waiting.place, Totals(waiting.record))


def _has_totals(record: Any) -> bool:
    cells = [cell.strip() for cell in record.values() if cell.strip()] if isinstance(record, dict) else []
    if not cells or not TOTAL.fullmatch(cells[0]):
        return False
    return not any(character.isalpha() for cell in cells[1:] for character in cell)


def _header(lines: list[str], is_header: IsHeader) -> _Header:
    starts = [line[: MAX_RECORD_CHARACTERS // HEADER_LINES] for line in lines]  # a quote may run on through them all
    for number, line in enumerate(lines, start=1):
        fault = _attempt(_checked, line)
        if isinstance(fault, ValueError):
            raise ValueError(f"line {number}: {fault}")
        for delimiter in DELIMITERS:
            reader = csv.reader(starts[number - 1 :], delimiter=delimiter, skipinitialspace=True)
            names = [name.strip() for name in next(reader, [])]
            if not is_header(names):
                continue
            folded = [name.lower() for name in names if name]
            repeated = [name for name in folded if folded.count(name) > 1]
            if repeated:
                raise ValueError(f"line {number}: two columns are named {repeated[0]}; rename one")
            as_typed = next(csv.reader(starts[number - 1 :], delimiter=delimiter))
            is_spaced = any(name.startswith(" ") for name in as_typed[1:])
            last_line = number + reader.line_num - 1
            return _Header(last_line, delimiter if len(names) > 1 else NO_DELIMITER, names, is_spaced)
    raise NoHeaderError(
        f"line 1: the header {lines[0].strip()[:80]!r} lacks the columns of a request and its answer; call them prompt "
        "and completion, or set corpus.prompt_column and corpus.answer_column, or corpus.messages_column"
    )


def _parquet(path: Path) -> Iterator[Row]:
    def without_nulls(value: Any) -> Any:
        """Parquet gives every object the keys of all."""
        if isinstance(value, dict):
            return {key: without_nulls(member) for key, member in value.items() if member is not None}
        return list(map(without_nulls, value)) if isinstance(value, list) else value

    def record(row: dict[str, Any]) -> Any:
        return _sized({key: without_nulls(value) for key, value in require_shallow(row).items()})

    with xopen(path, "rb", threads=0) as file:
        table = pl.scan_parquet(path if path.suffix.lower() == ".parquet" else BytesIO(file.read()), glob=False)
    rows = (row for batch in table.collect_batches() for row in batch.iter_rows(named=True))
    for number, row in enumerate(rows, start=1):
        yield Row(f"row {number}", _attempt(record, row))
