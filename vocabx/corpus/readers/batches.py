"""Join the requests of a batch to their results, which OpenAI and Anthropic return in a file of their own."""

from collections.abc import Iterable, Iterator
from typing import Any

from vocabx.common.errors import VocabxError
from vocabx.corpus.readers.containers import Row
from vocabx.corpus.readers.source import first_of, keys_of

ASKING, ANSWERING = ("body", "params"), ("response", "result", "error")
WHOLE = {"request", "messages", "prompt", "input", "text"}


def joined(rows: Iterable[Row]) -> Iterator[Row]:
    """Other records pass through. A request whose result never comes has a null response."""
    waiting: dict[str, tuple[str, bool, Any]] = {}
    for place, record in rows:
        keys = keys_of(record) if isinstance(record, dict) and "custom_id" in record else {}
        asks, answers = (any(key in keys for key in side) for side in (ASKING, ANSWERING))
        if asks == answers or WHOLE & keys.keys():
            yield place, record | {"request": first_of(keys, *ASKING)} if asks and answers else record
        elif (name := str(record["custom_id"])) not in waiting:
            waiting[name] = place, asks, keys
        else:
            other_place, other_asks, other = waiting.pop(name)
            if asks == other_asks:
                raise VocabxError(
                    f"{place} and {other_place} both have the custom_id {name!r}, so their results cannot be told "
                    "apart; put each batch's two files in a subfolder of their own"
                )
            yield (place, _whole(keys, other)) if asks else (other_place, _whole(other, keys))
    for name, (place, asks, keys) in waiting.items():
        lone = ValueError(f"the result {name!r} has no request; put the batch's input file beside its output")
        yield place, {"request": first_of(keys, *ASKING), "response": None} if asks else lone


def _whole(asked: Any, answered: Any) -> dict[str, Any]:
    result = keys_of(answered.get("result"))
    response = result.get("message") or answered.get("response")
    failed = {"status": "failed"} if response is None else {}
    return {"request": first_of(asked, *ASKING), "response": response} | failed
