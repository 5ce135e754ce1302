"""The load test's negative control: how often does a project's control seem faster than a copy of itself?"""

import tempfile
from pathlib import Path

import typer

from benchmarks.servers import contender_of
from vocabx.config.layout import CONTROL, Layout
from vocabx.config.sections.serving import Load
from vocabx.evaluation.load import LoadTest


def main(project: Path, program: str | None = None, runs: int = 20, rounds: int = 10, threads: int = -1) -> None:
    test = LoadTest(Load(rounds=rounds), 1, None)
    with tempfile.TemporaryDirectory(prefix="vocabx-") as scratch:
        contender = contender_of(Layout(project), CONTROL, program, threads, Path(scratch))
        for concurrency in 1, 16:
            entrants = dict.fromkeys(("one", "copy"), (contender, test.level(contender, concurrency, ())))
            gains = [test.race(entrants).gain("one", "copy") for _ in range(runs)]
            ratios, shown = [gain.ratio for gain in gains], sum(gain.interval[0] > 1 for gain in gains)
            print(f"{concurrency} at once: a gain in {shown} of {runs} runs; ratios {min(ratios)} to {max(ratios)}")


if __name__ == "__main__":
    typer.run(main)
