"""Read request logs as conversations, and keep count of what is not read."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import accumulate, islice
from pathlib import Path
from typing import Any, NamedTuple

from vocabx.common.errors import VocabxError
from vocabx.config.sections.corpus import Corpus
from vocabx.corpus.chat import ChatFormat
from vocabx.corpus.conversation import PREFILL, RAW, Conversation, Message
from vocabx.corpus.readers import batches, exclusions
from vocabx.corpus.readers.containers import NoHeaderError, Row, rows_of
from vocabx.corpus.readers.paths import LogFiles, kind_of, log_files
from vocabx.corpus.readers.shapes import Reading, is_header, read_record, user_of, with_turns_unpacked
from vocabx.corpus.readers.source import Source, keys_of
from vocabx.corpus.readers.stamps import is_dated, stamp_of
from vocabx.corpus.readers.tally import Tally
from vocabx.corpus.spelling import Speller
from vocabx.corpus.splits import digest, earlier_requests

MAX_CHAT_CHARACTERS = 100_000_000  # of all the prompts that one record's turns make
NO_ANSWER = "end each record with the assistant's answer or, with --served, set corpus.unanswered to true"


class Logged(NamedTuple):
    place: str
    record: dict[str, Any]  # as the log has it
    reading: Reading
    user: str | None


class Entry(NamedTuple):
    conversation: Conversation
    user: str | None
    place: str
    implied: bool = False  # an earlier turn of a record, and never a logged call of its own
    stamp: float | None = None


@dataclass
class LogReader:
    options: Corpus = field(default_factory=Corpus)
    chat: ChatFormat | None = None  # which spells answers
    tally: Tally = field(default_factory=Tally)
    glancing: bool = False  # at the first few records, so a repeated turn may count twice
    _accepted_roles: set[tuple[str, ...]] = field(default_factory=set)  # by the chat template

    def files(self, path: str | None = None) -> LogFiles:
        """Those of `path`, or else of `corpus.path`."""
        return self.sifted(log_files(Path(path or self.options.path).expanduser()))

    def sifted(self, found: LogFiles) -> LogFiles:
        found = found.without({file for file in found.doubtful if not self._holds_records(file)})
        self.tally.passed_over = found.others
        return found

    def records(self, files: Sequence[Path]) -> Iterator[Logged]:
        """Call `finish` after the last file."""
        for place, record in batches.joined(row for path in files for row in self._rows(path)):
            self.tally.read += 1
            try:
                yield self._logged(place, record)
            except ValueError as error:
                self._skip(f"{place}: {error}")

    def entries(self, files: Sequence[Path]) -> Iterator[Entry]:
        """One for each answer to learn from. A turn that several records repeat counts once."""
        known: set[int] | None = set() if self.glancing else None
        for place, record, (_, turns, faults, refusal), user in self.records(files):
            if refusal:
                self.tally.left_out[refusal] += 1
                continue
            places = [len(turns) - 1] if turns[-1].role == "assistant" else []
            if self._has_earlier_answers(turns):
                known = self._calls(files) if known is None else known
                places[:0] = _new_turns(turns, known)
            if turns[-1].role != "assistant" and self.options.unanswered:
                places.append(len(turns))
            for end in places:
                if fault := end < len(turns) and (faults.get(end) or exclusions.by_answer(turns[end])):
                    self.tally.left_out[fault] += 1
                elif conversation := self._conversation(place, [*turns, Message("assistant", "")][: end + 1]):
                    yield Entry(conversation, user, place, end < len(turns) - 1, self._stamp(place, record))

    def finish(self) -> None:
        tally = self.tally
        if tally.skipped > self.options.skip_share * tally.read:
            raise VocabxError(
                f"{tally.skipped:,} of {tally.read:,} records are broken, more than corpus.skip_share "
                f"({self.options.skip_share:g}) allows; the first is {tally.fault}"
            )
        for note in tally.notes():
            print(note, file=sys.stderr)

    @cached_property
    def _speller(self) -> Speller:
        return Speller(self.chat)

    def _holds_records(self, path: Path) -> bool:
        try:
            _, record = next(self._rows(path))
        except (StopIteration, NoHeaderError):
            return False
        if isinstance(record, ValueError):
            return True  # broken ones
        return isinstance(record, dict) and is_header(record, self.options)

    def _rows(self, path: Path) -> Iterator[Row]:
        is_table = kind_of(path) == "csv"
        for place, row in rows_of(path, partial(is_header, options=self.options)):
            yield f"{path}, {place}", with_turns_unpacked(row, self.options) if is_table and type(row) is dict else row

    def _logged(self, place: str, record: Any) -> Logged:
        if isinstance(record, ValueError):
            raise record
        separator = self.options.part_separator
        source = Source(record, (self.chat.part_separator if self.chat else "\n") if separator is None else separator)
        reading = read_record(source, self.options)
        if reading.refusal:
            return Logged(place, record, reading, None)
        turns, user = reading.turns, user_of(source, self.options)
        earlier = self._has_earlier_answers(turns)
        if turns[-1].role != "assistant" and not (earlier or self.options.unanswered):
            raise ValueError(f"the last message is the {turns[-1].role}'s; {NO_ANSWER}")
        if earlier and _expanded_size(turns) > MAX_CHAT_CHARACTERS:
            raise ValueError(
                f"the prompts of the chat's turns come to over {MAX_CHAT_CHARACTERS:,} characters; split the chat, or "
                "set corpus.turns to last"
            )
        self.tally.note(reading.form, source.unread(), plain=len(turns) == 1)
        return Logged(place, record, reading, user)

    def _stamp(self, place: str, record: dict[str, Any]) -> float | None:
        if (stamp := stamp_of(keys := keys_of(record))) is None and is_dated(keys):
            self.tally.odd_stamp = self.tally.odd_stamp or place
        return stamp

    def _has_earlier_answers(self, turns: Sequence[Message]) -> bool:
        return self.options.turns == "all" and any(turn.role == "assistant" for turn in turns[1:-1])

    def _calls(self, files: Sequence[Path]) -> set[int]:
        """The requests that were logged as calls. It takes a pass of its own, so that their order does not matter."""
        reader = LogReader(self.options.model_copy(update={"skip_share": 1.0}), self.chat)
        chats = (logged.reading.turns for logged in reader.records(files) if logged.reading.turns)
        asked = (turns[:-1] for turns in chats if turns[-1].role == "assistant")
        return {digest(Conversation(tuple(t for t in turns if t.role != PREFILL), "").request) for turns in asked}

    def _conversation(self, place: str, turns: Sequence[Message]) -> Conversation | None:
        try:
            conversation = self._speller.conversation(turns)
            return self._checked(self.chat, conversation) if self.chat else conversation
        except (ValueError, VocabxError) as error:
            self._skip(f"{place}: {error}")
            return None

    def _checked(self, chat: ChatFormat, conversation: Conversation) -> Conversation:
        context, answer = conversation
        if (roles := tuple(turn.role for turn in context)) not in self._accepted_roles:
            chat.prompt(context)
            self._accepted_roles.add(roles)
        if roles == (RAW,) and answer.rstrip().endswith(chat.end_token):
            return Conversation(context, answer.rstrip().removesuffix(chat.end_token))
        if not roles and chat.template and answer.rstrip().endswith(chat.end_token) and chat.closing.strip() in answer:
            raise ValueError("the text is a chat in the model's own markup; log its messages instead")
        return conversation

    def _skip(self, fault: str) -> None:
        if not self.options.skip_share:
            raise VocabxError(fault) from None
        self.tally.skipped += 1
        self.tally.fault = self.tally.fault or fault


def _new_turns(turns: Sequence[Message], known: set[int]) -> Iterator[int]:
    """The places of the earlier answers that are not `known`, which they then are."""
    places = (place for place, turn in enumerate(turns[:-1]) if turn.role == "assistant")
    for place, request in zip(places, earlier_requests(Conversation(tuple(turns[:-1]), ""), 0), strict=True):
        answer = digest(f"{request} {turns[place].gist}")
        # A greeting before any request is part of the prompt.
        if request not in known and answer not in known and any(turn.role == "user" for turn in turns[:place]):
            known.add(answer)
            yield place


def _expanded_size(turns: Sequence[Message]) -> int:
    ends = accumulate(sum(map(len, turn)) for turn in turns)
    return sum(end for turn, end in zip(turns, ends, strict=True) if turn.role == "assistant")


def first_records(options: Corpus, count: int = 1000, chat: ChatFormat | None = None) -> list[Conversation]:
    """A quick look at the training logs, without splitting them."""
    reader = LogReader(options, chat, glancing=True)
    if records := [entry.conversation for entry in islice(reader.entries(reader.files().train), count)]:
        return records
    reader.finish()
    raise VocabxError(f"{options.path} holds no records; add some requests with their answers")
