"""Race a project's adapted model against the rivals that need training: another model, and the control's drafter.

The server is the project's `serve.engine`. `vocabx run load` has the rivals that need none.
"""

import tempfile
from pathlib import Path
from typing import Annotated

import polars as pl
import typer

from benchmarks.cells import print_table
from benchmarks.servers import project_in
from vocabx.config.layout import ADAPTED, CONTROL
from vocabx.config.settings import parse_settings
from vocabx.evaluation.load import Arguments, LoadTest, Race, Setting
from vocabx.evaluation.timing import replies_of
from vocabx.research.ubtree.gguf_file import export_drafter
from vocabx.serving.support import LLAMA_CPP, VLLM
from vocabx.stages.studies.contenders import Contenders

OTHER = "other model"


def main(
    project: Path,
    at_once: Annotated[int, typer.Option(help="The best level that `vocabx run load` found.")] = 32,
    model: Annotated[Path | None, typer.Option(help="Another model for the same task.")] = None,
    drafter: Annotated[bool, typer.Option(help="The control with its drafter, from `vocabx run draft`.")] = False,
    settings: Annotated[list[str] | None, typer.Option("--set", help="A param, for this run alone.")] = None,
) -> None:
    """With load.speculation set, the control races with those arguments too."""
    opened = project_in(project, parse_settings(settings or []))
    params = opened.params
    test = LoadTest(params.load, params.serve.price_per_hour, params.serve.latency_ms)
    with tempfile.TemporaryDirectory(prefix="vocabx-") as scratch:
        field = Contenders(opened, Path(scratch), {OTHER: model} if model else None)
        contenders = {name: field.of(name) for name in field.folders}
        speculations: dict[str, Arguments] = {}
        if params.load.speculation:
            speculations["control, speculating"] = params.load.speculation
        if drafter:
            folder = opened.layout.draft_paths(CONTROL).drafter
            draft_model = export_drafter(folder, field.folders[CONTROL], Path(scratch))
            speculations["control, drafting"] = draft_model.arguments(
                VLLM if params.serve.engine == "vllm" else LLAMA_CPP
            )
        contenders |= dict.fromkeys(speculations, contenders[CONTROL])
        race = test.race(
            {name: (contender, Setting(at_once, speculations.get(name, ()))) for name, contender in contenders.items()}
        )
    print_table(pl.DataFrame([_row(race, name) for name in contenders]))


def _row(race: Race, name: str) -> dict[str, object]:
    level = race.levels[name]
    gain = race.gain(ADAPTED, name)
    pairs = zip(replies_of(race.rounds[name]), replies_of(race.rounds[CONTROL]), strict=True)
    return {
        "server": name,
        "answer tokens": level.answer_tokens,
        "a second": f"{level.requests_per_second:.2f}",
        "adapted's gain": "{:.2f} ({:.2f}–{:.2f})".format(gain.ratio, *gain.interval),
        "as the control": f"{sum(reply.text == plain.text for reply, plain in pairs)} of {level.requests}",
    }


if __name__ == "__main__":
    typer.run(main)
