"""The one error that is the user's to fix, and how programs report it."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager


class VocabxError(Exception):
    """Bad input. The message names the culprit and the fix."""


@contextmanager
def plain_errors() -> Iterator[None]:
    """End the program with one message, and no traceback, on a fault that is not a bug."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that servers and scratch folders are cleared
    try:
        yield
    except (VocabxError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        sys.exit(130)
