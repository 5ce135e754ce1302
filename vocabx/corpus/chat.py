"""Render a conversation as the server does, and so as the model reads and writes it.

The prompt is the earlier turns under the chat template, ready for generation. The answer is what the model writes
after that, and the end token. Control tokens are those that the template wrote: one quoted in a message is text.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from vocabx.common.errors import VocabxError
from vocabx.corpus.conversation import PREFILL, RAW, Message
from vocabx.corpus.template import TRIAL_CALL, TRIAL_TOOLS, ChatTemplate

Span = tuple[int, int]
PROBE = "\U000f0000"
ASKED = Message("user", "?")
# For a model that has none. An opening request runs straight on into its answer, as in a plain completion.
NO_TEMPLATE = (
    "{{ start_tokens }}{% for m in messages %}{{ m.content }}"
    "{% if not (loop.first and m.role == 'user') %}{{ eos_token }}{% endif %}{% endfor %}"
)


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
    def _templates(self) -> dict[str, ChatTemplate]:
        variables = {**self.named_tokens, "start_tokens": self.start_tokens}
        return {
            text: ChatTemplate(text, variables) for text in (self.template, self.tool_template, NO_TEMPLATE) if text
        }

    @cached_property
    def end_token(self) -> str:
        """The control token that closes an answer."""
        after = self._after_probe([ASKED, Message("assistant", PROBE)], generate=False)
        found = self._control.search(after)
        if found:
            return found[0]
        if "eos_token" not in self.named_tokens:
            raise VocabxError(f"{self.model} names no end token; set eos_token in its tokenizer_config.json")
        return self.named_tokens["eos_token"]

    @cached_property
    def closing(self) -> str:
        """What the template writes between the last message and the answer."""
        return self._after_probe([Message("user", PROBE)], generate=True)

    @cached_property
    def written_controls(self) -> list[str]:
        """Those that the template writes inside an answer, as some do before a tool call. There they are not text."""
        found = set[str]()
        for answer in Message("assistant", PROBE, reasoning="?"), Message("assistant", "", TRIAL_CALL):
            try:
                prompt = self.render([ASKED], generate=True)
                whole = self.render([ASKED, answer], generate=False)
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

    def template_for(self, messages: Sequence[Message]) -> ChatTemplate:
        return self._templates[(messages[0].tools and self.tool_template) or self.template or NO_TEMPLATE]

    def prompt(self, context: Sequence[Message]) -> Prompt:
        if not context:
            return Prompt("", [], [])
        joined = "".join(text for message in context for text in message[1:])
        mark = ""
        marked = context
        if context[-1].role != RAW and self.quotes_a_control(joined):
            # A character that no message holds breaks up quoted tokens until the template's own are found.
            mark = next(chr(code) for code in range(ord(PROBE), 0x110000) if chr(code) not in joined)
            marked = [Message(*(self._broken_up(text, mark) for text in turn)) for turn in context]
        pieces = []
        length = 0
        for number, part in enumerate(self._parted(self.render(marked, generate=True))):
            text = part.replace(mark, "")
            if text:
                pieces.append(Piece(length, text, control=number % 2 == 1))
                length += len(text)
        text = "".join(piece.text for piece in pieces)
        if context[-1].role == RAW:
            return Prompt(text, pieces, [(0, length)])
        spoken = context[1:] if context[0].role == "system" else context
        end = length if context[-1].role == PREFILL else len(text.removesuffix(self.closing))
        return Prompt(text, pieces, sorted(_locate(spoken, pieces, end)))

    def render(self, messages: Sequence[Message], *, generate: bool) -> str:
        last = messages[-1]
        if last.role == RAW:
            return self.start_tokens + last.content.removeprefix(self.start_tokens)
        try:
            return self.template_for(messages).render(messages, generate=generate)
        except Exception as error:  # a template is a program
            raise VocabxError(
                f"the chat template of {self.model} rejects the record with the turns "
                f"{', '.join(turn.role for turn in messages)} that ends {last.content[-60:]!r}: "
                f"{str(error).partition(chr(10))[0]}; mend or remove that record"
            ) from None

    def _after_probe(self, messages: Sequence[Message], *, generate: bool) -> str:
        try:
            text = self.render(messages, generate=generate)
        except VocabxError:  # a template for tool use may work only with tools
            text = self.render([messages[0]._replace(tools=TRIAL_TOOLS), *messages[1:]], generate=generate)
        return text.partition(PROBE)[2]

    def _broken_up(self, text: str, mark: str) -> str:
        return self._control.sub(lambda control: mark.join(control[0]), text)

    def _parted(self, rendered: str) -> list[str]:
        """Text and controls by turns, less the blanks that controls take."""
        parts = self._control.split(rendered)
        for number in range(1, len(parts) if self.strips else 0, 2):
            left, right = self.strips.get(parts[number], (False, False))
            parts[number - 1] = parts[number - 1].rstrip() if left else parts[number - 1]
            parts[number + 1] = parts[number + 1].lstrip() if right else parts[number + 1]
        return parts


def _locate(messages: Sequence[Message], pieces: Sequence[Piece], end: int) -> Iterator[Span]:
    """Find each message in the prompt, last first. Templates may trim a message, or drop part of it."""
    text = "".join("\0" * len(piece.text) if piece.control else piece.text for piece in pieces)
    for message in reversed(messages):
        content = message.content.strip()
        start = text.rfind(content, 0, end)
        if start >= 0:
            yield start, start + len(content)
            end = start
