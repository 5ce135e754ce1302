"""A run that is killed or runs out of disk, and two runs at once."""

import json
import os
import resource
import signal
import subprocess

from filelock import FileLock

from tests.commands import ran, variables, vocabx
from vocabx.config.layout import Layout
from vocabx.operating.pipeline import only_run

RESULTS = ("models/tokenizer/tokenizer.json", "models/adapted/model.safetensors", "reports/answers.jsonl")


def started(project, *arguments, **options):
    return subprocess.Popen(
        ["vocabx", *arguments],
        cwd=project,
        env=variables(),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
        **options,
    )


def test_after_kills_a_full_disk_and_torn_files_the_result_is_the_same(project):
    wanted = [(project / name).read_bytes() for name in RESULTS]
    subprocess.run(["rm", "-r", ".dvc/cache/runs", "models/adapted", "data/candidates"], cwd=project, check=True)
    for name in ("dvc.lock", "data/logs.dvc"):
        (project / name).write_text("schema: '2.0'\nstages:\n  samp")

    # A limit on the size of a file fails a write as a full disk does.
    with started(project, "run", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (300_000,) * 2)) as run:
        output = run.stdout.read()
    assert run.returncode
    assert "File too large" in output
    assert "Traceback" not in output
    with started(project, "run") as run:
        assert any(line.startswith("Running stage 'fine-tune@adapted'") for line in run.stdout)
        os.killpg(run.pid, signal.SIGKILL)
    (project / "models/.partial-left").mkdir()

    assert "fine-tune@adapted" in ran(vocabx("run", cwd=project))
    assert [(project / name).read_bytes() for name in RESULTS] == wanted
    assert not list(project.glob("*/.partial-*"))


def test_the_locks_of_a_killed_process_are_freed_before_it_is_reaped_and_those_of_a_live_one_are_kept(project):
    layout = Layout(project)
    path_locks = layout.locks / "rwlock"
    with subprocess.Popen(["sleep", "60"]) as process:
        holder = {"pid": process.pid, "cmd": "dvc repro"}
        path_locks.write_text(json.dumps({"write": {"models/adapted": holder}, "read": {"data/splits": [holder]}}))
        with only_run(layout):
            kept_while_alive = path_locks.exists()
        process.kill()
        with only_run(layout):
            assert kept_while_alive
            assert not path_locks.exists()


def test_a_second_run_waits_for_the_first(project):
    with FileLock(Layout(project).locks / "vocabx-run.lock"):
        run = started(project, "run", "sample", "--set", "sample.seed=5")
        assert "Waiting for another run" in run.stdout.readline()
        assert "seed: 5" not in (project / "params.yaml").read_text()
    assert "Running stage 'sample'" in run.communicate()[0]
    assert run.returncode == 0
