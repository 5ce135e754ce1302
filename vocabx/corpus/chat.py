"""Render a conversation as the server does, and so as the model reads and writes it.

The prompt is the earlier turns under the chat template, ready for generation. The answer is what the model writes
after that, and the end token. Control tokens are those that the template wrote: one quoted in a message is text.
"""

import datetime
import json
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from vocabx.common.errors import VocabxError
from vocabx.corpus.conversation import PREFILL, RAW, Message

Span = tuple[int, int]
PROBE = "\U000f0000"
ASKED, SOME_CALL = Message("user", "?"), '[{"type": "function", "function": {"name": "f", "arguments": {}}}]'
SOME_DAY = datetime.datetime(2025, 1, 1)
# For a model that has none. An opening request runs straight on into its answer, as in a plain completion.
NO_TEMPLATE = (
    "{{ start_tokens }}{% for m in messages %}{{ m.content }}"
    "{% if not (loop.first and m.role == 'user') %}{{ eos_token }}{% endif %}{% endfor %}"
)
# A logged request may not set these, least of all the template itself.
RESERVED = {"chat_template", "conversations", "messages", "tools", "return_assistant_tokens_mask", "strftime_now"}


class Piece(NamedTuple):
    start: int
    text: str
    control: bool


class Prompt(NamedTuple):
    text: str
    pieces: list[Piece]
    contents: list[Span]  # where the messages after the opening system message stand

    @property
    def system_end(self) -> int:
        """Up to here the prompt is the same for every request of a task, and has the system price."""
        return self.contents[0][0] if self.contents else len(self.text)


