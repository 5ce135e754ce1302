"""The models that have served, and the link to the one that does.

A release is written whole and never changed. `models/serving` moves to it in one rename, so a reader sees the old
model or the new one, and never part of either.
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
from vocabx.common.files import replacing_folder, write_json
from vocabx.config.layout import Layout
from vocabx.config.stored import Omitted, Versioned, read_stored
from vocabx.evaluation.results import Benchmark


class Event(BaseModel):
    """A promotion, a refusal or a rollback."""

    time: str = Field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))
    outcome: str
    reasons: list[str]
    release: Omitted[str] = None
    inputs: Omitted[str] = None  # stands for the logs and params that the candidate was made from
    experiment: str | None = None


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
        return Release(self.layout.releases / link.readlink().parent.name)

    @property
    def first(self) -> Release | None:
        """The baseline that the first promotion kept, unless it has been deleted."""
        kept = (Release(file.parent) for file in sorted(self.layout.releases.glob("[0-9]*/release.json"), reverse=True))
        return next((own for own in kept if self.serving and not own.record.previous and own.model.is_dir()), None)

    @property
    def history(self) -> list[Event]:
        """Oldest first."""
        return read_stored(History, self._history_file).events if self._history_file.is_file() else []

    def add(self, model: Path, requests: pl.DataFrame, record: ReleaseRecord) -> Release:
        numbers = [int(path.name) for path in self.layout.releases.glob("*") if path.name.isdecimal()]
        release = Release(self.layout.releases / f"{max(numbers, default=0) + 1:04}")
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
            self._serve(release)
            self._note(event.model_copy(update={"release": release.name}))

    def refuse(self, event: Event) -> Event:
        with self._alone():
            self._note(event)
        return event

    def roll_back(self) -> Release:
        if not (link := self.layout.serving_model).is_symlink() and not self.serving:
            raise VocabxError("no model has been promoted here; run this in the top folder of the project")
        with self._alone():
            current = Release(self.layout.releases / link.readlink().parent.name)  # which may have been deleted
            if not (name := self._before(current)):
                raise VocabxError(f"release {current.name} is the first, so there is none to go back to")
            if not (earlier := Release(self.layout.releases / name)).model.is_dir():
                raise VocabxError(f"{earlier.model} has been deleted; restore it to go back to it")
            self._serve(earlier)
            self._note(Event(outcome="rolled back", release=name, reasons=[f"By hand, from {current.name}."]))
        return earlier

    def _before(self, release: Release) -> str | None:
        """The one that it replaced. If its own record is gone, the history tells."""
        if (release.folder / "release.json").is_file():
            return release.record.previous
        served = [event.release for event in self.history if event.release]
        if release.name not in served or (place := served.index(release.name)) == 0:
            older = (path.name for path in self.layout.releases.glob("[0-9]*") if path.name < release.name)
            return max(older, default=None)
        return served[place - 1]

    @property
    def _history_file(self) -> Path:
        return self.layout.releases / "history.json"

    @contextmanager
    def _alone(self) -> Iterator[None]:
        """Not the lock of a whole run: a rollback must not wait for training."""
        with FileLock(self.layout.releases / ".lock"):
            yield

    def _serve(self, release: Release) -> None:
        link = self.layout.serving_model
        (temporary := link.with_name(f".{link.name}.next")).unlink(missing_ok=True)
        temporary.symlink_to(release.model.relative_to(link.parent), target_is_directory=True)
        temporary.replace(link)

    def _note(self, event: Event) -> None:
        write_json(self._history_file, History(events=[*self.history, event]))
