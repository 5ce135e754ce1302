"""What a project's drafter gains in stock llama.cpp, one request at a time and on a busy server."""

import tempfile
from pathlib import Path

import polars as pl
import typer

from benchmarks.cells import print_table
from benchmarks.servers import contender_of
from vocabx.config.layout import ADAPTED, CONTROL, SIDES, Layout
from vocabx.config.sections.serving import Load
from vocabx.evaluation.load import LoadTest
from vocabx.evaluation.timing import replies_of
from vocabx.research.ubtree.gguf_file import export_drafter
from vocabx.serving.commands import drafting_arguments

DRAFTING = "adapted, drafting"


def main(
    project: Path,
    program: str | None = None,
    rounds: int = 10,
    threads: int = -1,
    at_once: list[int] = [1, 16],  # noqa: B006
) -> None:
    layout, test, rows = Layout(project), LoadTest(Load(rounds=rounds), 1, None), []
    with tempfile.TemporaryDirectory(prefix="vocabx-") as scratch:
        sides = {side: contender_of(layout, side, program, threads, Path(scratch)) for side in SIDES}
        drafter = export_drafter(layout.draft_paths(ADAPTED).drafter, layout.models / ADAPTED, Path(scratch))
        ways = {side: (own, list[str]()) for side, own in sides.items()}
        ways[DRAFTING] = sides[ADAPTED], drafting_arguments(drafter)
        for concurrency in at_once:
            race = test.race({name: (own, test.level(own, concurrency, more)) for name, (own, more) in ways.items()})
            plain = [reply.text for reply in replies_of(race.rounds[ADAPTED])]
            for name, rival in (ADAPTED, CONTROL), (DRAFTING, ADAPTED):
                gain, texts = race.gain(name, rival), [reply.text for reply in replies_of(race.rounds[name])]
                rates = " against ".join(f"{race.levels[own].requests_per_second:.2f}" for own in (name, rival))
                same = f"{sum(map(str.__eq__, texts, plain))} of {len(plain)}"
                shown = "{:.2f} ({:.2f}–{:.2f})".format(gain.ratio, *gain.interval)
                rows.append((concurrency, f"{name} against {rival}", rates, shown, same))
            print_table(pl.DataFrame(rows, ["at once", "pair", "a second", "gain", "as adapted"], orient="row"))


if __name__ == "__main__":
    typer.run(main)
