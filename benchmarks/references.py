"""vocabx against the five references, unpruned and pruned."""

import tempfile
from itertools import product
from pathlib import Path
from typing import Annotated

import polars as pl
import typer

from benchmarks.cells import CORPORA, HEAD_SHARES, RIVAL_HELP, Cell, ask_rival, flat_cut, print_table, unprotected_cell
from vocabx.tokenizer.edit import tokenizer_of
from vocabx.vocabulary.selection import choice
from vocabx.vocabulary.selection.methods import REFERENCES
from vocabx.vocabulary.selection.references import fvt


def measure(cell: Cell, budget: int, tokenizer_folder: Path) -> dict[str, object]:
    """Our unpruned tokenizer is saved in `tokenizer_folder`, for a rival to score."""
    problem = cell.problem.choosing(new_tokens=budget)
    base = problem.base
    tokenizer = choice.choose(problem)
    tokenizer.save(str(tokenizer_folder / "tokenizer.json"), pretty=False)
    our_cut = flat_cut(cell.score(tokenizer))
    edits = {name: method(problem) for name, method in REFERENCES.items()}
    references = {name: cell.score(tokenizer_of(base, edit)) for name, edit in edits.items()}
    reference_cuts = {name: flat_cut(prediction) for name, prediction in references.items()}
    best_reference = max(reference_cuts, key=reference_cuts.__getitem__)

    # With the price of the head: the references as published, with FVT at our size, and the best with our pruning.
    pruning = problem.choosing(prune=True)
    pruned = cell.score(choice.choose(pruning))
    references["fvt"] = cell.score(tokenizer_of(base, fvt.retrained(problem, pruned.vocab_size)))
    published_cuts = {name: prediction.predicted_cost_cut for name, prediction in references.items()}
    best_pruned = cell.score(tokenizer_of(base, choice.prune(pruning, edits[best_reference])))
    return {
        "vocabx": our_cut,
        **reference_cuts,
        "lead": round(our_cut - reference_cuts[best_reference], 2),
        "pruned": pruned.predicted_cost_cut,
        "pruned_size": pruned.vocab_size,
        "best_published": max(published_cuts, key=published_cuts.__getitem__),
        "pruned_lead": round(pruned.predicted_cost_cut - max(published_cuts.values()), 2),
        "lead_with_our_pruning": round(pruned.predicted_cost_cut - best_pruned.predicted_cost_cut, 2),
    }


def main(
    corpora: Path,
    tokenizers: Path,
    corpus: list[str] = CORPORA,
    model: list[str] = list(HEAD_SHARES),  # noqa: B006
    budget: list[int] = [2000, 8000],  # noqa: B006
    split_seed: Annotated[int | None, typer.Option(help="Hold out a tenth of the training file instead.")] = None,
    rival: Annotated[Path | None, typer.Option(help=RIVAL_HELP)] = None,
    out: Annotated[Path | None, typer.Option(help="A CSV file for the results.")] = None,
) -> None:
    rows = []
    for family, name in product(model, corpus):
        with (
            unprotected_cell(corpora / name, tokenizers / family, {}, split_seed) as cell,
            tempfile.TemporaryDirectory() as scratch,
        ):
            for cap in budget:
                row = {"model": family, "corpus": name, "budget": cap} | measure(cell, cap, Path(scratch))
                if rival:
                    scores = ask_rival(rival, corpora / name, tokenizers / family, cap, f"--adapted={scratch}")
                    row["lead_by_rival"] = round(scores["adapted_cost_cut"] - scores["bpe_cost_cut"], 2)
                typer.echo(row, err=True)
                rows.append(row)

    results = pl.DataFrame(rows)
    if out:
        results.write_csv(out)
    print_table(results)
    leads = pl.col("lead", "pruned_lead", "lead_with_our_pruning")
    print_table(results.group_by("model", maintain_order=True).agg(leads.mean(), least_lead=pl.col("lead").min()))


if __name__ == "__main__":
    typer.run(main)
