"""OpenAI's protocol, and the engine for servers that the user runs."""

import json
import os
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import httpx

from vocabx.common.errors import VocabxError
from vocabx.config.sections.serving import Serve
from vocabx.serving.engines.client import connected
from vocabx.serving.exchange import Engine, Reply, Request, Served
from vocabx.tokenizer.codec import Codec


@contextmanager
def serving_elsewhere(served: Served, options: Serve) -> Iterator[Engine]:
    url, model = httpx.URL(getattr(options, f"{served.side}_url")), getattr(options, f"{served.side}_model")
    key = os.environ.get("OPENAI_API_KEY", "").strip()
    if not (key.isascii() and key.isprintable()):
        raise VocabxError("OPENAI_API_KEY holds characters that a key cannot; set it again")
    root = url.copy_with(path=url.path.rstrip("/").removesuffix("/chat/completions") or "/v1")
    ask = Completions(Codec(served.folder), model, send_ids=False, stream=not served.as_text)
    with connected(ask, str(root), options.concurrency, options.timeout_seconds, key) as engine:
        yield engine


@dataclass(frozen=True)
class Completions:
    codec: Codec
    model: str
    send_ids: bool
    stream: bool  # the wait for the first token is the only measure of prefill that the protocol gives

    async def __call__(self, client: httpx.AsyncClient, request: Request) -> Reply:
        body: dict[str, Any] = {"model": self.model, "max_tokens": request.max_tokens}
        body |= {"temperature": request.temperature, "top_p": 1, "seed": request.seed}
        body["skip_special_tokens"] = False  # vLLM and SGLang would drop an answer's markers, which the codec keeps
        body |= {"stream": True, "stream_options": {"include_usage": True}} if self.stream else {}
        body |= {"logit_bias": request.bias} if request.bias else {}
        # A server would parse a tool call out of the answer, and may render more than roles and contents its own way.
        plain = all(message.is_plain for message in request.context) and (self.codec.chat.template or request.lead)
        as_ids = self.send_ids or not plain
        if request.context and not as_ids:
            turns = [{"role": message.role, "content": message.content} for message in request.context]
            path, body["messages"] = "chat/completions", turns
        else:
            path, body["prompt"] = "completions", request.ids if as_ids else request.lead
        started, first = time.perf_counter(), 0.0
        text, reason, null = "", None, False
        usage: dict[str, int] = {}
        async with client.stream("POST", path, json=body) as response:
            async for chunk in _chunks(response):
                if chunk.get("error"):
                    raise ValueError(f"it holds the error {chunk['error']}")
                usage = chunk.get("usage") or usage
                for choice in chunk["choices"]:
                    part = choice.get("delta") or choice.get("message") or {"content": choice.get("text")}
                    null = null or ("delta" not in choice and part.get("content") is None)
                    text += part.get("content") or ""
                    reason = choice.get("finish_reason") or reason
                    first = first or (time.perf_counter() - started if text or reason else 0.0)
        if reason not in ("stop", "length"):
            raise ValueError(f"its finish_reason is {reason!r}")
        if not text and (null or usage.get("completion_tokens") != 1):  # one token may be just the end
            raise ValueError("its answer is null")
        ended = reason == "stop"
        read, written = usage.get("prompt_tokens") or len(request.ids), usage.get("completion_tokens")
        written = written or len(self.codec.tokenizer.encode(text, add_special_tokens=False)) + ended
        return Reply(text, int(read), int(written), ended, prefill_seconds=first)


async def _chunks(response: httpx.Response) -> AsyncIterator[Any]:
    if response.is_success and response.headers.get("content-type", "").startswith("text/event-stream"):
        pending = b""
        async for data in response.aiter_bytes():
            # Not aiter_lines, which also breaks at characters such as U+2028 inside an answer.
            *lines, pending = (pending + data).split(b"\n")
            for line in lines:
                if line.startswith(b"data:") and (payload := line.removeprefix(b"data:").strip()) != b"[DONE]":
                    yield json.loads(payload)
    else:
        await response.aread()
        yield response.raise_for_status().json()
