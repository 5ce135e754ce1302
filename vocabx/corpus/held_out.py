"""Find the requests that two models can fairly be compared on."""

from collections.abc import Container, Iterator, Sequence
from itertools import chain, islice, zip_longest

import polars as pl

from vocabx.common.errors import VocabxError
from vocabx.corpus.conversation import Conversation
from vocabx.corpus.splits import Record, Splits, digest

HELD_OUT = ("test", "validation")


def requests_of(splits: Splits) -> pl.DataFrame:
    """A hash of each `request`, which no seed or share changes, and whether it is `trained` on."""
    records = ((record, split) for split in ("train", *HELD_OUT) for record in splits.records(split))
    rows = [(digest(record.conversation.request), split not in HELD_OUT) for record, split in records]
    return pl.DataFrame(rows, schema={"request": pl.Int64, "trained": pl.Boolean}, orient="row").unique().sort(pl.all())


def trained_on(requests: pl.DataFrame) -> set[int]:
    return set(requests.filter("trained")["request"])


def held_out(
    splits: Splits, excluded: set[int], names: Sequence[str] = HELD_OUT, old: Container[int] = ()
) -> Iterator[Record]:
    """One record for each held-out request, so that retries do not narrow an interval.

    The splits take turns, and in each the requests that are not `old` come first, so a fixed test file cannot crowd
    out new traffic.
    """
    keyed = ([(digest(record.conversation.request), record) for record in splits.records(name)] for name in names)
    queues = [sorted(queue, key=lambda pair: pair[0] in old) for queue in keyed]
    seen = set(excluded)
    for request, record in filter(None, chain.from_iterable(zip_longest(*queues))):
        if request not in seen:
            seen.add(request)
            yield record


def unseen(splits: Splits, split: str, limit: int) -> list[Conversation]:
    """The first of a split's requests that no model was trained on."""
    requests = requests_of(splits)
    trained = trained_on(requests)
    leaked = len(trained.intersection(requests.filter(trained=False)["request"]))
    if leaked:
        print(f"{leaked:,} requests of the test file stand in the training logs too, and are not scored.")
    records = list(islice(held_out(splits, trained, [split]), limit))
    if records:
        return [record.conversation for record in records]
    raise VocabxError("every request of the test file stands in the training logs too; remove the file, or replace it")
