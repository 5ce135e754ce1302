"""The llama.cpp engine. It is sent token ids, so any vocabulary works, or chats where those are asked for."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import httpx

from vocabx.config.sections.serving import Serve
from vocabx.serving.engines.client import Ask, connected
from vocabx.serving.engines.openai_api import Completions
from vocabx.serving.engines.process import running
from vocabx.serving.engines.programs import find_program
from vocabx.serving.exchange import Engine, Reply, Request, Served
from vocabx.serving.gguf.file import export
from vocabx.tokenizer.codec import Codec

MIN_SLOTS = 8  # spare slots speed up the untimed requests, and cost nothing while idle
FIELDS = ["tokens", "stop_type", "timings"]
# Left to fit the model by itself, llama.cpp may put a second server on the CPU without a word.
ALWAYS: tuple[str, ...] = ("--n-gpu-layers", "999", "--fit", "off", "--cache-ram", "0", "--no-webui")
# With a cache for each slot, llama.cpp takes several passes over requests that read different numbers of tokens.
ALWAYS += ("--kv-unified",)
ALWAYS += ("--samplers", "temperature")  # by default it also cuts off by top-k, top-p and min-p


@contextmanager
def serving(served: Served, options: Serve) -> Iterator[Engine]:
    program = find_program(options)
    codec = Codec(served.folder)
    slots = max(options.concurrency, MIN_SLOTS)
    with tempfile.TemporaryDirectory(prefix="vocabx-") as scratch:
        command = [
            program,
            *("--model", str(served.file or export(served.folder, options.precision, Path(scratch), program))),
            *("--parallel", str(slots), "--ctx-size", str(slots * served.positions), *ALWAYS),
            "--cache-prompt" if options.prefix_cache else "--no-cache-prompt",
            *(() if served.as_text else ("--no-jinja", "--chat-template", "chatml")),
            *options.arguments_of(served.side),
        ]
        chat: Ask = Completions(codec, served.side, send_ids=False, stream=False)
        ask = chat if served.as_text else partial(_complete, codec)
        path = "/v1" if served.as_text else ""
        with (
            running(command, {}, options.start_seconds) as server,
            connected(ask, server, slots, options.timeout_seconds, path=path) as engine,
        ):
            yield engine


async def _complete(codec: Codec, client: httpx.AsyncClient, request: Request) -> Reply:
    body = {
        "prompt": request.ids,
        "n_predict": request.max_tokens,
        "logit_bias": request.bias,
        "temperature": request.temperature,
        "seed": request.seed,
        "return_tokens": True,
        "response_fields": FIELDS,
    }
    reply = (await client.post("/completion", json=body)).raise_for_status().json()
    ids = reply["tokens"]
    ended = reply["stop_type"] == "eos"
    if not ids:
        raise ValueError("it has no tokens")
    text = codec.text(ids[:-1] if ended else ids)
    return Reply(text, len(request.ids), len(ids), ended, prefill_seconds=reply["timings"]["prompt_ms"] / 1000)
