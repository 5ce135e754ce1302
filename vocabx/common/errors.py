"""The one error that is the user's to fix, and how programs report it."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager


class VocabxError(Exception):
    """Bad input. The message names the culprit and the fix."""


@contextmanager
def plain_errors(system_status: int = 1) -> Iterator[None]:
    """End the program with one message, and no traceback, on a fault that is not a bug.

    `system_status` is the exit status for a fault of the system, such as a full disk.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that servers and scratch folders are cleared
    try:
        yield
    except (VocabxError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(system_status if isinstance(error, OSError) else 1)
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        sys.exit(130)