@dataclass(frozen=True)
class ChatFormat:
    model: str
    template: str | None
    named_tokens: Mapping[str, str]  # bos_token, eos_token and the like, which templates refer to
    controls: Sequence[str]
    tool_template: str | None = None  # which transformers picks for a request that offers tools
    start_tokens: str = ""  # what the tokenizer puts before a plain completion's prompt
    adds_space: bool = False  # the tokenizer puts one before any text
    strips: Mapping[str, tuple[bool, bool]] = field(default_factory=dict)  # controls that take the blanks on a side

    @cached_property
    def _control(self) -> re.Pattern[str]:
        return re.compile(f"({'|'.join(map(re.escape, sorted(self.controls, key=len, reverse=True))) or '(?!)'})")

    @cached_property
    def end_token(self) -> str:
        """The control token that closes an answer."""
        after = self.render([ASKED, Message("assistant", PROBE)], generate=False).partition(PROBE)[2]
        if found := self._control.search(after):
            return found[0]
        if "eos_token" not in self.named_tokens:
            raise VocabxError(f"{self.model} names no end token; set eos_token in its tokenizer_config.json")
        return self.named_tokens["eos_token"]

    @cached_property
    def closing(self) -> str:
        """What the template writes between the last message and the answer."""
        return self.render([Message("user", PROBE)], generate=True).partition(PROBE)[2]

    @cached_property
    def written_controls(self) -> list[str]:
        """Those that the template writes inside an answer, as some do before a tool call. There they are not text."""
        found = set[str]()
        for answer in Message("assistant", PROBE, reasoning="?"), Message("assistant", "", SOME_CALL):
            try:
                prompt, whole = self.render([ASKED], generate=True), self.render([ASKED, answer], generate=False)
            except VocabxError:
                continue
            found.update(self._control.findall(whole[len(prompt) :].partition(self.end_token)[0]))
        return sorted(found)

    @cached_property
    def part_separator(self) -> str:
        """Between a message's text parts: what a template that takes parts writes, or else the engines' line break."""
        parts: Any = [{"type": "text", "text": PROBE}] * 2
        try:
            between = self.render([Message("user", parts)], generate=True).split(PROBE)[1:-1]
        except VocabxError:
            return "\n"
        return between[0] if between and not between[0].strip() else "\n"

    def quotes_a_control(self, text: str) -> bool:
        return bool(self._control.search(text))

    def template_for(self, messages: Sequence[Message]) -> str:
        return (messages[0].tools and self.tool_template) or self.template or NO_TEMPLATE

    def prompt(self, context: Sequence[Message]) -> Prompt:
        if not context:
            return Prompt("", [], [])
        joined = "".join(text for message in context for text in message[1:])
        mark, marked = "", context
        if context[-1].role != RAW and self.quotes_a_control(joined):
            # A character that no message holds breaks up quoted tokens until the template's own are found.
            mark = next(chr(code) for code in range(ord(PROBE), 0x110000) if chr(code) not in joined)
            marked = [Message(*(self._control.sub(lambda m: mark.join(m[0]), own) for own in turn)) for turn in context]
        pieces, length = [], 0
        for number, text in enumerate(self._parted(self.render(marked, generate=True))):
            if text := text.replace(mark, ""):
                pieces.append(Piece(length, text, control=number % 2 == 1))
                length += len(text)
        text = "".join(piece.text for piece in pieces)
        if context[-1].role == RAW:
            return Prompt(text, pieces, [(0, length)])
        spoken = context[1:] if context[0].role == "system" else context
        end = length if context[-1].role == PREFILL else len(text.removesuffix(self.closing))
        return Prompt(text, pieces, sorted(_locate(spoken, pieces, end)))

    def render(self, messages: Sequence[Message], *, generate: bool) -> str:
        from transformers.utils.chat_template_utils import render_jinja_template  # slow to import

        first, last = messages[0], messages[-1]
        if last.role == RAW:
            return self.start_tokens + last.content.removeprefix(self.start_tokens)
        # Some templates print today's date. One that follows the request is reproducible, and never becomes a token.
        request = last if generate else messages[-2]
        day = SOME_DAY + datetime.timedelta(days=zlib.crc32(str(request.content).encode()) % 1000)
        options = {key: value for key, value in json.loads(first.options or "{}").items() if key not in RESERVED}
        options |= {**self.named_tokens, "start_tokens": self.start_tokens}
        options |= {"add_generation_prompt": generate and last.role != PREFILL}
        options |= {"continue_final_message": last.role == PREFILL, "tools": json.loads(first.tools or "null")}
        template = self.template_for(messages)
        try:
            turns = [_template_form(message, template) for message in messages]
            return str(
                render_jinja_template([turns], chat_template=template, strftime_now=day.strftime, **options)[0][0]
            )
        except Exception as error:  # a template is a program
            raise VocabxError(
                f"the chat template of {self.model} rejects the record with the turns "
                f"{', '.join(turn.role for turn in messages)} that ends {last.content[-60:]!r}: "
                f"{str(error).partition(chr(10))[0]}; mend or remove that record"
            ) from None

    def _parted(self, rendered: str) -> list[str]:
        """Text and controls by turns, less the blanks that controls take."""
        parts = self._control.split(rendered)
        for number in range(1, len(parts) if self.strips else 0, 2):
            left, right = self.strips.get(parts[number], (False, False))
            parts[number - 1] = parts[number - 1].rstrip() if left else parts[number - 1]
            parts[number + 1] = parts[number + 1].lstrip() if right else parts[number + 1]
        return parts


def _template_form(message: Message, template: str) -> dict[str, Any]:
    form: dict[str, Any] = {"role": "assistant" if message.role == PREFILL else message.role}
    form |= {"content": message.content} | ({"reasoning_content": message.reasoning} if message.reasoning else {})
    if message.calls:
        form["tool_calls"] = json.loads(message.calls)
        # DeepSeek's template looks for calls only in a message without content, and wants the arguments as text.
        if "+ tool['function']['arguments'] +" in template:
            form["content"] = message.content or None
            for call in form["tool_calls"]:
                call["function"]["arguments"] = json.dumps(call["function"]["arguments"], ensure_ascii=False)
    return form


def _locate(messages: Sequence[Message], pieces: Sequence[Piece], end: int) -> Iterator[Span]:
    """Find each message in the prompt, last first. Templates may trim a message, or drop part of it."""
    text = "".join("\0" * len(piece.text) if piece.control else piece.text for piece in pieces)
    for message in reversed(messages):
        content = message.content.strip()
        if (start := text.rfind(content, 0, end)) >= 0:
            yield start, start + len(content)
            end = start
