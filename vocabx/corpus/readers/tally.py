"""What a reading of the logs found, and what it left."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

MAX_UNREAD_KEYS = 200  # an object's keys may be data, and so without number
SHOWN = 10
MIN_TEMPERATURE_SHARE = 0.1  # of the records; fewer may be somebody's experiment
SIDES = "corpus.prompt_column and corpus.answer_column"


@dataclass
class Tally:
    read: int = 0
    skipped: int = 0
    fault: str = ""  # the first
    odd_stamp: str = ""  # the first place with a time stamp that is not read
    plain: int = 0  # records that are all answer
    forms: Counter[str] = field(default_factory=Counter)
    left_out: Counter[str] = field(default_factory=Counter)  # by reason
    unread: dict[str, None] = field(default_factory=dict)  # keys that hold text, in the order found
    passed_over: Iterable[Path] = ()
    temperatures: Counter[float] = field(default_factory=Counter)  # of the answers whose record gives one

    @property
    def temperature(self) -> float:
        """The commonest, and of several the lowest. 0 if hardly any record gives one."""
        if self.temperatures.total() < MIN_TEMPERATURE_SHARE * self.forms.total():
            return 0.0
        return min(self.temperatures, key=lambda value: (-self.temperatures[value], value), default=0.0)

    def note(self, form: str, unread: Iterable[str], *, plain: bool) -> None:
        self.forms[form] += 1
        self.plain += plain
        for key in unread if len(self.unread) < MAX_UNREAD_KEYS else ():
            self.unread[key] = None

    def notes(self) -> Iterator[str]:
        files = sorted(map(str, self.passed_over))
        if files:
            yield f"Passed over {_some(files)}: not a log of requests by name or first record. To read one, name it."
        if self.left_out:
            yield f"Left out: {', '.join(f'{count:,} {reason}' for reason, count in self.left_out.most_common())}."
        if self.unread:
            keys = _some([f'"{key}"' for key in self.unread])
            if self.plain:
                yield f"Records were read as plain text, without their {keys}. For requests and answers, set {SIDES}."
            else:
                yield f"The text in {keys} is not read. If the model saw it, set corpus.system_column, or {SIDES}."
        if self.odd_stamp:
            yield f"{self.odd_stamp}: the time stamp is not ISO 8601 or Unix time, so the order is that of the files."
        if self.skipped:
            yield f"Skipped {self.skipped:,} of {self.read:,} records; the first is {self.fault}"


def _some(names: list[str]) -> str:
    return ", ".join(names[:SHOWN]) + (f" and {len(names) - SHOWN:,} more" if names[SHOWN:] else "")
