"""`vocabx init`."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from vocabx.cli.options import Settings
from vocabx.common.errors import VocabxError
from vocabx.config.settings import parse_settings


def init(
    folder: Annotated[Path, Argument(metavar="DIR", help="Where the project goes.")],
    data: Annotated[Path, Option(metavar="PATH", help="The logs: a file, a folder or a quoted glob.")],
    model: Annotated[
        str | None, Option(metavar="NAME_OR_FOLDER", help="A base model, to fine-tune on the logs.")
    ] = None,
    served: Annotated[
        str | None, Option(metavar="NAME_OR_FOLDER", help="Or the model that you serve, whose answers are to be kept.")
    ] = None,
    settings: Settings = None,
) -> None:
    """Start a project of your own: git, DVC, params.yaml, a tracked copy of the logs, and a first commit."""
    from vocabx.operating.authorship import other_flag
    from vocabx.operating.init import create

    name = model or served
    if not name or (model and served):
        raise VocabxError("give either --served, for the model that you serve, or --model, for a base to fine-tune")
    given = ({"model.served": True} if served else {}) | parse_settings(settings or ())
    params = create(folder.expanduser(), data.expanduser(), name, given)
    print(f"Made a project in {folder}. Review its params.yaml, then: cd {shlex.quote(str(folder))} && vocabx run")
    if params.distills and params.distill.records:
        records = params.distill.records
        print(f"The baseline answers only {records:,} requests; raise distill.records to keep more of its answers.")
    if not params.model.served and params.sample.finetune_records:
        records = params.sample.finetune_records
        print(f"Fine-tuning is held to {records:,} records; raise sample.finetune_records before you rely on it.")
    warning = other_flag(params, folder.expanduser())
    if warning:
        print(f"warning: {warning}", file=sys.stderr)
