"""A project's life on a real Prefect server."""

import json
import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import httpx
import pytest

from tests import samples
from tests.commands import command, on_token_clock, ran, variables, vocabx
from vocabx.config.settings import load_params, save_settings

PATIENCE = 600  # seconds; only so that a hang ends
RARELY = "0 3 29 2 *"


def eventually(result, log):
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if found := result():
                return found
        time.sleep(0.5)
    pytest.fail(log.read_text())


@contextmanager
def background(*arguments, log, cwd=None, **environment):
    with log.open("w") as output:
        process = subprocess.Popen(
            arguments, cwd=cwd, env=variables(**environment), stdout=output, stderr=output, start_new_session=True
        )
    try:
        yield
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.fixture
def server(tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    monkeypatch.setenv("PREFECT_HOME", str(tmp_path / "prefect"))
    url = f"http://127.0.0.1:{port}/api"
    monkeypatch.setenv("PREFECT_API_URL", url)
    monkeypatch.setenv("PREFECT_RUNNER_POLL_FREQUENCY", "1")
    start = ("prefect", "server", "start", "--host", "127.0.0.1", "--port", str(port), "--no-ui")
    with background(*start, log=tmp_path / "server.log"), httpx.Client(base_url=url, trust_env=False) as api:
        eventually(lambda: api.get("health").is_success, tmp_path / "server.log")
        yield api


def test_a_schedule_promotes_skips_refuses_promotes_and_rolls_back(project, server, tmp_path):
    def results():
        found = server.post("artifacts/filter", json={"sort": "CREATED_DESC"}).json()
        return [{row["name"]: row["value"] for row in json.loads(artifact["data"])} for artifact in found]

    def refresh():
        ran(on_token_clock("schedule", "--once", cwd=project))
        return results()[0]

    def serving():
        return (project / "models/serving/tokenizer.json").read_bytes()

    source = tmp_path / "traffic"
    source.mkdir()
    shutil.copy(load_params(project / "params.yaml").schedule.source, source)
    save_settings(project / "params.yaml", {"schedule.source": str(source)})
    first = refresh()
    assert first["outcome"] == "promoted", first["why"]
    log = tmp_path / "schedule.log"
    with background("vocabx", "schedule", "--cron", RARELY, cwd=project, log=log):
        [deployment] = eventually(lambda: server.post("deployments/filter", json={}).json(), log)
        [schedule] = deployment["schedules"]
        assert (schedule["schedule"]["cron"], schedule["active"]) == (RARELY, True)
        # What the server's scheduler does when the time comes.
        due = f"deployments/{deployment['id']}/create_flow_run"
        eventually(
            lambda: server.post(due, json={"state": {"type": "SCHEDULED"}}).is_success, log
        )  # SQLite may be busy
        second, _ = eventually(lambda: results()[1:] and results(), log)
    assert (second["outcome"], "judged already" in second["why"]) == ("skipped", True)
    assert {"mine", "fine-tune@adapted", "report"} <= {
        task["name"].rpartition("-")[0] for task in server.post("task_runs/filter", json={}).json()
    }
    assert any("didn't change" in log["message"] for log in server.post("logs/filter", json={}).json())
    assert first["experiment"] in command("dvc", "exp", "list", cwd=project).stdout
    tickets = serving()

    samples.write_log(source / "more.jsonl", samples.tickets(100, seed=1, system=samples.HOSTILE, learnable=True))
    save_settings(project / "params.yaml", {"schedule.margin": 40})  # a tiny teacher's answers change with each run
    result = refresh()
    assert (result["outcome"], result["new_records"], result["experiment"]) == ("skipped", 100, None)
    assert "schedule.margin is 40%" in result["why"]

    samples.write_log(source / "shifted.jsonl", samples.parcels(400))
    save_settings(project / "params.yaml", {"schedule.margin": 5, "finetune.epochs": 3, "distill.learning_rate": 3.0})
    result = refresh()
    assert (result["outcome"], serving()) == ("refused", tickets)
    assert "is a loss of more than" in result["why"]

    save_settings(project / "params.yaml", {"distill.learning_rate": None})
    result = refresh()
    assert result["outcome"] == "promoted", result["why"]
    assert b"parcel" in serving()
    assert "Compared with release 0002" in (project / "models/releases/0003/release.json").read_text()

    ran(vocabx("rollback", cwd=project))
    assert (refresh()["outcome"], serving()) == ("skipped", tickets)
    assert "Release 0002 is serving" in vocabx("show", cwd=project).stdout


@pytest.mark.parametrize(("cron", "message"), [("weekly", "not a schedule"), ("0 3 * * 1", "prefect server start")])
def test_a_schedule_that_cannot_start_says_why(project, tmp_path, cron, message):
    run = vocabx("schedule", "--cron", cron, cwd=project, PREFECT_HOME=str(tmp_path / "prefect"))
    assert (run.returncode, len(run.stderr.splitlines())) == (1, 1)
    assert message in run.stderr
