"""The commands that decide which release serves."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from vocabx.common.errors import VocabxError
from vocabx.config.layout import Layout
from vocabx.config.settings import load_params
from vocabx.operating import pipeline
from vocabx.report import tables

SHOWN_EVENTS = 5
REFUSED = 3  # the exit status of `promote` for a candidate that does not pass


def show() -> None:
    """Print the last result, the new tokens that save most, and which release serves."""
    from vocabx.operating.releases import Releases

    tables.show_project(Layout(), tokens=True)
    releases = Releases(Layout())
    history = releases.history
    if history:
        print(f"\nRelease {releases.serving.name} is serving." if releases.serving else "\nNo release is serving.")
    for event in history[-SHOWN_EVENTS:]:
        print(f"{event.time} {event.outcome} {event.release or 'a candidate'}:", *event.reasons)


def promote() -> None:
    """Run the pipeline, and make its model models/serving if it is measurably cheaper and not worse."""
    from vocabx.operating import gate
    from vocabx.operating.releases import PROMOTED
    from vocabx.stages.project import Project

    layout = Layout()
    gate.require_own_engine(load_params(layout.params))
    with pipeline.only_run(layout):
        status = pipeline.reproduce()
        if status:
            raise typer.Exit(status)
        event = gate.promote(Project(load_params(layout.params), layout))
    print(f"{event.outcome.capitalize()}.", *event.reasons, sep="\n")
    raise typer.Exit(0 if event.outcome == PROMOTED else REFUSED)


def rollback() -> None:
    """Point models/serving back at the release that it replaced."""
    from vocabx.operating.releases import Releases

    print(f"{Layout().serving_model} is now release {Releases(Layout()).roll_back().name}.")


def schedule(
    cron: Annotated[str | None, Option(help='When to run, in UTC, as in "0 3 * * 1".')] = None,
    once: Annotated[bool, Option("--once", help="Run now, and exit.")] = False,
) -> None:
    """On a Prefect schedule: take in new logs, measure drift, rebuild if that pays, and promote what passes."""
    if once == (cron is not None):
        raise VocabxError('give either --cron, as in --cron "0 3 * * 1", or --once')
    params = load_params(Layout().params)
    from vocabx.operating import flows, gate, scheduling

    gate.require_own_engine(params)
    if cron is None:
        flows.refresh()
    else:
        scheduling.serve(flows.refresh, Path.cwd().name, cron, folder=str(Path.cwd()))
