"""Time the teacher, greedy decoding and distillation, and set peak memory against its prediction."""

import random
import resource
import time
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from statistics import median

import torch

from benchmarks.gpu.checks import Check, resumption
from benchmarks.gpu.distilling import Body, Mode, Run, Step, distil, halfway_checkpoint
from benchmarks.gpu.workload import Workload
from vocabx.distill.teacher import Teacher
from vocabx.model.load import free_device_memory, has_fast_bfloat16, load_model
from vocabx.serving.greedy import decode_greedily
from vocabx.stages.needs import GB, MIN_ROW_TOKENS, Machine, Size, training_bytes
from vocabx.training.memory import microbatch_tokens
from vocabx.training.packing import Example, pack

REPEATS = 3  # of a timing, of which the fastest counts; the first warms up


class Benchmark:
    """Shares of the peak count the products with the model's weights. Attention and recomputation count for nothing."""

    def __init__(self, workload: Workload, device: torch.device) -> None:
        self.workload = workload
        self.device = device
        self.size = Size.of(workload.base)
        self.peak_flops = _peak_flops(device)

    def teacher(self) -> None:
        teacher = Teacher(self.workload.folder, self.device)
        conversations = self.workload.conversations
        examples = [Example(prompt, answer) for prompt, answer in teacher.codec.examples(conversations)]
        tokens = sum(batch.input_ids.numel() for batch in pack(examples, microbatch_tokens(teacher.model)))
        labels = sum(len(example.answer) for example in examples)
        seconds = _fastest(lambda: teacher.score(conversations))
        flops = 2 * (self.size.body * tokens + self.size.table * labels)
        print(f"teacher, scoring: {self._rate(tokens / seconds, flops / seconds)}")

        started = time.perf_counter()
        completions = teacher.answer(conversations, self.workload.scale.tokens)
        seconds = time.perf_counter() - started
        written = sum(len(completion.ids) for completion in completions)
        print(f"teacher, answering {len(conversations)} requests: {written / seconds:,.0f} written tokens/s")

    def decoding(self) -> None:
        scale = self.workload.scale
        model = load_model(self.workload.folder, serving=True, device=self.device)
        rng = random.Random(0)
        print(f"greedy decoding, {scale.written_tokens} tokens after prompts of {scale.tokens}:")
        print("  requests  written tokens/s  ms a written token  ms a read token  price in read tokens")
        for requests in scale.concurrencies:
            prompts = [rng.choices(range(model.config.vocab_size), k=scale.tokens) for _ in range(requests)]
            try:
                runs = [decode_greedily(model, prompts, (), scale.written_tokens) for _ in range(REPEATS)]
            except torch.OutOfMemoryError:
                print(f"  {requests:8}  do not fit in memory")
                break
            read_seconds = min(run.prefill_seconds for run in runs) / (requests * scale.tokens)
            # The first token comes with the prompt's pass.
            write_seconds = min(run.decode_seconds for run in runs) / (requests * (scale.written_tokens - 1))
            print(
                f"  {requests:8}  {1 / write_seconds:16,.0f}  {1e3 * write_seconds:18.3f}  "
                f"{1e3 * read_seconds:15.4f}  {write_seconds / read_seconds:20.1f}"
            )

    def distillation(self, body: Body) -> list[Check]:
        machine = Machine.here()
        needed = training_bytes(self.size, body, machine)
        if needed > machine.memory:
            print(f"{body}: not run, as it is predicted to need {needed / GB:.0f} GB, of {machine.memory / GB:.0f}")
            return []

        # Only the run that fits most cards is resumed. A full run's checkpoint would take 44 GB of disk at 4B.
        resumes = body.mode == "lora" and body.checkpointing
        checkpoint = halfway_checkpoint(self.workload, body.mode) if resumes else None
        if self.device.type == "cuda":
            torch.cuda.reset_peak_memory_stats(self.device)
        run = distil(self.workload, body, self.device, checkpoint)
        self._print_speed(body, run)
        longest_pass = max(step.longest_pass for step in run.steps)
        predicted = training_bytes(self.size, replace(body, row_tokens=longest_pass), machine)
        print(
            f"  peak memory {_peak_memory(self.device)}; predicted {predicted / GB:.1f} GB for its passes of "
            f"{longest_pass} tokens, and {needed / GB:.1f} GB for the {MIN_ROW_TOKENS} that a project is sized by"
        )
        if not checkpoint:
            return []
        free_device_memory()
        resumed = distil(self.workload, body, self.device, checkpoint)
        return list(resumption(body.mode, resumed, run, checkpoint.step))

    def _print_speed(self, body: Body, run: Run) -> None:
        """Of the median step, which neither warms up nor saves a checkpoint."""
        timed = [(step, following.started - step.started) for step, following in pairwise(run.steps)]
        token_rate = median(step.teacher_tokens / seconds for step, seconds in timed)
        flop_rate = median(self._flops(step, body.mode) / seconds for step, seconds in timed)
        print(f"{body}: {self._rate(token_rate, flop_rate)}")

    def _flops(self, step: Step, mode: Mode) -> float:
        student_products = 3 if mode == "full" else 2  # forwards, backwards, and for the weights' gradients
        head_products = 3  # the teacher's logits, the student's, and backwards
        body_tokens = step.teacher_tokens + student_products * step.student_tokens
        return 2 * (self.size.body * body_tokens + self.size.table * head_products * step.labels)

    def _rate(self, token_rate: float, flop_rate: float) -> str:
        return f"{token_rate:,.0f} of the teacher's tokens/s, {flop_rate / self.peak_flops:.0%} of the peak"


def _peak_flops(device: torch.device) -> float:
    """Measured, in a product of random matrices of the type that training computes in."""
    side, products = (8192, 10) if device.type == "cuda" else (512, 2)
    dtype = torch.bfloat16 if has_fast_bfloat16(device) else torch.float32
    matrix = torch.randn(side, side, dtype=dtype, device=device)

    def multiply() -> None:
        for _ in range(products):
            product = matrix @ matrix.T
        product[0, 0].item()  # waits for the device

    return products * 2 * side**3 / _fastest(multiply)


def _fastest(work: Callable[[], object]) -> float:
    """In seconds. `work` must wait for the device."""
    seconds = []
    for _ in range(REPEATS):
        started = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - started)
    return min(seconds)


def _peak_memory(device: torch.device) -> str:
    if device.type == "cpu":
        return f"{1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / GB:.1f} GB in this process so far"
    allocated = torch.cuda.max_memory_allocated(device)
    reserved = torch.cuda.max_memory_reserved(device)
    return f"{allocated / GB:.1f} GB allocated, {reserved / GB:.1f} GB reserved"
