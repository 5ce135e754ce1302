"""The HTTP engines against servers that misbehave."""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests import mock_server, tiny
from vocabx import VocabxError
from vocabx.config.sections.serving import Serve
from vocabx.config.settings import make_params
from vocabx.corpus.conversation import Conversation, Message
from vocabx.evaluation.benchmark import run_benchmark
from vocabx.serving.engines import client, vllm
from vocabx.serving.engines.programs import find_program
from vocabx.serving.exchange import Served, answer_limit, requests_for
from vocabx.tokenizer.codec import Codec

CONVERSATIONS = [Conversation((Message("user", f"Request {n}"),), mock_server.ANSWER) for n in range(20)]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return dict.fromkeys(("adapted", "control"), tiny.write_model("smollm2", tmp_path_factory.mktemp("model")))


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(client, "RETRY_WAITS", (0.01, 0.01))


@pytest.fixture
def remote(folders):
    """Benchmark two mock servers; returns the details, and the servers."""
    with ExitStack() as stack:

        def run(adapted, control=("ok",), **options):
            servers = [stack.enter_context(mock_server.MockServer(script)) for script in (adapted, control)]
            for server in servers:
                threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
                stack.callback(server.shutdown)
            run.servers = servers
            serve = Serve(engine="openai", adapted_url=servers[0].url, control_url=servers[1].url, **options)
            return run_benchmark(folders, CONVERSATIONS, serve).details.model_dump()

        yield run


@pytest.fixture
def program(tmp_path, monkeypatch):
    """A mock server as a program. Afterwards, none that was started may be left."""
    path = tmp_path / "mock server"
    pids = tmp_path / "pids"
    path.write_text(f'#!/bin/sh\nexec "{sys.executable}" "{mock_server.__file__}" "$@"\n')
    path.chmod(0o755)
    pids.mkdir()
    monkeypatch.setenv("MOCK_PIDS", str(pids))
    yield str(path)
    started = [int(file.name) for file in pids.iterdir()]
    assert started
    assert wait_until(lambda: not any(map(is_running, started)))


def is_running(pid):
    import psutil

    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


def test_both_sides_get_the_same_requests_and_the_key(remote, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "secret\n")
    details = remote(["ok"])
    adapted, control = ([(path, key, body["messages"]) for path, key, body in server.seen] for server in remote.servers)
    assert adapted == control
    assert all(body["skip_special_tokens"] is False for _, _, body in remote.servers[0].seen)
    assert adapted[0][:2] == ("/v1/chat/completions", "Bearer secret")
    assert (details["tokens"]["adapted"], details["quality"]["exact_match"]["adapted"]) == (
        {"prompt": 11, "answer": 3},
        100,
    )


def test_the_concurrency_is_kept(remote):
    remote(["slow"], concurrency=4, quality_requests=8)
    assert remote.servers[0].most_at_once == 4


def test_each_side_has_its_own_arguments():
    options = Serve(arguments=["-t", 1], adapted_arguments=["-a"], control_arguments=["-c"])
    assert [options.arguments_of(side)[1:] for side in ("adapted", "control", "rounded")] == [
        ["1", "-a"],
        ["1", "-c"],
        ["1", "-c"],
    ]


@pytest.mark.parametrize("fault", ["429", "500", "html", "list", "broken", "null", "mute", "error"])
@pytest.mark.slow
def test_a_passing_fault_is_retried(remote, fault):
    timing = remote(["ok"] * 3 + [fault, fault, "ok"])["timing"]["adapted"]
    assert (timing["retries"], timing["failed"]) == (2, 0)


@pytest.mark.parametrize(
    ("fault", "tries", "message"),
    [
        ("429", 9, "status 429"),
        ("500", 9, "status 500"),
        ("html", 9, "not a completion"),
        ("null", 9, "its answer is null"),
        ("error", 9, "out of memory"),
        ("hang", 9, "no answer in 0.3 s"),
        ("404", 3, "status 404"),
        ("401", 1, "OPENAI_API_KEY"),
    ],
)
@pytest.mark.slow
def test_a_lasting_fault_ends_the_run_after_bounded_tries(remote, fault, tries, message):
    with pytest.raises(VocabxError, match=message):
        remote([fault], timeout_seconds=0.3 if fault == "hang" else 60)
    assert len(remote.servers[0].seen) == tries


def test_a_failed_request_is_counted_and_scores_nothing(remote):
    details = remote(["ok"] * 25 + ["400", "ok"])
    assert (details["failed"]["adapted"], details["quality"]["exact_match"]["adapted"]) == (1, 95)


def test_a_request_that_the_control_fails_is_scored_for_neither(remote):
    details = remote(["ok"], ["ok"] * 25 + ["400", "ok"])
    scores = details["quality"]["exact_match"]
    assert (details["failed"]["control"], details["requests"], scores["control"], scores["difference"]) == (
        1,
        19,
        100,
        0,
    )


