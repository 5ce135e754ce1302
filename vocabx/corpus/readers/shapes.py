"""Know a record by its keys, and take out its turns. Every fault is a ValueError that names the cause."""

import json
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import Any

from vocabx.config.params import Corpus
from vocabx.corpus.conversation import Message
from vocabx.corpus.readers.containers import parse_json, require_unicode

Fields = Mapping[str, Any]
ROLES = {
    **{"system": "system", "developer": "system", "user": "user", "human": "user"},
    **dict.fromkeys(("assistant", "gpt", "model", "function_call"), "assistant"),
    **dict.fromkeys(("tool", "function", "observation"), "tool"),
}
SIDE_NAMES = {"prompt", "question", "input", "answer", "response", "completion", "output", "label", "target"}
UNKNOWN = (
    "are not those of a known form (messages, conversations, instruction and output, prompt and completion, request "
    "and response, or text); for other names set corpus.prompt_column and corpus.answer_column"
)


def is_header(names: Collection[str], options: Corpus) -> bool:
    if options.answer_column:
        wanted = options.answer_column.strip().lower()
        return wanted in names or wanted.partition(".")[0] in names
    return any(all(key in names for key in keys) for keys in SHAPES)


def turns_of(record: Any, options: Corpus) -> list[Message]:
    """The last turn is the answer."""
    if not isinstance(record, dict):
        raise ValueError("the record is not a JSON object; write one object for each request")
    fields = fields_of(record)
    if options.answer_column:
        turns = _from_columns(record, options)
    elif keys := _shape_of(fields):
        turns = SHAPES[keys](*(fields[key] for key in keys), fields)
    else:
        raise ValueError(f"the record's keys ({', '.join(list(fields)[:10])}) {UNKNOWN}")
    if turns[-1].role != "assistant":
        raise ValueError(f"the last message is the {turns[-1].role}'s; end each record with the assistant's answer")
    if len(turns) > 1:
        system = _column(record, options.system_column) if options.system_column else fields.get("system")
        if system and isinstance(system, str | list) and turns[0].role != "system":
            turns.insert(0, Message("system", _text(system, "the system prompt")))
        turns[0] = turns[0]._replace(tools=turns[0].tools or _tools(fields))
    return turns


def unread_side(record: Fields, options: Corpus) -> str | None:
    """In a record that is read as plain text, a key that looks like its other side."""
    return None if options.answer_column else next((key for key in fields_of(record) if key in SIDE_NAMES), None)


def user_of(record: Fields, options: Corpus) -> str | None:
    if options.user_column is None:
        return None
    user = _column(record, options.user_column)
    if not isinstance(user, str | int | float) or not str(user).strip():
        raise ValueError(f"{options.user_column} is empty; with corpus.user_column every record needs its user")
    return str(user).strip()


def fields_of(record: Fields) -> Fields:
    return {key.strip().lower(): value for key, value in record.items() if value is not None}


def _shape_of(fields: Fields) -> tuple[str, ...] | None:
    """In a table the columns of other forms are there too, but empty."""
    present = [keys for keys in SHAPES if all(key in fields for key in keys)]
    return next((keys for keys in present if fields[keys[0]]), present[0] if present else None)


def _column(record: Fields, name: str) -> Any:
    """A top-level key, or a path with dots."""
    fields, wanted = fields_of(record), name.strip().lower()
    first, _, rest = wanted.partition(".")
    if wanted in fields or not rest or not isinstance(inner := unpacked(fields.get(first), first), dict):
        return fields.get(wanted)
    return _column(inner, rest)


def _from_columns(record: Fields, options: Corpus) -> list[Message]:
    named = {"user": options.prompt_column, "assistant": options.answer_column}
    return [Message(role, cell(_column(record, name), f'"{name}"')) for role, name in named.items() if name]


def unpacked(value: Any, name: str) -> Any:
    """A table holds lists and objects as JSON text."""
    try:
        return parse_json(value) if isinstance(value, str) else value
    except ValueError as error:
        raise ValueError(f'"{name}" is {error}') from None


def _chat(messages: Any, _fields: Fields) -> list[Message]:
    messages = unpacked(messages, "messages")
    if not isinstance(messages, list) or not messages:
        raise ValueError('the messages must be a list of turns, each with a "role" and a "content"')
    return [_message(message, f"message {number}") for number, message in enumerate(messages, start=1)]


