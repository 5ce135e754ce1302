"""One request and its answer, whatever form the logs gave it."""

import json
from typing import NamedTuple


class Message(NamedTuple):
    role: str
    content: str
    # JSON lists in OpenAI's form, or empty.
    calls: str = ""
    tools: str = ""  # on offer in the whole conversation; only its first message has them


class Conversation(NamedTuple):
    """Plain text has no context and is all answer."""

    context: tuple[Message, ...]
    answer: str

    @property
    def request(self) -> str:
        """What retries of one request share, though they differ in letter case, spacing or answer."""
        text = " ".join(message.content + message.calls for message in self.context) or self.answer
        return " ".join(text.casefold().split())

    def to_json(self) -> str:
        context = [message if message.calls or message.tools else message[:2] for message in self.context]
        return json.dumps([context, self.answer], ensure_ascii=False)

    @classmethod
    def from_json(cls, text: str) -> "Conversation":
        context, answer = json.loads(text)
        return cls(tuple(Message(*message) for message in context), answer)
