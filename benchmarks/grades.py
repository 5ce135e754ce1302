"""Grades fused into their JSON, or kept apart: measured cost, and mean error beside always giving the median.

Each answer of CORPUS must give its grades as `"nota": N`. To save time, only the shortest essays are used, without the
texts that come before `Redação:`.
"""

import argparse
import json
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl
from scipy.stats import ttest_rel

from benchmarks.cells import print_table
from benchmarks.logs import read_log, write_log
from benchmarks.trials import change
from vocabx.common.arrays import Floats
from vocabx.config.layout import ADAPTED, CONTROL
from vocabx.config.sections.training import Model
from vocabx.config.settings import parse_settings
from vocabx.config.stored import read_stored
from vocabx.evaluation.intervals import ranged
from vocabx.evaluation.results import ServingReport
from vocabx.stages.main import count, estimate, fine_tune, mine, resize, select, serve_benchmark
from vocabx.stages.scratch import counted

PROTECTIONS: dict[str, dict[str, object]] = {
    "protected": {},
    "unprotected": {"protect.decisions": [], "protect.copies": False},
}
MAX_GRADE = 200
ESSAY = "Redação:"


def shortest(source: Path, count: int, target: Path) -> Path:
    chats = [
        [{"role": turn.role, "content": turn.content.rpartition(ESSAY)[2].strip()} for turn in conversation.context]
        + [{"role": "assistant", "content": conversation.answer}]
        for conversation in read_log(source)
    ]
    chats.sort(key=lambda chat: sum(len(turn["content"]) for turn in chat))
    return write_log(target, ({"messages": chat} for chat in chats[:count]))


def grades_of(answer: str) -> list[int]:
    return [int(grade) for grade in re.findall(r'"nota": (\d+)', answer)]


def errors(given: Sequence[Sequence[float]], wanted: np.ndarray) -> Floats:
    """For each essay. A grade that is missing counts as 0, and one off the scale as its top."""
    width = wanted.shape[1]
    filled = np.array([[*grades, *[0] * width][:width] for grades in given]).clip(max=MAX_GRADE)
    return np.asarray(np.abs(filled - wanted).mean(axis=1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, metavar="CORPUS")
    parser.add_argument("--model", default=Model().name)
    parser.add_argument("--records", type=int, nargs=2, default=(128, 48), metavar=("TRAIN", "TEST"))
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        train, test = (
            shortest(options.corpus / f"{name}.jsonl.gz", size, Path(scratch, f"{name}.jsonl"))
            for name, size in zip(("train", "test"), options.records, strict=True)
        )
        median = np.median([grades_of(conversation.answer) for conversation in read_log(train)], axis=0)
        with counted(train, options.model, test, parse_settings(options.set)) as project:
            fine_tune.run(project, CONTROL)
            for name, settings in PROTECTIONS.items():
                for stage in (mine, count, estimate, select, resize):
                    stage.run(change(project, settings))
                fine_tune.run(project, ADAPTED)
                serve_benchmark.run(project)
                answers = list(map(json.loads, project.layout.answers.read_bytes().splitlines()))
                details = read_stored(ServingReport, project.layout.serving)
                wanted = np.array([grades_of(answer["reference"]) for answer in answers])
                guessed = errors([median.tolist()] * len(wanted), wanted)
                for side, label, cut in ((ADAPTED, name, details.cost.cut), (CONTROL, CONTROL, 0.0)):
                    given = [grades_of(answer[side]) for answer in answers]
                    missed = errors(given, wanted)
                    gap = ranged(ttest_rel(missed, guessed).confidence_interval(), "+")
                    whole = sum(len(grades) == wanted.shape[1] for grades in given)
                    rows.append((label, details.tokens[side].answer, cut, whole, missed.mean(), guessed.mean(), gap))
    columns = ["model", "answer tokens", "cost cut", "whole answers", "mean error", "the median's", "difference"]
    print_table(pl.DataFrame(rows, columns, orient="row").unique("model", maintain_order=True))


if __name__ == "__main__":
    main()
