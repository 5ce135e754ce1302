"""GGUF export, and a real llama-server on tiny models."""

import json
import shutil
from contextlib import contextmanager

import gguf
import httpx
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, AutoTokenizer

from tests import commands, samples, tiny
from tests.families import LLAMA3_ROPE
from vocabx import VocabxError
from vocabx.config.sections.serving import Serve
from vocabx.config.settings import load_params, make_params
from vocabx.corpus.conversation import Conversation, Message
from vocabx.model.resize import INPUT_TABLE, OUTPUT_TABLE
from vocabx.serving.engines.process import running
from vocabx.serving.engines.table import ENGINES
from vocabx.serving.exchange import Served, requests_for
from vocabx.serving.gguf.architectures import ARCHITECTURES
from vocabx.serving.gguf.file import export
from vocabx.serving.gguf.tokens import takes_text
from vocabx.tokenizer.base import Base
from vocabx.tokenizer.codec import Codec
from vocabx.training.resized import write_resized

needs_server = pytest.mark.skipif(not shutil.which("llama-server"), reason="llama-server is not on PATH")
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
    def make(**settings):
        folder = tmp_path / "adapted"
        folder.mkdir()
        write_resized(Base(str(start)), built(start, "mixed", **settings), folder, make_params({"resize.init": "mean"}))
        return without_parts_of_characters(folder)

    return make


def without_parts_of_characters(folder):
    """llama-server fails a request whose answer is not UTF-8, so those must never be chosen."""
    codec = Codec(folder)
    tensors = load_file(folder / "model.safetensors")
    parts = [n for n in range(codec.tokenizer.get_vocab_size()) if "\ufffd" in codec.text([n])]
    heads = [name for name in tensors if OUTPUT_TABLE.search(name)] or filter(INPUT_TABLE.search, tensors)
    tensors[next(iter(heads))][parts] *= 0.01
    save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})
    return folder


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
    folder = resized()
    expected, given = first_tokens("transformers", folder), first_tokens("llama.cpp", folder, precision=precision)
    assert len(set(expected)) > 3
    assert sum(a == b for a, b in zip(expected, given, strict=True)) >= least


@needs_server
@pytest.mark.slow
def test_a_merges_file_works_from_plain_text(resized, tmp_path):
    folder = resized(select__method="merges")
    codec = Codec(folder)
    texts = [*samples.PHRASES, *samples.TRAINING_TEXT, "1234567 and 12.5 \x04", json.dumps(next(samples.tickets(1)))]
    with stock_server(export(folder, "f16", tmp_path)) as post:
        for text in texts:
            assert (
                post("/tokenize", content=text)["tokens"] == codec.tokenizer.encode(text, add_special_tokens=False).ids
            )
        [(prompt, _)] = codec.examples(CONVERSATIONS[:1])
        reply = post("/v1/chat/completions", messages=[CONVERSATIONS[0].context[0]._asdict()], max_tokens=0)
        assert reply["usage"]["prompt_tokens"] == len(prompt)


WINDOW = {"sliding_window": 4, "query_pre_attn_scalar": 16}
KINDS = {
    **{kind: {} for kind in ("mistral", "qwen2", "olmo2", "phi", "phi3")},
    **{kind: {"num_key_value_heads": 4, "intermediate_size": 256} for kind in ("gpt2", "gpt_neox")},
    "smollm3": {"num_hidden_layers": 4},
    "granite": {"attention_multiplier": 0.2, "embedding_multiplier": 2.0, "residual_multiplier": 0.5},
    "qwen3_moe": {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32, "norm_topk_prob": True},
    "gemma2": WINDOW,
    "gemma3_text": WINDOW | {"num_hidden_layers": 6, "tie_word_embeddings": False},
}


def test_each_architecture_has_a_test():
    in_test_families = ("qwen3_5_text", "lfm2", "granitemoehybrid", "gemma4_text")
    assert {*KINDS, *in_test_families, "llama", "qwen3"} == set(ARCHITECTURES)


@needs_server
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_each_architecture_gives_the_probabilities_of_transformers(kind, tmp_path):
    folder = tiny.write_model("smollm2", tmp_path / "model", kind=kind, initializer_range=0.2, **KINDS[kind])
    model = AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager").requires_grad_(False)
    for weight in model.parameters():
        weight += 0.1 * torch.randn_like(weight) * (weight.ndim == 1)  # norms and biases start alike
    model.save_pretrained(folder)
    [(ids, _)] = Codec(folder).examples(CONVERSATIONS[:1])
    wanted = model(torch.tensor([ids])).logits[0, -1].log_softmax(-1)
    letter = Codec(folder).tokenizer.token_to_id("a")
    with stock_server(export(folder, "f16", tmp_path)) as post:
        reply = post("/completion", prompt=ids, n_predict=1, n_probs=20, logit_bias=[[letter, 100]])
    given = {token["id"]: token["logprob"] for token in reply["completion_probabilities"][0]["top_logprobs"]}
    assert list(given.values()) == pytest.approx(wanted[list(given)].tolist(), abs=0.05)


