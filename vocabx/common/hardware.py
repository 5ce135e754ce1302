"""Describe the machine, so that a timing is never shown for another one."""

import os
import platform
import re
import shutil
import subprocess
from pathlib import Path


def describe_hardware() -> dict[str, str | int]:
    cpu_info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", cpu_info.read_text()) if cpu_info.is_file() else None
    gpus = ""
    if shutil.which("nvidia-smi"):
        query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
        listed = subprocess.run(query, capture_output=True, text=True, check=False)
        gpus = ", ".join(listed.stdout.splitlines()) if listed.returncode == 0 else ""
    return {"cpu": named[1] if named else platform.machine(), "cores": os.cpu_count() or 1, "gpus": gpus}
