"""Read a message's content: text, or parts in any vendor's spelling."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from vocabx.corpus.conversation import Message
from vocabx.corpus.readers.source import Keys, Source, first_of, keys_of, plain_key
from vocabx.corpus.readers.tools import ToolCall, call_id_of, read_calls

TEXT_KEYS = ("text", "value", "content", "thinking", "reasoning", "refusal", "reasoningtext", "summary")
# All that may stand beside the one key of a part that has no type.
PART_NOTES = {"thought", "thoughtsignature", "cachecontrol", "partmetadata", "videometadata", "mediaresolution"}
MEDIA = (
    *("image", "imageurl", "inputimage", "audio", "audiourl", "inputaudio", "video", "videourl"),
    *("file", "inputfile", "document", "blob", "uri", "binary", "inlinedata", "filedata"),
)


@dataclass
class Turn:
    """A message while it is read."""

    role: str
    texts: list[str] = field(default_factory=list)
    thoughts: list[str] = field(default_factory=list)
    calls: list[ToolCall] = field(default_factory=list)
    answered_call: str = ""  # the id that a tool's result gives
    name: str = ""
    fault: str | None = None  # why it is not to be learned from

    def message(self, source: Source) -> Message:
        content = ("" if self.role == "assistant" else source.separator).join(self.texts)
        calls = source.as_json([call.spelled for call in self.calls], '"tool_calls"') if self.calls else ""
        ids = [call.call_id for call in self.calls] or [self.answered_call]
        return Message(
            self.role,
            content,
            calls,
            reasoning="\n".join(self.thoughts),
            call_ids=json.dumps(ids) if any(ids) else "",
            name=source.text(self.name, "a message's name"),
        )


@dataclass
class _Content:
    source: Source
    name: str  # for errors
    turn: Turn
    results: list[Turn] = field(default_factory=list)


def are_parts(value: Any) -> bool:
    """Strictly, for a list that may as well be a structured answer, whose objects have a type or a text too."""

    def is_sure(part: Any) -> bool:
        keys = keys_of(part)
        kind = _kind_of(keys)
        if kind.endswith("text"):
            return isinstance(first_of(keys, "text", "value", "content"), str)
        return kind in ("tooluse", "toolresult") or (kind == "toolcall" and "id" in keys) or "functioncall" in keys

    return isinstance(value, list) and any(map(is_sure, value))


def may_be_parts(value: Any) -> bool:
    """For a message's content, where parts are expected."""
    if not isinstance(value, list):
        return False
    kinds = (_kind_of(keys_of(part)) for part in value)
    return all(isinstance(part, str) for part in value) or any(kind in PART_READERS for kind in kinds)


def read_parts(source: Source, parts: list[Any], role: str, name: str) -> list[Turn]:
    """Tool results among the parts become turns of their own, before the rest."""
    content = _Content(source, name, Turn(role))
    for part in parts:
        keys = {"text": part} if isinstance(part, str) else keys_of(part)
        PART_READERS.get(_kind_of(keys), _unknown)(content, keys)
    if content.results and not (content.turn.texts or content.turn.calls):
        return content.results
    return [*content.results, content.turn]


def read_result(source: Source, keys: Keys, name: str) -> Turn:
    """A tool's result, which may be any JSON."""
    value = first_of(keys, "content", "response", "result", "output", "value")
    typed = keys_of(value)
    if typed.keys() == {"type", "value"} and typed["type"] in ("text", "json"):  # Vercel's AI SDK
        value = typed["value"]
    if _is_result_parts(value):
        turn = read_parts(source, value, "tool", name)[-1]
    else:
        turn = Turn("tool", [source.cell("" if value is None else value, name)])
    turn.answered_call = call_id_of(keys)
    turn.name = str(first_of(keys, "name", "toolname") or "")
    return turn


