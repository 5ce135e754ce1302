"""Join the requests of a batch to their results, which OpenAI and Anthropic return in a file of their own."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from vocabx.common.errors import VocabxError
from vocabx.corpus.readers.containers import Row
from vocabx.corpus.readers.source import Keys, first_of, keys_of

ASKING = ("body", "params")
ANSWERING = ("response", "result", "error")
WHOLE = {"request", "messages", "prompt", "input", "text"}  # a record with one of these needs no other half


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
        asks = any(key in keys for key in ASKING)
        answers = any(key in keys for key in ANSWERING)
        if asks == answers or WHOLE & keys.keys():
            yield Row(place, record | {"request": first_of(keys, *ASKING)} if asks and answers else record)
            continue
        custom_id = str(record["custom_id"])
        half = Half(number, place, asks, keys)
        other = waiting.pop(custom_id, None)
        if other is None:
            waiting[custom_id] = half
        elif other.asks == asks:
            raise VocabxError(
                f"{place} and {other.place} both have the custom_id {custom_id!r}, so their results cannot be told "
                "apart; put each batch's two files in a subfolder of their own"
            )
        else:
            pairs.append((half, other) if asks else (other, half))
        if not waiting:
            yield from _in_order(pairs)
    yield from _in_order(pairs)
    for custom_id, half in waiting.items():
        if half.asks:
            yield Row(half.place, {"request": first_of(half.keys, *ASKING), "response": None})
        else:
            problem = f"the result {custom_id!r} has no request; put the batch's input file beside its output"
            yield Row(half.place, ValueError(problem))


def _in_order(pairs: list[tuple[Half, Half]]) -> Iterator[Row]:
    for asked, answered in sorted(pairs):
        response = keys_of(answered.keys.get("result")).get("message") or answered.keys.get("response")
        failed = {"status": "failed"} if response is None else {}
        yield Row(asked.place, {"request": first_of(asked.keys, *ASKING), "response": response} | failed)
    pairs.clear()
