"""Read request logs, and keep count of the broken records."""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from vocabx.common.errors import VocabxError
from vocabx.config.params import Corpus
from vocabx.corpus.chat import ChatFormat
from vocabx.corpus.conversation import Conversation
from vocabx.corpus.readers.containers import NoHeaderError, rows_of
from vocabx.corpus.readers.paths import LogFiles, log_files
from vocabx.corpus.readers.shapes import is_header, turns_of, unread_side, user_of
from vocabx.corpus.readers.tools import conversation_of


class Entry(NamedTuple):
    conversation: Conversation
    user: str | None
    record: dict[str, Any]  # as the log has it


@dataclass
class LogReader:
    options: Corpus = field(default_factory=Corpus)
    chat: ChatFormat | None = None  # which spells tool calls
    read: int = 0
    skipped: int = 0
    fault: str = ""  # the first
    passed_over: frozenset[Path] = frozenset()
    unread_key: str | None = None
    accepted_roles: set[tuple[str, ...]] = field(default_factory=set)  # by the chat template

    def files(self, path: str | None = None) -> LogFiles:
        """Those of `path`, or else of `corpus.path`."""
        train, test, doubtful = log_files(Path(path or self.options.path).expanduser())
        others = self.passed_over = frozenset(file for file in doubtful if not self._holds_records(file))
        return LogFiles([file for file in train if file not in others], [f for f in test if f not in others], others)

    def entries(self, files: Iterable[Path]) -> Iterator[Entry]:
        """Call `finish` after the last file."""
        for path in files:
            for place, record in self._rows(path):
                self.read += 1
                try:
                    entry = self._entry(record)
                except (ValueError, VocabxError) as error:
                    self._skip(f"{path}, {place}: {error}")
                else:
                    yield entry

    def finish(self) -> None:
        for path in sorted(self.passed_over):
            print(f"Passed over {path}, whose first record is not a request.", file=sys.stderr)
        if self.unread_key:
            print(
                f'Records with "text" were read as plain text, without their "{self.unread_key}". If they are requests '
                "and answers, set corpus.prompt_column and corpus.answer_column.",
                file=sys.stderr,
            )
        if self.skipped > self.options.skip_share * self.read:
            raise VocabxError(
                f"{self.skipped:,} of {self.read:,} records are broken, more than corpus.skip_share "
                f"({self.options.skip_share:g}) allows; the first is {self.fault}"
            )
        if self.skipped:
            print(f"Skipped {self.skipped:,} of {self.read:,} records; the first is {self.fault}", file=sys.stderr)

    def _holds_records(self, path: Path) -> bool:
        try:
            _, record = next(self._rows(path))
        except (StopIteration, NoHeaderError):
            return False
        if isinstance(record, ValueError):
            return True  # broken ones
        return isinstance(record, dict) and is_header([key.strip().lower() for key in record], self.options)

    def _rows(self, path: Path) -> Iterator[tuple[str, Any]]:
        return rows_of(path, partial(is_header, options=self.options))

    def _entry(self, record: Any) -> Entry:
        if isinstance(record, ValueError):
            raise record
        conversation = conversation_of(turns_of(record, self.options), self.chat)
        if not (roles := tuple(turn.role for turn in conversation.context)):
            self.unread_key = self.unread_key or unread_side(record, self.options)
        elif self.chat and self.chat.template and roles not in self.accepted_roles:
            self.chat.prompt(conversation.context)
            self.accepted_roles.add(roles)
        return Entry(conversation, user_of(record, self.options), record)

    def _skip(self, fault: str) -> None:
        if not self.options.skip_share:
            raise VocabxError(fault) from None
        self.skipped += 1
        self.fault = self.fault or fault


def first_records(options: Corpus, count: int = 1000, chat: ChatFormat | None = None) -> list[Conversation]:
    """A quick look at the training logs, without splitting them."""
    reader = LogReader(options, chat)
    if records := [entry.conversation for entry in islice(reader.entries(reader.files().train), count)]:
        return records
    reader.finish()
    raise VocabxError(f"{options.path} holds no records; add some requests with their answers")
