"""The Modelfile, and what a real Ollama makes of it, if one is on PATH."""

import shutil
import socket
import subprocess
from contextlib import suppress

import httpx
import pytest
from transformers import AutoConfig, AutoTokenizer

from tests import commands, families, tiny
from tests.serving.test_engines import wait_until
from tests.serving.test_families import adapted
from tests.serving.test_llama_cpp import CONVERSATIONS
from vocabx.corpus.conversation import Conversation, Message
from vocabx.serving.check import compare_with_server
from vocabx.serving.gguf.file import export
from vocabx.serving.ollama import Unsuited, modelfile
from vocabx.tokenizer.codec import Codec

SHAPE = {"num_hidden_layers": 6, "query_pre_attn_scalar": 16}  # for Gemma
CHAT = [
    {"role": "system", "content": ' Be brief. """ {{ .Prompt }}\n'},
    {"role": "user", "content": "\nRed or blue? "},
    {"role": "assistant", "content": "Blue, or é"},
    {"role": "user", "content": "Why"},
]


def written(folder, model_type="llama", temperature=0.0, logged=()):
    return modelfile("model.gguf", Codec(folder), model_type, temperature, logged)


def request(text, **fields):
    return Conversation((Message("user", text, **fields),), "")


def test_the_modelfile_has_the_roles_and_decodes_as_judged(qwen):
    greedy = written(qwen)
    assert '{{ "<|im_end|>\\n<|im_start|>assistant\\n" }}' in greedy
    assert {"PARAMETER temperature 0", "PARAMETER top_k 1", "PARAMETER repeat_penalty 1"} < {*greedy.splitlines()}
    assert {"PARAMETER temperature 0.7", "PARAMETER top_k 0"} < {*written(qwen, temperature=0.7).splitlines()}


def test_a_family_whose_template_ollama_replaces_is_refused(qwen):
    with pytest.raises(Unsuited, match="template aside"):
        written(qwen, "gemma4_text")


def test_the_options_of_the_logs_are_built_into_the_template(tmp_path):
    template = tiny.CHATML.replace(" THINK", "") + "{{ 'QUIETLY' if enable_thinking is false }}"
    families.edit(tiny.write_tokenizer("qwen3", tmp_path) / "tokenizer_config.json", chat_template=template)
    quiet = request("Hello", options='{"enable_thinking": false}')
    assert ("QUIETLY" in written(tmp_path), "QUIETLY" in written(tmp_path, logged=[quiet])) == (False, True)
    with pytest.raises(Unsuited, match="in several ways"):
        written(tmp_path, logged=[quiet, request("Hello")])
    with pytest.raises(Unsuited, match="such as tools"):
        written(tmp_path, logged=[request("Hello", tools='[{"type": "function"}]')])


@pytest.mark.parametrize(
    "turns", ["{{ messages[-1].content }}", "{% for m in messages %}{{ loop.index }}{{ m.content }}{% endfor %}"]
)
def test_a_template_that_go_cannot_repeat_is_refused(turns, tmp_path):
    families.edit(tiny.write_tokenizer("qwen3", tmp_path) / "tokenizer_config.json", chat_template=turns)
    with pytest.raises(Unsuited, match="template"):
        written(tmp_path)


@pytest.mark.parametrize(("family", "model_type"), [("qwen3", "qwen3"), ("gemma3", "gemma3_text")])
def test_a_tokenizer_that_would_read_a_new_token_is_refused(family, model_type, built, tmp_path):
    folder = built(tiny.write_tokenizer(family, tmp_path), "essays", select__write_only=True)
    codec = Codec(folder)
    new_texts = [codec.text([token]) for token in codec.ids_beyond(Codec(tmp_path))]
    assert written(tmp_path, model_type, logged=list(map(request, new_texts)))
    with pytest.raises(Unsuited, match="would read new tokens"):
        written(folder, model_type, logged=list(map(request, new_texts)))


@pytest.fixture(scope="module")
def ollama(tmp_path_factory):
    """The environment that leads to a server of this test's own."""
    if not shutil.which("ollama"):
        pytest.skip("ollama is not on PATH")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{probe.getsockname()[1]}"
    home = str(tmp_path_factory.mktemp("ollama"))
    environment = {"OLLAMA_HOST": host, "HOME": home, "OLLAMA_MODELS": home, "OLLAMA_NO_CLOUD": "1"}
    environment["OLLAMA_MAX_LOADED_MODELS"] = "1"

    def is_up():
        with suppress(httpx.TransportError):
            return httpx.get(f"http://{host}", trust_env=False).is_success

    with subprocess.Popen(["ollama", "serve"], env=commands.variables(**environment)) as server:
        try:
            assert wait_until(is_up)
            yield environment
        finally:
            server.terminate()


@pytest.mark.slow
@pytest.mark.parametrize("family", ["smollm2", "qwen3", "llama3_1", "gemma3", "qwen3_5", "lfm2", "granite4"])
def test_ollama_renders_a_chat_and_answers_as_transformers_does(family, ollama, built, tmp_path):
    if family in families.FAMILIES:
        start = families.write_model(family, tmp_path / "start", initializer_range=0.1)
    else:
        start = tiny.write_model(family, tmp_path / "start", initializer_range=0.1, **SHAPE)
    tokenizer = built(start, "tickets", select__write_only=True, select__subwords=0)
    if family == "gemma3":  # whose new tokens Ollama would read
        tokenizer = tiny.write_tokenizer(family, tmp_path / "tokenizer")
    folder = adapted(start, tokenizer, tmp_path / "adapted")
    export(folder, "f16", tmp_path).rename(tmp_path / "model.gguf")
    text = written(folder, AutoConfig.from_pretrained(folder).get_text_config().model_type)
    (tmp_path / "Modelfile").write_text(f"{text}PARAMETER num_thread 1\n")
    commands.command("ollama", "create", family, cwd=tmp_path, **ollama).check_returncode()
    url = f"http://{ollama['OLLAMA_HOST']}"

    def post(**body):
        body |= {"model": family, "stream": False, "options": {"num_predict": 1}}
        return httpx.post(f"{url}/api/chat", json=body, timeout=60, trust_env=False).raise_for_status().json()

    stock = AutoTokenizer.from_pretrained(folder)
    for chat in CHAT, CHAT[1:2]:
        prompt = stock.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
        rendered = post(messages=chat, _debug_render_only=True)["_debug_info"]["rendered_template"]
        assert prompt in (rendered, f"{stock.bos_token}{rendered}")
        assert post(messages=chat)["prompt_eval_count"] == len(stock.encode(prompt, add_special_tokens=False))
    conversations = [conversation._replace(answer="no") for conversation in CONVERSATIONS]
    comparison = compare_with_server(folder, conversations, url, family, "")
    assert comparison.passes, comparison.differences
