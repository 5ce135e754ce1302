"""Read request logs: JSON Lines, gzipped or not."""

import gzip
import json
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from vocabx.errors import VocabxError

MAX_LINE_CHARACTERS = 4_000_000
SUFFIXES = (".jsonl", ".jsonl.gz")
ROLES = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant", "tool": "tool"}
FORMS = 'write {"messages": [{"role": ..., "content": ...}, ...]} or {"text": ...}, one record a line'


class Message(NamedTuple):
    role: str
    content: str


class Conversation(NamedTuple):
    """One request. Plain text has no context and is all answer."""

    context: tuple[Message, ...]
    answer: str

    def to_json(self) -> str:
        return json.dumps(self, ensure_ascii=False)

    @classmethod
    def from_json(cls, text: str) -> "Conversation":
        context, answer = json.loads(text)
        return cls(tuple(Message(*message) for message in context), answer)


def log_files(corpus: Path) -> tuple[list[Path], list[Path]]:
    """The files to train on, and those held out: in a folder, `test.jsonl` and `test.jsonl.gz`."""
    if not corpus.exists():
        raise VocabxError(f"{corpus} does not exist; name a JSONL file, or a folder of them")
    if not corpus.is_dir():
        return [corpus], []
    files = sorted(p for p in corpus.iterdir() if p.name.lower().endswith(SUFFIXES) and not p.name.startswith("."))
    test = [path for path in files if path.name.lower() in {f"test{suffix}" for suffix in SUFFIXES}]
    train = [path for path in files if path not in test]
    if not train:
        raise VocabxError(f"{corpus} holds no .jsonl or .jsonl.gz file to train on; add one, or name a file")
    return train, test


def read_log(path: Path) -> Iterator[Conversation]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        # Escaping lets a bad byte be reported with its line.
        with opener(path, "rt", encoding="utf-8", errors="surrogateescape") as log:
            for number, line in enumerate(iter(lambda: log.readline(MAX_LINE_CHARACTERS + 1), ""), start=1):
                line = line.removeprefix("\ufeff")  # on any line: logs are often files joined end to end
                try:
                    if line.strip():
                        yield _parse(line)
                except ValueError as error:
                    raise VocabxError(f"{path}, line {number}: {error}") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise VocabxError(f"{path} is not a whole gzip file ({error}); compress it again, or drop the .gz") from None
    except OSError as error:
        raise VocabxError(f"cannot read {path}: {error.strerror}; name a JSONL file") from None


def _parse(line: str) -> Conversation:
    if len(line) > MAX_LINE_CHARACTERS:
        raise ValueError(f"the line is over {MAX_LINE_CHARACTERS:,} characters; split the record")
    _require_unicode(line, "not UTF-8 text; save the file as UTF-8, or end its name in .gz if it is gzipped")
    try:
        record = json.loads(line)
    except json.JSONDecodeError as error:
        cause = "a JSON array begins here" if line.strip() == "[" else f"not JSON ({error.msg}, column {error.pos + 1})"
        raise ValueError(f"{cause}; {FORMS}") from None
    except RecursionError:
        raise ValueError(f"the JSON is nested too deeply; {FORMS}") from None
    if isinstance(record, dict) and record.get("messages") is not None:
        return _conversation(record["messages"])
    if isinstance(record, dict) and "text" in record:
        return Conversation((), _text(record["text"], '"text"'))
    raise ValueError(f'the record has neither "messages" nor "text"; {FORMS}')


def _conversation(messages: Any) -> Conversation:
    if not isinstance(messages, list) or not messages:
        raise ValueError(f'"messages" must be a list of turns; {FORMS}')
    turns = []
    for number, message in enumerate(messages, start=1):
        if not isinstance(message, dict) or not isinstance(role := message.get("role"), str):
            raise ValueError(f'message {number} has no "role"; {FORMS}')
        if (name := role.strip().lower()) not in ROLES:
            raise ValueError(f"message {number} has the role {role!r}; use one of {', '.join(ROLES)}")
        if message.get("tool_calls"):
            raise ValueError(f'message {number} has "tool_calls"; put the text that the model wrote in "content"')
        turns.append(Message(ROLES[name], _text(message.get("content"), f'the "content" of message {number}')))
    *context, last = turns
    if last.role != "assistant":
        raise ValueError(f"the last message is the {last.role}'s; end each record with the assistant's answer")
    return Conversation(tuple(context), last.content)


def _text(content: Any, name: str) -> str:
    if isinstance(content, list) and all(isinstance(p, dict) and isinstance(p.get("text"), str) for p in content):
        content = "".join(part["text"] for part in content)
    if not isinstance(content, str):
        raise ValueError(f"{name} is not text; make it a string")
    _require_unicode(content, f"{name} holds half of a surrogate pair; remove or complete the \\u escape")
    return content


def _require_unicode(text: str, problem: str) -> None:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise ValueError(problem) from None
