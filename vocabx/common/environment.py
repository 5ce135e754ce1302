"""What libraries read from the environment when they load. A user's own setting stands."""

import os


def set_defaults() -> None:
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    # OpenMP's threads spin a hundred times as long by default. Beside a busy process that makes torch 20 times slower.
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "3000")
