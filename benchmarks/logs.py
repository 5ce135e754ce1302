"""Read and write the corpora that benchmarks use. A name that ends in .gz is compressed."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from xopen import xopen

from vocabx.corpus.conversation import Conversation, Message
from vocabx.corpus.readers.logs import LogReader


def read_log(path: Path) -> Iterator[Conversation]:
    return (entry.conversation for entry in LogReader().entries([path]))


def write_log(path: Path, records: Iterable[Mapping[str, object]]) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    with xopen(path, "wt", encoding="utf-8") as file:
        file.writelines(json.dumps(record) + "\n" for record in records)
    return path


def write_chats(path: Path, conversations: Iterable[Conversation]) -> Path:
    """One without an answer is written as a request alone."""
    return write_log(path, map(_chat, conversations))


def _chat(conversation: Conversation) -> dict[str, object]:
    turns = list(conversation.context)
    if conversation.answer:
        turns.append(Message("assistant", conversation.answer))
    return {"messages": [{"role": turn.role, "content": turn.content} for turn in turns]}
