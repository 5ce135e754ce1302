"""What each part of distilling is worth: one student for each row, from a project's own baseline and its answers.

Each is scored on logged requests that it did not train on, by whether it would write the baseline's answer.
"""

from pathlib import Path

import polars as pl
import typer

from benchmarks.cells import print_table
from benchmarks.students import by_answer, student_places, varied
from vocabx.config.layout import Layout

PARTS: dict[str, dict[str, object]] = {
    "whole": {},
    "no risk": {"select.risk_weight": 0.0},
    "tied": {"distill.untie": False},
    "no temperature": {"distill.temperature": 1.0},
    "frozen": {"distill.frozen_share": 0.4},
    "sampled": {"distill.keeps": "sampled"},
}


def main(project: Path, parts: list[str], trained: int = 1000, scored: int = 250) -> None:
    """PROJECT has run its teach stage. PARTS are among: whole, no risk, tied, no temperature, frozen, sampled."""
    rows = []
    for name, settings in [(name, PARTS[name]) for name in parts]:
        with varied(Layout(project), settings) as own:
            answers = by_answer(student_places(own, trained, scored))
        tokens, same, nats = answers.select("written", pl.col("departs") == 0, "nats").mean().row(0)
        rows.append((name, tokens, 100 * same, f"{nats:.2f}"))
        print_table(pl.DataFrame(rows, ["recipe", "answer tokens", "agreement", "nats an answer"], orient="row"))


if __name__ == "__main__":
    typer.run(main)
