"""Read messages and tool definitions, as OpenAI, Anthropic, Gemini and ShareGPT write them."""

from dataclasses import dataclass, field
from typing import Any

from vocabx.corpus.conversation import Message
from vocabx.corpus.readers.exclusions import is_unweighted
from vocabx.corpus.readers.source import Keys, Source, first_of, keys_of, plain_key

ROLES = {
    **{"system": "system", "developer": "system", "user": "user", "human": "user"},
    **dict.fromkeys(("assistant", "gpt", "model", "ai", "function_call"), "assistant"),
    **dict.fromkeys(("tool", "function", "observation", "ipython"), "tool"),
}
CONTENT = ("content", "value", "parts", "text", "refusal")
PART = {
    "type",
    "text",
    "functioncall",
    "functionresponse",
    "inlinedata",
    "filedata",
    "image",
    "audio",
}  # has one of these
REASONING = ("reasoningcontent", "reasoning", "thinking")
# The items of OpenAI's Responses API that have no role.
ITEM_ROLES = {"reasoning": "assistant", "function_call": "assistant", "function_call_output": "tool"}


@dataclass
class Turn:
    role: str
    texts: list[str] = field(default_factory=list)
    thoughts: list[str] = field(default_factory=list)
    calls: list[Any] = field(default_factory=list)
    unweighted: bool = False

    def message(self, source: Source) -> Message:
        content = ("" if self.role == "assistant" else source.separator).join(self.texts)
        calls = source.as_json(self.calls, '"tool_calls"') if self.calls else ""
        return Message(self.role, content, calls, reasoning="\n".join(self.thoughts))


def are_turns(value: Any) -> bool:
    """Strictly: an answer may be a list of objects that have a role too."""

    def is_turn(keys: Keys) -> bool:
        named = str(first_of(keys, "role", "from")).strip().lower() in ROLES
        return (named and any(key in keys for key in (*CONTENT, "toolcalls", "functioncall"))) or _item_role(keys) != ""

    return isinstance(value, list) and any(is_turn(keys_of(turn)) for turn in value)


def are_parts(value: Any) -> bool:
    def is_part(keys: Keys) -> bool:
        typed = str(keys.get("type")).endswith("text") and isinstance(first_of(keys, "text", "value"), str)
        return typed or (list(keys) == ["text"] and isinstance(keys["text"], str))

    return isinstance(value, list) and any(is_part(keys_of(part)) for part in value)


def read_turns(source: Source, messages: Any, role: str | None = None) -> list[Turn]:
    """`role` is that of a message that names none."""
    if not isinstance(messages := source.unpacked(messages, "messages"), list) or not messages:
        raise ValueError('the messages must be a list of turns, each with a "role" and a "content"')
    turns, open_item = list[Turn](), False
    for number, message in enumerate(messages, start=1):
        keys = keys_of(message)
        *results, turn = _turns_of(source, keys, f"message {number}", role)
        is_item = _item_role(keys) == "assistant"
        # One answer comes as several items: its reasoning, its message and each call.
        if turns and turn.role == turns[-1].role == "assistant" and (is_item or open_item):
            last = turns[-1]
            last.texts, last.thoughts = last.texts + turn.texts, last.thoughts + turn.thoughts
            last.calls += turn.calls
        else:
            turns += *results, turn
        open_item = is_item
    return turns


