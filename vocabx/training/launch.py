"""Start a command again under accelerate, once for each GPU."""

import os
import subprocess
import sys
from datetime import timedelta

import torch
from accelerate import PartialState

PATIENCE = timedelta(hours=12)  # a process may wait for another's whole shard, or for a model to be saved


def is_launched() -> bool:
    return "LOCAL_RANK" in os.environ


def join() -> torch.device | None:
    """Meet the other processes, if there are any, and give this one's GPU, which becomes its default."""
    return PartialState(timeout=PATIENCE).device if is_launched() else None


def relaunch(module: str, *arguments: str) -> None:
    """Returns only if there is no need to."""
    if is_launched() or torch.cuda.device_count() < 2:
        return
    options = ("--multi_gpu", f"--num_processes={torch.cuda.device_count()}", "--num_machines=1")
    command = [sys.executable, "-m", "accelerate.commands.launch", *options, "--module", module, *arguments]
    sys.exit(subprocess.run(command, check=False).returncode)
