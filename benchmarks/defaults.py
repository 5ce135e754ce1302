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


def main(
    corpora: Path,
    tokenizer: Path,
    rival: Annotated[Path, typer.Option(help=RIVAL_HELP)],
    corpus: list[str] = [*CORPORA, "restaurants", "sql", "tools", "support"],  # noqa: B006
    bound: bool = True,
    unordered: Annotated[bool, typer.Option(help="Also score it without estimate.recurrence.")] = False,
) -> None:
    rows = []
    for name in corpus:
        with counted(corpora / name / "train.jsonl.gz", tokenizer, corpora / name / "test.jsonl.gz", {}) as project:
            posed, unpruned = Cell(problem := problem_of(project)), problem.choosing(prune=False)
            cuts = {"BPE": ask_rival(rival, corpora / name, tokenizer, problem.options.new_tokens)["bpe_cost_cut"]}
            cuts["unpruned"] = flat_cut(posed.score(choice.choose(unpruned)))
            pruned = posed.score(choice.choose(problem))
            cuts |= {"pruned": flat_cut(pruned), "with its head": pruned.predicted_cost_cut}
            if unordered:
                cuts["unordered"] = flat_cut(posed.score(choice.choose(unpruned.planning(recurrence=False))))
            cuts |= gap_of(problem)._asdict() if bound else {}
        rows.append({"corpus": name} | {column: f"{cut:.2f}" for column, cut in cuts.items()})
        typer.echo(rows[-1], err=True)
    print_table(pl.DataFrame(rows))


if __name__ == "__main__":
    typer.run(main)
