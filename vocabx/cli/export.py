"""`vocabx export`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from vocabx.config.sections.serving import Precision

if TYPE_CHECKING:
    from vocabx.operating.export import DrafterExport


def export(
    model: Annotated[Path | None, Argument(help="A model folder, in place of the promoted model.")] = None,
    precision: Annotated[Precision, Option(case_sensitive=False, help="Of the weights.")] = "f16",
    out: Annotated[Path, Option(metavar="DIR", help="Where the file goes.")] = Path("models/gguf"),
    drafter: Annotated[Path | None, Option(metavar="DIR", help="Its drafter, such as models/drafters/adapted.")] = None,
    check: Annotated[
        str | None, Option(metavar="URL", help="Write nothing, but check that this server gives the model's answers.")
    ] = None,
    check_model: Annotated[str | None, Option(metavar="NAME", help="Its name there, among several.")] = None,
) -> None:
    """Write the promoted model as a GGUF file with a card, and print the command that serves it on each engine."""
    from vocabx.operating.export import check_server, export_all

    named = model and model.expanduser()
    if check is not None:
        lines = check_server(named, check, check_model)
    else:
        lines = export_all(named, precision, out.expanduser(), _drafter_export(drafter) if drafter else None)
    print(*lines, sep="\n")


def _drafter_export(drafter: Path) -> "DrafterExport":
    from vocabx.research.ubtree.gguf_file import export_drafter

    return partial(export_drafter, drafter.expanduser())
