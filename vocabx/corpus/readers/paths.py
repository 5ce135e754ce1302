"""Find the log files that a file name, a folder or a glob stands for."""

import glob
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from vocabx.common.errors import VocabxError

KINDS = {"jsonl": "json", "ndjson": "json", "json": "json", "csv": "csv", "tsv": "csv", "parquet": "parquet"}
# Rotation leaves a number, a date or a time after the suffix.
LOG_NAME = re.compile(rf"(?P<stem>.*)\.(?P<suffix>{'|'.join(KINDS)})(?:[.-][0-9][0-9t_:-]*)?(?:\.(?:gz|bz2|xz|zst))?")


class NoLogsError(VocabxError):
    """A folder that holds none."""


class LogFiles(NamedTuple):
    train: list[Path]
    test: list[Path]  # in a folder, those named `test`
    # Files of other kinds beside JSON Lines, which may be notes on the logs and not logs.
    doubtful: frozenset[Path] = frozenset()


def kind_of(path: Path) -> str:
    return KINDS.get(_part(path, "suffix"), "json")


def log_files(corpus: Path) -> LogFiles:
    if corpus.is_file():
        return LogFiles([corpus], [])
    if not corpus.is_dir():
        matches = sorted(Path(name) for name in glob.glob(str(corpus), recursive=True))  # noqa: PTH207
        if not (files := _logs(matches) or [path for path in matches if path.is_file()]):
            raise VocabxError(f"{corpus} does not exist; name a log file, a folder of them, or a glob that has some")
        return LogFiles(files, [])
    nested = (path for path in corpus.rglob("*") if not any(p.startswith(".") for p in path.relative_to(corpus).parts))
    files = _logs(corpus.iterdir()) or _logs(nested)
    test = [path for path in files if _part(path, "stem") == "test"]
    if len(test) == len(files):
        raise NoLogsError(f"{corpus} holds no .jsonl, .json, .csv or .parquet file to train on; add one, or name one")
    others = frozenset(path for path in files if _part(path, "suffix") != "jsonl")
    train = [path for path in files if path not in test]
    return LogFiles(train, test, others if len(others) < len(files) else frozenset())


def _logs(paths: Iterable[Path]) -> list[Path]:
    return sorted(path for path in paths if _part(path, "suffix") and not path.name.startswith(".") and path.is_file())


def _part(path: Path, name: str) -> str:
    found = LOG_NAME.fullmatch(path.name.lower())
    return found[name] if found else ""
