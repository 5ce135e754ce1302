"""Open the two sides of a call, each of which is text, messages, or a vendor's body around those."""

from collections.abc import Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from vocabx.corpus.readers import exclusions
from vocabx.corpus.readers.guard import require_no_envelope
from vocabx.corpus.readers.messages import CALLS, are_messages, is_message, read_chat
from vocabx.corpus.readers.parts import Turn, are_parts, read_parts
from vocabx.corpus.readers.source import Keys, Source, first_of, keys_of

REQUEST_WRAPPERS = ("body", "inputbodyjson", "kwargs")
CHATS = ("messages", "conversations", "conversation", "contents")
PROMPTS = ("input", "prompt", "inputtext", "prompts")
# With one of these beside it, a prompt is a call's, and not a field of the data that was asked about.
CALL_KEYS = {"model", "instructions", "config", "generationconfig", "textgenerationconfig", "maxgenlen", "maxtokens"}

RESPONSE_WRAPPERS = ("body", "outputbodyjson", "message", "output")
OPTIONS = ("choices", "candidates", "generations", "results", "outputs")  # of which the first is the answer
COMPLETIONS = ("text", "outputtext", "generation", "generatedtext", "completion", "response")
# If the request was in an envelope, so is a response that has one of these.
RESPONSE_KEYS = {*OPTIONS[:2], "body", "output", "outputtext", "content", "text", "error", "usage", "promptfeedback"}
# A tracer may log a message without its role.
ROLELESS_KEYS = {"content", "refusal", "annotations", "audio", "additionalkwargs", "reasoningcontent", *CALLS}
NO_KEYS: Keys = MappingProxyType({})


class Request(NamedTuple):
    turns: list[Turn]
    keys: Keys = NO_KEYS  # of its body, which may hold a system prompt, tools and options
    definitions: Sequence[Any] = ()  # of the tools that stood among its messages


class Response(NamedTuple):
    turns: list[Turn]
    fault: str | None = None
    completes: bool = False  # it is a plain completion's
    echo: Keys = NO_KEYS  # OpenAI's Responses API repeats the request's instructions, tools and settings


def is_request(source: Source, value: Any) -> bool:
    """Strictly: the data that a request is about may have such keys too."""
    if are_messages(value) or is_message(value):
        return True
    keys = keys_of(value)
    if "inputbodyjson" in keys or isinstance(first_of(keys, *CHATS), list):
        return True
    if any(key in keys for key in (*PROMPTS, "contents")):
        return bool(CALL_KEYS & keys.keys()) or are_messages(keys.get("input")) or is_message(keys.get("contents"))
    return any(is_request(source, source.perhaps_unpacked(keys[key])) for key in REQUEST_WRAPPERS if key in keys)


def is_response(source: Source, value: Any) -> bool:
    """Strictly: a structured answer may have such keys too."""
    keys = keys_of(value)
    match keys:
        case {"choices": [{"message": dict()} | {"text": str(), "index": _} | {"text": str(), "finish_reason": _}, *_]}:
            return True
        case {"candidates": [dict(first), *_]}:
            return "parts" in keys_of(first.get("content")) or "finishreason" in keys_of(first)
        case {"object": "response" | "chat.completion" | "text_completion"} | {"statuscode": int(), "body": _}:
            return True
        case {"outputbodyjson": _} | {"generations": [[dict(), *_], *_]} | {"generations": list(), "llmoutput": _}:
            return True
        case {"response": str(), "done": bool(), "model": _}:  # Ollama's plain completion
            return True
        case {"body": body}:
            return is_response(source, source.perhaps_unpacked(body))
    output = keys.get("output")
    return are_messages(value) or is_message(value) or are_messages(output) or is_message(output)


def is_roleless_message(value: Any) -> bool:
    keys = keys_of(value)
    return keys.keys() <= ROLELESS_KEYS and any(key in keys for key in ("content", *CALLS))


def read_request(source: Source, value: Any, *, wrapped: bool = False) -> Request:
    """If it is known to be `wrapped`, an object is an envelope. If not, it may be the data that was asked about."""
    if not wrapped and source.is_verbatim("user"):
        return Request([Turn("user", [source.cell(value, "the prompt")])])
    if not isinstance(value, dict) or is_message(value) or not (wrapped or is_request(source, value)):
        return _bare_request(source, value)
    keys = keys_of(value)
    chat = first_of(keys, *CHATS)
    if chat is not None:
        chat = source.perhaps_unpacked(chat) if are_messages(source.perhaps_unpacked(chat)) else chat
        if "contents" not in keys:
            turns, definitions = read_chat(source, chat)
            return Request(turns, keys, definitions)
        return Request(read_chat(source, _gemini_contents(source, chat), "user").turns, keys)
    prompt = first_of(keys, *PROMPTS)
    if prompt is not None:
        is_batch_of_one = isinstance(prompt, list) and len(prompt) == 1 and isinstance(prompt[0], str)
        return _bare_request(source, prompt[0] if is_batch_of_one else prompt)._replace(keys=keys)
    inner = source.perhaps_unpacked(first_of(keys, *REQUEST_WRAPPERS))
    if isinstance(inner, dict):
        return read_request(source, inner, wrapped=True)
    raise ValueError(
        f'the request has the keys ({", ".join(list(value)[:10])}), and no "messages", "contents", "input" or '
        '"prompt"; set corpus.messages_column or corpus.prompt_column'
    )


