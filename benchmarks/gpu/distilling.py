"""Run the trainer on a workload, and note what each step did."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import torch
from accelerate.state import AcceleratorState, PartialState

from benchmarks.gpu.workload import Workload
from vocabx.corpus.conversation import TeacherCompletion
from vocabx.distill import config as defaults
from vocabx.distill.augment import Augmenter, Variation
from vocabx.distill.collate import Collator
from vocabx.distill.config import DistillConfig
from vocabx.distill.data import Microbatch, TrainingSteps
from vocabx.distill.student import student_of
from vocabx.distill.trainer import Trainer
from vocabx.distill.validation import Validator
from vocabx.model.load import load_model
from vocabx.training.checkpoint import Checkpoint
from vocabx.training.loss import answer_logits
from vocabx.training.memory import microbatch_tokens
from vocabx.training.packing import pack_one

Mode = Literal["full", "lora", "rows"]
MODES: tuple[Mode, ...] = ("lora", "full")
PROBED_REQUESTS = 3


@dataclass
class Body:
    """A `BodyConfig`, with the defaults of the params."""

    mode: Mode
    lora_rank: int = 32
    frozen_share: float = 0.0
    row_tokens: int | None = None
    checkpointing: bool = False
    sharded: Literal["auto"] | bool = False
    seed: int = 0

    def __str__(self) -> str:
        return f"{self.mode} with checkpointing" if self.checkpointing else self.mode


class Step(NamedTuple):
    started: float
    teacher_tokens: int
    student_tokens: int
    labels: int  # of the student
    longest_pass: int  # in the student's tokens


class Run(NamedTuple):
    steps: list[Step]  # those that it took itself, and not from a checkpoint
    losses: torch.Tensor
    # The rest are for the first requests.
    state_change: torch.Tensor  # what training did to the student's last hidden states
    validation_log_probs: torch.Tensor
    merged_logits: torch.Tensor  # of the ordinary model that is left at the end


@dataclass
class HeldShard:
    completions: list[TeacherCompletion]

    @property
    def rows(self) -> int:
        return len(self.completions)

    def read(self) -> list[TeacherCompletion]:
        return list(self.completions)  # a copy, since the reader shuffles it


@dataclass
class TimedSteps(TrainingSteps):
    taken: list[Step] = field(default_factory=list)

    def stream(self, first_step: int, device: torch.device) -> Iterator[list[Microbatch]]:
        """The loop waits for the device at the end of each step, so the clock is right on a GPU too."""
        for microbatches in super().stream(first_step, device):
            batches = [microbatch.batch for microbatch in microbatches]
            student_lengths = [batch.student.input_ids.numel() for batch in batches]
            step = Step(
                started=time.perf_counter(),
                teacher_tokens=sum(batch.teacher.input_ids.numel() for batch in batches),
                student_tokens=sum(student_lengths),
                labels=sum(len(batch.student.labels) for batch in batches),
                longest_pass=max(student_lengths),
            )
            self.taken.append(step)
            yield microbatches


@dataclass
class CheckpointAt(Checkpoint):
    """Saved after one step alone, so that a finished run leaves what a kill there would have."""

    step: int = 1

    def save_if_due(
        self, weights: Sequence[torch.Tensor], optimizer: torch.optim.Optimizer, losses: list[float]
    ) -> None:
        if len(losses) == self.step:
            super().save_if_due(weights, optimizer, losses)


def halfway_checkpoint(workload: Workload, mode: Mode) -> CheckpointAt:
    return CheckpointAt(workload.folder / f"checkpoint-{mode}", mode, interval=0, step=workload.scale.steps // 2)


def distil(workload: Workload, body: Body, device: torch.device, checkpoint: Checkpoint | None = None) -> Run:
    # accelerate holds a process to the first device that it trained on, and has no public way to let go.
    AcceleratorState._reset_state(reset_partial_state=True)
    PartialState(cpu=device.type == "cpu")  # as `distill` does; it would take a GPU by default
    model = load_model(workload.folder, device=device)
    aligner = workload.aligner()
    augmenter = Augmenter(workload.base, model.config.max_position_embeddings)
    config = _config(workload, body.mode)
    probed = workload.completions[:PROBED_REQUESTS]
    with student_of(model, aligner, body, alone=True) as student:
        max_tokens = microbatch_tokens(model, body.row_tokens, gradient_checkpointing=body.checkpointing)
        collator = Collator(workload.codec, aligner, student.head.member_index, max_tokens, sampled=False)
        shards = [HeldShard(workload.completions)]
        steps = TimedSteps(shards, collator, augmenter, config.epochs, config.batch_size, body.seed)
        examples = collator.align([Variation(completion) for completion in probed])
        batch = collator.collate(examples).to(device)
        states_before = student.teacher_states(batch.student).float()
        result = Trainer(student, steps, [], config, checkpoint).train()
        with torch.no_grad():
            state_change = student.states(batch.student).float() - states_before
        outcomes = Validator(student, probed).outcomes(collator)
    with torch.no_grad():
        merged_logits = answer_logits(model, pack_one([example.student for example in examples]))
    return Run(
        steps.taken,
        torch.tensor(result.losses),
        state_change.cpu(),
        torch.tensor([outcome.answer_log_prob for outcome in outcomes]),
        merged_logits[:, : len(aligner.pieces)].float().cpu(),
    )


def _config(workload: Workload, mode: Mode) -> DistillConfig:
    width = workload.scale.shape["hidden_size"]
    # The rates fall with the width, much as in a project.
    rate_factor = min(1.0, defaults.TUNED_WIDTH / width)
    return DistillConfig(
        epochs=1,
        batch_size=workload.scale.batch_size,
        learning_rate=rate_factor * (defaults.FULL_LEARNING_RATE if mode == "full" else defaults.LORA_LEARNING_RATE),
        embedding_learning_rate=defaults.EMBEDDING_LEARNING_RATE * width**-0.5,
        head_learning_rate=defaults.HEAD_LEARNING_RATE,
        temperature=0.0,
        tolerance=0.0,
        validation_requests=0,
        drops_macros=False,
    )
