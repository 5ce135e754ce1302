"""`vocabx export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from vocabx.config.sections.serving import Precision


def export(
    model: Annotated[Path, Argument(help="A model folder.")] = Path("models/adapted"),
    precision: Annotated[Precision, Option(case_sensitive=False, help="Of the weights.")] = "f16",
    out: Annotated[Path, Option(metavar="DIR", help="Where the file goes.")] = Path("models/gguf"),
    drafter: Annotated[Path | None, Option(metavar="DIR", help="Its drafter, such as models/drafters/adapted.")] = None,
) -> None:
    """Write a finished model as a GGUF file with a model card, and print the command that serves it on each engine."""
    from vocabx.operating.export import export_all

    print(*export_all(model.expanduser(), precision, out.expanduser(), drafter and drafter.expanduser()), sep="\n")
