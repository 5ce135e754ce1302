"""The models that have served, and the link to the one that does.

A release is written whole and never changed. `models/serving` moves to it in one rename, so a reader sees the old
model or the new one, and never part of either. That rename is also what makes a promotion or a rollback happen: its
event is set aside in pending.json beforehand, and counts as history once the link has moved, so a kill loses nothing.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
from filelock import FileLock
from pydantic import BaseModel, Field

from vocabx.common.errors import VocabxError
from vocabx.common.files import clear_scratch, replacing_folder, write_json
from vocabx.config.layout import Layout
from vocabx.config.stored import Omitted, Versioned, read_stored
from vocabx.evaluation.results import Benchmark
from vocabx.model.identity import identity_of

PROMOTED, REFUSED, ROLLED_BACK = "promoted", "refused", "rolled back"


class Event(BaseModel):
    """A promotion, a refusal or a rollback."""

    time: str = Field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))
    outcome: str
    reasons: list[str]
    release: Omitted[str] = None
    inputs: Omitted[str] = None  # stands for the logs and params that the candidate was made from
    experiment: str | None = None
    model: Omitted[dict[str, str]] = None  # digests of the candidate


class History(Versioned):
    events: list[Event]


class ReleaseRecord(Versioned):
    time: str
    previous: str | None  # the release that it replaced
    reasons: list[str]
    experiment: str | None = None
    benchmark: Omitted[Benchmark] = None


@dataclass(frozen=True)
class Release:
    folder: Path

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def model(self) -> Path:
        return self.folder / "model"

    @property
    def record(self) -> ReleaseRecord:
        return read_stored(ReleaseRecord, self.folder / "release.json")

    @property
    def requests(self) -> pl.DataFrame:
        """A hash of each `request` in the logs that it was built from, and whether it was `trained` on."""
        return pl.read_parquet(self.folder / "requests.parquet")


@dataclass(frozen=True)
class Releases:
    layout: Layout

    @property
    def serving(self) -> Release | None:
        link = self.layout.serving_model
        if not os.path.lexists(link):
            return None
        if not link.is_symlink() or not link.is_dir():
            raise VocabxError(
                f"{link} is not a link to a release in {self.layout.releases}; restore it, remove it, or roll back"
            )
        return self._linked

    @property
    def first(self) -> Release | None:
        """The baseline that the first promotion kept, unless it has been deleted."""
        if not self.serving:
            return None
        return next((release for release in self._newest_first() if not release.record.previous), None)

    @property
    def history(self) -> list[Event]:
        """Oldest first."""
        events = read_stored(History, self._history_file).events if self._history_file.is_file() else []
        interrupted = self._interrupted
        last_move = [event for event in events if event.release][-1:]
        return [*events, interrupted] if interrupted and interrupted not in last_move else events

    def verdict_on(self, model: Path) -> Event | None:
        """The last promotion or refusal of these very weights, wherever they are kept."""
        verdicts = [event for event in self.history if event.outcome in (PROMOTED, REFUSED)]
        if not verdicts or not (model / "tokenizer.json").is_file():
            return None
        identity = identity_of(model)
        return next((event for event in reversed(verdicts) if self._judged_in(event) == identity), None)

    def add(self, model: Path, requests: pl.DataFrame, record: ReleaseRecord) -> Release:
        """A release that a killed promotion left of the same model is written again, and not added twice."""
        clear_scratch(self.layout.releases)
        numbers = [int(path.name) for path in self.layout.releases.glob("*") if path.name.isdecimal()]
        release = self._left_over(model, record) or self._named(f"{max(numbers, default=0) + 1:04}")
        with replacing_folder(release.folder) as folder:
            shutil.copytree(model, Release(folder).model)
            requests.write_parquet(folder / "requests.parquet")
            write_json(folder / "release.json", record)
            os.sync()  # so that after a power cut the link cannot lead to unwritten files
        return release

    def promote(self, release: Release, replaced: Release | None, event: Event) -> None:
        with self._alone():
            if self.serving != replaced:
                raise VocabxError("the serving model changed while this one was judged; run `vocabx promote` again")
            self._serve(release, event.model_copy(update={"release": release.name}))

    def refuse(self, event: Event) -> Event:
        with self._alone():
            self._write_history([*self.history, event])
        return event

    def roll_back(self) -> Release:
        if not self._linked and not self.serving:
            raise VocabxError("no model has been promoted here; run this in the top folder of the project")
        with self._alone():
            current = self._named(self.layout.serving_model.readlink().parent.name)  # which may have been deleted
            interrupted = self._interrupted
            if interrupted and interrupted.outcome == ROLLED_BACK:  # to run it again must not go back twice
                self._write_history(self.history)
                return current
            name = self._before(current)
            if not name:
                raise VocabxError(f"release {current.name} is the first, so there is none to go back to")
            earlier = self._named(name)
            if not earlier.model.is_dir():
                raise VocabxError(f"{earlier.model} has been deleted; restore it to go back to it")
            self._serve(earlier, Event(outcome=ROLLED_BACK, release=name, reasons=[f"By hand, from {current.name}."]))
        return earlier

    def _named(self, name: str) -> Release:
        return Release(self.layout.releases / name)

    def _newest_first(self) -> list[Release]:
        """Those whose model is still there."""
        records = sorted(self.layout.releases.glob("[0-9]*/release.json"), reverse=True)
        return [Release(file.parent) for file in records if Release(file.parent).model.is_dir()]

    @property
    def _linked(self) -> Release | None:
        link = self.layout.serving_model
        return self._named(link.readlink().parent.name) if link.is_symlink() else None

    @property
    def _interrupted(self) -> Event | None:
        """A promotion or rollback that moved the link, and was killed before it had finished."""
        if not self._pending_file.is_file():
            return None
        event = read_stored(Event, self._pending_file)
        return event if self._linked and self._linked.name == event.release else None

    def _judged_in(self, event: Event) -> dict[str, str] | None:
        """Older histories name no weights, but a promotion's are those of its release."""
        if event.model or not event.release:
            return event.model
        model = self._named(event.release).model
        return identity_of(model) if model.is_dir() else None

    def _left_over(self, model: Path, record: ReleaseRecord) -> Release | None:
        has_served = {event.release for event in self.history}
        for release in self._newest_first():
            is_unused = release.name not in has_served and release != self._linked
            if is_unused and release.record.previous == record.previous:
                return release if identity_of(release.model) == identity_of(model) else None
        return None

    def _before(self, release: Release) -> str | None:
        """The one that it replaced. If its record is gone, the history tells."""
        if (release.folder / "release.json").is_file():
            return release.record.previous
        served = [event.release for event in self.history if event.release]
        served_before = served[: served.index(release.name)] if release.name in served else served
        if served_before:
            return served_before[-1]
        older = (earlier for earlier in self._newest_first() if earlier.name < release.name)
        return next((earlier.name for earlier in older if not earlier.record.previous), None)

    @property
    def _history_file(self) -> Path:
        return self.layout.releases / "history.json"

    @property
    def _pending_file(self) -> Path:
        return self.layout.releases / "pending.json"

    @contextmanager
    def _alone(self) -> Iterator[None]:
        """Not the lock of a whole run: a rollback must not wait for training."""
        with FileLock(self.layout.releases / ".lock"):
            yield

    def _serve(self, release: Release, event: Event) -> None:
        if self._interrupted:
            self._write_history(self.history)
        write_json(self._pending_file, event)
        link = self.layout.serving_model
        next_link = link.with_name(f".{link.name}.next")
        next_link.unlink(missing_ok=True)
        next_link.symlink_to(release.model.relative_to(link.parent), target_is_directory=True)
        next_link.replace(link)
        self._write_history(self.history)

    def _write_history(self, events: list[Event]) -> None:
        write_json(self._history_file, History(events=events))
        self._pending_file.unlink(missing_ok=True)
