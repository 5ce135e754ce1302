"""Show progress on standard error: a bar on a terminal, a line now and then in a log."""

import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import track

Step = TypeVar("Step")
LINE_EVERY_SECONDS = 30


def tracked(steps: Iterable[Step], description: str, total: int) -> Iterator[Step]:
    console = Console(stderr=True)
    if console.is_terminal:
        yield from track(steps, description, total, console=console, refresh_per_second=1)
        return
    started = shown = time.monotonic()
    for done, step in enumerate(steps, start=1):
        yield step
        if done == total or time.monotonic() - shown > LINE_EVERY_SECONDS:
            shown = time.monotonic()
            left = f", about {duration((shown - started) * (total - done) / done)} left" if done < total else ""
            console.print(f"{description}: {done}/{total} in {shown - started:.0f} s{left}", highlight=False)


def duration(seconds: float) -> str:
    minutes = max(1, round(seconds / 60))
    return f"{minutes} min" if minutes < 120 else f"{minutes / 60:.0f} h"
