"""Score a finished project's held-out answers against a corpus's labels, which the project never saw."""

from pathlib import Path
from statistics import fmean

import numpy as np
import polars as pl
import typer

from benchmarks.cells import print_table
from benchmarks.logs import read_log
from vocabx.config.layout import Layout
from vocabx.evaluation.intervals import mean_interval, ranged
from vocabx.evaluation.quality import metrics_for
from vocabx.evaluation.results import read_answers_file


def main(labelled_log: Path, project: Path) -> None:
    labels = {record.context[-1].content: record.answer for record in read_log(labelled_log)}
    answers = read_answers_file(Layout(project).answers)
    references = [labels[answer.request] for answer in answers]
    pairs = list(zip(answers, references, strict=True))
    rows = []
    for name, metric in metrics_for(references).items():
        adapted = np.array([metric(answer.adapted, reference) for answer, reference in pairs])
        control = np.array([metric(answer.control, reference) for answer, reference in pairs])
        change = f"{np.mean(adapted - control):+.1f} {ranged(mean_interval(adapted - control), '+')}"
        rows.append((name, adapted.mean(), control.mean(), change))
    print_table(pl.DataFrame(rows, ["metric", "adapted", "served", "change"], orient="row"))
    agreement = 100 * fmean(answer.adapted == answer.control for answer in answers)
    print(f"{agreement:.1f}% of {len(answers):,} answers are the same.")


if __name__ == "__main__":
    typer.run(main)
