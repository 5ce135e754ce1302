"""The two sides of a call, each as text, as turns or in a vendor's envelope."""

from types import MappingProxyType
from typing import Any, NamedTuple

from vocabx.corpus.readers.exclusions import FAILED, by_envelope, has_error
from vocabx.corpus.readers.source import Keys, Source, first_of, keys_of
from vocabx.corpus.readers.turns import Turn, are_parts, are_turns, read_content, read_turns

CHATS = ("messages", "conversations", "conversation", "contents")
ENVELOPE = {
    "choices",
    "candidates",
    "body",
    "output",
    "outputtext",
    "content",
    "text",
    "error",
    "usage",
    "promptfeedback",
}


class Request(NamedTuple):
    turns: list[Turn]
    keys: Keys = MappingProxyType({})  # of its envelope, which may hold a system prompt, tools and options


class Response(NamedTuple):
    turns: list[Turn]
    fault: str | None = None
    completes: bool = False  # it is a plain completion's


def is_request(value: Any) -> bool:
    keys = keys_of(value)
    chat = first_of(keys, *CHATS)
    called = "model" in keys or "instructions" in keys
    return (
        are_turns(value)
        or isinstance(chat, list)
        or ("body" in keys and is_request(keys["body"]))
        or (("input" in keys or "prompt" in keys) and (called or are_turns(keys.get("input"))))
    )


def is_response(value: Any) -> bool:
    """Strictly: a structured answer may have such keys too."""
    keys = keys_of(value)
    match keys:
        case {"choices": [{"message": dict()} | {"text": str(), "index": _} | {"text": str(), "finish_reason": _}, *_]}:
            return True
        case {"candidates": [dict(first), *_]}:
            return "parts" in keys_of(first.get("content")) or "finishreason" in keys_of(first)
        case {"object": "response" | "chat.completion" | "text_completion"} | {"statuscode": int(), "body": _}:
            return True
        case {"body": dict(body)}:
            return is_response(body)
        case {"body": str(body)}:
            return is_response(Source({}).perhaps_unpacked(body))
    return any(map(are_turns, (value, [value], keys.get("output"), [keys.get("message")])))


def read_request(source: Source, value: Any, *, wrapped: bool = False) -> Request:
    """If it is known to be `wrapped`, an object is an envelope. If not, it may be the data that was asked about."""
    if not isinstance(value, dict) or not (wrapped or is_request(value)):
        return Request(_side(source, value, "user", "the prompt"))
    keys = keys_of(source.perhaps_unpacked(value.get("body", value)))
    if (chat := first_of(keys, *CHATS)) is not None:
        chat = [{"content": chat}] if "contents" in keys and isinstance(source.perhaps_unpacked(chat), str) else chat
        return Request(read_turns(source, chat, "user" if "contents" in keys else None), keys)
    match first_of(keys, "input", "prompt"):
        case None:
            raise ValueError('the request has no "messages", "contents", "input" or "prompt"; set corpus.prompt_column')
        case [str(asked)] | asked:
            return Request(_side(source, asked, "user", "the prompt"), keys)


def read_response(source: Source, value: Any, *, wrapped: bool = False) -> Response:
    """If the request was `wrapped`, so is an object that has any key of an envelope."""
    keys = keys_of(value)
    if isinstance(value, list) and any("choices" in keys_of(chunk) for chunk in value):
        raise ValueError("the response is a stream's chunks; log the whole response, as the client puts it together")
    if (not is_response(value) and not (wrapped and ENVELOPE & keys.keys())) or not isinstance(value, dict):
        return Response(_side(source, "" if value is None else value, "assistant", "the answer"))
    blocked = "blockreason" in keys_of(keys.get("promptfeedback"))
    choice = (
        keys_of(options[0]) if isinstance(options := first_of(keys, "choices", "candidates"), list) and options else {}
    )
    fault = by_envelope(keys) or by_envelope(choice) or (FAILED if blocked or has_error(keys) else None)
    try:
        response = _opened(source, keys, choice)
    except ValueError:
        if not fault:  # an answer that was cut off may well be broken too
            raise
        response = Response([Turn("assistant")])
    return response._replace(fault=fault or response.fault)


def _opened(source: Source, keys: Keys, choice: Keys) -> Response:
    if isinstance(choice.get("text"), str) and "message" not in choice:
        return Response(_side(source, choice["text"], "assistant", "the answer"), completes=True)
    if isinstance(first_of(keys, "choices", "candidates"), list):
        return Response(read_turns(source, [first_of(choice, "message", "content") or {}], "assistant"))
    if isinstance(inner := source.perhaps_unpacked(first_of(keys, "body", "message")), dict):
        return read_response(source, inner or None, wrapped=True)
    if isinstance(keys.get("output"), list):
        return Response(read_turns(source, keys["output"] or [{}], "assistant"))
    if keys.keys() & {"role", "content", "text", "outputtext"}:
        return Response(read_turns(source, [{"text": keys.get("outputtext"), **keys}], "assistant"))
    raise ValueError('the response has no "choices", "candidates", "output" or "content"; set corpus.answer_column')


def _side(source: Source, value: Any, role: str, name: str) -> list[Turn]:
    if are_turns(value):
        return read_turns(source, value)
    return read_content(source, value, role, name) if are_parts(value) else [Turn(role, [source.cell(value, name)])]
