"""The `vocabx` command."""

import sys

import typer

from vocabx.cli import export, generate, init, inspect, run, ship, vocabulary
from vocabx.common import environment
from vocabx.common.errors import plain_errors

COMMANDS = (
    init.init,
    inspect.inspect,
    run.run,
    run.frontier,
    ship.show,
    ship.promote,
    ship.rollback,
    ship.schedule,
    vocabulary.build,
    vocabulary.compare,
    generate.generate,
    export.export,
    run.calibrate,
)

app = typer.Typer(
    help="From request logs to the cheapest vocabulary that keeps a model's quality.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in COMMANDS:
    app.command()(command)


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    environment.set_defaults()
    environment.spare_collections()
    with plain_errors():
        app()
