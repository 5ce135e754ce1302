"""From a record's turns to what the model wrote for the last one: its reasoning, its content and its tool calls.

Each is spelled as the chat template does. A template that knows no tools gets them as text, in Hermes' tags.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from vocabx.corpus.chat import PROBE, ChatFormat
from vocabx.corpus.conversation import PREFILL, RAW, Conversation, Message

OPENER, CLOSER = "<think>", "</think>"
NO_THOUGHT = re.compile(rf"\A{OPENER}\s*{CLOSER}\n*")
OPENED = re.compile(rf"\A\s*{OPENER}\n?")


@dataclass
class Speller:
    chat: ChatFormat | None
    _frames: dict[tuple[str, bool], tuple[bool, str]] = field(default_factory=dict)

    def conversation(self, turns: Sequence[Message]) -> Conversation:
        knows_tools = self.chat and len(turns) > 1 and "tool_calls" in self.chat.template_for(turns)
        if not knows_tools and any(turn.calls or turn.tools for turn in turns):
            turns = _in_tags(turns)
        *context, last = turns
        if not self.chat or not context or context[-1].role in (PREFILL, RAW):
            return Conversation(tuple(context), _with_thought(last, last.content, opened=False))
        return Conversation(tuple(context), self._written(self.chat, context, last))

    def _written(self, chat: ChatFormat, context: Sequence[Message], answer: Message) -> str:
        opened, lead = self._frame(chat, context[0])
        if not answer.calls and not answer.reasoning:
            if opened and CLOSER in answer.content:
                return OPENED.sub("", answer.content)
            return lead + answer.content.removeprefix(lead)
        if opened and not answer.reasoning and CLOSER in answer.content:
            thought, _, content = OPENED.sub("", answer.content).partition(CLOSER)
            answer = answer._replace(reasoning=thought.strip("\n"), content=content.lstrip("\n"))
        prompt = chat.render(context, generate=True)
        before, _, after = chat.render([*context, Message("assistant", PROBE)], generate=False).rpartition(PROBE)
        whole = chat.render([*context, answer], generate=False).removesuffix(after)
        if whole.startswith(prompt) and answer.reasoning.strip() in (rest := whole[len(prompt) :]):
            rest = rest if answer.reasoning else NO_THOUGHT.sub("", rest)
            return rest.removeprefix(" ") if chat.adds_space else rest
        # The template drops the reasoning, or writes a finished chat otherwise than one under way.
        bare = chat.render([*context, answer._replace(reasoning="")], generate=False)[len(before) :].removesuffix(after)
        return _with_thought(answer, bare, opened=opened) if answer.reasoning else lead + bare

    def _frame(self, chat: ChatFormat, first: Message) -> tuple[bool, str]:
        """Whether the prompt opens a think block, and what the template writes between the prompt and the content."""
        if (key := (first.options, bool(first.tools))) not in self._frames:
            asked = Message("user", PROBE, tools=first.tools, options=first.options)
            prompt = chat.render([asked], generate=True).partition(PROBE)[2]
            between = "".join(chat.render([asked, Message("assistant", PROBE)], generate=False).split(PROBE)[1:2])
            opened = prompt.rstrip().endswith(OPENER)
            lead = between[len(prompt) :] if between.startswith(prompt) else ""
            if opened and CLOSER not in lead:
                lead = f"\n{CLOSER}\n\n"
            # A model that was free to think, and whose answer shows no block, wrote none.
            self._frames[key] = opened, NO_THOUGHT.sub("", lead.removeprefix(" ") if chat.adds_space else lead)
        return self._frames[key]


def _with_thought(answer: Message, text: str, *, opened: bool) -> str:
    if not answer.reasoning:
        return text
    opener, thought = "" if opened else f"{OPENER}\n", answer.reasoning.strip("\n")
    return f"{opener}{thought}\n{CLOSER}\n\n" + text.lstrip("\n")


def _in_tags(turns: Sequence[Message]) -> list[Message]:
    plain, first = list[Message](), turns[0]
    if first.tools:
        offered = (json.dumps(tool, ensure_ascii=False) for tool in json.loads(first.tools))
        opening = [first.content] if first.role == "system" else []
        plain.append(Message("system", "\n\n".join([*opening, _tagged("tools", "\n".join(offered))])))
        turns = turns[len(opening) :]
    for turn in turns:
        calls = (json.dumps(call["function"], ensure_ascii=False) for call in json.loads(turn.calls or "[]"))
        if turn.role != "tool":
            content = "\n".join(filter(None, [turn.content, *(_tagged("tool_call", call) for call in calls)]))
            plain.append(Message(turn.role, content, reasoning=turn.reasoning))
        else:  # some templates insist that user and assistant take turns
            earlier = [plain.pop().content] if plain and plain[-1].role == "user" else []
            plain.append(Message("user", "\n".join([*earlier, _tagged("tool_response", turn.content)])))
    return [plain[0]._replace(options=first.options), *plain[1:]]


def _tagged(tag: str, text: str) -> str:
    return f"<{tag}>\n{text}\n</{tag}>"
