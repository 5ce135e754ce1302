"""Keep a training run's state on disk, so that it can go on after a kill."""

import os
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from vocabx.errors import VocabxError
from vocabx.files import clear_scratch, replacing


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

    @property
    def due(self) -> bool:
        return time.monotonic() - self.saved_at >= self.interval

    def load(self) -> Any:
        return torch.load(self.file, map_location="cpu", weights_only=True) if self.file.is_file() else None

    def save(self, state: Any) -> None:
        clear_scratch(self.folder)
        with replacing(self.file) as draft, draft.open("wb") as file:
            torch.save(state, file)
        for other in set(self.folder.glob("*.pt")) - {self.file}:
            other.unlink()
        self.saved_at = time.monotonic()
