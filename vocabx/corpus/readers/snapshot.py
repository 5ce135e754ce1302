"""A server may write to its logs while a run reads them. The sizes that were hashed tell what the run may read."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from vocabx.corpus.readers.paths import LogFiles, doubtful_among

Sizes = Mapping[str, Mapping[str, int]]  # by split and by path
BLOCK = 2**20


def sizes_of(files: LogFiles) -> Sizes:
    splits = {"train": (), "test": (), **files.splits}
    return {split: {str(path): path.stat().st_size for path in paths} for split, paths in splits.items()}


def digests_of(sizes: Sizes) -> dict[str, str]:
    """For each split, of its files' names and of so many of their bytes."""
    digests = {}
    for split, files in sizes.items():
        whole = hashlib.sha256()
        for path, size in files.items():
            content = hashlib.sha256()
            for block in _blocks(Path(path), size):
                content.update(block)
            whole.update(os.fsencode(Path(path).name) + content.digest())
        digests[split] = whole.hexdigest()
    return digests


def as_they_were(sizes: Sizes, folder: Path) -> LogFiles:
    """Copy them into `folder`, without what they have gained."""
    copies: dict[str, list[Path]] = {split: [] for split in sizes}
    for split, files in sizes.items():
        for number, (path, size) in enumerate(files.items()):
            copy = folder / split / str(number) / Path(path).name
            copy.parent.mkdir(parents=True)
            with copy.open("wb") as file:
                file.writelines(_blocks(Path(path), size))
            copies[split].append(copy)
    doubtful = doubtful_among([copy for paths in copies.values() for copy in paths])
    return LogFiles(copies["train"], copies["test"], copies.get("validation", ()), doubtful=doubtful)


def _blocks(path: Path, size: int) -> Iterator[bytes]:
    with path.open("rb") as file:
        while size and (block := file.read(min(size, BLOCK))):
            size -= len(block)
            yield block
