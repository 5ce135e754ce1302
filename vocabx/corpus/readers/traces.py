"""Find the call in a record that a tracer or a gateway wrote.

Each function of `TRACES` gives None for a record that is not its own. For one that is, it only points at the two
sides, which `envelopes` then opens as it does any other.
"""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from vocabx.corpus.readers import exclusions
from vocabx.corpus.readers.envelopes import NO_KEYS, is_request
from vocabx.corpus.readers.source import Keys, Source, first_of, keys_of, plain_key

LANGFUSE_OTHERS = {"SPAN", "EVENT", "AGENT", "TOOL", "CHAIN", "RETRIEVER", "EVALUATOR", "EMBEDDING", "GUARDRAIL"}
LITELLM_OTHERS = re.compile(
    r"a?(embedding|image_(generation|edit)|transcription|speech|rerank|moderation)|\w+_mcp_tools?"
)
OTEL_OPERATIONS = ("chat", "text_completion", "generate_content")
OTEL_PREFIXES = ("gen_ai.", "llm.", "attributes.", "openinference.")
ATTRIBUTE_COLUMN = re.compile(r"(attributes\.)?(genai|llm)\.(input|prompt)[\w.]*")
OTEL_FAILURES = ("2", "ERROR", "STATUS_CODE_ERROR")


class Call(NamedTuple):
    form: str
    request: Any = None
    response: Any = None
    keys: Keys = NO_KEYS  # what the record says of the call, under the keys that a plain record would use
    left_out: str | None = None


def call_in(source: Source) -> Call | None:
    return next(filter(None, (trace(source) for trace in TRACES)), None)


def is_trace_header(keys: set[str]) -> bool:
    """Whether a table with these columns holds spans, whose sides have no columns of their own."""
    has_attributes = "spanid" in keys and bool(keys & {"attributes", "spanattributes"})
    return has_attributes or "proxyserverrequest" in keys or any(map(ATTRIBUTE_COLUMN.fullmatch, keys))


def _langfuse(source: Source) -> Call | None:
    keys = source.keys
    kind = str(keys.get("type", ""))
    if "input" not in keys and keys.keys() & {"messages", "prompt", "request", "instruction", "question"}:
        return None
    if "traceid" in keys:
        kind = kind.upper()
    elif {"input", "output", "starttime"}.isdisjoint(map(plain_key, source.record)):
        return None
    if kind in LANGFUSE_OTHERS:
        return Call("Langfuse", left_out=exclusions.NO_CALL)
    if kind != "GENERATION":
        return None
    attributes = source.keys_in(source.keys_in(keys.get("metadata")).get("attributes"))
    temperature = {"temperature": attributes.get("genai.request.temperature")}
    return Call("Langfuse", keys.get("input"), keys.get("output"), keys_of(temperature))


def _langsmith(source: Source) -> Call | None:
    keys = source.keys
    if "runtype" not in keys or "inputs" not in map(plain_key, source.record):
        return None
    left_out = None if keys["runtype"] in ("llm", "chat_model") else exclusions.NO_CALL
    return Call("LangSmith", keys.get("inputs"), keys.get("outputs"), source.keys_in(keys.get("extra")), left_out)


def _litellm(source: Source) -> Call | None:
    """A row of the spend log. The other logs have the messages beside the response, as any chat may."""
    keys = source.keys
    if LITELLM_OTHERS.fullmatch(str(keys.get("calltype"))):
        return Call("LiteLLM", left_out=exclusions.NO_CALL)
    if "proxyserverrequest" not in keys:
        return None
    request = source.perhaps_unpacked(keys["proxyserverrequest"])
    if is_request(source, request):
        return Call("LiteLLM", request, keys.get("response"))
    return None if source.perhaps_unpacked(keys.get("messages")) else Call("LiteLLM")


def _bedrock(source: Source) -> Call | None:
    if source.keys.get("schematype") != "ModelInvocationLog":
        return None
    request = source.keys_in(source.keys.get("input")).get("inputbodyjson")  # a large one is in S3 instead
    response = source.keys_in(source.keys.get("output")).get("outputbodyjson")
    if source.keys_in(response).keys() & {"embedding", "embeddings", "images"}:
        return Call("Bedrock", left_out=exclusions.NO_CALL)
    return Call("Bedrock", request and {"body": request}, response and {"outputBodyJson": response})


