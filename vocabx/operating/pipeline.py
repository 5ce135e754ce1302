"""Run DVC on the project in the current folder."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path

from filelock import FileLock, Timeout

from vocabx.common.errors import VocabxError
from vocabx.common.files import clear_scratch
from vocabx.common.processes import have_ended, watched_tree
from vocabx.config.layout import Layout
from vocabx.config.settings import load_params
from vocabx.operating.patterns import move_patterns_out
from vocabx.operating.upgrade import upgrade
from vocabx.stages.safeguards import safeguard
from vocabx.stages.table import OPTIONAL_STAGES, STAGES

Log = Callable[[str], object]


def dvc(*arguments: str, log: Log | None = None, folder: Path | None = None) -> int:
    """With `log`, each line of output goes there and not to the terminal."""
    # Stages call `python`, which must be this one whether or not its environment is activated.
    path = os.pathsep.join((str(Path(sys.executable).parent), os.environ.get("PATH", "")))
    environment = {"DVC_NO_ANALYTICS": "1", **os.environ, "PATH": path, "PYTHONUNBUFFERED": "1"}
    command = [sys.executable, "-m", "dvc", *arguments]
    with (
        watched_tree() as tree,
        subprocess.Popen(
            command,
            cwd=folder,
            env=environment | tree.environment,
            stdout=subprocess.PIPE if log else None,
            stderr=subprocess.STDOUT if log else None,
            errors="replace",
        ) as process,
    ):
        try:
            for line in filter(str.strip, process.stdout or ()):
                (log or print)(line.rstrip())
            return process.wait()
        finally:
            # A signal may have reached one process alone. A stage that lived on would overwrite what is put back.
            if process.returncode != 0:
                tree.end()


def keep_private(layout: Layout) -> None:
    """Before DVC caches a log, or copies the params into a file that git tracks."""
    move_patterns_out(layout)
    safeguard(load_params(layout.params), layout)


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
    keep_private(Layout())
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
        return
    names = [line.split(maxsplit=1)[1] for line in lines if line.startswith(("A ", "M "))]
    if names:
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
        with suppress(VocabxError):  # the command may yet mend the params; `reproduce` and each stage check again
            keep_private(layout)
        _free_path_locks(layout.locks / "rwlock")
        _mend_dvc_files(layout)
        with suppress(VocabxError):  # likewise
            upgrade(layout)
        yield
        with suppress(VocabxError):
            safeguard(load_params(layout.params), layout)  # a release that the run added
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
    pointer = layout.logs.with_suffix(".dvc")
    if layout.logs.is_dir() and torn(pointer, COMPILED_SINGLE_STAGE_SCHEMA):
        pointer.unlink()
        dvc("add", "--quiet", str(layout.logs))


def _free_path_locks(file: Path) -> None:
    """DVC honours the locks of a killed process until it is reaped, which in a container without an init is never."""
    if not file.is_file():
        return
    try:
        locks = json.loads(file.read_bytes())
    except ValueError:  # cut short
        file.unlink()
        return
    holders = [*locks.get("write", {}).values(), *chain.from_iterable(locks.get("read", {}).values())]
    if holders and have_ended({holder["pid"] for holder in holders}):
        file.unlink()
