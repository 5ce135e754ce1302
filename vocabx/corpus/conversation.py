"""One request and its answer, whatever form the logs gave it."""

import json
import re
from typing import NamedTuple

SYSTEM, USER, ANSWER = range(3)  # the roles that have a price of their own
ROLE_NAMES = ("system", "user", "answer")
# Roles beyond the template's. Each ends a prompt in mid-text.
PREFILL = "prefill"  # the start of the answer, which the client wrote
RAW = "raw"  # a plain completion's prompt, which no template wraps
TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d|\d?\d:\d\d(?::\d\d(?:\.\d+)?)?")
STORED_LENGTHS = (2, 4, 6, 8)  # of a message in JSON


class Message(NamedTuple):
    role: str
    content: str
    calls: str = ""  # a JSON list in OpenAI's form, without ids
    # These two are JSON as well. They hold for the whole conversation, and only its first message has them.
    tools: str = ""
    options: str = ""  # for the chat template
    reasoning: str = ""
    # A conversation has these two only if its chat template reads them.
    call_ids: str = ""  # a JSON list: of the calls' ids, or of the one that a tool's result answers
    name: str = ""

    @property
    def gist(self) -> str:
        """What stays the same in a retry: not letter case, spacing, or the time that a system prompt gives."""
        content = TIMESTAMP.sub("0", self.content) if self.role == "system" else self.content
        return " ".join((content + self.calls).casefold().split())

    @property
    def is_plain(self) -> bool:
        """Whether a role and a content say it all to a chat server."""
        return self.role not in (PREFILL, RAW) and not any(self[2:])


class Conversation(NamedTuple):
    """Plain text has no context and is all answer."""

    context: tuple[Message, ...]
    answer: str

    @property
    def request(self) -> str:
        """What retries of one request share, whatever their answers."""
        return " ".join(filter(None, (turn.gist for turn in self.context))) or Message("assistant", self.answer).gist

    @property
    def prefill(self) -> str:
        return self.context[-1].content if self.context and self.context[-1].role == PREFILL else ""

    def to_json(self) -> str:
        return json.dumps([list(map(_without_unused_fields, self.context)), self.answer], ensure_ascii=False)

    @classmethod
    def from_json(cls, text: str) -> "Conversation":
        context, answer = json.loads(text)
        return cls(tuple(Message(*message) for message in context), answer)


class TeacherCompletion(NamedTuple):
    conversation: Conversation
    ids: list[int]  # as the teacher wrote them, with the end token if it reached one
    probs: list[float]  # the teacher's probability of each


def _without_unused_fields(message: Message) -> tuple[str, ...]:
    """A record's place in the training order is a hash of its JSON, which a new field must not change."""
    return next(message[:length] for length in STORED_LENGTHS if not any(message[length:]))
