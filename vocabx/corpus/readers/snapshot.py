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
    return {split: {str(path): path.stat().st_size for path in own} for split, own in splits.items()}


def digests_of(sizes: Sizes) -> dict[str, str]:
    """For each split, of its files' names and of so many of their bytes."""
    digests = {}
    for split, files in sizes.items():
        whole = hashlib.sha256()
        for path, size in files.items():
            own = hashlib.sha256()
            for block in _blocks(Path(path), size):
                own.update(block)
            whole.update(os.fsencode(Path(path).name) + own.digest())
        digests[split] = whole.hexdigest()
    return digests


def as_they_were(sizes: Sizes, folder: Path) -> LogFiles:
    """Copy them into `folder`, without what they have gained."""
    copies = {
        split: [folder / split / str(n) / Path(p).name for n, p in enumerate(own)] for split, own in sizes.items()
    }
    for split, files in sizes.items():
        for (path, size), copy in zip(files.items(), copies[split], strict=True):
            copy.parent.mkdir(parents=True)
            with copy.open("wb") as file:
                file.writelines(_blocks(Path(path), size))
    every = frozenset(copy for own in copies.values() for copy in own)
    return LogFiles(copies["train"], copies["test"], copies.get("validation", ()), doubtful=doubtful_among(every))


def _blocks(path: Path, size: int) -> Iterator[bytes]:
    with path.open("rb") as file:
        while size and (block := file.read(min(size, BLOCK))):
            size -= len(block)
            yield block
