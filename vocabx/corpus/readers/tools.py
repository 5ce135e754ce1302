"""Spell tool calls as the model does: by its chat template or, where that knows no tools, in Hermes' tags."""

import json
from collections.abc import Sequence

from vocabx.corpus.chat import ChatFormat
from vocabx.corpus.conversation import Conversation, Message


def conversation_of(turns: Sequence[Message], chat: ChatFormat | None) -> Conversation:
    *context, last = turns
    if not any(turn.calls or turn.tools for turn in turns):
        return Conversation(tuple(context), last.content)
    if context and chat and "tool_calls" in (chat.template or ""):
        return Conversation(tuple(context), chat.spelled(context, last) if last.calls else last.content)
    *context, last = _in_tags(turns)
    return Conversation(tuple(context), last.content)


def _in_tags(turns: Sequence[Message]) -> list[Message]:
    plain: list[Message] = []
    if turns[0].tools:
        offered = (json.dumps(tool, ensure_ascii=False) for tool in json.loads(turns[0].tools))
        opening = [turns[0].content] if turns[0].role == "system" else []
        plain.append(Message("system", "\n\n".join([*opening, _tagged("tools", "\n".join(offered))])))
        turns = turns[len(opening) :]
    for role, content, calls, _ in turns:
        spelled = [json.dumps(call["function"], ensure_ascii=False) for call in json.loads(calls or "[]")]
        if role != "tool":
            plain.append(Message(role, "\n".join(filter(None, [content, *(_tagged("tool_call", s) for s in spelled)]))))
        else:  # some templates insist that user and assistant take turns
            earlier = [plain.pop().content] if plain and plain[-1].role == "user" else []
            plain.append(Message("user", "\n".join([*earlier, _tagged("tool_response", content)])))
    return plain


def _tagged(tag: str, text: str) -> str:
    return f"<{tag}>\n{text}\n</{tag}>"
