"""Compare what a device computes with what the CPU does, and a resumed run with one that never stopped."""

from collections.abc import Iterator
from typing import NamedTuple

import torch

from benchmarks.gpu.distilling import MODES, Body, Run, distil, halfway_checkpoint
from benchmarks.gpu.workload import Workload
from vocabx.distill.teacher import MAX_TIE_NATS, Teacher
from vocabx.serving.greedy import decode_greedily
from vocabx.training.loss import answer_logits
from vocabx.training.packing import Example, pack_one

CPU = torch.device("cpu")
# Either side may compute in bfloat16. Each limit is over twice the gap between that and 32 bits on a CPU.
MAX_NATS = 0.15
MAX_LOSS_ERROR = 0.07
MAX_VALIDATION_ERROR = 0.005
MAX_CHANGE_ERROR = 0.4
MAX_LOGIT_ERROR = 0.15
MAX_RESUMED_ERROR = 0.2  # about half of what losing the optimizer's state does to the change in the states
STOP_SPACING = 16  # every 16th token ends an answer, so that requests leave the batch at different steps


class Check(NamedTuple):
    name: str
    error: float
    limit: float

    @property
    def passed(self) -> bool:
        return self.error <= self.limit  # false for NaN

    def __str__(self) -> str:
        return f"{'ok' if self.passed else 'FAILED':6}  {self.name:54} {self.error:7.4f}, at most {self.limit:g}"


def against_cpu(workload: Workload, device: torch.device) -> Iterator[Check]:
    reference = Teacher(workload.folder, CPU)
    teacher = Teacher(workload.folder, device)
    yield _scoring(workload, teacher, reference)
    yield from _decoding(workload, teacher, reference)
    for mode in MODES:
        body = Body(mode, checkpointing=mode == "full")  # so that both ways to keep activations run
        checkpoint = halfway_checkpoint(workload, mode)
        expected = distil(workload, body, CPU)
        run = distil(workload, body, device, checkpoint)
        yield from _distilling(mode, run, expected)
        yield from resumption(mode, distil(workload, body, device, checkpoint), run, checkpoint.step)


def resumption(mode: str, resumed: Run, whole: Run, saved_steps: int) -> Iterator[Check]:
    """A GPU adds in no fixed order, so the two runs need not agree bit for bit."""
    steps_left = len(whole.steps) - saved_steps
    yield Check(f"{mode}, resumed: steps repeated or skipped", abs(len(resumed.steps) - steps_left), 0)
    yield Check(f"{mode}, resumed: losses, relative", _worst_ratio(resumed.losses, whole.losses), MAX_LOSS_ERROR)
    change_error = _relative_error(resumed.state_change, whole.state_change)
    yield Check(f"{mode}, resumed: change in the states, relative", change_error, MAX_RESUMED_ERROR)


def _scoring(workload: Workload, teacher: Teacher, reference: Teacher) -> Check:
    def log_probs(scorer: Teacher) -> torch.Tensor:
        scores = scorer.score(workload.conversations)
        return torch.tensor([prob for scored in scores for prob in scored.completion.probs]).log()

    errors = (log_probs(teacher) - log_probs(reference)).abs()
    return Check("teacher: log probabilities, nats", errors.max().item(), MAX_NATS)


def _decoding(workload: Workload, teacher: Teacher, reference: Teacher) -> Iterator[Check]:
    """Devices may break a tie differently, so the CPU follows the device's answers, each alone and with no cache."""
    prompts = [prompt for prompt, _ in workload.codec.examples(workload.conversations)]
    stop_ids = range(0, workload.scale.shape["vocab_size"], STOP_SPACING)
    decoded = decode_greedily(teacher.model, prompts, stop_ids, workload.scale.tokens, with_probs=True)
    batches = [pack_one([Example(prompt, answer)]) for prompt, answer in zip(prompts, decoded.answers, strict=True)]
    log_probs = torch.cat([answer_logits(reference.model, batch) for batch in batches]).float().log_softmax(1)
    written = torch.cat([batch.labels for batch in batches])
    expected = log_probs.gather(1, written[:, None])[:, 0]
    regrets = log_probs.amax(1) - expected
    yield Check("greedy decoding: behind the CPU's best token, nats", regrets.max().item(), MAX_TIE_NATS)
    reported = torch.tensor([prob for probs in decoded.probs for prob in probs]).log()
    yield Check("greedy decoding: log probabilities, nats", (reported - expected).abs().max().item(), MAX_NATS)


def _distilling(mode: str, run: Run, expected: Run) -> Iterator[Check]:
    yield Check(f"{mode}: losses, relative", _worst_ratio(run.losses, expected.losses), MAX_LOSS_ERROR)
    change_error = _relative_error(run.state_change, expected.state_change)
    yield Check(f"{mode}: change in the states, relative", change_error, MAX_CHANGE_ERROR)
    validation_error = _worst_ratio(run.validation_log_probs, expected.validation_log_probs)
    yield Check(f"{mode}: validation's log probabilities, relative", validation_error, MAX_VALIDATION_ERROR)
    logit_error = _relative_error(run.merged_logits, expected.merged_logits)
    yield Check(f"{mode}: the merged model's logits, relative", logit_error, MAX_LOGIT_ERROR)


def _worst_ratio(values: torch.Tensor, expected: torch.Tensor) -> float:
    return (values / expected - 1).abs().max().item()


def _relative_error(values: torch.Tensor, expected: torch.Tensor) -> float:
    return ((values - expected).norm() / expected.norm()).item()
