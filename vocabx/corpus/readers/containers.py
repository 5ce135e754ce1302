"""Take the records out of one file: JSON Lines, a JSON array, CSV or Parquet, compressed or not."""

import csv
import json
import re
from collections.abc import Callable, Collection, Iterator
from functools import partial
from io import BytesIO
from itertools import chain, islice, tee
from pathlib import Path
from typing import Any, TextIO

import polars as pl
from xopen import xopen

from vocabx.common.errors import VocabxError
from vocabx.corpus.readers.paths import kind_of

MAX_RECORD_CHARACTERS = 4_000_000
MAX_DEPTH = 64
HEADER_LINES = 20  # a spreadsheet may have titles above its header
MAX_BLANK_LINES = 1_100_000  # beyond one for each line of text; a spreadsheet may write all its 1,048,576 rows
TOO_LONG = f"the record is over {MAX_RECORD_CHARACTERS:,} characters; split the record"
TOO_DEEP = f"the record is nested too deeply, past {MAX_DEPTH} levels; flatten it"
NOT_UTF8 = "not UTF-8 text; save the file as UTF-8 (in a spreadsheet, as CSV UTF-8), and unpack a .zip"
OPEN_QUOTE = 'a " opens a cell that runs on over lines which look like rows; quote such cells, and double the " inside'
DELIMITERS = ",;\t"
NO_DELIMITER = "\x1f"  # a single column does not show which one its program leaves unquoted
BLANK = DELIMITERS + " \r\n"
BETWEEN_VALUES = re.compile(r"[\s\ufeff,\[\]]*")
OPENS_VALUES = re.compile(r'\s*(?:\[\s*(?:[\[\]{"]|$)|\{\s*$)')  # and not, say, a line "[12:00] started"

Row = tuple[str, Any]  # where it stands in the file; the record, or the ValueError that it gave
IsHeader = Callable[[Collection[str]], bool]


class NoHeaderError(VocabxError):
    """A table that does not look like a log."""


def rows_of(path: Path, is_header: IsHeader) -> Iterator[Row]:
    """A fault past which no further record can be found raises at once."""
    try:
        if kind_of(path) == "parquet":
            yield from _parquet(path)
            return
        # Escaping lets a bad byte be reported with its line.
        with xopen(path, "rt", threads=0, encoding="utf-8-sig", errors="surrogateescape", newline="") as text:
            yield from _csv(text, is_header) if kind_of(path) == "csv" else _json(text)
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


def parse_json(text: str) -> Any:
    try:
        return _shallow(json.loads(text))
    except json.JSONDecodeError as error:
        raise ValueError(f"not JSON ({error.msg}, column {error.pos + 1})") from None
    except RecursionError:
        raise ValueError(TOO_DEEP) from None


