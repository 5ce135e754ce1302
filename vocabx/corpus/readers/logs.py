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
from vocabx.corpus.readers.cells import TOO_DEEP
from vocabx.corpus.readers.containers import NoHeaderError, Row, Totals, rows_of
from vocabx.corpus.readers.paths import LogFiles, kind_of, log_files
from vocabx.corpus.readers.records import Reading, left_out, read_record
from vocabx.corpus.readers.rows import record_of
from vocabx.corpus.readers.shapes import is_header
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

    @property
    def user(self) -> str | None:
        return self.reading.user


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
            except RecursionError:  # JSON text within JSON text, which no one parse sees the depth of
                self._skip(f"{place}: {TOO_DEEP}")

    def entries(self, files: Sequence[Path]) -> Iterator[Entry]:
        """One for each answer to learn from. A turn that several records repeat counts once."""
        known: set[int] | None = set() if self.glancing else None
        for place, record, reading in self.records(files):
            if reading.refusal:
                self.tally.left_out[reading.refusal] += 1
                continue
            turns = reading.turns
            answers = [len(turns) - 1] if turns[-1].role == "assistant" else []
            if self._has_earlier_answers(turns):
                known = self._calls(files) if known is None else known
                answers[:0] = _new_turns(turns, known)
            if turns[-1].role != "assistant" and self.options.unanswered:
                answers.append(len(turns))
            for position in answers:
                is_logged = position < len(turns)
                fault = reading.faults.get(position) or (is_logged and exclusions.by_answer(turns[position]))
                if fault:
                    self.tally.left_out[fault] += 1
                    continue
                conversation = self._conversation(place, [*turns, Message("assistant", "")][: position + 1])
                if conversation is None:
                    continue
                if reading.temperature is not None:
                    self.tally.temperatures[reading.temperature] += 1
                yield Entry(conversation, reading.user, place, position < len(turns) - 1, self._stamp(place, record))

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
            yield Row(f"{path}, {place}", record_of(row, self.options) if is_table and type(row) is dict else row)

    def _logged(self, place: str, record: Any) -> Logged:
        if isinstance(record, ValueError):
            raise record
        if isinstance(record, Totals):
            return Logged(place, record, left_out(exclusions.TOTALS))
        separator = self.options.part_separator
        if separator is None:
            separator = self.chat.part_separator if self.chat else "\n"
        source = Source(record, separator, self.options.verbatim)
        reading = read_record(source, self.options)
        if reading.refusal:
            return Logged(place, record, reading)
        turns = reading.turns
        earlier = self._has_earlier_answers(turns)
        if turns[-1].role != "assistant" and not (earlier or self.options.unanswered):
            raise ValueError(f"the last message is the {turns[-1].role}'s; {NO_ANSWER}")
        if earlier and _expanded_size(turns) > MAX_CHAT_CHARACTERS:
            raise ValueError(
                f"the prompts of the chat's turns come to over {MAX_CHAT_CHARACTERS:,} characters; split the chat, or "
                "set corpus.turns to last"
            )
        self.tally.note(reading.form, source.unread(), plain=len(turns) == 1)
        return Logged(place, record, reading)

    def _stamp(self, place: str, record: dict[str, Any]) -> float | None:
        keys = keys_of(record)
        stamp = stamp_of(keys)
        if stamp is None and is_dated(keys):
            self.tally.odd_stamp = self.tally.odd_stamp or place
        return stamp

    def _has_earlier_answers(self, turns: Sequence[Message]) -> bool:
        return self.options.turns == "all" and any(turn.role == "assistant" for turn in turns[1:-1])

    def _calls(self, files: Sequence[Path]) -> set[int]:
        """The requests that were logged as calls. It takes a pass of its own, so that their order does not matter."""
        reader = LogReader(self.options.model_copy(update={"skip_share": 1.0}), self.chat)
        chats = (logged.reading.turns for logged in reader.records(files) if logged.reading.turns)
        asked = (turns[:-1] for turns in chats if turns[-1].role == "assistant")
        without_prefills = (tuple(turn for turn in turns if turn.role != PREFILL) for turns in asked)
        return {digest(Conversation(context, "").request) for context in without_prefills}

    def _conversation(self, place: str, turns: Sequence[Message]) -> Conversation | None:
        try:
            conversation = self._speller.conversation(turns)
            return self._checked(self.chat, conversation) if self.chat else conversation
        except (ValueError, VocabxError) as error:
            self._skip(f"{place}: {error}")
            return None

    def _checked(self, chat: ChatFormat, conversation: Conversation) -> Conversation:
        context, answer = conversation
        roles = tuple(turn.role for turn in context)
        if roles not in self._accepted_roles:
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
    """The positions of the earlier answers that are not `known`, which they then are."""
    positions = (position for position, turn in enumerate(turns[:-1]) if turn.role == "assistant")
    for position, request in zip(positions, earlier_requests(Conversation(tuple(turns[:-1]), ""), 0), strict=True):
        answer = digest(f"{request} {turns[position].gist}")
        # A greeting before any request is part of the prompt.
        if request not in known and answer not in known and any(turn.role == "user" for turn in turns[:position]):
            known.add(answer)
            yield position


def _expanded_size(turns: Sequence[Message]) -> int:
    ends = accumulate(sum(map(len, turn)) for turn in turns)
    return sum(end for turn, end in zip(turns, ends, strict=True) if turn.role == "assistant")


def first_records(options: Corpus, count: int = 1000, chat: ChatFormat | None = None) -> list[Conversation]:
    """A quick look at the training logs, without splitting them."""
    reader = LogReader(options, chat, glancing=True)
    records = [entry.conversation for entry in islice(reader.entries(reader.files().train), count)]
    if records:
        return records
    reader.finish()
    raise VocabxError(f"{options.path} holds no records; add some requests with their answers")
