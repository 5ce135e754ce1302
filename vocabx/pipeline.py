"""Run DVC on the project in the current folder."""

import os
import subprocess
import sys
from pathlib import Path

from vocabx.errors import VocabxError

STAGES = ("sample", "mine", "count", "estimate", "select", "resize", "fine-tune", "serve-benchmark")


def dvc(*arguments: str, quiet: bool = False) -> int:
    # Stages call `python`, which must be this one whether or not its environment is activated.
    path = os.pathsep.join((str(Path(sys.executable).parent), os.environ.get("PATH", "")))
    environment = {"DVC_NO_ANALYTICS": "1", **os.environ, "PATH": path}
    command = [sys.executable, "-m", "dvc", *arguments]
    return subprocess.run(command, env=environment, capture_output=quiet, check=False).returncode


def require_stage(stage: str | None) -> None:
    if stage is not None and stage not in (*STAGES, "fine-tune@adapted", "fine-tune@control"):
        raise VocabxError(f"there is no stage {stage}; choose from {', '.join(STAGES)}")


def reproduce(*arguments: str) -> int:
    """`dvc repro`. DVC clears a stage's outputs before it runs, so after a failure they are put back."""
    code = 1
    try:
        code = dvc("--wait-for-lock", "repro", *arguments)
    finally:
        if code:
            dvc("checkout", "--allow-missing", quiet=True)
    return code
