"""Run one chat template through transformers' renderer, and find out by trial what it makes of tools."""

import datetime
import hashlib
import json
import re
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from vocabx.corpus.conversation import PREFILL, Message

FIRST_DAY = datetime.datetime(2025, 1, 1)
DAYS = 1000
# The renderer lets only plain data reach a template, so its clock is replaced by a macro and a table of directives.
PINNED_CLOCK = (
    "{% macro strftime_now(format) %}{% set date = namespace(text=format) %}"
    "{% for directive, value in pinned_date.items() %}{% set date.text = date.text.replace(directive, value) %}"
    "{% endfor %}{{ date.text }}{% endmacro %}\n"
)
DATE_DIRECTIVE = re.compile(r"%-?[aAbBcCdDeFfGHIjmMpRSTuUVwWxXyYzZ]")
# A logged request may not set these, least of all the template itself.
RESERVED = {"chat_template", "conversations", "messages", "tools", "return_assistant_tokens_mask", "strftime_now"}
CALL_ID_LENGTH = 9  # Mistral's templates take no other

TRIAL_CALL = json.dumps([{"type": "function", "function": {"name": "trial", "arguments": {"key": "trial_value"}}}])
TRIAL_SCHEMA = {"type": "object", "properties": {"key": {"type": "string", "description": "?"}}, "required": ["key"]}
TRIAL_TOOLS = json.dumps(
    [{"type": "function", "function": {"name": "trial", "description": "trial_purpose", "parameters": TRIAL_SCHEMA}}]
)


class CallStyle(NamedTuple):
    """How a message with calls must be spelled for a template to write them."""

    arguments_as_text: bool = False
    content_as_null: bool = False


CALL_STYLES = (CallStyle(), CallStyle(True, False), CallStyle(False, True), CallStyle(True, True))


@dataclass(frozen=True)
class ChatTemplate:
    text: str
    variables: Mapping[str, str]  # bos_token, eos_token and the like
    may_need_reasoning: bool = True  # false only in the trial that finds out

    def render(self, messages: Sequence[Message], *, generate: bool) -> str:
        """A template is a program, and may raise anything."""
        has_calls = any(message.calls for message in messages)
        style = (self.call_style if has_calls else None) or CallStyle()
        return self._rendered(messages, style, generate=generate)

    @cached_property
    def call_style(self) -> CallStyle | None:
        """None if it writes no calls."""
        if "tool_calls" not in self.text:
            return None
        chat = [Message("user", "?", tools=TRIAL_TOOLS), Message("assistant", "", TRIAL_CALL)]
        return next((style for style in CALL_STYLES if "trial_value" in self._tried(chat, style)), None)

    @cached_property
    def needs_reasoning(self) -> bool:
        """Some refuse an assistant's turn that has no such key, and take an empty one."""
        trusting = replace(self, may_need_reasoning=False)
        asked = Message("user", "?")
        if "reasoning" not in self.text or trusting._tried([asked, Message("assistant", "?")]):
            return False
        return bool(trusting._tried([asked, Message("assistant", "?", reasoning="?")]))

    @cached_property
    def writes_tools(self) -> bool:
        return "trial_purpose" in self._tried([Message("user", "?", tools=TRIAL_TOOLS)])

    @cached_property
    def writes_results(self) -> bool:
        chat = [Message("user", "?"), Message("assistant", "?"), Message("tool", "trial_result")]
        return "trial_result" in self._tried(chat)

    @cached_property
    def reads_call_ids(self) -> bool:
        """Some write the ids, and some only look up by them which call a result is for."""
        first_id = "a" * CALL_ID_LENGTH
        second_id = "b" * CALL_ID_LENGTH
        if self._tried_call(TRIAL_CALL, [first_id], 0) != self._tried_call(TRIAL_CALL, [second_id], 0):
            return True
        calls = json.dumps([*json.loads(TRIAL_CALL), {"type": "function", "function": {"name": "b", "arguments": {}}}])
        return self._tried_call(calls, [first_id, second_id], 0) != self._tried_call(calls, [first_id, second_id], 1)

    @cached_property
    def takes_any_call_id(self) -> bool:
        return bool(self._tried_call(TRIAL_CALL, ["call_" + "a" * 24], 0))

    @cached_property
    def reads_names(self) -> bool:
        def rendered(name: str) -> list[str]:
            asked = Message("user", "?", tools=TRIAL_TOOLS)
            result = Message("tool", "?", name=name)
            chats = [asked._replace(name=name)], [asked, Message("assistant", "", TRIAL_CALL), result]
            return [self._tried(chat, self.call_style) for chat in chats]

        return rendered("") != rendered("trial_name")

    def _tried_call(self, calls: str, ids: list[str], answered: int) -> str:
        asked = Message("user", "?", tools=TRIAL_TOOLS)
        result = Message("tool", "?", call_ids=json.dumps([ids[answered]]))
        return self._tried([asked, Message("assistant", "", calls, call_ids=json.dumps(ids)), result], self.call_style)

    def _tried(self, messages: Sequence[Message], style: CallStyle | None = None) -> str:
        """Empty if the template rejects them."""
        try:
            return self._rendered(messages, style or CallStyle(), generate=messages[-1].role != "assistant")
        except Exception:
            return ""

    def _rendered(self, messages: Sequence[Message], style: CallStyle, *, generate: bool) -> str:
        from transformers.utils.chat_template_utils import render_jinja_template  # slow to import

        first = messages[0]
        is_prefilled = messages[-1].role == PREFILL
        options = {key: value for key, value in json.loads(first.options or "{}").items() if key not in RESERVED}
        options |= self.variables
        options |= {"add_generation_prompt": generate and not is_prefilled, "continue_final_message": is_prefilled}
        template = self.text
        if "strftime_now" in template:
            template = PINNED_CLOCK + template
            day = day_of(messages[-1] if generate else messages[-2])
            options["pinned_date"] = {directive: day.strftime(directive) for directive in self._date_directives}
        tools = json.loads(first.tools or "null")
        turns = _spelled(messages, style)
        for turn in turns:
            if turn["role"] == "assistant" and self.may_need_reasoning and self.needs_reasoning:
                turn.setdefault("reasoning_content", "")
        [text], _ = render_jinja_template([turns], tools=tools, chat_template=template, **options)
        return str(text)

    @cached_property
    def _date_directives(self) -> list[str]:
        return sorted(set(DATE_DIRECTIVE.findall(self.text)))


