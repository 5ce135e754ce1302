"""How often some records use each token of a tokenizer."""

import operator
from collections.abc import Iterable
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from vocabx.common.arrays import Floats, Ints, Longs
from vocabx.corpus.chat import ChatFormat
from vocabx.corpus.conversation import ANSWER, SYSTEM, USER
from vocabx.corpus.encoding import encode
from vocabx.corpus.splits import Record

BATCH = 1000


class Usage(NamedTuple):
    by_role: Floats  # for each token, its occurrences in each role
    records: Longs  # for each token, the distinct records that hold it
    requests: int

    def plus(self, other: "Usage") -> "Usage":
        return Usage(*map(operator.add, self, other))

    @property
    def per_request(self) -> Floats:
        """Tokens in each role."""
        return np.asarray(self.by_role.sum(axis=0) / self.requests)


def tally(ids: Longs, roles: NDArray[np.integer], records: Ints | Longs, copies: Floats, size: int) -> Usage:
    """From the id, the role and the record of each token, and the copies of each record."""
    by_role = np.bincount(ids * 3 + roles, copies[records], minlength=size * 3).astype(float)
    keys = np.sort(records.astype(np.int64) * size + ids)
    holding = np.bincount(keys[np.diff(keys, prepend=-1) > 0] % size, minlength=size)
    return Usage(by_role.reshape(size, 3), holding, int(copies.sum()))


def measure_usage(
    tokenizer: Tokenizer, chat: ChatFormat, records: Iterable[Record], reader: Tokenizer | None = None
) -> Usage:
    """Count the tokens of `records` with the real tokenizer, and those of their prompts with `reader`, if given."""
    size = tokenizer.get_vocab_size()
    total = Usage(np.zeros((size, 3)), np.zeros(size, dtype=np.int64), 0)
    remaining = iter(records)
    while batch := list(islice(remaining, BATCH)):
        encoded = encode(tokenizer, chat, [record.conversation for record in batch], reader)
        ids = np.fromiter(chain.from_iterable(e.prompt + e.answer for e in encoded), dtype=np.int64)
        lengths = np.array([(e.system_tokens, len(e.prompt) - e.system_tokens, len(e.answer)) for e in encoded])
        roles = np.repeat(np.tile([SYSTEM, USER, ANSWER], len(batch)), lengths.ravel())
        owners = np.repeat(np.arange(len(batch)), lengths.sum(axis=1))
        part = tally(ids, roles, owners, np.array([record.copies for record in batch], dtype=float), size)
        total = total.plus(part)
    return total
