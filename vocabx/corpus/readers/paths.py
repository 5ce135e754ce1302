"""Find the log files that a file name, a folder or a glob stands for."""

import glob
import re
from collections.abc import Collection, Container, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from vocabx.common.errors import VocabxError

KINDS = {"jsonl": "json", "ndjson": "json", "json": "json", "csv": "csv", "tsv": "csv", "parquet": "parquet"}
# Rotation leaves a number, a date or a time after the suffix.
ROTATED = r"(?:[._-][0-9][0-9tz_:.-]*?)?"
LOG_NAME = re.compile(rf"(?P<stem>.*)\.(?P<suffix>{'|'.join(KINDS)}){ROTATED}(?P<packed>\.(?:gz|bz2|xz|zst))?")
# As Hugging Face names a split's files, such as test-00000-of-00001, or its folder.
SPLIT_NAME = re.compile(r"(?:(?P<test>test)|(?P<validation>validation|valid|val))(?:[-_.]?[0-9].*)?")
METADATA = {"dataset_info.json", "dataset_infos.json", "dataset_dict.json"}


class NoLogsError(VocabxError):
    """A folder that holds none."""


class LogFiles(NamedTuple):
    train: Sequence[Path]
    test: Sequence[Path] = ()
    validation: Sequence[Path] = ()
    others: Sequence[Path] = ()  # passed over
    # Files of other kinds beside JSON Lines, which may be notes on the logs and not logs.
    doubtful: frozenset[Path] = frozenset()

    @property
    def splits(self) -> dict[str, Sequence[Path]]:
        named = {"train": self.train, "test": self.test, "validation": self.validation}
        return {split: files for split, files in named.items() if files or split == "train"}

    def without(self, passed_over: Container[Path]) -> "LogFiles":
        def kept(files: Sequence[Path]) -> list[Path]:
            return [file for file in files if file not in passed_over]

        others = [*self.others, *(file for file in self.doubtful if file in passed_over)]
        return LogFiles(kept(self.train), kept(self.test), kept(self.validation), others)


def kind_of(path: Path) -> str:
    return KINDS.get(_part(path, "suffix"), "json")


def log_files(corpus: Path) -> LogFiles:
    if corpus.is_file():
        return LogFiles([corpus])
    if not corpus.is_dir():
        matches = sorted(filter(Path.is_file, map(Path, glob.glob(str(corpus), recursive=True))))  # noqa: PTH207
        files = _logs(matches) or matches
        if not files:
            raise VocabxError(f"{corpus} does not exist; name a log file, a folder of them, or a glob that has some")
        return LogFiles(files, others=sorted({*matches} - {*files}))
    found = [path for path in corpus.iterdir() if not path.name.startswith(".")]
    files = _logs(found)
    if not files:
        inside = (path for path in corpus.rglob("*") if path.is_file())
        found = [path for path in inside if not any(part.startswith(".") for part in path.relative_to(corpus).parts)]
        files = _logs(found)
    splits: dict[str, list[Path]] = {"train": [], "test": [], "validation": []}
    for file in files:
        splits[_split_of(file, corpus)].append(file)
    if not splits["train"]:
        raise NoLogsError(f"{corpus} holds no .jsonl, .json, .csv or .parquet file to train on; add one, or name one")
    others = sorted({*found} - {*files})
    return LogFiles(splits["train"], splits["test"], splits["validation"], others, doubtful_among(files))


def doubtful_among(files: Collection[Path]) -> frozenset[Path]:
    others = frozenset(path for path in files if _part(path, "suffix") != "jsonl")
    return others if len(others) < len(files) else frozenset()


def stored_suffix(path: Path) -> str:
    """What a copy's name must end in, to be read in the same way."""
    return f".{_part(path, 'suffix') or 'jsonl'}{_part(path, 'packed')}"


def _split_of(path: Path, corpus: Path) -> str:
    names = _part(path, "stem"), *(part.lower() for part in path.relative_to(corpus).parts[:-1])
    matches = filter(None, map(SPLIT_NAME.fullmatch, names))
    return next((match.lastgroup or "" for match in matches), "train")


def _logs(paths: Iterable[Path]) -> list[Path]:
    named = (path for path in paths if _part(path, "suffix") and path.name not in METADATA)
    return sorted(path for path in named if not path.name.startswith(".") and path.is_file())


def _part(path: Path, name: str) -> str:
    found = LOG_NAME.fullmatch(path.name.lower())
    return found[name] or "" if found else ""
