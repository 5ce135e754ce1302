"""Nothing that a run started outlives a SIGKILL of any process above it, and nothing runs beside a timing."""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

import psutil
import pytest

from tests.commands import variables
from vocabx.config.layout import Layout
from vocabx.stages.turns import turn_of

PATIENCE = 60  # seconds; only so that a hang ends
# A run in miniature. Each level notes its pid and starts the next, which for DVC is through a shell that stays.
CHAIN = """
import os, signal, subprocess, sys, time, types
from pathlib import Path

def start(level, shell=False, **options):
    command = [sys.executable, "chain.py", level]
    subprocess.run(["sh", "-c", '"$@"; exit', "sh", *command] if shell else command, **options)

def note(level):
    Path(f"{level}.tmp").write_text(str(os.getpid()))
    Path(f"{level}.tmp").rename(f"{level}.pid")

level = sys.argv[1]
if level != "stage":
    note(level)
if level == "vocabx":
    from vocabx.operating.pipeline import dvc
    dvc("dvc")  # which finds the dvc.py beside this file
elif level == "dvc":
    start("stage", shell=True, env=os.environ | {"DVC_STAGE": "toy"})
elif level == "stage":
    import vocabx.stages
    sys.modules["toy"] = types.SimpleNamespace(run=lambda *_: (note(level), start("launcher"), sys.exit(1)))
    vocabx.stages.MODULES["toy"] = "toy"
    vocabx.stages.run_stage("toy")
elif level == "launcher":
    start("server", start_new_session=True)
else:
    signal.signal(signal.SIGTERM, signal.SIG_IGN if os.environ["STUBBORN"] else signal.SIG_DFL)
    note("ready")
    time.sleep(600)
"""
LEVELS = ("vocabx", "dvc", "stage", "launcher", "server")


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


@pytest.mark.parametrize(
    ("top", "killed", "stubborn"),
    [("vocabx", "vocabx", ""), ("dvc", "dvc", ""), ("dvc", "stage", "yes"), ("dvc", "launcher", "")],
)
def test_nothing_outlives_a_kill_above_it(tmp_path, top, killed, stubborn):
    (tmp_path / "chain.py").write_text(CHAIN)
    (tmp_path / "dvc.py").write_text(CHAIN)
    (tmp_path / "params.yaml").write_text("format: 5\n")
    command = [sys.executable, "chain.py", top]
    processes = {}
    with subprocess.Popen(command, cwd=tmp_path, env=variables(STUBBORN=stubborn), start_new_session=True) as run:
        try:
            wait_until(lambda: (tmp_path / "ready.pid").exists() or run.poll() is not None)
            for level in LEVELS[LEVELS.index(top) :]:
                processes[level] = psutil.Process(int((tmp_path / f"{level}.pid").read_text()))
            assert all(map(alive, processes.values()))
            processes[killed].kill()
            assert wait_until(lambda: not any(map(alive, processes.values())))
        finally:
            for process in filter(alive, processes.values()):
                process.kill()
            with suppress(ProcessLookupError):
                os.killpg(run.pid, signal.SIGKILL)


@pytest.mark.parametrize(
    ("first", "second", "waits"),
    [("fine-tune", "serve-benchmark", True), ("load", "mine", True), ("fine-tune", "mine", False)],
)
def test_no_stage_runs_beside_a_timed_one(tmp_path, capsys, first, second, waits):
    layout = Layout(tmp_path)
    layout.locks.mkdir(parents=True)
    ran = threading.Event()

    def run_second():
        with turn_of(second, layout):
            ran.set()

    with turn_of(first, layout):
        threading.Thread(target=run_second, daemon=True).start()
        deadline = time.monotonic() + PATIENCE
        while not (ran.wait(0.05) or capsys.readouterr().err) and time.monotonic() < deadline:
            pass
        assert ran.is_set() != waits
    assert ran.wait(PATIENCE)
