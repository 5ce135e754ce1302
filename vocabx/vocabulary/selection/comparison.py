"""Every method at several budgets, scored on the same held-out records."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict

import polars as pl

from vocabx.common.progress import tracked
from vocabx.vocabulary.selection import choice
from vocabx.vocabulary.selection.bound import gap_of
from vocabx.vocabulary.selection.methods import METHODS, PROBING
from vocabx.vocabulary.selection.problem import Problem


def compare(problem: Problem, budgets: Sequence[int], split: str, methods: Sequence[str] = ()) -> pl.DataFrame:
    """One row for each method and budget, with the fields of its `Prediction`. No `methods` means all that fit."""
    possible = METHODS if problem.probed is None else METHODS | PROBING
    methods = methods or [name for name in possible if name != "merges" or problem.base.family.byte_level]
    base_usage = choice.held_out_usage(problem, problem.base.tokenizer, split)

    def rows() -> Iterator[dict[str, object]]:
        for budget in budgets:
            for method in methods:
                posed = problem.choosing(method=method, new_tokens=budget)
                tokenizer = choice.choose(posed)
                usage = choice.held_out_usage(posed, tokenizer, split)
                prediction = choice.predict(posed, tokenizer, usage, base_usage)
                yield {"method": method, "budget": budget, **asdict(prediction)}

    return pl.DataFrame(list(tracked(rows(), "comparing", len(methods) * len(budgets))))


def with_gaps(problem: Problem, table: pl.DataFrame) -> pl.DataFrame:
    """The rows of vocabx get a `training_cut` and a `training_bound`."""
    budgets = table["budget"].unique(maintain_order=True)
    rows = [
        ("vocabx", cap, *gap_of(problem.choosing(new_tokens=cap))) for cap in tracked(budgets, "bounding", len(budgets))
    ]
    gaps = pl.DataFrame(rows, ["method", "budget", "training_cut", "training_bound"], orient="row")
    return table.join(gaps, on=["method", "budget"], how="left", maintain_order="left")
