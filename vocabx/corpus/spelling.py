"""From a record's turns to what the model wrote for the last one: its reasoning, its content and its tool calls.

Each is spelled as the chat template does. What a template does not know of tools, it gets as text in Hermes' tags.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from vocabx.corpus.chat import PROBE, ChatFormat
from vocabx.corpus.conversation import PREFILL, RAW, Conversation, Message
from vocabx.corpus.template import ChatTemplate, short_call_id

OPENER = "<think>"
CLOSER = "</think>"
NO_THOUGHT = re.compile(rf"\A{OPENER}\s*{CLOSER}\n*")
OPENED = re.compile(rf"\A\s*{OPENER}\n?")


class Frame(NamedTuple):
    opens_thought: bool  # the prompt ends inside a think block
    lead: str  # what the template writes between the prompt and the answer's content


@dataclass
class Speller:
    chat: ChatFormat | None
    _frames: dict[tuple[str, bool], Frame] = field(default_factory=dict)

    def conversation(self, turns: Sequence[Message]) -> Conversation:
        template = self.chat.template_for(turns) if self.chat and len(turns) > 1 else None
        if any(turn.calls or turn.tools for turn in turns) and not (template and template.call_style):
            turns = _in_tags(turns, template)
        *context, last = (_as_read_by(template, turn) for turn in turns)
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
        written = whole[len(prompt) :]
        if whole.startswith(prompt) and answer.reasoning.strip() in written:
            written = written if answer.reasoning else NO_THOUGHT.sub("", written)
            return written.removeprefix(" ") if chat.adds_space else written
        # The template drops the reasoning, or writes a finished chat otherwise than one under way.
        bare = chat.render([*context, answer._replace(reasoning="")], generate=False)[len(before) :].removesuffix(after)
        return _with_thought(answer, bare, opened=opened) if answer.reasoning else lead + bare

    def _frame(self, chat: ChatFormat, first: Message) -> Frame:
        key = (first.options, bool(first.tools))
        if key not in self._frames:
            asked = Message("user", PROBE, tools=first.tools, options=first.options)
            prompt = chat.render([asked], generate=True).partition(PROBE)[2]
            between = "".join(chat.render([asked, Message("assistant", PROBE)], generate=False).split(PROBE)[1:2])
            opened = prompt.rstrip().endswith(OPENER)
            lead = between[len(prompt) :] if between.startswith(prompt) else ""
            if opened and CLOSER not in lead:
                lead = f"\n{CLOSER}\n\n"
            # A model that was free to think, and whose answer shows no block, wrote none.
            self._frames[key] = Frame(opened, NO_THOUGHT.sub("", lead.removeprefix(" ") if chat.adds_space else lead))
        return self._frames[key]


def _as_read_by(template: ChatTemplate | None, turn: Message) -> Message:
    """Ids and names that the template does not read would only keep the copies of a record from being folded."""
    if turn.name and not (template and template.reads_names):
        turn = turn._replace(name="")
    if not turn.call_ids:
        return turn
    if not (template and template.reads_call_ids):
        return turn._replace(call_ids="")
    if template.takes_any_call_id:
        return turn
    short_ids = [call_id and short_call_id(call_id) for call_id in json.loads(turn.call_ids)]
    return turn._replace(call_ids=json.dumps(short_ids))


def _with_thought(answer: Message, text: str, *, opened: bool) -> str:
    if not answer.reasoning:
        return text
    opener = "" if opened else f"{OPENER}\n"
    thought = answer.reasoning.strip("\n")
    return f"{opener}{thought}\n{CLOSER}\n\n" + text.lstrip("\n")


def _in_tags(turns: Sequence[Message], template: ChatTemplate | None) -> list[Message]:
    """For a template that writes no calls. Some of those still write the tools that are offered, and their results."""
    first = turns[0]
    writes_tools = bool(template and template.writes_tools)
    keeps_results = bool(template and writes_tools and template.writes_results)
    plain = []
    if first.tools and not writes_tools:
        offered = (json.dumps(tool, ensure_ascii=False) for tool in json.loads(first.tools))
        opening = [first.content] if first.role == "system" else []
        plain.append(Message("system", "\n\n".join([*opening, _tagged("tools", "\n".join(offered))])))
        turns = turns[len(opening) :]
    for turn in turns:
        if turn.role != "tool" or keeps_results:
            calls = (json.dumps(call["function"], ensure_ascii=False) for call in json.loads(turn.calls or "[]"))
            content = "\n".join(filter(None, [turn.content, *(_tagged("tool_call", call) for call in calls)]))
            plain.append(Message(turn.role, content, reasoning=turn.reasoning, name=turn.name))
        else:  # some templates insist that user and assistant take turns
            earlier = [plain.pop().content] if plain and plain[-1].role == "user" else []
            plain.append(Message("user", "\n".join([*earlier, _tagged("tool_response", turn.content)])))
    return [plain[0]._replace(tools=first.tools if writes_tools else "", options=first.options), *plain[1:]]


def _tagged(tag: str, text: str) -> str:
    return f"<{tag}>\n{text}\n</{tag}>"
