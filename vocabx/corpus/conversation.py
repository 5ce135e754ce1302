"""One request and its answer, whatever form the logs gave it."""

import json
import re
from typing import NamedTuple

SYSTEM, USER, ANSWER = range(3)  # the roles that have a price of their own
ROLE_NAMES = ("system", "user", "answer")
TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d|\d?\d:\d\d(?::\d\d(?:\.\d+)?)?")


class Message(NamedTuple):
    role: str
    content: str
    # JSON lists in OpenAI's form, or empty.
    calls: str = ""
    tools: str = ""  # on offer in the whole conversation; only its first message has them

    @property
    def gist(self) -> str:
        """What stays the same in a retry: not letter case, spacing, or the time that a system prompt gives."""
        content = TIMESTAMP.sub("0", self.content) if self.role == "system" else self.content
        return " ".join((content + self.calls).casefold().split())


class Conversation(NamedTuple):
    """Plain text has no context and is all answer."""

    context: tuple[Message, ...]
    answer: str

    @property
    def request(self) -> str:
        """What retries of one request share, whatever their answers."""
        return " ".join(filter(None, (turn.gist for turn in self.context))) or Message("assistant", self.answer).gist

    def to_json(self) -> str:
        context = [message if message.calls or message.tools else message[:2] for message in self.context]
        return json.dumps([context, self.answer], ensure_ascii=False)

    @classmethod
    def from_json(cls, text: str) -> "Conversation":
        context, answer = json.loads(text)
        return cls(tuple(Message(*message) for message in context), answer)
