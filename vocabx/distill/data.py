"""Stream the teacher's shards as training steps. One shard is held at a time, however many there are."""

import random
import shutil
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple, Protocol

import torch
from torch.utils.data import DataLoader, Dataset

from vocabx.corpus.conversation import TeacherCompletion
from vocabx.distill.augment import Augmenter, Variation
from vocabx.distill.collate import Batch, Collator
from vocabx.training.packing import share_out

GPU_WORKERS = 2  # processes that collate ahead; on a CPU they would take the cores that train
SHARED_MEMORY = Path("/dev/shm")
MIN_SHARED_BYTES = 4 * 2**30


class Shard(Protocol):
    @property
    def rows(self) -> int: ...

    def read(self) -> list[TeacherCompletion]: ...


class StoredShard(NamedTuple):
    file: Path
    first_row: int
    rows: int

    def read(self) -> list[TeacherCompletion]:
        import polars as pl  # shards that are held in memory train without it

        from vocabx.corpus.taught import completions_in

        return completions_in(pl.read_parquet(self.file).slice(self.first_row, self.rows))


def shards_of(files: Sequence[Path], skipped_rows: int = 0) -> list[StoredShard]:
    """Without the first `skipped_rows` of them all."""
    import polars as pl

    shards = []
    for file in files:
        rows = pl.scan_parquet(file).select(pl.len()).collect().item()
        if rows > skipped_rows:
            shards.append(StoredShard(file, skipped_rows, rows - skipped_rows))
        skipped_rows = max(0, skipped_rows - rows)
    return shards


class Microbatch(NamedTuple):
    weight: float  # of its summed loss
    batch: Batch


@dataclass
class TrainingSteps(Dataset[list[Microbatch]]):
    """One process's passes in each step. They follow from the seed and the step's number, so a run resumes anywhere."""

    shards: Sequence[Shard]
    collator: Collator
    augmenter: Augmenter
    epochs: int
    batch_size: int
    seed: int
    process: int = 0
    processes: int = 1
    in_step: bool = False  # see `share_out`
    _loaded: dict[int, list[Variation]] = field(default_factory=dict)

    @cached_property
    def _visits(self) -> list[Shard]:
        rng = random.Random(self.seed)
        return [shard for _ in range(self.epochs) for shard in rng.sample(self.shards, len(self.shards))]

    @cached_property
    def _starts(self) -> list[int]:
        """Of each visit, in examples; and the end."""
        return list(accumulate((shard.rows for shard in self._visits), initial=0))

    @property
    def examples(self) -> int:
        return self._starts[-1]

    def __len__(self) -> int:
        return -(-self.examples // self.batch_size)

    def __getitem__(self, step: int) -> list[Microbatch]:
        numbers = range(step * self.batch_size, min((step + 1) * self.batch_size, self.examples))
        variations = [self.variation(number) for number in numbers]
        examples = self.collator.align(variations, random.Random(f"{self.seed} {step}"))
        if not examples:
            return []
        sized = [example.teacher for example in examples]
        shares = share_out(sized, self.collator.max_tokens, self.process, self.processes, in_step=self.in_step)
        return [
            Microbatch(weight, self.collator.collate([examples[index] for index in indices]))
            for weight, indices in shares
        ]

    def variation(self, number: int) -> Variation:
        visit = bisect_right(self._starts, number) - 1
        if visit not in self._loaded:
            rng = random.Random(f"{self.seed} {visit}")
            completions = self._visits[visit].read()
            rng.shuffle(completions)
            # A sample of the answer to one request is no fair sample for another.
            variations = (
                list(map(Variation, completions)) if self.collator.sampled else self.augmenter.vary(completions, rng)
            )
            self._loaded = {visit: variations}
        return self._loaded[visit][number - self._starts[visit]]

    def stream(self, first_step: int, device: torch.device) -> Iterator[list[Microbatch]]:
        on_gpu = device.type == "cuda"
        workers = GPU_WORKERS if on_gpu and _has_shared_memory() else 0
        return self.stream_from_workers(first_step, workers, pinned=on_gpu)

    def stream_from_workers(self, first_step: int, workers: int, *, pinned: bool) -> Iterator[list[Microbatch]]:
        loader = DataLoader(
            self,
            batch_size=None,
            sampler=range(first_step, len(self)),
            num_workers=workers,
            pin_memory=pinned,
            multiprocessing_context="spawn" if workers else None,  # polars can deadlock in a forked process
        )
        return iter(loader)


def _has_shared_memory() -> bool:
    """Workers hand batches over through it, and a container has only 64 MB by default."""
    return not SHARED_MEMORY.is_dir() or shutil.disk_usage(SHARED_MEMORY).free >= MIN_SHARED_BYTES
