"""Describe the machine, so that a timing is never shown for another one."""

import os
import platform
import re
import shutil
import subprocess
from functools import cache
from pathlib import Path


def describe_hardware() -> dict[str, str | int]:
    gpus = ""
    if shutil.which("nvidia-smi"):
        query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
        listed = subprocess.run(query, capture_output=True, text=True, check=False)
        gpus = ", ".join(listed.stdout.splitlines()) if listed.returncode == 0 else ""
    return {"cpu": _cpu_info("model name") or platform.machine(), "cores": os.cpu_count() or 1, "gpus": gpus}


def cpu_flags() -> set[str]:
    """Its instruction sets, on Linux. Only the newest versions of torch tell them."""
    return set(_cpu_info("flags").split())


@cache
def _cpu_info(key: str) -> str:
    file = Path("/proc/cpuinfo")
    found = re.search(rf"^{key}\s*: (.*)", file.read_text(), re.MULTILINE) if file.is_file() else None
    return found[1] if found else ""