def test_both_sides_are_cut_off_at_one_length(remote, folders, tmp_path, monkeypatch):
    monkeypatch.setitem(folders, "adapted", tiny.write_model("gemma3", tmp_path))
    limits = [answer_limit(Codec(folder), CONVERSATIONS) for folder in folders.values()]
    remote(["ok"])
    assert len(set(limits)) == 2
    assert {body["max_tokens"] for server in remote.servers for _, _, body in server.seen} == {max(limits)}


def test_answers_that_are_cut_off_are_counted_and_save_nothing(remote):
    details = remote(["cut"], ["slow"], timed_requests=5, quality_requests=3)
    assert (details["timing"]["adapted"]["unfinished"], details["unfinished"]["adapted"]) == (5, 3)
    assert details["cost"]["cut"] <= 0


@pytest.mark.parametrize("engine", ["llama.cpp", "vllm"])
@pytest.mark.slow
def test_a_started_server_is_used_and_stopped(folders, program, monkeypatch, engine):
    monkeypatch.setenv("MOCK_SCRIPT", "ok")
    details = run_benchmark(folders, CONVERSATIONS, Serve(engine=engine, program=program)).details.model_dump()
    assert details["timing"]["control"]["requests"] == 20
    assert details["failed"] == details["unfinished"] == {"adapted": 0, "control": 0}


@pytest.mark.parametrize(
    ("script", "options", "message"),
    [
        ("ok ok ok ok die", {}, "stopped with status 9; its log ends:\n  out of memory"),
        ("ok ok ok hang", {"timeout_seconds": 0.3}, "no answer in 0.3 s"),
        ("never-starts", {"start_seconds": 2}, "not healthy after 2 s"),
    ],
)
@pytest.mark.slow
def test_a_started_server_that_fails_is_explained_and_stopped(folders, program, monkeypatch, script, options, message):
    monkeypatch.setenv("MOCK_SCRIPT", script)
    with pytest.raises(VocabxError, match=message) as failure:
        run_benchmark(folders, CONVERSATIONS, Serve(engine="llama.cpp", program=program, **options))
    log = str(failure.value).partition("The whole of it is ")[2]
    if log:
        assert ("out of memory" in Path(log).read_text()) == script.endswith("die")
        Path(log).unlink()


@pytest.mark.slow
def test_on_a_gpu_one_vllm_server_is_awake_at_a_time(folders, program, monkeypatch, tmp_path):
    monkeypatch.setenv("MOCK_SCRIPT", "ok")
    monkeypatch.setenv("MOCK_CALLS", str(tmp_path / "calls"))
    monkeypatch.setattr(vllm, "describe_hardware", lambda: {"gpus": "one"})
    options = Serve(engine="vllm", program=program)
    requests = requests_for(Codec(folders["control"]), CONVERSATIONS, 9)
    with ExitStack() as stack:
        sides = [stack.enter_context(vllm.serving(Served.of(*side, requests), options)) for side in folders.items()]
        for engine in sides[1], sides[0], sides[0]:
            assert engine.answer(requests[:1], 1)[0].text == mock_server.ANSWER
    first, second = (engine.server.url.rpartition(":")[2] for engine in sides)
    calls = [f"{first} /sleep?level=1", f"{second} /sleep?level=1", f"{first} /wake_up"]
    assert (tmp_path / "calls").read_text().splitlines() == calls


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, *[signal.SIGKILL] * (sys.platform == "linux")])
@pytest.mark.slow
def test_the_server_ends_with_the_program_that_started_it(program, ending):
    script = (
        "import sys, time\n"
        "from vocabx.common.errors import plain_errors\n"
        "from vocabx.serving.engines.process import running\n"
        "with plain_errors(), running([sys.argv[1]], {'MOCK_SCRIPT': 'ok'}, 60):\n"
        "    print('up', flush=True)\n"
        "    time.sleep(60)\n"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    heeding = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}  # a background job ignores it
    with subprocess.Popen([sys.executable, "-c", script, program], **pipes, **heeding) as parent:
        assert parent.stdout.readline() == "up\n"
        parent.send_signal(ending)
        assert "Traceback" not in parent.stderr.read()
    [pid] = Path(os.environ["MOCK_PIDS"]).iterdir()
    assert wait_until(lambda: not is_running(int(pid.name)))


@pytest.mark.parametrize(("engine", "install"), [("llama.cpp", "conda install"), ("vllm", "pipx install vllm")])
def test_a_missing_program_gets_its_install_command(monkeypatch, tmp_path, engine, install):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(VocabxError, match=install):
        find_program(Serve(engine=engine))


@pytest.mark.parametrize(
    "settings",
    [{"serve.adapted_url": "http://me:hunter2@127.0.0.1/v1"}, {"serve.arguments": ["--api-key=hunter2"]}],
)
def test_a_key_in_params_is_refused_and_not_repeated(settings):
    with pytest.raises(VocabxError, match="OPENAI_API_KEY") as refusal:
        make_params(settings)
    assert "hunter2" not in str(refusal.value)
