"""What each part of the method is worth, and what protection costs: the cut with one thing changed, on Qwen3."""

from pathlib import Path

import polars as pl
import typer

from benchmarks.cells import CORPORA, cell, flat_cut, print_table
from vocabx.vocabulary.candidates.miners import MINERS
from vocabx.vocabulary.selection import choice

SAMPLE = {"estimate.records": 400}
CHANGES: dict[str, dict[str, object]] = {
    "none": {},
    **{f"no {miner}": {f"mine.{miner}": False} for miner in MINERS},
    "no subwords": {"select.subwords": 0},
    "no macros": {"select.macros": 0},
    "equal prices": {"prices.answer": 1},
    "head ignored": {"prices.head_share": 0},
    "sample": SAMPLE | {"estimate.gains": "sample"},
    "estimator": SAMPLE | {"estimate.gains": "estimator"},
    "strict rules": {"protect.decisions": "auto", "protect.copies": True, "select.min_records": 8},
    "merges": {"select.method": "merges"},
}


def main(
    corpora: Path,
    tokenizers: Path,
    corpus: list[str] = CORPORA,
    change: list[str] = list(CHANGES),  # noqa: B006
    budget: int = 2000,
    split_seed: int | None = None,
) -> None:
    def cut(name: str, changed: str) -> float:
        settings = CHANGES[changed] | {"select.new_tokens": budget}
        with cell(corpora / name, tokenizers / "qwen3", settings, split_seed) as posed:
            result = flat_cut(posed.score(choice.choose(posed.problem)))
        typer.echo(f"{name}, {changed}: {result}", err=True)
        return result

    cuts = {name: {changed: cut(name, changed) for changed in change} for name in corpus}
    print_table(pl.DataFrame({"change": change} | {name: list(own.values()) for name, own in cuts.items()}))
    for name, own in cuts.items():
        if {"none", "sample", "estimator"} <= own.keys() and (lost := own["none"] - own["sample"]) > 0:
            print(
                f"{name}: the estimator wins back {(own['estimator'] - own['sample']) / lost:.0%} of {lost:.1f} points"
            )


if __name__ == "__main__":
    typer.run(main)