def _opentelemetry(source: Source) -> Call | None:
    """A span in the GenAI conventions, old or new, or in those of OpenInference or Vercel's AI SDK."""
    tree = _attribute_tree(source)
    if not tree and "attributes" not in source.keys:
        return None
    is_span = bool(source.keys.keys() & {"spanid", "context.spanid"}) or "spanid" in keys_of(source.keys.get("context"))
    is_bare_span = is_span and "attributes" in source.keys and not source.keys.keys() & {"input", "messages", "prompt"}

    def attribute(*names: str) -> Any:
        return next(filter(None, (_within(tree, name) for name in names)), None)

    messages = attribute("gen_ai.input.messages", "gen_ai.prompt", "llm.input_messages", "ai.prompt.messages")
    operation = attribute("gen_ai.operation.name")
    kind = attribute("openinference.span.kind")
    if not (messages or is_bare_span or kind):
        return None
    source.take(source.record)  # attributes are without number, and none but these reach the model
    is_other = (operation and operation not in OTEL_OPERATIONS) or (kind and kind != "LLM")
    if is_other or not (messages or operation or kind or attribute("gen_ai.request.model")):
        return Call("OpenTelemetry", left_out=exclusions.NO_CALL)

    response = source.perhaps_unpacked(attribute("gen_ai.output.messages", "gen_ai.completion", "llm.output_messages"))
    if isinstance(response, list):
        response = response[:1]  # one for each choice
    elif response is None:
        response = {"content": attribute("ai.response.text") or "", "tool_calls": attribute("ai.response.toolCalls")}
    reasons = source.perhaps_unpacked(attribute("gen_ai.response.finish_reasons", "ai.response.finishReason"))
    status = source.keys_in(source.keys.get("status"))
    has_failed = str(first_of(status, "code", "statuscode")).upper() in OTEL_FAILURES or attribute("error.type")
    keys = {
        "system": attribute("gen_ai.system_instructions"),
        "tools": attribute("gen_ai.tool.definitions", "llm.request.functions", "llm.tools", "ai.prompt.tools"),
        "temperature": _within(tree, "gen_ai.request.temperature"),
        "model_parameters": attribute("llm.invocation_parameters"),
        "finish_reason": reasons[0] if isinstance(reasons, list) and reasons else reasons,
        "status": "failed" if has_failed else None,
        "user_id": attribute("enduser.id", "user.id", "gen_ai.user", "llm.user"),
    }
    return Call("OpenTelemetry", source.perhaps_unpacked(messages), response, keys_of(keys))


def _attribute_tree(source: Source) -> dict[str, Any]:
    attributes = source.perhaps_unpacked(first_of(source.keys, "attributes", "spanattributes"))
    if isinstance(attributes, list):
        attributes = _otlp_value({"kvlistValue": {"values": attributes}})
    if not isinstance(attributes, dict):  # a table may have a column for each
        columns = (key for key in source.record if key.startswith(OTEL_PREFIXES))
        attributes = {key.removeprefix("attributes."): source.record[key] for key in columns}
    tree = _nested(attributes)
    llm = tree.get("llm")
    for side in ("input_messages", "output_messages") if isinstance(llm, dict) else ():
        messages = source.perhaps_unpacked(tree["llm"].get(side))
        if isinstance(messages, list):  # Phoenix exports a list, whose objects still have dotted keys
            tree["llm"] = tree["llm"] | {side: [_nested(message) for message in messages]}
    return tree


def _otlp_value(value: Any) -> Any:
    """OTLP's JSON wraps every value in an object that names its type."""

    def listed(holder: Any) -> list[Any]:
        values = keys_of(holder).get("values")
        return values if isinstance(values, list) else []

    keys = keys_of(value)
    if "kvlistvalue" in keys:
        pairs = map(keys_of, listed(keys["kvlistvalue"]))
        return {str(pair.get("key")): _otlp_value(pair.get("value")) for pair in pairs}
    if "arrayvalue" in keys:
        return [_otlp_value(member) for member in listed(keys["arrayvalue"])]
    return next(iter(keys.values()), None) if isinstance(value, dict) else value


def _nested(flat: Any) -> Any:
    """`{"a.0.b": 1}` becomes `{"a": [{"b": 1}]}`."""
    if not isinstance(flat, dict):
        return flat
    leaves = {}
    branches: dict[str, dict[str, Any]] = {}
    for key, value in flat.items():
        step, dot, rest = key.partition(".")
        if dot:
            branches.setdefault(step, {})[rest] = value
        else:
            leaves[step] = value
    for step, branch in branches.items():
        members = _nested(branch)
        is_list = all(position.isdecimal() for position in members)
        leaves[step] = [members[position] for position in sorted(members, key=int)] if is_list else members
    return leaves


def _within(tree: Any, name: str) -> Any:
    for step in name.split("."):
        tree = tree.get(step) if isinstance(tree, dict) else None
    return tree


TRACES: tuple[Callable[[Source], Call | None], ...] = (_langfuse, _langsmith, _litellm, _bedrock, _opentelemetry)
