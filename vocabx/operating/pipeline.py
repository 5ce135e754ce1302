"""Run DVC on the project in the current folder."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from vocabx.common.errors import VocabxError
from vocabx.common.files import clear_scratch
from vocabx.config.layout import Layout
from vocabx.stages.table import OPTIONAL_STAGES, STAGES

Log = Callable[[str], object]
ENDING_SECONDS = 20  # for a stage to stop its servers and clear its scratch folders


def dvc(*arguments: str, log: Log | None = None, folder: Path | None = None) -> int:
    """With `log`, each line of output goes there and not to the terminal."""
    # Stages call `python`, which must be this one whether or not its environment is activated.
    path = os.pathsep.join((str(Path(sys.executable).parent), os.environ.get("PATH", "")))
    environment = {"DVC_NO_ANALYTICS": "1", **os.environ, "PATH": path, "PYTHONUNBUFFERED": "1"}
    command = [sys.executable, "-m", "dvc", *arguments]
    output, errors = (None, None) if log is None else (subprocess.PIPE, subprocess.STDOUT)
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=errors, errors="replace") as own:
        try:
            for line in filter(str.strip, own.stdout or ()):
                (log or print)(line.rstrip())
            return own.wait()
        except BaseException:
            _end_all_under(own.pid)
            raise


def _end_all_under(pid: int) -> None:
    """A signal may have reached this process alone. A stage that lived on would overwrite what is put back."""
    with suppress(psutil.NoSuchProcess):
        (top := psutil.Process(pid)).suspend()  # so that it starts no other stage
        processes = [top, *top.children(recursive=True)]
        for number, seconds in (signal.SIGTERM, ENDING_SECONDS), (signal.SIGKILL, 1):
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.send_signal(number)
                    process.resume()
            deadline = time.monotonic() + seconds
            while (processes := list(filter(_is_alive, processes))) and time.monotonic() < deadline:
                time.sleep(0.05)


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    return False


def target_of(stage: str) -> str:
    """What `dvc repro` is given for a stage of the main pipeline, or for an optional one in stages/NAME/dvc.yaml."""
    if stage in (*STAGES, "fine-tune@adapted", "fine-tune@control"):
        return stage
    optional = sorted({*OPTIONAL_STAGES, *(path.parent.name for path in Path("stages").glob("*/dvc.yaml"))})
    if stage not in optional:
        raise VocabxError(f"there is no stage {stage}; choose from {', '.join((*STAGES, *optional))}")
    return f"stages/{stage}/dvc.yaml"


def reproduce(*arguments: str, log: Log | None = None) -> int:
    """`dvc repro`. DVC clears a stage's outputs before it runs, so after a failure they are put back."""
    code = 1
    try:
        code = dvc("--wait-for-lock", "repro", *arguments, log=log)
    finally:
        if code:
            _put_back()
    return code


def _put_back() -> None:
    """By force: an output that DVC failed to cache, as on a full disk, is in no record and may be cut short."""
    lines: list[str] = []
    failed = dvc("checkout", "--force", "--allow-missing", "dvc.yaml", log=lines.append)
    if failed and Path("dvc.lock").exists():
        print("Not all outputs could be put back; free some space, then `dvc checkout`:", *lines, file=sys.stderr)
    elif names := [line.split(maxsplit=1)[1] for line in lines if line.startswith(("A ", "M "))]:
        print(f"The run could not finish and store {', '.join(names)}; the last version is back.", file=sys.stderr)


@contextmanager
def only_run(layout: Layout) -> Iterator[None]:
    """Wait for any other run in this project to end, and clear up after one that was killed."""
    lock = FileLock(layout.locks / "vocabx-run.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        print("Waiting for another run in this project to end.", file=sys.stderr, flush=True)
        lock.acquire()
    try:
        optional = (layout.drafters, *layout.drafting.glob("*"), layout.patcher.parent, layout.stage_a)
        for folder in (layout.splits.parent, layout.logs, layout.models, layout.releases, layout.reports, *optional):
            clear_scratch(folder)
        _mend_dvc_files(layout)
        yield
    finally:
        lock.release()


def _mend_dvc_files(layout: Layout) -> None:
    """DVC rewrites its own files in place, so a kill or a full disk can cut one short. It then refuses to start."""
    from dvc.exceptions import DvcException
    from dvc.schema import COMPILED_LOCKFILE_SCHEMA, COMPILED_SINGLE_STAGE_SCHEMA
    from dvc.utils import strictyaml

    def torn(path: Path, schema: Callable[[object], object]) -> bool:
        try:
            return path.exists() and not strictyaml.load(str(path), schema)[0]
        except DvcException:
            return True

    # The stages that it listed come back from DVC's run cache.
    for lock in (layout.pipeline.with_suffix(".lock"), *layout.pipeline.parent.glob("stages/*/dvc.lock")):
        if torn(lock, COMPILED_LOCKFILE_SCHEMA):
            print(f"{lock} is damaged; moving it to {layout.locks}.", file=sys.stderr)
            lock.replace(layout.locks / "damaged-dvc.lock")
    if layout.logs.is_dir() and torn(pointer := layout.logs.with_suffix(".dvc"), COMPILED_SINGLE_STAGE_SCHEMA):
        pointer.unlink()
        dvc("add", "--quiet", str(layout.logs))
    if (held := layout.locks / "rwlock").is_file() and not held.read_bytes().rstrip().endswith(b"}"):
        held.unlink()
