"""Write files so that a failure leaves the earlier version whole, and read them back."""

import hashlib
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import psutil

from vocabx.common.errors import VocabxError

Location = str | os.PathLike[str]
SCRATCH_PREFIX = ".partial-"


def scratch_in(folder: Path) -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(dir=folder, prefix=f"{SCRATCH_PREFIX}{os.getpid()}-")


def clear_scratch(folder: Path) -> None:
    """Remove what killed processes left in `folder`."""
    for scratch in folder.glob(f"{SCRATCH_PREFIX}*"):
        owner = scratch.name.removeprefix(SCRATCH_PREFIX).partition("-")[0]
        if not (owner.isdecimal() and psutil.pid_exists(int(owner))):
            shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def replacing(target: Path, *, optional: bool = False) -> Iterator[Path]:
    """Yield a scratch path for a file or folder, which takes the place of `target` if the block succeeds.

    If it is `optional`, the block may leave nothing there.
    """
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with scratch_in(target.parent) as scratch:
        temporary = Path(scratch, target.name)
        try:
            yield temporary
        except Exception as error:
            # Libraries written in Rust report a full disk with an exception type of their own.
            code = re.search(r"\(os error (\d+)\)", str(error))
            if isinstance(error, OSError | VocabxError) or not code:
                raise
            raise OSError(int(code[1]), os.strerror(int(code[1])), str(target)) from None
        if optional and not temporary.exists():
            return
        if target.is_dir():
            target.rename(Path(scratch, f"{target.name}.old"))
        temporary.replace(target)


@contextmanager
def replacing_folder(target: Path) -> Iterator[Path]:
    with replacing(target) as temporary:
        temporary.mkdir()
        yield temporary


def write_files(files: Iterable[Path], folder: Path) -> None:
    """Copy `files` into `folder`, leaving its other files alone. None is put in place until all are copied."""
    with ExitStack() as copies:
        for file in files:
            shutil.copyfile(file, copies.enter_context(replacing(folder / file.name)))


def write_text(path: Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def write_json(path: Path, content: object) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False, default=_jsonable) + "\n")


def _jsonable(value: object) -> Any:
    from pydantic_core import to_jsonable_python  # training runs without pydantic

    return to_jsonable_python(value)


def digest_of(files: Iterable[Path]) -> str:
    """Of their names and contents."""
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            digest.update(os.fsencode(path.name) + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def file_times(folder: Path) -> tuple[tuple[Path, int], ...]:
    """What changes when any of its files does."""
    return tuple((file, file.stat().st_mtime_ns) for file in sorted(folder.rglob("*")))


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise VocabxError(f"{path} is not valid JSON ({error}); restore or rebuild it") from None
