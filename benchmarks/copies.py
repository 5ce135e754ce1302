"""The load test's negative control: how often does a project's control seem faster than a copy of itself?"""

import tempfile
from pathlib import Path

import typer

from benchmarks.servers import on_llama_cpp, project_in
from vocabx.config.layout import CONTROL
from vocabx.config.sections.serving import Load
from vocabx.evaluation.load import LoadTest
from vocabx.stages.studies.contenders import Contenders


def main(project: Path, program: str | None = None, runs: int = 20, rounds: int = 10, threads: int = -1) -> None:
    load_test = LoadTest(Load(rounds=rounds), 1, None)
    with tempfile.TemporaryDirectory(prefix="vocabx-") as scratch:
        contender = Contenders(project_in(project, on_llama_cpp(program, threads)), Path(scratch)).of(CONTROL)
        for concurrency in (1, 16):
            entrant = (contender, load_test.level(contender, concurrency, ()))
            entrants = {"one": entrant, "copy": entrant}
            gains = [load_test.race(entrants).gain("one", "copy") for _ in range(runs)]
            false_positives = sum(gain.interval[0] > 1 for gain in gains)
            ratios = [gain.ratio for gain in gains]
            print(
                f"{concurrency} at once: a gain in {false_positives} of {runs} runs; "
                f"ratios {min(ratios)} to {max(ratios)}"
            )


if __name__ == "__main__":
    typer.run(main)
