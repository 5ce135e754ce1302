"""In a project that has run up to resize: how memory grows with the requests, and what a step of distilling takes."""

import resource
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from itertools import cycle, islice
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import typer

from vocabx.config.layout import Layout
from vocabx.config.sections.training import Finetune
from vocabx.config.settings import load_params
from vocabx.corpus.taught import TeacherDataset
from vocabx.distill.align import TokenAligner
from vocabx.distill.augment import Augmenter
from vocabx.distill.collate import Collator
from vocabx.distill.data import TrainingSteps, shards_of
from vocabx.distill.student import Student, student_of
from vocabx.distill.trainer import passes_of
from vocabx.model.load import load_model
from vocabx.stages.project import Project
from vocabx.tokenizer.codec import Codec
from vocabx.tokenizer.origins import base_pieces
from vocabx.training.finetune import train
from vocabx.training.loop import ParameterGroup, fit
from vocabx.training.memory import microbatch_tokens

BATCH_SIZE = 8
WARM_UP_STEPS = 2
app = typer.Typer(help=__doc__, add_completion=False)


@contextmanager
def training(folder: Path, shards: int) -> Iterator[tuple[Student, TrainingSteps]]:
    """On so many shards, which repeat the project's own."""
    layout = Layout(folder)
    project = Project(load_params(layout.params), layout)
    codec, model = Codec(layout.resized), load_model(layout.resized)
    aligner = TokenAligner(project.base, base_pieces(project.base, codec.tokenizer))
    files = list(islice(cycle(TeacherDataset(layout.taught).files("train")), shards))
    with student_of(model, aligner, project.params.student, alone=True) as student:
        collator = Collator(codec, aligner, student.head.member_index, microbatch_tokens(model), sampled=False)
        augmenter = Augmenter(project.base, model.config.get_text_config().max_position_embeddings)
        yield student, TrainingSteps(shards_of(files), collator, augmenter, 1, BATCH_SIZE, seed=0)


def step_times(student: Student, steps: TrainingSteps, count: int) -> Iterator[float]:
    modules = (student.model, student.macro_embeddings, student.head)
    group = ParameterGroup([*student.body_weights, *student.macro_embeddings, student.head.offsets], [1e-5] * count)
    losses = fit("distilling", modules, [group], lambda step: passes_of(student, steps[step], 0.0), "")
    return (time.perf_counter() for _ in losses)


def peak_memory(folder: Path, shards: int, hold_all: bool) -> tuple[int, float]:
    """The requests, and the GB. Every step is read and collated, and the first few are trained on."""
    with training(folder, shards) as (student, steps):
        list(step_times(student, steps, WARM_UP_STEPS))
        held = [batches for batches in steps.stream(0, student.model.device) if hold_all]
    del held
    return steps.examples, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


@app.command()
def memory(project: Path, shards: int = 3) -> None:
    """Peak memory at so many shards and at ten times as many; and, as a control, if every batch is kept."""
    rows = []
    for count, hold_all in (shards, False), (10 * shards, False), (10 * shards, True):
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            requests, peak = process.submit(peak_memory, project, count, hold_all).result()
        rows.append(("kept" if hold_all else "streamed", requests, peak))
    for name, requests, peak in rows:
        print(f"{requests:,} requests, {name}: {peak:.2f} GB, {peak / rows[0][2]:.2f} times the first")


@app.command()
def speed(project: Path, steps: int = 10) -> None:
    """A step with the teacher beside it, against one of full fine-tuning on the same records, in turns."""
    seconds: dict[str, list[float]] = {"distilling": [], "fine-tuning": []}
    count = steps + WARM_UP_STEPS
    for name in ("distilling", "fine-tuning", "fine-tuning", "distilling"):
        with training(project, 1) as (student, training_steps):
            if name == "distilling":
                times = list(step_times(student, training_steps, count))
            else:
                variations = [training_steps.variation(number) for number in range(count * BATCH_SIZE)]
                examples = [example.student for example in training_steps.collator.align(variations)]
                model = load_model(Layout(project).resized)
                config = Finetune(batch_size=BATCH_SIZE)
                times = [time.perf_counter() for _ in train(model, examples, [], config)]
        seconds[name].extend(np.diff(times[WARM_UP_STEPS - 1 :]))
    distilling, fine_tuning = (np.mean(durations) for durations in seconds.values())
    print(f"{distilling:.2f} s a step, against {fine_tuning:.2f} in fine-tuning: {distilling / fine_tuning:.2f} times")


if __name__ == "__main__":
    app()
