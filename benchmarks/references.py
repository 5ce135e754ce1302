"""vocabx against the five references, unpruned and pruned."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import polars as pl
import typer

from benchmarks.cells import CORPORA, HEAD_SHARES, RIVAL_HELP, Cell, ask_rival, cell, flat_cut, print_table
from vocabx.tokenizer.edit import tokenizer_of
from vocabx.vocabulary.selection import choice
from vocabx.vocabulary.selection.methods import REFERENCES
from vocabx.vocabulary.selection.references import fvt


def measure(posed: Cell, budget: int, keep: Path) -> dict[str, object]:
    problem, base = posed.problem.choosing(new_tokens=budget), posed.problem.base
    pruning = problem.choosing(prune=True)
    tokenizer = choice.choose(problem)
    tokenizer.save(str(keep / "tokenizer.json"), pretty=False)
    ours, ours_pruned = posed.score(tokenizer), posed.score(choice.choose(pruning))
    edits = {name: method(problem) for name, method in REFERENCES.items()}
    theirs = {name: posed.score(tokenizer_of(base, edit)) for name, edit in edits.items()}
    best = max(theirs, key=lambda name: flat_cut(theirs[name]))
    sized_fvt = posed.score(tokenizer_of(base, fvt.retrained(problem, ours_pruned.vocab_size)))
    published = {name: result.predicted_cost_cut for name, result in (theirs | {"fvt": sized_fvt}).items()}
    best_pruned = posed.score(tokenizer_of(base, choice.prune(pruning, edits[best])))
    return {
        "vocabx": flat_cut(ours),
        **{name: flat_cut(result) for name, result in theirs.items()},
        "lead": round(flat_cut(ours) - flat_cut(theirs[best]), 2),
        "pruned": ours_pruned.predicted_cost_cut,
        "pruned_size": ours_pruned.vocab_size,
        "best_published": max(published, key=published.__getitem__),
        "pruned_lead": round(ours_pruned.predicted_cost_cut - max(published.values()), 2),
        "lead_with_our_pruning": round(ours_pruned.predicted_cost_cut - best_pruned.predicted_cost_cut, 2),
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
    def rows() -> Iterator[dict[str, object]]:
        for family in model:
            for name in corpus:
                with (
                    cell(corpora / name, tokenizers / family, {}, split_seed) as posed,
                    tempfile.TemporaryDirectory() as keep,
                ):
                    for cap in budget:
                        row = {"model": family, "corpus": name, "budget": cap} | measure(posed, cap, Path(keep))
                        if rival:
                            scored = ask_rival(rival, corpora / name, tokenizers / family, cap, f"--adapted={keep}")
                            row["lead_by_rival"] = round(scored["adapted_cost_cut"] - scored["bpe_cost_cut"], 2)
                        typer.echo(row, err=True)
                        yield row

    results = pl.DataFrame(list(rows()))
    if out:
        results.write_csv(out)
    print_table(results)
    leads = pl.col("lead", "pruned_lead", "lead_with_our_pruning")
    print_table(results.group_by("model", maintain_order=True).agg(leads.mean(), least_lead=pl.col("lead").min()))


if __name__ == "__main__":
    typer.run(main)
