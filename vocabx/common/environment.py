"""The variables that libraries read when they load, and those that DVC sets."""

import atexit
import gc
import os
from pathlib import Path


def set_defaults() -> None:
    """A user's own setting stands."""
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    # OpenMP's threads spin a hundred times as long by default. Beside a busy process that makes torch 20 times slower.
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "3000")


def spare_collections() -> None:
    """torch, transformers and a tokenizer are millions of small objects, which each full collection would walk."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)  # the last collection alone takes over a second


def workspace() -> Path:
    """The current folder, or the project that it is a copy of under `dvc exp run --temp` or `--queue`.

    Such a copy lacks the files that git ignores.
    """
    root = os.environ.get("DVC_ROOT")
    if root and Path.cwd().is_relative_to(Path(root, ".dvc/tmp").resolve()):
        return Path(root)
    return Path()
