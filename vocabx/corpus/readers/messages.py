"""The one reader of a message, under whichever envelope it came and whoever spelled it."""

from typing import Any, NamedTuple

from vocabx.corpus.readers import exclusions
from vocabx.corpus.readers.parts import Turn, are_parts, may_be_parts, read_parts, read_result
from vocabx.corpus.readers.source import Keys, Source, first_of, keys_of
from vocabx.corpus.readers.tools import is_definition, read_calls

ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "model", "ai", "chatbot", "bot", "function_call"), "assistant"),
    **dict.fromkeys(("tool", "function", "observation", "ipython"), "tool"),
}
CONTENT = ("content", "value", "parts", "text", "refusal", "contents", "blocks", "message")
CALLS = ("toolcalls", "functioncall")
REASONING = ("reasoningcontent", "reasoning", "thinking")
# The items of OpenAI's Responses API that have no role.
ITEM_ROLES = {"reasoning": "assistant", "function_call": "assistant", "function_call_output": "tool"}


class Chat(NamedTuple):
    turns: list[Turn]
    definitions: list[Any]  # of tools, which Langfuse lists among LangChain's messages


def is_message(value: Any) -> bool:
    """Strictly: a structured answer may have a role or a type too."""
    return isinstance(value, dict) and _has_message_keys(_message_keys(value))


def are_messages(value: Any) -> bool:
    if not isinstance(value, list):
        return False
    messages = _unbatched(value)
    if messages and all(map(_is_pair, messages)):
        return any(role in ("system", "human") for role, _ in messages)
    return any(map(is_message, messages))


def read_chat(source: Source, messages: Any, default_role: str | None = None) -> Chat:
    listed = source.unpacked(messages, "messages")
    if not isinstance(listed, list) or not listed:
        raise ValueError('the messages must be a list of turns, each with a "role" and a "content"')
    chat = Chat([], [])
    follows_item = False
    for number, message in enumerate(_unbatched(listed), start=1):
        keys = _message_keys(source.perhaps_unpacked(message))
        if _is_pair(message):
            source.take(message)
        if keys.get("role") == "tool" and "toolcallid" not in keys and is_definition(keys.get("content")):
            chat.definitions.append(source.take(keys["content"]))
            continue
        *results, turn = _read_message(source, keys, f"message {number}", default_role)
        is_item = ITEM_ROLES.get(_item_type(keys)) == "assistant"
        # One answer comes as several items: its reasoning, its message and each call.
        if chat.turns and turn.role == chat.turns[-1].role == "assistant" and (is_item or follows_item):
            chat.turns[-1].texts += turn.texts
            chat.turns[-1].thoughts += turn.thoughts
            chat.turns[-1].calls += turn.calls
        else:
            chat.turns.extend([*results, turn])
        follows_item = is_item
    if not chat.turns:
        raise ValueError("the messages hold only the definitions of tools")
    return chat


def read_content(source: Source, content: Any, role: str, name: str) -> list[Turn]:
    """Text, parts, or data that the model read or wrote as JSON."""
    if may_be_parts(content):
        return read_parts(source, content, role, name)
    if are_parts([content]) and "type" in content:
        return read_parts(source, [content], role, name)
    nests_messages = isinstance(content, dict | list) and any(is_message(node) for _, node in source.walk(content))
    if nests_messages and not source.is_verbatim(role):
        side = "answer" if role == "assistant" else "prompt"
        raise ValueError(
            f"{name} holds messages itself; point corpus.messages_column at the chat or, if the model's text really "
            f"is such JSON, set corpus.verbatim to {side}"
        )
    return [Turn(role, [source.cell(content, name)])]


def _has_message_keys(keys: Keys) -> bool:
    if _item_type(keys):
        return not keys.keys().isdisjoint(("callid", "arguments", "summary"))
    role = _named_role(keys)
    if role is None and (keys.get("type") in ("human", "ai") or "additionalkwargs" in keys):
        role = keys.get("type")
    return str(role).strip().lower() in ROLES and any(key in keys for key in (*CONTENT, *CALLS))


def _unbatched(messages: list[Any]) -> list[Any]:
    """LangChain logs a batch of one chat."""
    is_batch = len(messages) == 1 and isinstance(messages[0], list) and messages[0] and not _is_pair(messages[0])
    return messages[0] if is_batch else messages