def read_response(source: Source, value: Any, *, wrapped: bool = False) -> Response:
    """If the request was `wrapped`, so is an object that has any key of an envelope."""
    if source.is_verbatim("assistant"):
        return Response([Turn("assistant", [source.cell("" if value is None else value, "the answer")])])
    if isinstance(value, dict) and (is_response(source, value) or (wrapped and RESPONSE_KEYS & keys_of(value).keys())):
        return read_response_body(source, value)
    _require_no_stream(value)
    if are_messages(value):
        return Response(read_chat(source, value).turns)
    return Response(_bare_side(source, "" if value is None else value, "assistant", "the answer"))


def read_response_body(source: Source, body: dict[str, Any]) -> Response:
    keys = keys_of(body)
    option = _first_option(keys)
    fault = exclusions.by_response(keys) or exclusions.by_outcome(option or {})
    try:
        response = _opened(source, body, option)
    except ValueError:
        if not fault:  # an answer that was cut off may well be broken too
            raise
        response = Response([Turn("assistant")])
    echo = keys if isinstance(keys.get("output"), list) else response.echo
    return response._replace(fault=fault or response.fault, echo=echo)


def _bare_request(source: Source, value: Any) -> Request:
    if are_messages(value) or is_message(value):
        turns, definitions = read_chat(source, value if isinstance(value, list) else [value])
        return Request(turns, definitions=definitions)
    return Request(_bare_side(source, value, "user", "the prompt"))


def _bare_side(source: Source, value: Any, role: str, name: str) -> list[Turn]:
    if are_parts(value):
        return read_parts(source, value, role, name)
    require_no_envelope(source, value, role)
    return [Turn(role, [source.cell(value, name)])]


def _gemini_contents(source: Source, contents: Any) -> list[Any]:
    """Gemini's SDK takes a text, a part or a turn, alone or in a list. Loose parts make one turn."""
    inner = source.perhaps_unpacked(contents)
    listed = inner if isinstance(inner, list) else [inner]
    if any("parts" in keys_of(entry) or is_message(entry) for entry in listed):
        return [{"content": entry} if isinstance(entry, str) else entry for entry in listed]
    if isinstance(contents, str) and not are_parts(listed):
        return [{"content": contents}]
    return [{"parts": listed}] if listed else []


def _first_option(keys: Keys) -> Keys | None:
    """None unless the response lists alternatives."""
    options = first_of(keys, *OPTIONS)
    if not isinstance(options, list):
        return None
    while isinstance(options, list) and options:  # LangChain has a list for each prompt of a batch
        options = options[0]
    option = keys_of(options)
    return keys_of(option["kwargs"]) if "lc" in option and "kwargs" in option else option


def _opened(source: Source, body: dict[str, Any], option: Keys | None) -> Response:
    if option is not None:
        message = first_of(option, "message", "content")
        if message is None and isinstance(first_of(option, *COMPLETIONS), str):
            return _completion(source, option)
        if "delta" in option and message is None:
            _require_no_stream([body])
        return Response(read_chat(source, [message or {}], "assistant").turns)
    keys = keys_of(body)
    inner = source.perhaps_unpacked(first_of(keys, *RESPONSE_WRAPPERS))
    _require_no_stream(inner)
    if isinstance(inner, dict):
        return read_response_body(source, inner) if inner else Response([Turn("assistant")])
    if isinstance(inner, list):
        return Response(read_chat(source, inner or [{}], "assistant").turns)
    if is_message(body) or keys.keys() & {"role", "content", "text", "outputtext", *CALLS}:
        return Response(read_chat(source, [{"text": keys.get("outputtext"), **body}], "assistant").turns)
    if isinstance(first_of(keys, *COMPLETIONS), str):
        return _completion(source, keys)._replace(completes="done" not in keys)  # Ollama applies the template
    raise ValueError(
        f'the response has the keys ({", ".join(list(body)[:10])}), and no "choices", "candidates", "output" or '
        '"content"; point corpus.answer_column at the text or, if the model wrote this JSON, set corpus.verbatim to '
        "answer"
    )


def _completion(source: Source, keys: Keys) -> Response:
    return Response([Turn("assistant", [source.text(first_of(keys, *COMPLETIONS), "the answer")])], completes=True)


def _require_no_stream(value: Any) -> None:
    def is_chunk(chunk: Any) -> bool:
        keys = keys_of(chunk)
        is_event = str(keys.get("type")).endswith(("_delta", ".delta")) or "contentblockdelta" in keys
        option = _first_option({key: keys[key] for key in ("choices", "candidates") if key in keys}) or {}
        return is_event or "generationtokencount" in keys or bool(option.keys() & {"delta", "message", "content"})

    if isinstance(value, list) and any(map(is_chunk, value)):
        raise ValueError("the response is a stream's chunks; log the whole response, as the client puts it together")
