"""OpenAI's protocol, and the engine for servers that the user runs."""

import json
import os
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import httpx
from pydantic import TypeAdapter, ValidationError

from vocabx.common.errors import VocabxError
from vocabx.config.sections.serving import Address, Serve
from vocabx.serving.engines.client import LOOPBACK_HOSTS, NONSENSE, connected
from vocabx.serving.exchange import Engine, Reply, Request, Served
from vocabx.tokenizer.codec import Codec

LISTING_SECONDS = 30


@contextmanager
def serving_elsewhere(served: Served, options: Serve) -> Iterator[Engine]:
    root = api_root(getattr(options, f"{served.side}_url"))
    model = getattr(options, f"{served.side}_model")
    ask = Completions(Codec(served.folder), model, send_ids=False, stream=not served.as_text)
    with connected(ask, root, options.concurrency, options.timeout_seconds, api_key()) as engine:
        yield engine


def api_root(address: str) -> str:
    try:
        url = httpx.URL(TypeAdapter(Address).validate_python(address))
    except (ValidationError, httpx.InvalidURL):  # neither is shown, since the address may hold a key
        raise VocabxError("write an address such as http://127.0.0.1:8000/v1, and a key in OPENAI_API_KEY") from None
    return str(url.copy_with(path=url.path.rstrip("/").removesuffix("/chat/completions") or "/v1"))


def api_key() -> str:
    key = os.environ.get("OPENAI_API_KEY", "").strip()
    if not (key.isascii() and key.isprintable()):
        raise VocabxError("OPENAI_API_KEY holds characters that a key cannot; set it again")
    return key


def listed_models(root: str) -> list[str]:
    headers = {"Authorization": f"Bearer {api_key()}"} if api_key() else {}
    uses_proxy = httpx.URL(root).host not in LOOPBACK_HOSTS
    try:
        response = httpx.get(f"{root}/models", headers=headers, timeout=LISTING_SECONDS, trust_env=uses_proxy)
        if response.status_code in (401, 403):
            raise VocabxError(f"{root} answers {response.status_code}; put its key in OPENAI_API_KEY")
        return [str(model["id"]) for model in response.raise_for_status().json()["data"] or []]
    except (httpx.HTTPError, *NONSENSE) as error:
        raise VocabxError(f"{root} lists no models ({type(error).__name__}); is the server running there?") from None


@dataclass(frozen=True)
class Completions:
    codec: Codec
    model: str
    send_ids: bool
    stream: bool  # the wait for the first token is the only measure of prefill that the protocol gives
    as_client: bool = False  # a chat's template options go to the server, which is trusted to apply them
    sets_sampling: bool = True  # or else the server's defaults hold

    async def __call__(self, client: httpx.AsyncClient, request: Request) -> Reply:
        path, body = self._path_and_body(request)
        started = time.perf_counter()
        first_token_seconds = 0.0
        text = ""
        finish_reason = None
        is_null = False
        usage: dict[str, int] = {}
        async with client.stream("POST", path, json=body) as response:
            async for chunk in _chunks(response):
                if chunk.get("error"):
                    raise ValueError(f"it holds the error {chunk['error']}")
                usage = chunk.get("usage") or usage
                for choice in chunk["choices"]:
                    part = choice.get("delta") or choice.get("message") or {"content": choice.get("text")}
                    is_null = is_null or ("delta" not in choice and part.get("content") is None)
                    text += part.get("content") or ""
                    finish_reason = choice.get("finish_reason") or finish_reason
                    if not first_token_seconds and (text or finish_reason):
                        first_token_seconds = time.perf_counter() - started
        if finish_reason not in ("stop", "length"):
            raise ValueError(f"its finish_reason is {finish_reason!r}")
        if not text and (is_null or usage.get("completion_tokens") != 1):  # one token may be just the end
            raise ValueError("its answer is null")
        ended = finish_reason == "stop"
        prompt_tokens = usage.get("prompt_tokens") or len(request.ids)
        answer_tokens = usage.get("completion_tokens")
        answer_tokens = answer_tokens or len(self.codec.tokenizer.encode(text, add_special_tokens=False)) + ended
        return Reply(text, int(prompt_tokens), int(answer_tokens), ended, prefill_seconds=first_token_seconds)

    def _path_and_body(self, request: Request) -> tuple[str, dict[str, Any]]:
        body: dict[str, Any] = {"model": self.model, "max_tokens": request.max_tokens}
        body["skip_special_tokens"] = False  # vLLM and SGLang would drop an answer's markers, which the codec keeps
        body["reasoning_format"] = "none"  # llama.cpp would move a model's thoughts out of its answer
        if self.sets_sampling:
            body |= {"temperature": request.temperature, "top_p": 1, "seed": request.seed}
        if self.stream:
            body |= {"stream": True, "stream_options": {"include_usage": True}}
        if request.bias:
            body["logit_bias"] = request.bias
        context = request.context
        if self.as_client and context and context[0].options:
            body["chat_template_kwargs"] = json.loads(context[0].options)
            context = (context[0]._replace(options=""), *context[1:])
        # A server would parse a tool call out of the answer, and may render more than roles and contents its own way.
        plain = all(message.is_plain for message in context) and (self.codec.chat.template or request.lead)
        if self.send_ids or not plain:
            return "completions", body | {"prompt": request.ids}
        if not context:
            return "completions", body | {"prompt": request.lead}
        messages = [{"role": message.role, "content": message.content} for message in context]
        return "chat/completions", body | {"messages": messages}


async def _chunks(response: httpx.Response) -> AsyncIterator[Any]:
    if response.is_success and response.headers.get("content-type", "").startswith("text/event-stream"):
        pending = b""
        async for data in response.aiter_bytes():
            # Not aiter_lines, which also breaks at characters such as U+2028 inside an answer.
            *lines, pending = (pending + data).split(b"\n")
            for line in lines:
                payload = line.removeprefix(b"data:").strip()
                if line.startswith(b"data:") and payload != b"[DONE]":
                    yield json.loads(payload)
    else:
        await response.aread()
        yield response.raise_for_status().json()
