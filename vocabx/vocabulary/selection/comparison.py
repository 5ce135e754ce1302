"""Every method at several budgets, scored on the same held-out records."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from itertools import product

import polars as pl

from vocabx.common.progress import tracked
from vocabx.vocabulary.selection import choice
from vocabx.vocabulary.selection.bound import gap_of
from vocabx.vocabulary.selection.methods import METHODS, Method
from vocabx.vocabulary.selection.problem import Problem


def compare(
    problem: Problem,
    budgets: Sequence[int],
    split: str,
    names: Sequence[str] = (),
    *,
    methods: Mapping[str, Method] = METHODS,
) -> pl.DataFrame:
    """One row for each named method and budget, with the fields of its `Prediction`. No `names` means all that fit."""
    names = names or [name for name in methods if name != "merges" or problem.base.family.byte_level]
    base_usage = choice.held_out_usage(problem, problem.base.tokenizer, split)
    rows = []
    for budget, name in tracked(product(budgets, names), "comparing", len(budgets) * len(names)):
        trial = problem.choosing(method=name, new_tokens=budget)
        tokenizer = choice.choose(trial, methods)
        usage = choice.held_out_usage(trial, tokenizer, split)
        prediction = choice.predict(trial.base, trial.cost_model, tokenizer, usage, base_usage)
        rows.append({"method": name, "budget": budget, **asdict(prediction)})
    return pl.DataFrame(rows)


def with_gaps(problem: Problem, table: pl.DataFrame) -> pl.DataFrame:
    """The rows of vocabx get a `training_cut` and a `training_bound`."""
    budgets = table["budget"].unique(maintain_order=True)
    rows = []
    for budget in tracked(budgets, "bounding", len(budgets)):
        training_cut, training_bound = gap_of(problem.choosing(new_tokens=budget))
        rows.append(("vocabx", budget, training_cut, training_bound))
    gaps = pl.DataFrame(rows, ["method", "budget", "training_cut", "training_bound"], orient="row")
    return table.join(gaps, on=["method", "budget"], how="left", maintain_order="left")
