"""Start a server on loopback and a free port, wait until it is healthy, and always stop it."""

import ctypes
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx

from vocabx.common.errors import VocabxError

HOST = "127.0.0.1"
STOP_SECONDS = 10
SHOWN_LOG_LINES = 8
PR_SET_PDEATHSIG = 1  # from prctl.h


@dataclass(frozen=True)
class Server:
    url: str
    process: subprocess.Popen[bytes]
    name: str
    log: Path

    def require_alive(self) -> None:
        code = self.process.poll()
        if code is not None:
            raise self.error(f"stopped with status {code}")

    def error(self, what: str) -> VocabxError:
        ending = self.log.read_text(errors="replace").splitlines()[-SHOWN_LOG_LINES:]
        kept = shutil.copy(self.log, self.log.with_suffix(".log"))  # the cause may stand far above its end
        return VocabxError("\n  ".join([f"{self.name} {what}; its log ends:", *ending, f"The whole of it is {kept}"]))


@contextmanager
def running(command: Sequence[str], environment: Mapping[str, str], start_seconds: float) -> Iterator[Server]:
    """`command` gets `--host` and `--port`, and must answer at /health."""
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        port = probe.getsockname()[1]
    with tempfile.NamedTemporaryFile(prefix="vocabx-server-") as log:
        process = subprocess.Popen(
            [*command, "--host", HOST, "--port", str(port)],
            env={**os.environ, **environment},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,  # so that its workers can be stopped with it
            preexec_fn=_end_with_parent if sys.platform == "linux" else None,
        )
        try:
            server = Server(f"http://{HOST}:{port}", process, Path(command[0]).name, Path(log.name))
            _await_health(server, start_seconds)
            yield server
        finally:
            _stop(process)


def _end_with_parent() -> None:
    """For when this process is killed outright, and so cannot stop the server itself."""
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGTERM)


def _await_health(server: Server, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    with httpx.Client(trust_env=False, timeout=2) as client:
        while time.monotonic() < deadline:
            server.require_alive()
            with suppress(httpx.TransportError):
                if client.get(f"{server.url}/health").is_success:
                    return
            time.sleep(0.1)
    raise server.error(f"was not healthy after {seconds:g} s (serve.start_seconds)")


def _stop(process: subprocess.Popen[bytes]) -> None:
    try:
        with suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, signal.SIGTERM)
            process.wait(STOP_SECONDS)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
