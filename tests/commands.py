"""Run programs as a user would, with this environment first on PATH."""

import os
import subprocess
import sys
from pathlib import Path


def command(*arguments, cwd=None, **environment):
    path = os.pathsep.join((str(Path(sys.executable).parent), os.environ["PATH"]))
    variables = os.environ | {"PATH": path, "COLUMNS": "120"} | environment
    return subprocess.run(
        list(map(str, arguments)), cwd=cwd, env=variables, capture_output=True, text=True, check=False
    )


def vocabx(*arguments, **options):
    return command("vocabx", *arguments, **options)