def _is_result_parts(value: Any) -> bool:
    def is_block(part: Any) -> bool:
        keys = keys_of(part)
        return list(keys) == ["json"] or (_kind_of(keys) in MEDIA and bool(keys.keys() & {"source", "imageurl"}))

    return isinstance(value, list) and (are_parts(value) or any(map(is_block, value)))


def _kind_of(keys: Keys) -> str:
    """A part names its kind in a key of its own or, at Gemini and Bedrock, by its only key."""
    kind = first_of(keys, "type", "blocktype")
    if kind is not None:
        return plain_key(str(kind))
    names = [name for name in keys if name not in PART_NOTES]
    if not names and keys:
        return "thoughtsignature"
    return names[0] if len(names) == 1 else ""


def _body(content: _Content, keys: Keys) -> Any:
    """A call or a result stands in the part itself, under its kind, or as JSON text under `value`."""
    inner = content.source.perhaps_unpacked(first_of(keys, _kind_of(keys), "value"))
    return inner if isinstance(inner, dict) else dict(keys)


def _texts_in(content: _Content, value: Any) -> list[str]:
    if isinstance(value, list):
        return [text for member in value for text in _texts_in(content, member)]
    if isinstance(value, dict):
        return _texts_in(content, first_of(keys_of(value), *TEXT_KEYS, "reasoningcontent", "guardcontent") or [])
    return [content.source.text(value, content.name)]


def _text(content: _Content, keys: Keys) -> None:
    texts = content.turn.thoughts if keys.get("thought") is True else content.turn.texts
    texts += _texts_in(content, first_of(keys, *TEXT_KEYS, "guardcontent"))


def _thought(content: _Content, keys: Keys) -> None:
    content.turn.thoughts += _texts_in(content, dict(keys))


def _json(content: _Content, keys: Keys) -> None:
    content.turn.texts.append(content.source.cell(first_of(keys, "json", "value"), content.name))


def _call(content: _Content, keys: Keys) -> None:
    body = dict(keys) if "function" in keys else _body(content, keys)  # the id stands beside the function
    content.turn.calls += read_calls(content.source, body)
    for value in keys.values():
        content.source.take(value)


def _result(content: _Content, keys: Keys) -> None:
    body = keys if "type" in keys else keys_of(_body(content, keys))
    content.results.append(read_result(content.source, body, content.name))


def _wrapped(content: _Content, keys: Keys) -> None:
    inner = keys_of(keys["messagecontent"])
    PART_READERS.get(_kind_of(inner), _unknown)(content, inner)


def _unseen(content: _Content, keys: Keys) -> None:
    """A mark for the vendor, which no model reads."""


def _media(content: _Content, keys: Keys) -> None:
    raise ValueError(f"{content.name} is not text; images and audio cannot be read, so leave such records out")


def _unknown(content: _Content, keys: Keys) -> None:
    if "type" not in keys and isinstance(keys.get("text"), str):
        _text(content, keys)
        return
    kind = f"of the type {keys['type']!r}" if "type" in keys else f"with the keys ({', '.join(keys)})"
    raise ValueError(f"{content.name} has a part {kind}, which is not text, reasoning, a tool call or a tool's result")


PART_READERS: dict[str, Callable[[_Content, Keys], None]] = {
    **dict.fromkeys(("text", "inputtext", "outputtext", "summarytext", "reasoningtext", "refusal"), _text),
    "guardcontent": _text,
    **dict.fromkeys(("thinking", "reasoning", "reasoningcontent"), _thought),
    "json": _json,
    **dict.fromkeys(("tooluse", "toolcall", "functioncall"), _call),
    **dict.fromkeys(("toolresult", "toolcallresponse", "functionresponse"), _result),
    "messagecontent": _wrapped,  # OpenInference
    **dict.fromkeys(("redactedthinking", "cachepoint", "thoughtsignature", "stepstart"), _unseen),
    **dict.fromkeys(MEDIA, _media),
}
