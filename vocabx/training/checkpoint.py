"""Keep a training run's state on disk, so that it can go on after a kill."""

import hashlib
import os
import shutil
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import torch

from vocabx.common.errors import VocabxError
from vocabx.common.files import clear_scratch, digest_of, replacing
from vocabx.config.layout import Layout


def _interval() -> float:
    given = os.environ.get("VOCABX_CHECKPOINT_SECONDS", "300")
    if not given.isdecimal():
        raise VocabxError(f"VOCABX_CHECKPOINT_SECONDS is {given!r}; give a whole number of seconds")
    return int(given)


@dataclass
class Checkpoint:
    """`inputs` is a digest of all that the run depends on. The state of any other run is never taken up."""

    folder: Path
    inputs: str
    interval: float = field(default_factory=_interval)
    saved_at: float = field(default_factory=time.monotonic)

    @property
    def file(self) -> Path:
        return self.folder / f"{self.inputs}.pt"

    def restore(self, weights: Sequence[torch.Tensor], optimizer: torch.optim.Optimizer) -> list[float]:
        """Take up what was saved, if anything, and give the losses of the steps taken."""
        if not self.file.is_file():
            return []
        saved, moments, losses = torch.load(self.file, map_location="cpu", weights_only=True)
        for weight, value in zip(weights, saved, strict=True):
            weight.detach().copy_(value)
        optimizer.load_state_dict(moments)
        print(f"Resuming after step {len(losses)}.")
        return list(losses)

    def keep(self, weights: Sequence[torch.Tensor], optimizer: torch.optim.Optimizer, losses: list[float]) -> None:
        """Save, if it is time to."""
        if time.monotonic() - self.saved_at < self.interval:
            return
        clear_scratch(self.folder)
        with replacing(self.file) as temporary, temporary.open("wb") as file:
            torch.save(([weight.detach() for weight in weights], optimizer.state_dict(), losses), file)
        for other in set(self.folder.glob("*.pt")) - {self.file}:
            other.unlink()
        self.saved_at = time.monotonic()


@contextmanager
def resuming(layout: Layout, name: str, files: Iterable[Path], *values: object) -> Iterator[Checkpoint]:
    """A checkpoint for just these `files` and `values`. It is cleared once the block has succeeded."""
    digest = hashlib.sha256(repr((digest_of(files), values)).encode()).hexdigest()
    yield (checkpoint := Checkpoint(layout.locks / "vocabx-training" / name, digest))
    shutil.rmtree(checkpoint.folder, ignore_errors=True)
