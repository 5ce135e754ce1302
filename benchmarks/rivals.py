"""Race a project's adapted model against the rivals that need training: another model, and the drafters.

The server is the project's `serve.engine`. `vocabx run load` has the rivals that need none.
"""

import tempfile
from pathlib import Path
from typing import Annotated

import polars as pl
import typer

from benchmarks.cells import print_table
from benchmarks.servers import project_in
from vocabx.config.layout import ADAPTED, CONTROL, SIDES
from vocabx.config.settings import parse_settings
from vocabx.evaluation.load import LoadTest, Race
from vocabx.evaluation.timing import replies_of
from vocabx.research.ubtree.gguf_file import export_drafter
from vocabx.serving.support import LLAMA_CPP, VLLM
from vocabx.stages.studies.contenders import Contenders

OTHER = "other model"


def main(
    project: Path,
    model: Annotated[Path | None, typer.Option(help="Another model for the same task.")] = None,
    settings: Annotated[list[str] | None, typer.Option("--set", help="A param, for this run alone.")] = None,
) -> None:
    """A model that has a drafter, from `vocabx run draft`, races with it too. Each takes its best concurrency."""
    opened = project_in(project, parse_settings(settings or []))
    params = opened.params
    test = LoadTest(params.load, params.serve.price_per_hour, params.serve.latency_ms)
    engine = VLLM if params.serve.engine == "vllm" else LLAMA_CPP
    with tempfile.TemporaryDirectory(prefix="vocabx-") as scratch:
        field = Contenders(opened, Path(scratch), {OTHER: model} if model else None)
        contenders = {name: field.of(name) for name in field.folders}
        curves = {name: test.sweep(name, contender) for name, contender in contenders.items()}
        for side in SIDES:
            folder = opened.layout.draft_paths(side).drafter
            if folder.is_dir():
                name = f"{side}, drafting"
                drafter = export_drafter(folder, field.folders[side], Path(tempfile.mkdtemp(dir=scratch)))
                contenders[name] = contenders[side]
                curves[name] = test.sweep(name, contenders[side], {1: drafter.arguments(engine)})
        race = test.race({name: (contenders[name], test.best(curve)) for name, curve in curves.items()})
    print_table(pl.DataFrame([_row(race, name) for name in contenders]))


def _row(race: Race, name: str) -> dict[str, object]:
    level = race.levels[name]
    gain = race.gain(ADAPTED, name)
    pairs = zip(replies_of(race.rounds[name]), replies_of(race.rounds[CONTROL]), strict=True)
    return {
        "server": name,
        "at once": level.concurrency,
        "answer tokens": level.answer_tokens,
        "a second": f"{level.requests_per_second:.2f}",
        "adapted's gain": "{:.2f} ({:.2f}–{:.2f})".format(gain.ratio, *gain.interval),
        "as the control": f"{sum(reply.text == plain.text for reply, plain in pairs)} of {level.requests}",
    }


if __name__ == "__main__":
    typer.run(main)
