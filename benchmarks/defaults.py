"""What `vocabx build` gives with nothing set, beside cross-word BPE, and how far its search is from the bound."""

from pathlib import Path
from typing import Annotated

import polars as pl
import typer

from benchmarks.cells import CORPORA, RIVAL_HELP, Cell, ask_rival, flat_cut, print_table
from vocabx.stages.main.select import problem_of
from vocabx.stages.scratch import counted
from vocabx.vocabulary.selection import choice
from vocabx.vocabulary.selection.bound import gap_of


def measure(cell: Cell, bound: bool, unordered: bool) -> dict[str, float]:
    problem = cell.problem
    unpruned = problem.choosing(prune=False)
    pruned_prediction = cell.score(choice.choose(problem))
    cuts = {
        "BPE": flat_cut(cell.score(choice.choose(unpruned.choosing(method="inplace-crossword")))),
        "unpruned": flat_cut(cell.score(choice.choose(unpruned))),
        "pruned": flat_cut(pruned_prediction),
        "with its head": pruned_prediction.predicted_cost_cut,
    }
    if unordered:
        cuts["unordered"] = flat_cut(cell.score(choice.choose(unpruned.planning(recurrence=False))))
    if bound:
        cuts |= gap_of(problem)._asdict()
    return cuts


def main(
    corpora: Path,
    tokenizer: Path,
    rival: Annotated[Path | None, typer.Option(help=RIVAL_HELP)] = None,
    corpus: list[str] = [*CORPORA, "restaurants", "sql", "tools", "support"],  # noqa: B006
    bound: bool = True,
    unordered: Annotated[bool, typer.Option(help="Also score it without estimate.recurrence.")] = False,
) -> None:
    rows = []
    for name in corpus:
        folder = corpora / name
        with counted(folder / "train.jsonl.gz", tokenizer, folder / "test.jsonl.gz", {}) as project:
            problem = problem_of(project)
            cuts = measure(Cell(problem), bound, unordered)
        if rival:
            cuts["rival's BPE"] = ask_rival(rival, folder, tokenizer, problem.options.new_tokens)["bpe_cost_cut"]
        row = {"corpus": name} | {column: f"{cut:.2f}" for column, cut in cuts.items()}
        typer.echo(row, err=True)
        rows.append(row)
    print_table(pl.DataFrame(rows))


if __name__ == "__main__":
    typer.run(main)
