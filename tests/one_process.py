"""The `vocabx` command with real DVC and its stages in one process, which imports torch only once."""

import os
import runpy
import signal
from contextlib import chdir, contextmanager
from pathlib import Path
from unittest.mock import patch

import dvc.cli
from dvc.stage.exceptions import StageCmdFailedError

from vocabx import cli
from vocabx.operating import pipeline


def run_dvc(*arguments, log=None, folder=None):
    with patch("sys.argv", ["dvc"]):  # or it would read pytest's flags
        return dvc.cli.main(["--cd", str(folder or "."), *arguments])


def run_stage(executable, command_line, *, cwd, env, **options):
    """As `python -m stages.NAME` would."""
    _, _, module, *arguments = command_line.split()
    package = Path(cwd, *module.split("."))
    script = package / "__main__.py" if package.is_dir() else package.with_suffix(".py")
    on_sigterm = signal.getsignal(signal.SIGTERM)
    with chdir(cwd), patch.dict(os.environ, env), patch("sys.argv", [module, *arguments]):
        try:
            runpy.run_path(str(script), run_name="__main__")
        except SystemExit as stop:
            raise StageCmdFailedError(command_line, stop.code) from stop
        finally:
            signal.signal(signal.SIGTERM, on_sigterm)


@contextmanager
def stages_in_process(run=run_stage):
    with (
        patch.object(pipeline, "dvc", run_dvc),
        patch("dvc.stage.run._run", run),
        patch("vocabx.stages.stage_parents", list),  # DVC is this very process, and not a parent to watch
        patch.dict(os.environ),
    ):
        yield


def main():
    with stages_in_process():
        cli.main()


if __name__ == "__main__":
    main()