def read_content(source: Source, content: Any, role: str, name: str) -> list[Turn]:
    """Text or parts. Tool results among the parts become turns of their own, before the rest."""
    turn, results = Turn(role), list[Turn]()
    if not isinstance(content, list) or not all(
        isinstance(part, str) or PART & keys_of(part).keys() for part in content
    ):
        return [Turn(role, [source.cell(content, name)])]
    for part in content:
        keys = keys_of(part) if isinstance(part, dict) else {"text": part}
        kind = plain_key(str(keys.get("type", "")))
        if kind == "tooluse" or "functioncall" in keys:
            turn.calls += _calls(source, keys.get("functioncall", part))
        elif kind == "toolresult":
            results += read_content(source, keys.get("content", ""), "tool", name)
        elif "functionresponse" in keys:
            results.append(Turn("tool", [source.cell(keys_of(keys["functionresponse"]).get("response", ""), name)]))
        elif kind != "redactedthinking":
            if (text := first_of(keys, "text", "value", "content", "thinking", "refusal")) is None:
                raise ValueError(f"{name} is not text; images and audio cannot be read, so leave such records out")
            is_thought = kind in ("thinking", "reasoning") or keys.get("thought") is True
            (turn.thoughts if is_thought else turn.texts).append(source.text(text, name))
    return [*results, turn] if turn.texts or turn.calls or not results else results


def read_tools(source: Source, listed: Any) -> str:
    """In one spelling: wrapped as OpenAI's chat API does."""
    if not listed or not (listed := source.take(source.unpacked(listed, "tools"))):
        return ""
    functions = []
    for entry in listed if isinstance(listed, list) else [listed]:
        for function in keys_of(entry).get("functiondeclarations") or [_function(entry, "tools")]:
            named = _function(function, "tools").items()
            schemas = ("inputschema", "parametersjsonschema")
            own = {"parameters" if plain_key(key) in schemas else key: value for key, value in named}
            functions.append({key: value for key, value in own.items() if key not in ("type", "cache_control")})
    return source.as_json([{"type": "function", "function": function} for function in functions], '"tools"')


def _item_role(keys: Keys) -> str:
    return "" if "role" in keys else ITEM_ROLES.get(str(keys.get("type")), "")


def _turns_of(source: Source, keys: Keys, name: str, default: str | None) -> list[Turn]:
    match _item_role(keys) and keys["type"]:
        case "function_call":
            return [Turn("assistant", calls=_calls(source, dict(keys)))]
        case "function_call_output":
            return read_content(source, keys.get("output", ""), "tool", name)
        case "reasoning":
            *_, own = read_content(source, first_of(keys, "content", "summary") or [], "assistant", name)
            return [Turn("assistant", thoughts=own.texts)]
    if not isinstance(role := first_of(keys, "role", "from") or default or keys.get("type"), str):
        raise ValueError(f'{name} has no "role"; give each turn a "role" and a "content"')
    if (role := role.strip().lower()) not in ROLES:
        raise ValueError(f"{name} has the role {role!r}; use system, user, assistant or tool")
    content, calls = first_of(keys, *CONTENT), first_of(keys, "toolcalls", "functioncall")
    if role == "function_call":
        content, calls = None, content
    if content is None and ROLES[role] == "assistant":
        content = ""
    if ROLES[role] == "tool" and isinstance(content, list) and not are_parts(content) and "parts" not in keys:
        content = source.as_json(content, name)
    turns = read_content(source, content, ROLES[role], f'the "content" of {name}')
    turns[-1].calls += _calls(source, calls)
    turns[-1].unweighted = is_unweighted(keys)
    if isinstance(thought := first_of(keys, *REASONING), str) and thought.strip():
        turns[-1].thoughts = [source.text(thought, f"the reasoning of {name}")]
    return turns


def _calls(source: Source, listed: Any) -> list[Any]:
    """With their arguments as objects, and without ids."""
    if not listed or not (listed := source.take(source.unpacked(listed, "tool_calls"))):
        return []
    calls = []
    for entry in listed if isinstance(listed, list) else [listed]:
        keys = keys_of(_function(entry, "tool_calls"))
        arguments = source.take(first_of(keys, "arguments", "input", "args", "parameters") or {})
        function = {"name": keys["name"], "arguments": source.unpacked(arguments, "arguments")}
        calls.append({"type": "function", "function": function})
    return calls


def _function(entry: Any, name: str) -> dict[str, Any]:
    function = entry.get("function", entry) if isinstance(entry, dict) else None
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise ValueError(f'each of "{name}" must be a function with a "name"')
    return function
