"""Write files so that a failure leaves the earlier version whole, and read them back."""

import json
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from vocabx.errors import VocabxError


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a scratch path for a file or folder, which takes the place of `target` if the block succeeds."""
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".partial-") as scratch:
        draft = Path(scratch, target.name)
        yield draft
        if target.is_dir():
            target.rename(Path(scratch, f"{target.name}.old"))
        draft.replace(target)


@contextmanager
def replacing_folder(target: Path) -> Iterator[Path]:
    with replacing(target) as draft:
        draft.mkdir()
        yield draft


def write_files(files: Iterable[Path], folder: Path) -> None:
    """Copy `files` into `folder`, leaving its other files alone. None is put in place until all are copied."""
    with ExitStack() as copies:
        for file in files:
            shutil.copyfile(file, copies.enter_context(replacing(folder / file.name)))


def write_json(path: Path, content: Any) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(content, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise VocabxError(f"{path} is not valid JSON ({error}); restore or rebuild it") from None
