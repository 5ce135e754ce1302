"""What each part of the method is worth, and what protection costs: the cut with one thing changed, on Qwen3."""

from pathlib import Path

import polars as pl
import typer

from benchmarks.cells import CORPORA, flat_cut, print_table, unprotected_cell
from vocabx.vocabulary.candidates.miners import MINERS
from vocabx.vocabulary.selection import choice

SAMPLE = {"estimate.records": 400}
CHANGES: dict[str, dict[str, object]] = {
    "none": {},
    **{f"no {miner}": {"mine.kinds": [kind for kind in MINERS if kind != miner]} for miner in MINERS},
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
    def measure(name: str, change_name: str) -> float:
        settings = CHANGES[change_name] | {"select.new_tokens": budget}
        with unprotected_cell(corpora / name, tokenizers / "qwen3", settings, split_seed) as cell:
            cut = flat_cut(cell.score(choice.choose(cell.problem)))
        typer.echo(f"{name}, {change_name}: {cut}", err=True)
        return cut

    cuts_by_corpus = {name: {change_name: measure(name, change_name) for change_name in change} for name in corpus}
    columns = {name: list(cuts.values()) for name, cuts in cuts_by_corpus.items()}
    print_table(pl.DataFrame({"change": change, **columns}))
    if not {"none", "sample", "estimator"} <= set(change):
        return
    for name, cuts in cuts_by_corpus.items():
        lost = cuts["none"] - cuts["sample"]
        won_back = cuts["estimator"] - cuts["sample"]
        if lost > 0:
            print(f"{name}: the estimator wins back {won_back / lost:.0%} of {lost:.1f} points")


if __name__ == "__main__":
    typer.run(main)