def _is_pair(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 2 and isinstance(value[0], str) and value[0] in ROLES


def _message_keys(value: Any) -> Keys:
    """Without the wrappers that frameworks put around a message."""
    if _is_pair(value):
        return {"role": value[0], "content": value[1]}
    keys = keys_of(value)
    if "lc" in keys and isinstance(keys.get("id"), list) and keys["id"]:  # LangChain's `dumpd` names the class
        role = str(keys["id"][-1]).removesuffix("Chunk").removesuffix("Message").lower()
        kwargs = keys_of(keys.get("kwargs"))
        return _message_keys(dict(kwargs)) if "message" in kwargs else {"role": role, **kwargs}
    if keys.keys() == {"type", "data"} and "content" in keys_of(keys["data"]):  # and its `messages_to_dict`
        return {"role": keys["type"], **keys_of(keys["data"])}
    for wrapper in "message", "content":
        inner = _message_keys(keys[wrapper]) if isinstance(keys.get(wrapper), dict) else {}
        outer_role = ROLES.get(str(keys.get("role")))
        if inner and _has_message_keys(inner) and outer_role in (None, ROLES.get(str(inner.get("role")))):
            return {**{key: member for key, member in keys.items() if key != wrapper}, **inner}
    return keys


def _named_role(keys: Keys) -> Any:
    return first_of(keys, "role", "from", "speaker") or keys_of(keys.get("author")).get("role")


def _item_type(keys: Keys) -> str:
    kind = str(keys.get("type"))
    return kind if kind in ITEM_ROLES and "role" not in keys else ""


def _read_message(source: Source, keys: Keys, name: str, default_role: str | None) -> list[Turn]:
    if _item_type(keys):
        return [_read_item(source, keys, name)]
    role = _role_of(keys, name, default_role)
    extras = {**keys_of(keys.get("additionalkwargs")), **keys}  # LangChain's place for a vendor's own keys
    calls = first_of(keys, *CALLS) or first_of(keys_of(keys.get("additionalkwargs")), *CALLS)
    content = first_of(keys, *CONTENT)
    if role == "function_call":  # ShareGPT
        calls = content
        content = ""
    if content is None and ROLES[role] == "assistant":
        content = ""
    content_name = f'the "content" of {name}'
    if isinstance(content, list) and content == keys.get("parts"):
        turns = read_parts(source, content, ROLES[role], content_name)
    elif ROLES[role] == "tool" and not are_parts(content):
        turns = [Turn("tool", [source.cell(content, content_name)])]
    else:
        turns = read_content(source, content, ROLES[role], content_name)
    turn = turns[-1]
    turn.calls = read_calls(source, calls) or turn.calls  # LangChain has them among the parts as well
    turn.name = turn.name or str(keys.get("name") or "")
    if turn.role == "tool":
        turn.answered_call = turn.answered_call or str(first_of(extras, "toolcallid", "callid") or "")
    turn.fault = exclusions.by_message(keys)
    thought = first_of(extras, *REASONING)
    if isinstance(thought, str) and thought.strip():
        turn.thoughts = [source.text(thought, f"the reasoning of {name}")]
    return turns


def _read_item(source: Source, keys: Keys, name: str) -> Turn:
    if keys["type"] == "function_call":
        source.take(keys.get("arguments"))
        return Turn("assistant", calls=read_calls(source, dict(keys)))
    if keys["type"] == "function_call_output":
        return read_result(source, keys, name)
    reasoning = read_content(source, first_of(keys, "content", "summary") or [], "assistant", name)[-1]
    return Turn("assistant", thoughts=reasoning.texts)


def _role_of(keys: Keys, name: str, default_role: str | None) -> str:
    kind = keys.get("type")
    if isinstance(kind, str) and kind.endswith(("_call", "_call_output", "_reference")) and "role" not in keys:
        raise ValueError(f"{name} is a {kind}, which only the vendor's server can replay; leave such records out")
    role = _named_role(keys) or (kind if str(kind) in ROLES else default_role or kind)
    if not isinstance(role, str):
        raise ValueError(f'{name} has no "role"; give each turn a "role" and a "content"')
    role = role.strip().lower()
    if role not in ROLES and "toolcallid" in keys:  # some tracers put the tool's name there
        return "tool"
    if role not in ROLES:
        raise ValueError(f"{name} has the role {role!r}; use system, user, assistant or tool")
    return role
