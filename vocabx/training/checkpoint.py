"""Keep a training run's state on disk, so that it can go on after a kill."""

import hashlib
import os
import shutil
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch
from torch import distributed

from vocabx.common.errors import VocabxError
from vocabx.common.files import clear_scratch, digest_of, replacing
from vocabx.config.layout import Layout
from vocabx.training.sharding import local_shard, sharded_like


def _interval() -> float:
    seconds = os.environ.get("VOCABX_CHECKPOINT_SECONDS", "180")
    if not seconds.isdecimal():
        raise VocabxError(f"VOCABX_CHECKPOINT_SECONDS is {seconds!r}; give a whole number of seconds")
    return int(seconds)


@dataclass
class Checkpoint:
    """`inputs` is a digest of all that the run depends on. The state of any other run is never taken up."""

    folder: Path
    inputs: str
    interval: float = field(default_factory=_interval)
    saved_at: float = field(default_factory=time.monotonic)
    sharded: bool = False  # each process keeps a part

    @property
    def file(self) -> Path:
        return self.folder / f"{self.inputs}.pt"

    @property
    def notes(self) -> Path:
        """For what else the run must remember."""
        return self.folder / f"{self.inputs}.json"

    def of_process(self, number: int) -> "Checkpoint":
        """For its own shards."""
        return replace(self, folder=self.folder / f"{number}-of-{distributed.get_world_size()}", sharded=True)

    def load(self, weights: Sequence[torch.Tensor], optimizer: torch.optim.Optimizer) -> list[float]:
        """Take up what was saved, if anything, and give the losses of the steps taken."""
        saved = torch.load(self.file, map_location="cpu", weights_only=True) if self.file.is_file() else {"losses": []}
        steps = self._from_all_processes(len(saved["losses"]))
        if len(set(steps)) > 1 or not steps[0]:  # a kill may fall between the processes' renames
            return []
        for weight, value in zip(weights, saved["weights"], strict=True):
            local_shard(weight.detach()).copy_(value)
        for index, state in saved["optimizer"]["state"].items():
            state |= {name: sharded_like(weights[index], value) for name, value in state.items() if name != "step"}
        optimizer.load_state_dict(saved["optimizer"])
        print(f"Resuming after step {steps[0]}.")
        return list(saved["losses"])

    def save_if_due(
        self, weights: Sequence[torch.Tensor], optimizer: torch.optim.Optimizer, losses: list[float]
    ) -> None:
        if not any(self._from_all_processes(time.monotonic() - self.saved_at >= self.interval)):
            return
        clear_scratch(self.folder)
        optimizer_state = optimizer.state_dict()
        optimizer_state["state"] = {
            index: {name: local_shard(value) for name, value in state.items()}
            for index, state in optimizer_state["state"].items()
        }
        shards = [local_shard(weight.detach()) for weight in weights]
        with replacing(self.file) as temporary:
            with temporary.open("wb") as file:
                torch.save({"weights": shards, "optimizer": optimizer_state, "losses": losses}, file)
            self._from_all_processes(0)  # no part is replaced until all are written
        for other in set(self.folder.glob("*.pt")) - {self.file}:
            other.unlink()
        self.saved_at = time.monotonic()

    def _from_all_processes(self, value: int) -> list[int]:
        """Each process's, if they must act as one."""
        values = [value] * (distributed.get_world_size() if self.sharded else 1)
        if self.sharded:
            distributed.all_gather_object(values, value)
        return values


@contextmanager
def resuming(layout: Layout, name: str, files: Iterable[Path], *values: object) -> Iterator[Checkpoint]:
    """A checkpoint for just these `files` and `values`. It is cleared once the block has succeeded."""
    digest = hashlib.sha256(repr((digest_of(files), values)).encode()).hexdigest()
    checkpoint = Checkpoint(layout.locks / "vocabx-training" / name, digest)
    yield checkpoint
    shutil.rmtree(checkpoint.folder, ignore_errors=True)
