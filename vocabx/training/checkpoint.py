"""Keep a training run's state on disk, so that it can go on after a kill."""

import hashlib
import os
import shutil
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from torch import distributed

from vocabx.common.errors import VocabxError
from vocabx.common.files import clear_scratch, digest_of, replacing
from vocabx.config.layout import Layout
from vocabx.training.sharding import like, own_part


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
    shared: bool = False  # each process keeps a part

    @property
    def file(self) -> Path:
        return self.folder / f"{self.inputs}.pt"

    def of_process(self, number: int) -> "Checkpoint":
        """For its own shards."""
        return replace(self, folder=self.folder / f"{number}-of-{distributed.get_world_size()}", shared=True)

    def restore(self, weights: Sequence[torch.Tensor], optimizer: torch.optim.Optimizer) -> list[float]:
        """Take up what was saved, if anything, and give the losses of the steps taken."""
        kept = torch.load(self.file, map_location="cpu", weights_only=True) if self.file.is_file() else None
        saved, moments, losses = kept or ((), dict[str, Any](), ())
        if len(set(self._of_all(len(losses)))) > 1 or not losses:  # a kill may fall between the processes' writes
            return []
        for weight, value in zip(weights, saved, strict=True):
            own_part(weight.detach()).copy_(value)
        for number, state in moments["state"].items():
            state |= {name: like(weights[number], value) for name, value in state.items() if name != "step"}
        optimizer.load_state_dict(moments)
        print(f"Resuming after step {len(losses)}.")
        return list(losses)

    def keep(self, weights: Sequence[torch.Tensor], optimizer: torch.optim.Optimizer, losses: list[float]) -> None:
        """Save, if it is time to."""
        if not any(self._of_all(time.monotonic() - self.saved_at >= self.interval)):
            return
        clear_scratch(self.folder)
        with replacing(self.file) as temporary, temporary.open("wb") as file:
            moments = optimizer.state_dict()
            parts = {n: {name: own_part(value) for name, value in own.items()} for n, own in moments["state"].items()}
            torch.save(([own_part(weight.detach()) for weight in weights], moments | {"state": parts}, losses), file)
        for other in set(self.folder.glob("*.pt")) - {self.file}:
            other.unlink()
        self.saved_at = time.monotonic()

    def _of_all(self, value: int) -> list[int]:
        """Each process's, if they must act as one."""
        values = [value] * (distributed.get_world_size() if self.shared else 1)
        if self.shared:
            distributed.all_gather_object(values, value)
        return values


@contextmanager
def resuming(layout: Layout, name: str, files: Iterable[Path], *values: object) -> Iterator[Checkpoint]:
    """A checkpoint for just these `files` and `values`. It is cleared once the block has succeeded."""
    digest = hashlib.sha256(repr((digest_of(files), values)).encode()).hexdigest()
    yield (checkpoint := Checkpoint(layout.locks / "vocabx-training" / name, digest))
    shutil.rmtree(checkpoint.folder, ignore_errors=True)
