"""Current families, end tokens and sampling on a real llama-server."""

import json
import shlex

import gguf
import httpx
import pytest
import torch
from transformers import AutoConfig, AutoTokenizer

from tests import families, samples, tiny
from tests.serving.test_llama_cpp import CONVERSATIONS, needs_server, stock_server, without_parts_of_characters
from vocabx import VocabxError
from vocabx.config.settings import make_params
from vocabx.model.classes import load_whole
from vocabx.model.generation import write_generation_config
from vocabx.model.load import save_weights
from vocabx.serving.commands import serving_commands
from vocabx.serving.engines.process import running
from vocabx.serving.gguf.file import export
from vocabx.serving.support import engine_faults, require_servable
from vocabx.tokenizer.base import Base
from vocabx.tokenizer.codec import Codec
from vocabx.training.resized import write_resized

GEMMA_EXPERTS = {"enable_moe_block": True, "num_experts": 4, "top_k_experts": 2, "moe_intermediate_size": 32}
GEMMA_EXPERTS |= {"attention_k_eq_v": True, "num_global_key_value_heads": 1, "hidden_size_per_layer_input": 0}
VARIANTS = {
    **{family: (family, {}) for family in families.FAMILIES},
    "granite4 with experts": ("granite4", {"num_local_experts": 4, "num_experts_per_tok": 2}),
    "granite4 with positions": ("granite4", {"layer_types": ["attention"] * 3, "position_embedding_type": "rope"}),
    "gemma4 with experts": ("gemma4", GEMMA_EXPERTS),
}


def adapted(start, tokenizer, folder):
    """As distillation leaves it: untied, with spare rows, and with a head that is no longer the embedding."""
    folder.mkdir()
    write_resized(Base(str(start)), tokenizer, folder, make_params({"resize.init": "mean", "resize.untie": True}))
    model = load_whole(folder).requires_grad_(False)
    torch.manual_seed(0)
    for tensor in model.state_dict().values():
        if tensor.ndim == 1:  # norms, biases and scalars start alike
            tensor += 0.1 * torch.randn_like(tensor)
    head = model.get_output_embeddings().weight.normal_(std=0.2)
    # Spare rows and control characters, which no trained model writes, are shown differently by each engine.
    texts = Codec(folder).tokenizer.decode_batch([[token] for token in range(len(head))])
    head[[not (text and text.isprintable()) for text in texts]] = 0
    save_weights(model, folder)
    return without_parts_of_characters(folder)


@needs_server
@pytest.mark.parametrize("variant", VARIANTS)
def test_llama_cpp_reads_a_chat_and_gives_the_probabilities_of_transformers(variant, built, tmp_path):
    family, settings = VARIANTS[variant]
    start = families.write_model(family, tmp_path / "start", initializer_range=0.1, **settings)
    folder = adapted(start, built(start, "tickets", select__write_only=True, select__subwords=0), tmp_path / "adapted")
    chat = [{"role": "user", "content": CONVERSATIONS[0].context[0].content}]
    ids = AutoTokenizer.from_pretrained(folder).apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
    expected = load_whole(folder)(torch.tensor([ids])).logits[0, -1].log_softmax(-1)
    with stock_server(export(folder, "f16", tmp_path)) as post:
        rendered = post("/apply-template", messages=chat)["prompt"]
        assert post("/tokenize", content=rendered, add_special=True)["tokens"] == ids
        reply = post("/completion", prompt=ids, n_predict=1, n_probs=20)
    given = {token["id"]: token["logprob"] for token in reply["completion_probabilities"][0]["top_logprobs"]}
    assert list(given.values()) == pytest.approx(expected[list(given)].tolist(), abs=0.05)


@needs_server
@pytest.mark.parametrize("family", ["tekken", "qwen3_5"])
def test_newer_pre_tokenizers_take_text(family, built, tmp_path):
    start = tiny.write_model(family, tmp_path / "start")
    folder = adapted(start, built(start, "tickets", select__write_only=True, select__subwords=0), tmp_path / "adapted")
    texts = [*samples.PHRASES, "camelCaseName HTTPServer 12345 a/b\n/c", json.dumps(next(samples.tickets(1)))]
    file = export(folder, "f16", tmp_path)
    assert file.name == "adapted.f16.gguf"
    with stock_server(file) as post:
        given = [post("/tokenize", content=text)["tokens"] for text in texts]
    reader = Codec(folder).reader
    assert given == [reader.encode(text, add_special_tokens=False).ids for text in texts]


