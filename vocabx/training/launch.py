"""Start a command again under accelerate, once for each GPU."""

import os
import subprocess
import sys

import torch


def is_launched() -> bool:
    return "LOCAL_RANK" in os.environ


def needs_launch() -> bool:
    return torch.cuda.device_count() > 1 and not is_launched()


def relaunch(module: str, *arguments: str) -> int:
    options = ("--multi_gpu", f"--num_processes={torch.cuda.device_count()}", "--num_machines=1")
    command = [sys.executable, "-m", "accelerate.commands.launch", *options, "--module", module, *arguments]
    return subprocess.run(command, check=False).returncode
