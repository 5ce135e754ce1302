"""The models that have served, and the link to the one that does.

A release is written whole and never changed. `models/serving` moves to it in one rename, so a reader sees the old
model or the new one, and never part of either.
"""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import polars as pl
from filelock import FileLock

from vocabx.common.errors import VocabxError
from vocabx.common.files import read_json, replacing_folder, write_json
from vocabx.config.layout import FORMAT, Layout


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
    def record(self) -> dict[str, Any]:
        """When and why it was promoted, and the name of the `previous` release."""
        return _versioned(self.folder / "release.json")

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
            raise VocabxError(f"{link} is not a link to a release in {self.layout.releases}; restore it, or remove it")
        return Release(self.layout.releases / link.readlink().parent.name)

    @property
    def history(self) -> list[dict[str, Any]]:
        """Each promotion, refusal and rollback, oldest first."""
        return list(_versioned(self._history_file)["events"]) if self._history_file.is_file() else []

    def add(self, model: Path, requests: pl.DataFrame, record: Mapping[str, Any]) -> Release:
        numbers = [int(path.name) for path in self.layout.releases.glob("*") if path.name.isdecimal()]
        release = Release(self.layout.releases / f"{max(numbers, default=0) + 1:04}")
        with replacing_folder(release.folder) as folder:
            shutil.copytree(model, Release(folder).model)
            requests.write_parquet(folder / "requests.parquet")
            write_json(folder / "release.json", {"format": FORMAT, "time": _now(), **record})
            os.sync()  # so that after a power cut the link cannot lead to unwritten files
        return release

    def promote(self, release: Release, replaced: Release | None, event: Mapping[str, Any]) -> None:
        with self._alone():
            if self.serving != replaced:
                raise VocabxError(
                    "the serving model changed while the candidate was judged; run `vocabx promote` again"
                )
            self._serve(release)
            self._note({"outcome": "promoted", "release": release.name, **event})

    def refuse(self, event: Mapping[str, Any]) -> None:
        with self._alone():
            self._note({"outcome": "refused", **event})

    def roll_back(self) -> Release:
        if not (current := self.serving):
            raise VocabxError("no model has been promoted here; run this in the top folder of the project")
        with self._alone():
            current = self.serving or current
            if not (name := current.record["previous"]):
                raise VocabxError(f"release {current.name} is the first, so there is none to go back to")
            if not (earlier := Release(self.layout.releases / name)).model.is_dir():
                raise VocabxError(f"{earlier.model} has been deleted; restore it to go back to it")
            self._serve(earlier)
            self._note({"outcome": "rolled back", "release": name, "reasons": [f"By hand, from {current.name}."]})
        return earlier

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

    def _note(self, event: Mapping[str, Any]) -> None:
        write_json(self._history_file, {"format": FORMAT, "events": [*self.history, {"time": _now(), **event}]})


def _versioned(path: Path) -> dict[str, Any]:
    if (content := dict(read_json(path))).get("format") != FORMAT:
        raise VocabxError(f"{path} has a format that this vocabx does not know; upgrade vocabx")
    return content


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
