"""Train the student until it holds on validation requests, or the budget is spent."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from itertools import chain, islice
from pathlib import Path

import torch
from accelerate import PartialState
from accelerate.utils import broadcast, broadcast_object_list
from transformers import PreTrainedModel

from vocabx.common.errors import VocabxError
from vocabx.common.files import read_json, write_json
from vocabx.corpus.conversation import TeacherCompletion
from vocabx.distill import operating_point
from vocabx.distill.align import TokenAligner
from vocabx.distill.augment import Augmenter, Variation
from vocabx.distill.collate import Batch, Collator
from vocabx.distill.config import DistillConfig
from vocabx.distill.data import Microbatch, TrainingSteps, shards_of
from vocabx.distill.loss import distillation_loss, targets_of
from vocabx.distill.operating_point import DROPPING, Check
from vocabx.distill.student import Student, student_of
from vocabx.distill.validation import Validator
from vocabx.distill.warm_start import warm_start
from vocabx.tokenizer.codec import Codec
from vocabx.training.body import BodyConfig
from vocabx.training.checkpoint import Checkpoint
from vocabx.training.loop import ParameterGroup, Pass, fit, linear_schedule
from vocabx.training.memory import microbatch_tokens

WARM_START_STATES = 20  # for each unit of the model's width


@dataclass
class DistillResult:
    losses: list[float] = field(default_factory=list)  # of each step, per answer
    curve: list[Check] = field(default_factory=list)

    @property
    def dropped(self) -> set[int]:
        return {macro for check in self.curve for macro in check.dropped}


def distill(
    model: PreTrainedModel,
    codec: Codec,
    aligner: TokenAligner,
    augmenter: Augmenter,
    files: Sequence[Path],
    body: BodyConfig,
    config: DistillConfig,
    checkpoint: Checkpoint | None = None,
) -> DistillResult:
    """`model` is the teacher with rows for the macros, and becomes the student. `files` are the teacher's shards.

    `body` says which weights train, and how memory is saved.
    """
    state = PartialState(cpu=model.device.type == "cpu")
    with student_of(model, aligner, body, alone=state.num_processes == 1) as student:
        max_tokens = microbatch_tokens(model, body.row_tokens, gradient_checkpointing=body.checkpointing)
        collator = Collator(codec, aligner, student.head.member_index, max_tokens, sampled=config.temperature > 0)
        steps = TrainingSteps(
            shards_of(files, skipped_rows=config.validation_requests),
            collator,
            augmenter,
            config.epochs,
            config.batch_size,
            body.seed,
            state.process_index,
            state.num_processes,
            in_step=body.sharded is True,
        )
        held_out = list(
            islice(chain.from_iterable(shard.read() for shard in shards_of(files)), config.validation_requests)
        )
        return Trainer(student, steps, held_out, config, checkpoint).train()


def passes_of(student: Student, microbatches: Sequence[Microbatch], temperature: float) -> list[Pass]:
    def weighted_loss(microbatch: Microbatch) -> torch.Tensor:
        batch = microbatch.batch.to(student.model.device)
        targets = targets_of(student.head, batch, student.teacher_states(batch.teacher), temperature)
        return microbatch.weight * distillation_loss(student.head, student.states(batch.student), targets, temperature)

    return [partial(weighted_loss, microbatch) for microbatch in microbatches]


class Trainer:
    def __init__(
        self,
        student: Student,
        steps: TrainingSteps,
        held_out: Sequence[TeacherCompletion],
        config: DistillConfig,
        checkpoint: Checkpoint | None,
    ) -> None:
        self.student = student
        self.steps = steps
        self.collator = steps.collator
        self.config = config
        self.checkpoint = checkpoint
        self.validator = Validator(student, held_out)
        self.stream: Iterator[list[Microbatch]] | None = None

    def train(self) -> DistillResult:
        student, config = self.student, self.config
        warm_start(student, self._first_batches(), config.temperature)
        head = student.head
        broadcast([head.offsets.data, head.whitening, head.state_whitening])  # devices need not round alike
        groups = [
            ParameterGroup(student.body_weights, linear_schedule(config.learning_rate, len(self.steps))),
            ParameterGroup(
                list(student.macro_embeddings), linear_schedule(config.embedding_learning_rate, len(self.steps))
            ),
            ParameterGroup([student.head.offsets], linear_schedule(config.head_learning_rate, len(self.steps))),
        ]
        modules = (student.model, student.macro_embeddings, student.head)
        advice = "lower distill.learning_rate"
        losses = fit(
            "distilling", modules, groups, self._passes, advice, self.steps.seed, self.checkpoint, betas=(0.9, 0.99)
        )

        result = DistillResult()
        check_steps = config.check_steps(len(self.steps))
        saved_checks = self._saved_checks()
        for step, loss in enumerate(losses, start=1):
            result.losses.append(loss)
            if step not in check_steps:
                continue
            check = saved_checks.get(step) or self._check(step, result.curve)
            result.curve.append(check)
            self._save_checks([*result.curve, *(later for later in saved_checks.values() if later.step > step)])
            if PartialState().is_main_process:
                print(f"distilling: {check}", file=sys.stderr)
            # Prose can leave a fact out at a near tie, which no check sees, so it trains to the end.
            if check.holds(config.tolerance) and not self.validator.prose:
                break
            self._drop(check.dropped)
        return result

    def _passes(self, step: int) -> list[Pass]:
        if self.stream is None:
            self.stream = self.steps.stream(step, self.student.model.device)
        return passes_of(self.student, next(self.stream), self.config.temperature)

    def _first_batches(self) -> list[Batch]:
        wanted = WARM_START_STATES * len(self.student.head.whitening)
        variations = []
        for completion in chain.from_iterable(shard.read() for shard in self.steps.shards):
            if self.collator.aligner.can_write(completion.ids):
                variations.append(Variation(completion))
                wanted -= len(completion.ids)
            if wanted <= 0:
                break
        if not variations:
            raise VocabxError(
                "the vocabulary lacks tokens of every answer of the baseline; choose another select.method"
            )
        return list(self.collator.batches(self.collator.align(variations)))

    def _check(self, step: int, curve: Sequence[Check]) -> Check:
        outcomes = self.validator.outcomes(self.collator)
        losses = operating_point.losses_of(outcomes, prose=self.validator.prose)
        examples = min(step * self.config.batch_size, self.steps.examples)
        check = operating_point.check_of(step, examples, outcomes, losses)
        final_loss = operating_point.projected_loss([*curve, check], self.steps.examples)
        excess = final_loss - operating_point.AIM * self.config.tolerance
        if excess > 0 and self.config.drops_macros and DROPPING[0] <= step / len(self.steps) <= DROPPING[1]:
            tokens_saved = self.collator.aligner.tokens_saved()
            check = replace(
                check, dropped=operating_point.macros_to_drop(outcomes, losses, tokens_saved, excess / final_loss)
            )
        [agreed] = broadcast_object_list([check])
        return agreed

    def _drop(self, macros: Sequence[int]) -> None:
        if macros:
            self.student.head.drop(macros)
            self.collator.aligner.drop(macros)
            self.stream = None  # its workers have collated ahead, with those macros

    def _saved_checks(self) -> dict[int, Check]:
        """A resumed run cannot measure again the weights that it has left behind."""
        if not self.checkpoint or not self.checkpoint.notes.is_file():
            return {}
        return {saved["step"]: Check(**saved) for saved in read_json(self.checkpoint.notes)}

    def _save_checks(self, checks: Sequence[Check]) -> None:
        if self.checkpoint and PartialState().is_main_process:
            write_json(self.checkpoint.notes, [asdict(check) for check in checks])
