"""Run programs as a user would, with this environment first on PATH."""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def variables(**environment):
    path = os.pathsep.join((str(Path(sys.executable).parent), os.environ["PATH"]))
    return os.environ | {"PATH": path, "COLUMNS": "120"} | environment


def command(*arguments, cwd=None, **environment):
    return subprocess.run(
        list(map(str, arguments)), cwd=cwd, env=variables(**environment), capture_output=True, text=True, check=False
    )


def vocabx(*arguments, **options):
    return command("vocabx", *arguments, **options)


def in_one_process(*arguments, module="tests.one_process", **options):
    return command(sys.executable, "-P", "-m", module, *arguments, PYTHONPATH=str(ROOT), **options)


def on_token_clock(*arguments, **options):
    return in_one_process(*arguments, module="tests.token_clock", **options)


def ran(run):
    """The stages that did work in a command that must have succeeded."""
    assert run.returncode == 0, run.stdout + run.stderr
    return set(re.findall(r"Running stage '([^']+)'", run.stdout)) - {"fingerprint"}


def commit(folder):
    for step in (["add", "--all"], ["commit", "--message", "Run"]):
        command("git", *step, cwd=folder).check_returncode()
