"""What `vocabx export` ships and says, and its check of a running server."""

import shlex
import shutil
import threading
from contextlib import contextmanager
from pathlib import Path

import polars as pl
import pytest

from tests import families, mock_server, tiny
from tests.serving.test_llama_cpp import CONVERSATIONS, needs_server, without_parts_of_characters
from vocabx import VocabxError
from vocabx.config.layout import Layout
from vocabx.model.identity import identity_of
from vocabx.operating import export
from vocabx.operating.releases import PROMOTED, REFUSED, Event, ReleaseRecord, Releases
from vocabx.serving.engines.process import running

ADAPTED = Path("models/adapted")
FILES = Path("models/gguf")


@pytest.fixture(autouse=True)
def in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    short_answers = [conversation._replace(answer="no") for conversation in CONVERSATIONS]
    monkeypatch.setattr(export, "_held_out", lambda layout, count: short_answers)


def train(initializer_range=0.2):
    shutil.rmtree(ADAPTED, ignore_errors=True)
    without_parts_of_characters(tiny.write_model("llama3_1", ADAPTED, initializer_range=initializer_range))


def promote():
    releases = Releases(Layout())
    release = releases.add(ADAPTED, pl.DataFrame({"request": [1]}), ReleaseRecord(time="", previous=None, reasons=[]))
    releases.promote(release, None, Event(outcome=PROMOTED, reasons=["It is cheaper."], model=identity_of(ADAPTED)))


def refuse():
    Releases(Layout()).refuse(Event(outcome=REFUSED, reasons=["It loses <9> points."], model=identity_of(ADAPTED)))


def exported(model=None, precision="f16"):
    return export.export_all(model, precision, FILES, None)


def command_for(engine, lines):
    [line] = [line for line in lines if line.startswith(f"{engine}: ")]
    return shlex.split(line.removeprefix(f"{engine}: "))


def test_nothing_is_exported_before_a_promotion():
    train()
    refuse()
    with pytest.raises(VocabxError, match="no model has been promoted"):
        exported()
    assert not FILES.exists()


def test_the_promoted_model_ships_and_no_other_takes_its_file():
    train()
    promote()
    lines = exported()
    assert lines[:2] == ["The gate promoted this model.", "It is cheaper."]
    assert command_for("vLLM", lines)[2] == "models/serving"
    assert "Rounding to q4_0 may lose quality" in "".join(exported(precision="q4_0"))
    assert "Rounding" not in "".join(lines)
    good = (FILES / "adapted.f16.gguf").read_bytes()

    train(initializer_range=0.1)
    assert exported(ADAPTED)[0] == "The gate has not judged this model."
    assert "has not judged" in (FILES / "adapted-unjudged.f16.md").read_text()
    refuse()
    assert exported(ADAPTED)[:2] == ["The gate refused this model.", "It loses <9> points."]
    assert "**The gate refused this model.**\n\n- It loses \\<9\\>" in (FILES / "adapted-refused.f16.md").read_text()
    assert (FILES / "adapted.f16.gguf").read_bytes() == good
    exported()
    assert (FILES / "adapted.f16.gguf").read_bytes() == good


@pytest.mark.parametrize("tied", [True, False])
def test_an_engine_that_drops_the_head_gets_no_command(tied):
    lines = exported(families.write_model("lfm2", ADAPTED, tie_word_embeddings=tied))
    reason = "Not for vLLM: it has a head of its own, which vLLM ignores or refuses in lfm2. Use llama.cpp."
    card = (FILES / "adapted.f16.md").read_text()
    assert ("vllm serve" in "".join(lines), "vllm serve" in card) == (tied, tied)
    assert (reason in lines, reason in card) == (not tied, not tied)


def test_a_model_that_no_server_runs_is_sent_to_transformers():
    lines = exported(tiny.write_model("gemma3", ADAPTED, kind="gemma2", tie_word_embeddings=False))
    assert [line.endswith("Use transformers.") for line in lines[2:]] == [True] * 4


def test_an_architecture_without_a_gguf_file_is_named_and_sent_to_vllm():
    model = tiny.write_model("smollm2", ADAPTED, kind="cohere")
    with pytest.raises(VocabxError, match="the architecture cohere"):
        exported(model, "q8_0")
    assert not FILES.exists()
    lines = exported(model)
    assert "Not for llama.cpp: it has the architecture cohere" in lines[2]
    assert command_for("vLLM", lines)[:3] == ["vllm", "serve", str(ADAPTED)]
    assert [file.name for file in FILES.iterdir()] == ["adapted.md"]


@needs_server
def test_the_check_passes_the_printed_command_and_fails_a_server_that_differs():
    train()
    promote()
    command = command_for("llama.cpp", exported())
    with running(command, {}, 60) as server:
        assert "gives this model's answers" in export.check_server(None, server.url, None)[0]
        train(initializer_range=0.1)
        with pytest.raises(VocabxError, match="does not give this model's answers"):
            export.check_server(ADAPTED, server.url, None)
    for fault in ["--temp", "0.5"], ["--chat-template", "chatml"]:
        with running(command[:3] + fault, {}, 60) as server, pytest.raises(VocabxError, match="does not give"):
            export.check_server(None, server.url, None)


@contextmanager
def serving_models(*names):
    with mock_server.MockServer(["ok"]) as server:
        server.models = names
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_the_check_finds_its_model_among_several_and_sets_no_temperature():
    train()
    with serving_models("other", "adapted.f16:latest") as server, pytest.raises(VocabxError, match="20 got another"):
        export.check_server(ADAPTED, server.url, None)
    assert {(body["model"], "temperature" in body) for _, _, body in server.seen} == {("adapted.f16:latest", False)}
    with serving_models("one", "two") as server, pytest.raises(VocabxError, match=r"one, two; .*--check-model"):
        export.check_server(ADAPTED, server.url, None)


@pytest.mark.parametrize("address", ["", "127.0.0.1:8080", "http://me:hunter2@127.0.0.1/v1"])
def test_the_check_refuses_a_bad_address_without_repeating_it(address):
    train()
    with pytest.raises(VocabxError, match="write an address such as") as refusal:
        export.check_server(ADAPTED, address, None)
    assert "hunter2" not in str(refusal.value)