def _message(message: Any, name: str) -> Message:
    fields = fields_of(message) if isinstance(message, dict) else {}
    if not isinstance(role := fields.get("role", fields.get("from")), str):
        raise ValueError(f'{name} has no "role"; give each turn a "role" and a "content"')
    if (role := role.strip().lower()) not in ROLES:
        raise ValueError(f"{name} has the role {role!r}; use system, user, assistant or tool")
    content = fields.get("content", fields.get("value", fields.get("refusal")))
    calls = fields.get("tool_calls") or fields.get("function_call")
    if role == "function_call":
        content, calls = "", content
    text = "" if calls and content is None else _text(content, f'the "content" of {name}')
    return Message(ROLES[role], text, _functions(calls, "tool_calls"))


def _alpaca(instruction: Any, output: Any, fields: Fields) -> list[Message]:
    history = unpacked(fields.get("history") or [], "history")
    if not isinstance(history, list) or not all(isinstance(pair, list) and len(pair) == 2 for pair in history):
        raise ValueError('"history" must be a list of [request, answer] pairs')
    parts = cell(instruction, '"instruction"'), cell(fields.get("input", ""), '"input"')
    pairs = [*history, ("\n\n".join(filter(None, parts)), output)]
    return [turn for request, answer in pairs for turn in _pair(request, answer, fields)]


def _pair(prompt: Any, completion: Any, fields: Fields) -> list[Message]:
    def are_turns(value: Any) -> bool:
        return isinstance(value, list) and any(isinstance(turn, dict) and "role" in turn for turn in value)

    def side(value: Any, role: str, name: str) -> list[Message]:
        return _chat(value, fields) if are_turns(value) else [Message(role, cell(value, name))]

    # A table holds turns as JSON text. On one side alone, such text may be what the request is about.
    if all(isinstance(cell, str) and cell.startswith("[") for cell in (prompt, completion)):
        with suppress(ValueError):
            if all(map(are_turns, cells := [parse_json(prompt), parse_json(completion)])):
                prompt, completion = cells
    return side(prompt, "user", "the prompt") + side(completion, "assistant", "the answer")


def _exchange(request: Any, response: Any, fields: Fields) -> list[Message]:
    """A call to OpenAI's API. Its batch files wrap each side in a `body`."""
    if isinstance(request, str) and not request.lstrip().startswith("{"):
        return _pair(request, response, fields)
    sides = [unpacked(request, "request"), unpacked(response, "response")]
    match [side.get("body", side) if isinstance(side, dict) else side for side in sides]:
        case [{"messages": messages} as asked, {"choices": [{"message": dict(answer)}, *_]}]:
            first, *others = _chat(messages, fields)
            last = _message({"role": "assistant"} | answer, "the response")
            return [first._replace(tools=_tools(asked)), *others, last]
        case [{"prompt": str(prompt)}, {"choices": [{"text": text}, *_]}]:
            return _pair(prompt, text, fields)
    raise ValueError(
        '"request" needs "messages", and "response" needs "choices" with a "message"; leave out failed calls'
    )


def _plain(text: Any, _fields: Fields) -> list[Message]:
    return [Message("assistant", _text(text, '"text"'))]


SHAPES: dict[tuple[str, ...], Callable[..., list[Message]]] = {
    ("messages",): _chat,
    ("conversations",): _chat,
    ("instruction", "output"): _alpaca,
    ("prompt", "completion"): _pair,
    ("prompt", "response"): _pair,
    ("request", "response"): _exchange,
    ("text",): _plain,
}


def _tools(fields: Fields) -> str:
    return _functions(fields.get("tools") or fields.get("functions"), "tools")


def _functions(listed: Any, name: str) -> str:
    """Calls or definitions, in one spelling: wrapped as OpenAI does, with arguments as objects and without ids."""
    if not listed or not (listed := unpacked(listed, name)):
        return ""
    functions = []
    for entry in listed if isinstance(listed, list) else [listed]:
        function = entry.get("function", entry) if isinstance(entry, dict) else None
        if not isinstance(function, dict) or not isinstance(function.get("name"), str):
            raise ValueError(f'each of "{name}" must be a function with a "name"')
        if name == "tool_calls":
            function = {"name": function["name"], "arguments": unpacked(function.get("arguments") or {}, "arguments")}
        functions.append({"type": "function", "function": function})
    return _text(json.dumps(functions, ensure_ascii=False, default=str), f'"{name}"')


def cell(value: Any, name: str) -> str:
    """A label may be stored as a whole number."""
    return str(value) if type(value) is int else _text(value, name)


def _text(content: Any, name: str) -> str:
    if isinstance(content, list) and all(isinstance(p, dict) and isinstance(p.get("text"), str) for p in content):
        content = "".join(part["text"] for part in content)
    if not isinstance(content, str):
        raise ValueError(f"{name} is {'missing' if content is None else 'not text'}; make it a string or text parts")
    return require_unicode(content, f"{name} holds half of a surrogate pair; remove or complete the \\u escape")
