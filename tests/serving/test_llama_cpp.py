"""GGUF export, and a real llama-server on tiny models."""

import json
import shutil
from contextlib import contextmanager

import gguf
import httpx
import pytest
from safetensors.torch import load_file, save_file

from tests import commands, samples, tiny
from vocabx import VocabxError
from vocabx.config.params import Serve
from vocabx.config.settings import load_params, make_params
from vocabx.corpus.conversation import Conversation, Message
from vocabx.serving.engines.process import running
from vocabx.serving.engines.table import ENGINES
from vocabx.serving.exchange import Served, requests_for
from vocabx.serving.gguf import export
from vocabx.tokenizer.base import Base
from vocabx.tokenizer.codec import Codec
from vocabx.training.resized import write_resized

needs_server = pytest.mark.skipif(not shutil.which("llama-server"), reason="llama-server is not on PATH")
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 10000.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 16,
}
MODELS = {"smollm2": {}, "qwen3": {"spare_rows": 5, "head_dim": 32}, "llama3_1": {"rope_parameters": LLAMA3_ROPE}}
CONVERSATIONS = [
    Conversation((Message("user", record["messages"][1]["content"]),), "") for record in samples.tickets(20, seed=1)
]


@pytest.fixture(scope="module", params=MODELS)
def start(request, tmp_path_factory):
    # Larger weights, so that the answer depends on the whole prompt.
    return tiny.write_model(
        request.param, tmp_path_factory.mktemp("start"), initializer_range=0.2, **MODELS[request.param]
    )


@pytest.fixture
def resized(start, built, tmp_path):
    def make(method):
        (folder := tmp_path / "adapted").mkdir()
        write_resized(
            Base(str(start)), built(start, "mixed", select__method=method), folder, make_params({"resize.init": "mean"})
        )
        # llama-server fails a request whose answer is not UTF-8, so parts of characters must never be chosen.
        codec, tensors = Codec(folder), load_file(folder / "model.safetensors")
        parts = [n for n in range(codec.tokenizer.get_vocab_size()) if "\ufffd" in codec.text([n])]
        tensors.get("lm_head.weight", tensors["model.embed_tokens.weight"])[parts] *= 0.01
        save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})
        return folder

    return make


@contextmanager
def stock_server(file):
    with running(["llama-server", "--model", str(file)], {}, 60) as server, httpx.Client(trust_env=False) as client:
        yield lambda path, **body: client.post(server.url + path, json=body).raise_for_status().json()


def first_tokens(engine, folder, **options):
    requests = requests_for(Codec(folder), CONVERSATIONS, 1)
    with ENGINES[engine](Served.of("adapted", folder, requests), Serve(engine=engine, **options)) as running_engine:
        return [reply.text for reply in running_engine.answer(requests, 4)]


@needs_server
@pytest.mark.parametrize(("precision", "least"), [("f16", 19), ("q8_0", 15)])
@pytest.mark.slow
def test_llama_cpp_answers_as_transformers_does(resized, precision, least):
    folder = resized("vocabx")
    expected, given = first_tokens("transformers", folder), first_tokens("llama.cpp", folder, precision=precision)
    assert len(set(expected)) > 3
    assert sum(a == b for a, b in zip(expected, given, strict=True)) >= least


@needs_server
@pytest.mark.slow
def test_a_merges_file_works_from_plain_text(resized, tmp_path):
    codec = Codec(folder := resized("merges"))
    texts = [*samples.PHRASES, *samples.TRAINING_TEXT, "1234567 and 12.5 \x04", json.dumps(next(samples.tickets(1)))]
    with stock_server(export(folder, "f16", tmp_path)) as post:
        for text in texts:
            assert (
                post("/tokenize", content=text)["tokens"] == codec.tokenizer.encode(text, add_special_tokens=False).ids
            )
        [(prompt, _)] = codec.examples(CONVERSATIONS[:1])
        reply = post("/v1/chat/completions", messages=[CONVERSATIONS[0].context[0]._asdict()], max_tokens=0)
        assert reply["usage"]["prompt_tokens"] == len(prompt)


@needs_server
def test_an_ids_only_file_says_so_and_stock_llama_cpp_refuses_it(resized, tmp_path):
    file = export(resized("vocabx"), "f16", tmp_path)
    assert file.name == "adapted.f16.ids-only.gguf"
    with pytest.raises(VocabxError, match="send token ids"), stock_server(file):
        pass


@needs_server
@pytest.mark.slow
def test_calibrate_writes_fitted_prices(logs, tmp_path):
    model = tiny.write_model("qwen3", tmp_path / "model")
    (tmp_path / "params.yaml").write_text(
        json.dumps({"corpus": {"path": str(logs["tickets"])}, "model": {"name": str(model)}})
    )
    run = commands.vocabx(
        "calibrate", "--set", "serve.engine=llama.cpp", "--set", "serve.arguments=[-t, 1]", cwd=tmp_path
    )
    assert run.returncode == 0, run.stderr
    report, params = (
        json.loads((tmp_path / "reports/calibration.json").read_bytes()),
        load_params(tmp_path / "params.yaml"),
    )
    assert (params.prices.model_dump(), params.serve.engine) == (report["prices"], "llama.cpp")
    assert [len({round(probe[key], 2) for probe in report["probes"]}) for key in ("written", "rows")] == [3, 2]


def test_the_export_holds_the_template_and_quantised_weights(start, tmp_path):
    reader = gguf.GGUFReader(export(start, "q8_0", tmp_path))
    assert reader.fields["tokenizer.chat_template"].contents() == Codec(start).chat.template
    assert reader.fields["tokenizer.ggml.pre"].contents() in ("smollm", "qwen2", "llama-bpe")
    assert {(len(tensor.shape), tensor.tensor_type.name) for tensor in reader.tensors} == {(1, "F32"), (2, "Q8_0")}


@pytest.mark.slow
def test_another_architecture_is_refused_by_name(tmp_path):
    run = commands.vocabx("export", tiny.write_model("gemma3", tmp_path / "model"), cwd=tmp_path)
    assert run.returncode == 1
    assert "the architecture gemma3_text" in run.stderr
    assert not (tmp_path / "models").exists()
