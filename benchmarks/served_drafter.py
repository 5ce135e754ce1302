"""What a project's drafter gains in stock llama.cpp, one request at a time and on a busy server."""

import tempfile
from pathlib import Path

import polars as pl
import typer

from benchmarks.cells import print_table
from benchmarks.servers import on_llama_cpp, project_in
from vocabx.config.layout import ADAPTED, CONTROL, SIDES, Layout
from vocabx.config.sections.serving import Load
from vocabx.evaluation.load import LoadTest
from vocabx.evaluation.timing import replies_of
from vocabx.research.ubtree.gguf_file import export_drafter
from vocabx.serving.support import LLAMA_CPP
from vocabx.stages.studies.contenders import Contenders

DRAFTING = "adapted, drafting"


def main(
    project: Path,
    program: str | None = None,
    rounds: int = 10,
    threads: int = -1,
    at_once: list[int] = [1, 16],  # noqa: B006
) -> None:
    layout = Layout(project)
    test = LoadTest(Load(rounds=rounds), 1, None)
    rows = []
    with tempfile.TemporaryDirectory(prefix="vocabx-") as scratch:
        field = Contenders(project_in(project, on_llama_cpp(program, threads)), Path(scratch))
        contenders = {side: field.of(side) for side in SIDES}
        contenders[DRAFTING] = contenders[ADAPTED]
        drafter = export_drafter(layout.draft_paths(ADAPTED).drafter, layout.models / ADAPTED, Path(scratch))
        for concurrency in at_once:
            entrants = {}
            for name, contender in contenders.items():
                arguments = drafter.arguments(LLAMA_CPP) if name == DRAFTING else []
                entrants[name] = contender, test.level(contender, concurrency, arguments)
            race = test.race(entrants)
            plain_replies = replies_of(race.rounds[ADAPTED])
            for name, rival in ((ADAPTED, CONTROL), (DRAFTING, ADAPTED)):
                rates = " against ".join(f"{race.levels[side].requests_per_second:.2f}" for side in (name, rival))
                gain = race.gain(name, rival)
                pairs = zip(replies_of(race.rounds[name]), plain_replies, strict=True)
                num_same = sum(reply.text == plain.text for reply, plain in pairs)
                rows.append(
                    {
                        "at once": concurrency,
                        "pair": f"{name} against {rival}",
                        "a second": rates,
                        "gain": "{:.2f} ({:.2f}–{:.2f})".format(gain.ratio, *gain.interval),
                        "as adapted": f"{num_same} of {len(plain_replies)}",
                    }
                )
            print_table(pl.DataFrame(rows))


if __name__ == "__main__":
    typer.run(main)
