"""Join the requests of a batch to their results, which OpenAI and Anthropic return in a file of their own."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from vocabx.common.errors import VocabxError
from vocabx.corpus.readers.containers import Row
from vocabx.corpus.readers.source import Keys, first_of, keys_of

ASKING, ANSWERING = ("body", "params"), ("response", "result", "error")
WHOLE = {"request", "messages", "prompt", "input", "text"}


class Half(NamedTuple):
    number: int
    place: str
    asks: bool
    keys: Keys


def joined(rows: Iterable[Row]) -> Iterator[Row]:
    """Other records pass through. A request whose result never comes has a null response."""
    waiting: dict[str, Half] = {}
    pairs: list[tuple[Half, Half]] = []  # results come in any order
    for number, (place, record) in enumerate(rows):
        keys = keys_of(record) if isinstance(record, dict) and "custom_id" in record else {}
        asks, answers = (any(key in keys for key in side) for side in (ASKING, ANSWERING))
        if asks == answers or WHOLE & keys.keys():
            yield place, record | {"request": first_of(keys, *ASKING)} if asks and answers else record
            continue
        name, own = str(record["custom_id"]), Half(number, place, asks, keys)
        if not (other := waiting.pop(name, None)):
            waiting[name] = own
        elif other.asks == asks:
            raise VocabxError(
                f"{place} and {other.place} both have the custom_id {name!r}, so their results cannot be told apart; "
                "put each batch's two files in a subfolder of their own"
            )
        else:
            pairs.append((own, other) if asks else (other, own))
        if not waiting:
            yield from _in_order(pairs)
    yield from _in_order(pairs)
    for name, (_, place, asks, keys) in waiting.items():
        lone = ValueError(f"the result {name!r} has no request; put the batch's input file beside its output")
        yield place, {"request": first_of(keys, *ASKING), "response": None} if asks else lone


def _in_order(pairs: list[tuple[Half, Half]]) -> Iterator[Row]:
    for asked, answered in sorted(pairs):
        response = keys_of(answered.keys.get("result")).get("message") or answered.keys.get("response")
        failed = {"status": "failed"} if response is None else {}
        yield asked.place, {"request": first_of(asked.keys, *ASKING), "response": response} | failed
    pairs.clear()
