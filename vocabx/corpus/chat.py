"""Render a conversation as the model reads and writes it.

The prompt is the earlier turns under the chat template, ready for generation. The answer is the logged content
and the end token. Control tokens are those that the template wrote: one quoted in a message is text.
"""

import datetime
import json
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from jinja2 import TemplateError
from tokenizers import Tokenizer

from vocabx.common.errors import VocabxError
from vocabx.corpus.conversation import Conversation, Message

Span = tuple[int, int]
PROBE = "\U000f0000"
SOME_DAY = datetime.datetime(2025, 1, 1)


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

    @cached_property
    def _control(self) -> re.Pattern[str]:
        return re.compile(f"({'|'.join(map(re.escape, sorted(self.controls, key=len, reverse=True))) or '(?!)'})")

    @cached_property
    def end_token(self) -> str:
        """The control token that closes an answer."""
        if self.template:
            turns = [Message("user", "?"), Message("assistant", PROBE)]
            if found := self._control.search(self._render(turns, generate=False).partition(PROBE)[2]):
                return found[0]
        if "eos_token" not in self.named_tokens:
            raise VocabxError(f"{self.model} names no end token; set eos_token in its tokenizer_config.json")
        return self.named_tokens["eos_token"]

    @cached_property
    def closing(self) -> str:
        """What the template writes between the last message and the answer."""
        closing = self._render([Message("user", PROBE)], generate=True).partition(PROBE)[2] if self.template else ""
        if self.template and not self._control.search(closing):
            raise VocabxError(
                f"the chat template of {self.model} puts no special token between request and answer, so a new token "
                "could span the two; use a template that does"
            )
        return closing

    def prompt(self, context: Sequence[Message]) -> Prompt:
        if not context:
            return Prompt("", [], [])
        joined = "".join(text for message in context for text in message[1:])
        mark, marked = "", context
        if self._control.search(joined):
            # A character that no message holds breaks up quoted tokens until the template's own are found.
            mark = next(chr(code) for code in range(ord(PROBE), 0x110000) if chr(code) not in joined)
            marked = [Message(*(self._control.sub(lambda m: mark.join(m[0]), own) for own in turn)) for turn in context]
        pieces, length = [], 0
        for number, text in enumerate(self._control.split(self._render(marked, generate=True))):
            if text := text.replace(mark, ""):
                pieces.append(Piece(length, text, control=number % 2 == 1))
                length += len(text)
        spoken = context[1:] if context[0].role == "system" else context
        contents = sorted(_locate(spoken, pieces, length - len(self.closing)))
        return Prompt("".join(piece.text for piece in pieces), pieces, contents)

    def spelled(self, context: Sequence[Message], answer: Message) -> str:
        """The text that the template writes for an answer with tool calls."""
        before, _, after = self._render([*context, Message("assistant", PROBE)], generate=False).rpartition(PROBE)
        return self._render([*context, answer], generate=False)[len(before) :].removesuffix(after)

    def _render(self, messages: Sequence[Message], *, generate: bool) -> str:
        from transformers.utils.chat_template_utils import render_jinja_template  # slow to import

        if not self.template:
            raise VocabxError(
                f"{self.model} has no chat template, which records with messages need; name an instruction-tuned "
                "model, or add chat_template.jinja to its folder"
            )
        # Some templates print today's date. One that follows the request is reproducible, and never becomes a token.
        day = SOME_DAY + datetime.timedelta(days=zlib.crc32(messages[-1].content.encode()) % 1000)
        try:
            rendered, _ = render_jinja_template(
                [[_template_form(message) for message in messages]],
                tools=json.loads(messages[0].tools or "null"),
                chat_template=self.template,
                add_generation_prompt=generate,
                strftime_now=day.strftime,
                **self.named_tokens,
            )
        except TemplateError as error:
            raise VocabxError(
                f"the chat template of {self.model} rejects the record with the turns "
                f"{', '.join(turn.role for turn in messages)} that ends {messages[-1].content[-60:]!r}: {error}; "
                "mend or remove that record"
            ) from None
        return str(rendered[0])


def _template_form(message: Message) -> dict[str, Any]:
    calls = {"tool_calls": json.loads(message.calls)} if message.calls else {}
    return {"role": message.role, "content": message.content, **calls}


def _locate(messages: Sequence[Message], pieces: Sequence[Piece], end: int) -> Iterator[Span]:
    """Find each message in the prompt, last first. Templates may trim a message, or drop part of it."""
    text = "".join("\0" * len(piece.text) if piece.control else piece.text for piece in pieces)
    for message in reversed(messages):
        content = message.content.strip()
        if (start := text.rfind(content, 0, end)) >= 0:
            yield start, start + len(content)
            end = start


class Encoded(NamedTuple):
    prompt: list[int]
    answer: list[int]  # with the end token
    system_tokens: int  # how many of the prompt's have the system price


def encode(tokenizer: Tokenizer, chat: ChatFormat, conversations: Sequence[Conversation]) -> list[Encoded]:
    """The ids of each request. This sets `tokenizer` to read quoted control tokens as text."""
    tokenizer.encode_special_tokens = True
    prompts = [chat.prompt(conversation.context) for conversation in conversations]
    texts = list(dict.fromkeys(piece.text for prompt in prompts for piece in prompt.pieces if not piece.control))
    encodings = dict(zip(texts, tokenizer.encode_batch(texts, add_special_tokens=False), strict=True))
    answers = tokenizer.encode_batch_fast([c.answer for c in conversations], add_special_tokens=False)
    end = tokenizer.token_to_id(chat.end_token)
    encoded = []
    for prompt, answer in zip(prompts, answers, strict=True):
        ids: list[int] = []
        system_tokens = 0
        for start, text, control in prompt.pieces:
            ids += [tokenizer.token_to_id(text)] if control else encodings[text].ids
            if start + len(text) <= prompt.system_end:
                system_tokens = len(ids)
            elif start < prompt.system_end:
                system_tokens += sum(start + stop <= prompt.system_end for _, stop in encodings[text].offsets)
        encoded.append(Encoded(ids, [*answer.ids, end], system_tokens))
    return encoded
