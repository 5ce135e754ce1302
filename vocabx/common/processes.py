"""End every process that a program started, however deep, also when the program is killed outright.

The processes are known by a variable that they inherit, which still holds once one is orphaned or has a session of its
own. A watchdog ends them, since nothing can act on its own SIGKILL. It runs this file alone, so import no vocabx here.
"""

import os
import secrets
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import psutil

POLL_SECONDS = 0.1
GRACE_SECONDS = 20  # for a stage to stop its servers and clear its scratch folders
ORPHAN_GRACE_SECONDS = 3  # shorter, since the project's lock died with the run and another may start


@dataclass(frozen=True)
class ProcessTree:
    marker: str = field(default_factory=lambda: f"VOCABX_TREE_{secrets.token_hex(8)}")

    @property
    def environment(self) -> dict[str, str]:
        """What a process must be started with, to belong to the tree."""
        # vLLM's workers rename themselves with setproctitle, which otherwise overwrites their variables.
        return {self.marker: "1", "SPT_NOENV": "1"}

    def end(self, grace_seconds: float = GRACE_SECONDS, also: Sequence[psutil.Process] = ()) -> None:
        """Ask them to stop, and kill those that have not in time."""
        asked = self._members(also)
        for process in asked:
            with suppress(psutil.Error):
                process.terminate()
        _wait_for(asked, grace_seconds)
        # They may have started others meanwhile.
        remaining = self._members(asked)
        for process in remaining:
            with suppress(psutil.Error):
                process.kill()
        _wait_for(remaining, 1)

    def _members(self, known: Iterable[psutil.Process]) -> set[psutil.Process]:
        members = set(filter(_is_alive, known))
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if self.marker in process.environ():
                    members.add(process)
        for process in list(members):
            with suppress(psutil.Error):
                members.update(process.children(recursive=True))
        return {process for process in members if process.pid != os.getpid() and not _is_tracker(process)}


@contextmanager
def watched_tree(parents: Sequence[int] = ()) -> Iterator[ProcessTree]:
    """A tree that ends if the block fails or this process dies. If one of `parents` dies, this process ends too."""
    tree = ProcessTree()
    command = [sys.executable, "-P", __file__, tree.marker, str(os.getpid()), *map(str, parents)]
    # In its own session, so that it outlives a signal to the whole process group.
    watchdog = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, start_new_session=True)
    try:
        yield tree
    except BaseException:
        tree.end()
        raise
    finally:
        watchdog.kill()
        watchdog.wait()


@contextmanager
def ending_with(parents: Sequence[int] = ()) -> Iterator[None]:
    """`watched_tree`, for all that this process starts in the block."""
    with watched_tree(parents) as tree:
        os.environ.update(tree.environment)
        try:
            yield
        finally:
            del os.environ[tree.marker]


def stage_parents() -> list[int]:
    """The parent, and those above it up to DVC, which may start a stage through a shell. Raises if DVC is gone."""
    stage = os.environ.get("DVC_STAGE")
    parents = []
    for parent in psutil.Process().parents():
        parents.append(parent.pid)
        if stage and _adopts_orphans(parent):
            raise ProcessLookupError("DVC ended while this stage was starting")
        if not stage or _stage_of(parent) != stage:
            break
    return parents


def have_ended(pids: Iterable[int]) -> bool:
    """Those that a killed run has left get time to end. One that nobody has reaped has ended too."""
    processes = []
    for pid in pids:
        with suppress(psutil.NoSuchProcess):
            processes.append(psutil.Process(pid))
    _wait_for(processes, ORPHAN_GRACE_SECONDS + 1)
    return not any(map(_is_alive, processes))


def _stage_of(process: psutil.Process) -> str | None:
    with suppress(psutil.Error):
        return str(process.environ().get("DVC_STAGE", ""))
    return None


def _adopts_orphans(process: psutil.Process) -> bool:
    """In a container, DVC itself may be the first process."""
    with suppress(psutil.Error):
        if process.pid == 1 or process.name() == "systemd":
            return not any("python" in word or "dvc" in word for word in process.cmdline()[:2])
    return False


def _is_tracker(process: psutil.Process) -> bool:
    """multiprocessing's and loky's resource trackers must be left to free the others' semaphores. They then exit."""
    with suppress(psutil.Error):
        return any("resource_tracker import main" in word for word in process.cmdline())
    return False


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    return False


def _wait_for(processes: Iterable[psutil.Process], seconds: float) -> None:
    """Not psutil's wait, which would take a child's exit status from its Popen."""
    deadline = time.monotonic() + seconds
    while any(map(_is_alive, processes)) and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS / 2)


def _watch(tree: ProcessTree, owner_pid: int, parent_pids: Iterable[int]) -> None:
    watched = []
    with suppress(psutil.NoSuchProcess):
        for pid in (owner_pid, *parent_pids):
            watched.append(psutil.Process(pid))
        while all(map(_is_alive, watched)):
            time.sleep(POLL_SECONDS)
    tree.end(ORPHAN_GRACE_SECONDS, also=watched[:1])


if __name__ == "__main__":
    _watch(ProcessTree(sys.argv[1]), int(sys.argv[2]), map(int, sys.argv[3:]))
