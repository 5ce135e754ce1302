"""When a record was logged, if it says."""

from contextlib import suppress
from datetime import UTC, datetime
from math import isfinite

from vocabx.corpus.readers.source import Keys, first_of, keys_of

STAMPS = ("timestamp", "@timestamp", "starttime", "starttimeunixnano", "createdat", "created", "time", "date")
DATES = tuple(name for name in STAMPS if name != "time")
EARLIEST_NUMBER = 1e9  # September 2001; a smaller number is more likely a duration
LATEST_SECONDS = 1e11  # a larger one is in thousandths, or finer


def stamp_of(keys: Keys) -> float | None:
    """Seconds since 1970, from a number or an ISO 8601 date. One without a zone is in UTC."""
    value = first_of(keys, *STAMPS) or keys_of(keys.get("response")).get("created")
    for parse in (float, datetime.fromisoformat) if value else ():  # many a number would pass for a date too
        with suppress(ValueError, OverflowError):
            seconds = _seconds(parse(str(value).strip()))
            if seconds:
                return seconds
    return None


def is_dated(keys: Keys) -> bool:
    """Whether it has a stamp in any form. A number under `time` may be a duration."""
    return bool(first_of(keys, *DATES)) or ":" in str(keys.get("time"))


def _seconds(moment: datetime | float) -> float | None:
    if isinstance(moment, datetime):
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    while isfinite(moment) and moment > LATEST_SECONDS:
        moment /= 1000
    return moment if EARLIEST_NUMBER <= moment <= LATEST_SECONDS else None
