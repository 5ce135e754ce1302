"""The llama.cpp engine. Both sides are sent token ids, so any vocabulary works."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx

from vocabx.config.params import Serve
from vocabx.serving.engines.client import connected
from vocabx.serving.engines.process import running
from vocabx.serving.engines.programs import find_program
from vocabx.serving.exchange import Engine, Reply, Request, Served
from vocabx.serving.gguf import export
from vocabx.tokenizer.codec import Codec

MIN_SLOTS = 8  # spare slots speed up the untimed requests, and cost nothing while idle
FIELDS = ["tokens", "stop_type", "timings"]


@contextmanager
def serving(served: Served, options: Serve) -> Iterator[Engine]:
    program, codec, slots = find_program(options), Codec(served.folder), max(options.concurrency, MIN_SLOTS)

    async def ask(client: httpx.AsyncClient, request: Request) -> Reply:
        body = {
            "prompt": request.ids,
            "n_predict": request.max_tokens,
            "logit_bias": request.bias,
            "temperature": 0,
            "samplers": ["temperature"],
            "cache_prompt": options.prefix_cache,
            "return_tokens": True,
            "response_fields": FIELDS,
        }
        reply = (await client.post("/completion", json=body)).raise_for_status().json()
        ids, ended = reply["tokens"], reply["stop_type"] == "eos"
        if not ids:
            raise ValueError("it has no tokens")
        text = codec.text(ids[:-1] if ended else ids)
        return Reply(text, len(request.ids), len(ids), ended, prefill_seconds=reply["timings"]["prompt_ms"] / 1000)

    with tempfile.TemporaryDirectory(prefix="vocabx-") as scratch:
        command = [
            program,
            *("--model", str(export(served.folder, options.precision, Path(scratch)))),
            *("--parallel", str(slots), "--ctx-size", str(slots * served.positions)),
            *("--cache-ram", "0", "--no-jinja", "--chat-template", "chatml", "--no-webui"),
            *options.arguments,
        ]
        with (
            running(command, {}, options.start_seconds) as server,
            connected(ask, server, slots, options.timeout_seconds) as engine,
        ):
            yield engine
