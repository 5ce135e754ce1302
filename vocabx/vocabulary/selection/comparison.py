"""Every method at several budgets, scored on the same held-out records."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict

import polars as pl

from vocabx.common.progress import tracked
from vocabx.vocabulary.selection import choice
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
