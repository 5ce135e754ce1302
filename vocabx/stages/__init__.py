"""One module for each stage, with a function `run(project)`. A project's own `stages/` calls `run_stage` alone."""

import importlib
import os
import sys

from vocabx.errors import plain_errors
from vocabx.layout import Layout
from vocabx.settings import load_params

PASSING_FAULT = 75  # the exit status of a stage that may succeed if tried again


def run_stage(name: str) -> None:
    """Run one stage on the project in the current folder. The command line's arguments go to the stage."""
    from vocabx.stages.project import Project

    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    layout = Layout()
    with plain_errors(system_status=PASSING_FAULT):
        project = Project(load_params(layout.params), layout)
        importlib.import_module(f"{__name__}.{name.replace('-', '_')}").run(project, *sys.argv[1:])