@needs_server
@pytest.mark.parametrize("family", [*tiny.FAMILIES, "olmo2"])
@pytest.mark.slow
def test_stock_llama_cpp_reads_a_chat_as_a_write_only_tokenizer_does(family, built, tmp_path):
    start = tiny.write_model(family, tmp_path / "start", num_hidden_layers=6)
    folder = tmp_path / "adapted"
    folder.mkdir()
    tokenizer = built(start, "tickets", select__write_only=True, select__subwords=0)
    write_resized(Base(str(start)), tokenizer, folder, make_params({"resize.init": "mean"}))
    codec = Codec(folder)
    texts = [record["messages"][-1]["content"] for record in samples.tickets(5, seed=2)]
    chat = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]
    wanted = AutoTokenizer.from_pretrained(folder).apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
    assert codec.examples([Conversation(tuple(Message(**turn) for turn in chat), "")])[0][0] == wanted
    assert len(codec.tokenizer.encode(texts[0])) < 0.6 * len(codec.reader.encode(texts[0]))
    with stock_server(export(folder, "f16", tmp_path)) as post:
        rendered = post("/apply-template", messages=chat)["prompt"]
        assert post("/tokenize", content=rendered, add_special=True)["tokens"] == wanted
        written = codec.tokenizer.encode(texts[0], add_special_tokens=False).ids
        assert post("/detokenize", tokens=written)["content"].strip() == texts[0]


@needs_server
@pytest.mark.slow
def test_sentencepiece_takes_text_unless_it_would_join_a_macro(built, tmp_path):
    start = tiny.write_model("llama2", tmp_path / "start")
    text = " ".join(samples.PHRASES)
    with stock_server(export(start, "f16", tmp_path)) as post:
        assert post("/tokenize", content=text, add_special=True)["tokens"] == Codec(start).reader.encode(text).ids
    assert not takes_text(Codec(built(start, "tickets", select__write_only=True)))


@needs_server
def test_an_ids_only_file_says_so_and_stock_llama_cpp_refuses_it(resized, tmp_path):
    file = export(resized(), "f16", tmp_path)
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
    report = json.loads((tmp_path / "reports/calibration.json").read_bytes())
    params = load_params(tmp_path / "params.yaml")
    assert (params.prices.model_dump(), params.serve.engine) == (report["prices"], "llama.cpp")
    assert [len({round(probe[key], 2) for probe in report["probes"]}) for key in ("written", "rows")] == [3, 2]


def test_the_export_holds_the_template_and_quantised_weights(start, tmp_path):
    reader = gguf.GGUFReader(export(start, "q8_0", tmp_path))
    assert reader.fields["tokenizer.chat_template"].contents() == Codec(start).chat.template
    assert reader.fields["tokenizer.ggml.pre"].contents() in ("smollm", "qwen2", "llama-bpe")
    assert {(len(tensor.shape), tensor.tensor_type.name) for tensor in reader.tensors} == {(1, "F32"), (2, "Q8_0")}


@needs_server
@pytest.mark.parametrize(("precision", "kind"), [("bf16", "BF16"), ("q4_0", "Q4_0"), ("q4_k_m", "Q4_K")])
@pytest.mark.slow
def test_each_precision_is_written_and_served(precision, kind, tmp_path):
    folder = tiny.write_model("smollm2", tmp_path / "model", hidden_size=256, initializer_range=0.1)
    tensors = gguf.GGUFReader(export(without_parts_of_characters(folder), precision, tmp_path)).tensors
    assert {tensor.name: tensor.tensor_type.name for tensor in tensors}["blk.0.attn_q.weight"] == kind
    expected, given = first_tokens("transformers", folder), first_tokens("llama.cpp", folder, precision=precision)
    assert sum(a == b for a, b in zip(expected, given, strict=True)) >= 5  # of 20, where chance gives none


def test_the_card_has_the_commands_and_only_this_models_figures(project):
    run = commands.vocabx("export", "models/adapted", "--out", "my files", cwd=project)
    command = "llama-server --model 'my files/adapted.f16.gguf' --temp 0"
    assert f"llama.cpp: {command}" in run.stdout, run.stderr
    assert run.stderr == ""
    card = (project / "my files/adapted.f16.md").read_text()
    metrics = json.loads((project / "reports/metrics.json").read_text())
    assert command in card
    assert f"a cost cut of {metrics['cost_cut']:.1f}%" in card
    assert "Ollama: ollama create control.f16" in commands.vocabx("export", "models/control", cwd=project).stdout
    assert "no measurement" in (project / "models/gguf/control.f16.md").read_text()
