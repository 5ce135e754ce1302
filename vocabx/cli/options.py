"""The arguments that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Settings = Annotated[list[str] | None, Option("--set", "-S", metavar="KEY=VALUE", help="Change a param; repeatable.")]
Corpus = Annotated[Path, Argument(help="The logs: a file, a folder or a quoted glob.")]
Model = Annotated[str, Option(metavar="NAME_OR_FOLDER", help="The base model, on the hub or on disk.")]
Test = Annotated[Path | None, Option(metavar="FILE", help="Held-out records; all of CORPUS is then for training.")]
Budgets = Annotated[list[int] | None, Option("--budget", min=1, metavar="N", help="A cap on new tokens; repeatable.")]
Probe = Annotated[Path | None, Option(metavar="DIR", help="A project's data/probe, for FragMend and Tokens2Words.")]