@pytest.fixture
def model(tmp_path):
    return without_parts_of_characters(tiny.write_model("llama3_1", tmp_path / "model", initializer_range=0.2))


@needs_server
def test_llama_cpp_stops_at_every_end_id(model, tmp_path):
    *eos_token_ids, other = (Codec(model).reader.token_to_id(letter) for letter in "vwxyzq")
    families.edit(model / "generation_config.json", eos_token_id=eos_token_ids)
    with stock_server(export(model, "f16", tmp_path)) as post:
        replies = [
            post("/completion", prompt=[5], n_predict=3, logit_bias=[[id_, 99]]) for id_ in (*eos_token_ids, other)
        ]
    assert [reply["stop_type"] for reply in replies] == ["eos"] * 5 + ["limit"]


@needs_server
@pytest.mark.parametrize(("judged_at", "expected"), [(None, 0), (0.0, 0), (0.5, 0.5)], ids=["older", "greedy", "warm"])
def test_every_engine_decodes_as_the_model_was_judged(model, judged_at, expected, tmp_path):
    families.edit(model / "generation_config.json", do_sample=True, temperature=0.9, repetition_penalty=1.3, top_p=0.8)
    if judged_at is not None:
        write_generation_config(model, [Codec(model).eos_token_id], judged_at)
        assert not {"repetition_penalty", "top_p"} & json.loads((model / "generation_config.json").read_text()).keys()
    file = export(model, "f16", tmp_path)
    commands = {engine: shlex.split(command) for engine, command in serving_commands(model, file).items()}
    assert commands["vLLM"][-4:-1] == ["--generation-config", "vllm", "--override-generation-config"]
    assert json.loads(commands["vLLM"][-1]) == {"temperature": expected}
    for command in commands["llama.cpp"], commands["llama.cpp"][:3]:  # the file alone is enough
        with running(command, {}, 60) as server:
            reply = httpx.post(f"{server.url}/completion", json={"prompt": [5], "n_predict": 1}, trust_env=False)
        settings = reply.json()["generation_settings"]
        assert [settings[key] for key in ("temperature", "top_k", "top_p", "min_p")] == [expected, 0, 1, 0]


@needs_server
def test_a_grammar_that_forces_its_text_allows_a_write_only_token(built, tmp_path):
    start = tiny.write_model("qwen3", tmp_path / "start")
    folder = adapted(start, built(start, "tickets", select__write_only=True, select__subwords=0), tmp_path / "adapted")
    codec = Codec(folder)
    answer = next(samples.tickets(1))["messages"][-1]["content"]
    macro = codec.tokenizer.encode(answer).ids[0]
    assert macro != codec.reader.encode(answer).ids[0]
    options = {"grammar": f"root ::= {json.dumps(answer, ensure_ascii=False)}", "logit_bias": [[macro, 50]]}
    with stock_server(export(folder, "f16", tmp_path)) as post:
        assert post("/completion", prompt=[5], n_predict=1, return_tokens=True, **options)["tokens"] == [macro]


def test_a_file_with_byte_fallback_has_the_scores_that_ollama_reads(tmp_path):
    fields = gguf.GGUFReader(export(tiny.write_model("gemma3", tmp_path / "model"), "f16", tmp_path)).fields
    assert len(fields["tokenizer.ggml.scores"].contents()) == len(fields["tokenizer.ggml.tokens"].contents())


@pytest.mark.parametrize(
    ("model_type", "engines"),
    [
        ("lfm2", {"vLLM"}),
        ("gemma2", {"llama.cpp", "vLLM", "SGLang"}),
        ("gemma3", {"SGLang"}),
        ("gemma4", set()),
        ("qwen3", set()),
    ],
)
def test_engines_that_drop_an_untied_head_are_known(model_type, engines):
    config = AutoConfig.for_model(model_type)
    assert (engine_faults(config), engine_faults(config, untied=True).keys()) == ({}, engines)


def test_a_run_is_refused_on_an_engine_that_would_drop_its_head(tmp_path, capsys):
    AutoConfig.for_model("lfm2").save_pretrained(tmp_path)
    with pytest.raises(VocabxError, match=r"vLLM cannot serve mine: it has a head of its own.*with llama\.cpp"):
        require_servable(tmp_path, "mine", "vllm", untied=True)
    require_servable(tmp_path, "mine", "transformers", untied=True)
    assert not capsys.readouterr().err
    AutoConfig.for_model("gemma2").save_pretrained(tmp_path)
    require_servable(tmp_path, "mine", "transformers", untied=True)
    assert "neither llama.cpp nor vLLM" in capsys.readouterr().err