def day_of(request: Message) -> datetime.datetime:
    """The date in a prompt. One that follows from the request is the same on a rerun, and never becomes a token."""
    return FIRST_DAY + datetime.timedelta(days=zlib.crc32(str(request.content).encode()) % DAYS)


def short_call_id(call_id: str) -> str:
    """Its end, as vLLM takes for Mistral's models. If that is too short, or has marks in it, a hash."""
    end = call_id[-CALL_ID_LENGTH:]
    if len(end) == CALL_ID_LENGTH and end.isalnum():
        return end
    return hashlib.blake2b(call_id.encode()).hexdigest()[:CALL_ID_LENGTH]


def _spelled(messages: Sequence[Message], style: CallStyle) -> list[dict[str, Any]]:
    """As OpenAI's chat API has them. A call without an id gets one, and results without take the calls in order."""
    spelled = []
    unanswered: list[str] = []
    for position, message in enumerate(messages):
        turn: dict[str, Any] = {"role": "assistant" if message.role == PREFILL else message.role}
        turn["content"] = message.content
        if message.reasoning:
            turn["reasoning_content"] = message.reasoning
        if message.name:
            turn["name"] = message.name
        if message.calls:
            turn["tool_calls"] = _calls(message, style, seed=f"{position} {messages[position - 1].content}")
            unanswered = [call["id"] for call in turn["tool_calls"]]
            if style.content_as_null:
                turn["content"] = message.content or None
        if message.role == "tool":
            [logged_id] = json.loads(message.call_ids or '[""]')
            turn["tool_call_id"] = logged_id or (unanswered[0] if unanswered else short_call_id(str(position)))
            unanswered = [call_id for call_id in unanswered if call_id != turn["tool_call_id"]]
        spelled.append(turn)
    return spelled


def _calls(message: Message, style: CallStyle, seed: str) -> list[dict[str, Any]]:
    calls = json.loads(message.calls)
    logged_ids = json.loads(message.call_ids) if message.call_ids else [""] * len(calls)
    for number, (call, logged_id) in enumerate(zip(calls, logged_ids, strict=True)):
        call["id"] = logged_id or short_call_id(f"{seed} {number}.")
        if style.arguments_as_text:
            call["function"]["arguments"] = json.dumps(call["function"]["arguments"], ensure_ascii=False)
    return list(calls)
