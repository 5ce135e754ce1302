"""Who made a request. Text that only a few users wrote must not become a token."""

from collections.abc import Sequence
from typing import Any

from vocabx.config.sections.corpus import Corpus
from vocabx.corpus.readers.cells import NULL_WORDS
from vocabx.corpus.readers.pointers import follow
from vocabx.corpus.readers.settings import layers_of
from vocabx.corpus.readers.source import Keys, Source, first_of

# The end user comes first, since a gateway's `user` may be whoever owns the API key.
USER_KEYS = (
    *("enduser", "enduserid", "enduser.id", "userapikeyenduserid", "safetyidentifier"),
    *("userid", "user.id", "traceuserid", "metadata.userid", "customerid", "user", "username", "useremail"),
)
HOLDERS = ("trace", "metadata", "requestmetadata", "litellmmetadata")


def user_of(source: Source, layers: Sequence[Keys], options: Corpus) -> str | None:
    """`layers` must lack the keys of the record's two sides, since the request itself may stand under `user`."""
    if not options.count_users:
        return None
    if options.user_column is not None:
        user = _spelled(source.take(follow(source, options.user_column)))
        if user is None:
            raise ValueError(f"{options.user_column} is empty; with corpus.user_column every record needs its user")
        return user
    holders = layers_of(source, layers, HOLDERS)
    for value in (holder[key] for key in USER_KEYS for holder in holders if key in holder):
        details = source.keys_in(value)
        user = _spelled(first_of(details, "id", "userid", "email", "name") if details else value)
        if user is not None and user not in NULL_WORDS:
            source.take(value)
            return user
    return None


def _spelled(value: Any) -> str | None:
    """One user is 17 in JSON, and 17.0 in a column that pandas found gaps in."""
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return None
    user = str(value).strip()
    return (user.removesuffix(".0") if user.removesuffix(".0").isdecimal() else user) or None
