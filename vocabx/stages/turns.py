"""Give a stage that measures time the project to itself, since queued experiments may run side by side."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from vocabx.config.layout import Layout

TIMED_STAGES = ("serve-benchmark", "load", "draft")


@contextmanager
def turn_of(stage: str, layout: Layout) -> Iterator[None]:
    """Other stages may overlap each other."""
    if sys.platform == "win32" or not layout.locks.is_dir():
        yield
        return
    import fcntl

    kind = fcntl.LOCK_EX if stage in TIMED_STAGES else fcntl.LOCK_SH
    with (layout.locks / "vocabx-timing.lock").open("a+") as file:
        try:
            fcntl.flock(file, kind | fcntl.LOCK_NB)
        except BlockingIOError:
            print("Waiting for another experiment's stage, so that no timing is spoiled.", file=sys.stderr, flush=True)
            fcntl.flock(file, kind)
        yield