def require_unicode(text: str, problem: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise ValueError(problem) from None
    return text


def _shallow(record: Any) -> Any:
    level = [record]
    for _ in range(MAX_DEPTH + 1):
        if not (level := [node for node in level if isinstance(node, dict | list)]):
            return record
        level = [child for node in level for child in (node.values() if isinstance(node, dict) else node)]
    raise ValueError(TOO_DEEP)


def _checked(text: str) -> str:
    if len(text) > MAX_RECORD_CHARACTERS:
        raise ValueError(TOO_LONG)
    return require_unicode(text, NOT_UTF8)


def _attempt(read: Callable[[Any], Any], source: Any) -> Any:
    try:
        return read(source)
    except ValueError as error:
        return error


def _lines(text: TextIO) -> Iterator[str]:
    """A line that is too long comes in parts."""
    spare = MAX_BLANK_LINES
    for number, line in enumerate(iter(lambda: text.readline(MAX_RECORD_CHARACTERS + 1), ""), start=1):
        if (spare := spare + (1 if line.strip(BLANK + '"\ufeff') else -1)) < 0:
            raise ValueError(f"line {number}: the file has over {MAX_BLANK_LINES:,} blank lines; remove them")
        yield line


def _json(text: TextIO) -> Iterator[Row]:
    number, first = 1, True
    for part in _lines(text):
        line = part.removeprefix("\ufeff")  # on any line: logs are often files joined end to end
        if first and OPENS_VALUES.match(line):
            yield from _json_values(text, line, number)
            return
        if line.strip():
            first = False
            yield f"line {number}", _attempt(lambda source: parse_json(_checked(source)), line)
        while len(part) > MAX_RECORD_CHARACTERS and not part.endswith(("\n", "\r")):
            part = next(_lines(text), "")
        number += 1


def _json_values(text: TextIO, buffer: str, line: int) -> Iterator[Row]:
    """The items of an array, or indented objects one after another."""
    decode, start, ended, open_arrays = json.JSONDecoder().raw_decode, 0, False, 0
    while True:
        if not ended and len(buffer) - start <= MAX_RECORD_CHARACTERS:
            more = text.read(2 * MAX_RECORD_CHARACTERS)
            buffer, start, ended = buffer[start:] + more, 0, not more
        elif (gap := BETWEEN_VALUES.match(buffer, start)) and gap[0]:
            line, start = line + gap[0].count("\n"), gap.end()
            open_arrays += gap[0].count("[") - gap[0].count("]")
        elif start == len(buffer):
            if open_arrays > 0:
                raise ValueError(f"line {line}: the array is not closed, so the file may be cut short")
            return
        else:
            try:
                record, end = decode(buffer, start)
            except RecursionError:
                raise ValueError(f"line {line}: {TOO_DEEP}") from None
            except json.JSONDecodeError as error:
                endless = not ended and error.msg.startswith("Unterminated")
                cause = TOO_LONG if endless or error.pos - start > MAX_RECORD_CHARACTERS else f"not JSON ({error.msg})"
                line += buffer.count("\n", start, error.pos)
                raise ValueError(f"line {line}: {cause}") from None
            fault = _attempt(_checked, buffer[start:end])
            yield f"line {line}", fault if isinstance(fault, ValueError) else _attempt(_shallow, record)
            line, start = line + buffer.count("\n", start, end), end


def _csv(text: TextIO, is_header: IsHeader) -> Iterator[Row]:
    csv.field_size_limit(MAX_RECORD_CHARACTERS)
    lines = _lines(text)
    first_lines = list(islice(lines, HEADER_LINES))
    if not "".join(first_lines).strip():
        return
    above, delimiter, names, spaced = _header(first_lines, is_header)
    lines, spanned = tee(chain(first_lines[above:], lines))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=spaced, strict=True)

    def record(cells: list[str]) -> dict[str, str]:
        _checked("".join(cells))
        if any(cell.strip() for cell in cells[len(names) :]):
            raise ValueError(f"the row has more cells than the header's {len(names)}; quote those with {delimiter!r}")
        return dict(zip(names, cells, strict=False))

    number = above + 1
    try:
        for cells in reader:
            own = list(islice(spanned, above + reader.line_num + 1 - number))
            if delimiter == "\t" and own[1:] and all(line.count("\t") == len(names) - 1 for line in own):
                raise ValueError(f"line {number}: {OPEN_QUOTE}")
            # Files that were joined end to end each bring their header, in any order of columns.
            heads = [cell.lstrip("\ufeff").strip().lower() for cell in cells]
            if heads == names or (len(set(filter(None, heads)).intersection(names)) > 1 and is_header(heads)):
                names = heads
            elif "".join(cells).strip(BLANK):
                yield f"line {number}", _attempt(record, cells)
            number = above + reader.line_num + 1
    except csv.Error as error:
        cause = TOO_LONG if "limit" in str(error) else f"not CSV ({error}); close the quotes, and double those inside"
        raise ValueError(f"line {number}: {cause}") from None


def _header(lines: list[str], is_header: IsHeader) -> tuple[int, str, list[str], bool]:
    """The header's last line, its delimiter, its names, and whether it was typed with a space after each delimiter."""
    starts = [line[: MAX_RECORD_CHARACTERS // HEADER_LINES] for line in lines]  # a quote may run on through them all
    for number, line in enumerate(lines, start=1):
        if isinstance(fault := _attempt(_checked, line), ValueError):
            raise ValueError(f"line {number}: {fault}")
        for delimiter in DELIMITERS:
            read = partial(csv.reader, starts[number - 1 :], delimiter=delimiter)
            reader = read(skipinitialspace=True)
            names = [name.strip().lower() for name in next(reader, [])]
            if is_header(names):
                if twice := [name for name in names if name and names.count(name) > 1]:
                    raise ValueError(f"line {number}: two columns are named {twice[0]}; rename one")
                spaced = any(name.startswith(" ") for name in next(read())[1:])
                return number + reader.line_num - 1, delimiter if len(names) > 1 else NO_DELIMITER, names, spaced
    raise NoHeaderError(
        f"line 1: the header {lines[0].strip()[:80]!r} lacks the columns of a request and its answer; call them prompt "
        "and completion, or set corpus.prompt_column and corpus.answer_column"
    )


def _parquet(path: Path) -> Iterator[Row]:
    def without_nulls(value: Any) -> Any:
        """Parquet gives every object the keys of all."""
        if isinstance(value, dict):
            return {key: without_nulls(item) for key, item in value.items() if item is not None}
        return list(map(without_nulls, value)) if isinstance(value, list) else value

    def record(row: dict[str, Any]) -> Any:
        plain = {key: without_nulls(value) for key, value in _shallow(row).items()}
        _checked(json.dumps(plain, ensure_ascii=False, default=str))
        return plain

    with xopen(path, "rb", threads=0) as file:
        table = pl.scan_parquet(path if path.suffix.lower() == ".parquet" else BytesIO(file.read()), glob=False)
    rows = (row for batch in table.collect_batches() for row in batch.iter_rows(named=True))
    for number, row in enumerate(rows, start=1):
        yield f"row {number}", _attempt(record, row)
