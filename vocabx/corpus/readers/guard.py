"""Keep an envelope that was not understood from being taught as text."""

import re
from typing import Any

from vocabx.corpus.readers.messages import are_messages, is_message
from vocabx.corpus.readers.parts import are_parts
from vocabx.corpus.readers.source import Source, first_of, keys_of

# Keys that only an API's body or a framework's message has.
TELLTALES = {
    *("inputbodyjson", "outputbodyjson", "additionalkwargs", "responsemetadata", "llmoutput", "partkind"),
    *("usagemetadata", "systemfingerprint", "anthropicversion", "generationconfig", "inferenceconfig"),
    *("contentblockdelta", "chathistory"),
}
OUTCOME_KEYS = ("finishreason", "stopreason", "donereason", "completionreason")
COUNT_KEYS = {"prompttokens", "completiontokens", "inputtokens", "outputtokens"}
# An envelope that is text and does not parse: an SDK's object as Python prints it, a stream, or JSON cut short.
PRINTED = re.compile(
    r"""\s*(?:
        [\[(]*(?:ChatCompletion\w*|ModelResponse|GenerateContentResponse|LLMResult|ChatResult)\(\s*\w+=
      | [\[(]*(?:Message|Response)\(id=
      | (?:messages=)?[\[(]*(?:Human|AI|System|Chat)Message\((?:content|role)=
      | content=['"].*\ additional_kwargs=\{
      | (?:event:\ \S+\s+)?data:\ \{.{0,400}"(?:choices|candidates|message_start|response\.created)"
      | [\[{][\s\[{\\]*['"].{0,400}?(?:
            \b(?:role|from)\\*['"]\s*:\s*\\*['"](?:system|user|human|assistant)\\*['"]
          | \b(?:Human|AI|System)Message\( | "chat\.completion)
    )""",
    re.VERBOSE | re.DOTALL,
)


def require_no_envelope(source: Source, value: Any, role: str) -> None:
    """`value` is about to become the text of that role's turn."""
    if source.is_verbatim(role):
        return
    inner = source.perhaps_unpacked(value)
    if isinstance(inner, str):
        if not PRINTED.match(inner):
            return
        found = f"begins {inner[:40]!r}"
        remedy = "log it as whole JSON"
    else:
        envelope = next((node for _, node in source.walk(inner) if _is_envelope(node)), None)
        if envelope is None:
            return
        first_object = next((node for _, node in source.walk(inner) if isinstance(node, dict)), {})
        found = f"has the keys ({', '.join(list(first_object)[:10])})"
        remedy = _setting_that_reads(source, inner, role)
    side = "answer" if role == "assistant" else "prompt"
    raise ValueError(
        f"the {side} {found}, and looks like an API's body or a message, not like text. To read what is in it, "
        f"{remedy}; if the model's text really is like that, set corpus.verbatim to {side}"
    )


def path_of_chat(source: Source, value: Any) -> str | None:
    """Where in the record the first list of messages within `value` stands."""
    chat = next((node for _, node in source.walk(value) if are_messages(node)), None)
    return None if chat is None else _path_of(source, chat)


def _is_envelope(node: Any) -> bool:
    if isinstance(node, list):
        return are_messages(node) or (are_parts(node) and any("type" in keys_of(part) for part in node))
    keys = keys_of(node)
    if not keys:
        return False
    if is_message(node) or TELLTALES & keys.keys() or COUNT_KEYS & keys_of(keys.get("usage")).keys():
        return True
    is_call = keys.get("type") == "function" and "id" in keys and "arguments" in keys_of(keys.get("function"))
    has_outcome = any(key in keys for key in OUTCOME_KEYS)
    has_text = first_of(keys, "text", "content", "message", "delta", "outputtext", "completion") is not None
    return is_call or are_parts(keys.get("parts")) or (has_outcome and has_text)


def _setting_that_reads(source: Source, side: Any, role: str) -> str:
    if role != "assistant":
        chat_path = path_of_chat(source, side)
        if chat_path is not None:
            return f"set corpus.messages_column to {chat_path}, and corpus.answer_column to the answer's key"
    column = "corpus.answer_column" if role == "assistant" else "corpus.prompt_column"
    messages = [node for _, node in source.walk(side) if is_message(node)]
    if messages:
        text_key = next((key for key in ("content", "text", "value", "parts") if key in messages[-1]), None)
        path = ".".join(filter(None, [_path_of(source, messages[-1]), text_key]))
        return f"set corpus.prompt_column and corpus.answer_column, with {column} at {path}"
    return f"set corpus.prompt_column and corpus.answer_column, with {column} at the text within it"


def _path_of(source: Source, wanted: Any) -> str | None:
    return next((path for path, node in source.walk(source.record) if node is wanted), None)
