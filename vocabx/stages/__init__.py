"""One module for each stage, with a function `run(project)`. A project's own `stages/` calls `run_stage` alone."""

import importlib
import os
import sys
from contextlib import ExitStack

from vocabx.common import environment
from vocabx.common.errors import plain_errors
from vocabx.common.processes import ending_with, stage_parents
from vocabx.config.layout import Layout
from vocabx.stages.table import MODULES

PASSING_FAULT = 75  # the exit status of a stage that may succeed if tried again


def run_stage(name: str) -> None:
    """Run one stage on the project in the current folder. The command line's arguments go to the stage."""
    environment.set_defaults()
    environment.spare_collections()
    with plain_errors(system_status=PASSING_FAULT), ending_with(stage_parents()):
        # Late, since numpy and OpenMP read the environment as they load.
        from vocabx.config.settings import load_params
        from vocabx.stages.added_logs import record_added_logs
        from vocabx.stages.position import announce
        from vocabx.stages.project import Project
        from vocabx.stages.safeguards import safeguard
        from vocabx.stages.turns import turn_of

        layout = Layout()
        project = Project(load_params(layout.params), layout)
        with ExitStack() as turn:
            if "LOCAL_RANK" not in os.environ:  # or else the stage has started itself again, for each GPU
                workspace = Layout(environment.workspace())
                safeguard(project.params, workspace)
                turn.enter_context(turn_of(name, workspace))
                if name == "fingerprint":
                    record_added_logs()
                announce(project, " ".join((name, *sys.argv[1:])))
            importlib.import_module(MODULES[name]).run(project, *sys.argv[1:])
