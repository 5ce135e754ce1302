"""Bring every vendor's tool definitions and tool calls into the spelling of OpenAI's chat API."""

from typing import Any, NamedTuple

from vocabx.corpus.readers.source import Keys, Source, first_of, keys_of, plain_key

WRAPPERS = ("function", "toolspec", "toolcall", "tool", "jsonschema", "custom")  # around a definition or a call
SCHEMAS = ("parameters", "inputschema", "parametersjsonschema")
ARGUMENTS = ("arguments", "input", "args", "parameters")
CALL_IDS = ("callid", "toolcallid", "tooluseid", "id")  # a Responses item's `id` is not its call's


class ToolCall(NamedTuple):
    name: str
    arguments: Any
    call_id: str

    @property
    def spelled(self) -> dict[str, Any]:
        """Without the id, which differs from one retry to the next."""
        return {"type": "function", "function": {"name": self.name, "arguments": self.arguments}}


def is_definition(value: Any) -> bool:
    """Strictly: a tool's result may have a name too."""
    keys = keys_of(value)
    function = keys_of(first_of(keys, "function", "toolspec"))
    if "name" in function:
        return "arguments" not in function
    has_schema = any(isinstance(keys.get(key), dict) for key in SCHEMAS)
    is_described = "description" in keys or keys.get("type") == "function"
    return "functiondeclarations" in keys or ("name" in keys and has_schema and is_described)


def call_id_of(keys: Keys) -> str:
    return str(first_of(keys, *CALL_IDS) or "")


def read_definitions(source: Source, listed: Any) -> str:
    """As JSON text, which is empty if there are none."""
    definitions = []
    for entry in _entries(source, listed, "tools"):
        declared = keys_of(entry).get("functiondeclarations")  # Gemini groups them
        functions = declared if isinstance(declared, list) else [entry]
        definitions += [_definition(source, function) for function in functions]
    return source.as_json(definitions, '"tools"') if definitions else ""


def read_calls(source: Source, listed: Any) -> list[ToolCall]:
    calls = []
    for entry in _entries(source, listed, "tool_calls"):
        layers = [keys_of(layer) for layer in _layers(source, entry, "tool_calls")]
        function = layers[-1]
        arguments = source.take(first_of(function, *ARGUMENTS) or {})
        call_id = next(filter(None, map(call_id_of, layers)), "")
        calls.append(ToolCall(first_of(function, "name", "toolname"), source.unpacked(arguments, "arguments"), call_id))
    return calls


def _entries(source: Source, listed: Any, name: str) -> list[Any]:
    entries = source.take(source.unpacked(listed, name)) if listed else None
    if not entries:
        return []
    return [source.perhaps_unpacked(entry) for entry in (entries if isinstance(entries, list) else [entries])]


def _definition(source: Source, entry: Any) -> dict[str, Any]:
    function = {}
    for key, value in _layers(source, entry, "tools")[-1].items():
        if plain_key(key) in SCHEMAS:
            schema = source.perhaps_unpacked(value)
            function["parameters"] = (
                keys_of(schema)["json"] if list(keys_of(schema)) == ["json"] else schema
            )  # Bedrock's
        elif key not in ("type", "cache_control"):
            function[key] = value
    return {"type": "function", "function": function}


def _layers(source: Source, entry: Any, name: str) -> list[dict[str, Any]]:
    """The entry and the wrappers within it, down to the object that names the function."""
    layers = [entry]
    while True:
        inner = source.perhaps_unpacked(first_of(keys_of(layers[-1]), *WRAPPERS))
        if not isinstance(inner, dict):
            break
        layers.append(inner)
    if not isinstance(first_of(keys_of(layers[-1]), "name", "toolname"), str):
        raise ValueError(f'each of "{name}" must be a function with a "name"')
    return layers
