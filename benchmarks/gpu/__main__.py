"""Check the GPU against the CPU on a small model, then time it on random weights of Qwen3-4B's shape.

The weights take 10 GB of disk under TMPDIR while it runs. It exits with 1 if a check fails or memory runs out.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

import torch
import transformers

from benchmarks.gpu.checks import CPU, Check, against_cpu
from benchmarks.gpu.distilling import MODES, Body
from benchmarks.gpu.speed import Benchmark
from benchmarks.gpu.workload import LARGE, SMALL, Workload
from vocabx.common.hardware import describe_hardware
from vocabx.model.load import best_device, free_device_memory


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--tiny", action="store_true", help="time the small model too, which a CPU can")
    options = parser.parse_args(arguments)
    device = best_device()
    if device.type == "cpu" and not options.tiny:
        parser.error(f"torch {torch.__version__} sees no GPU; install a CUDA build, or try the command with --tiny")

    started = time.perf_counter()
    transformers.utils.logging.disable_progress_bar()
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else describe_hardware()["cpu"]
    print(f"{name}, torch {torch.__version__}, transformers {transformers.__version__}")
    with tempfile.TemporaryDirectory(prefix="vocabx-gpu-") as scratch:
        print("\nAgainst the CPU, on a small model")
        checked = Workload(SMALL, Path(scratch, "checked"), CPU)
        failures = _run("checks", partial(against_cpu, checked, device))

        timed = Workload(SMALL if options.tiny else LARGE, Path(scratch, "timed"), device)
        benchmark = Benchmark(timed, device)
        print(f"\nSpeed, with {benchmark.size.weights / 1e6:,.1f}M random weights")
        print(f"peak: {benchmark.peak_flops / 1e12:.2f} TFLOP/s, measured in a product of matrices")
        failures += _run("teacher", benchmark.teacher)
        failures += _run("greedy decoding", benchmark.decoding)
        for mode in MODES:
            for body in Body(mode), Body(mode, checkpointing=True):
                failures += _run(str(body), partial(benchmark.distillation, body))
    print(f"\n{failures} failed, in {time.perf_counter() - started:.0f} s")
    return 1 if failures else 0


def _run(name: str, part: Callable[[], Iterable[Check] | None]) -> int:
    """Print the part's checks, and count its failures. The next part runs even if this one has no room."""
    free_device_memory()
    failures = 0
    try:
        for check in part() or ():
            print(check, flush=True)
            failures += not check.passed
    except torch.OutOfMemoryError as error:
        print(f"FAILED  {name}: {error}")
        failures += 1
    return failures


if __name__ == "__main__":
    sys.exit(main())
