"""How often some records use each token of a tokenizer."""

from collections.abc import Iterable
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from vocabx.common.arrays import Floats, Ints, Longs
from vocabx.corpus.chat import ChatFormat
from vocabx.corpus.conversation import ANSWER, ROLE_NAMES, SYSTEM, USER
from vocabx.corpus.encoding import Encoded, encode
from vocabx.corpus.splits import Record

BATCH_SIZE = 1000
NUM_ROLES = len(ROLE_NAMES)


class Usage(NamedTuple):
    by_role: Floats  # (vocabulary, role): each token's occurrences
    records: Longs  # for each token, the distinct records that hold it
    requests: int

    def plus(self, other: "Usage") -> "Usage":
        return Usage(self.by_role + other.by_role, self.records + other.records, self.requests + other.requests)

    @property
    def per_request(self) -> Floats:
        """The mean number of tokens in each role."""
        return np.asarray(self.by_role.sum(axis=0) / self.requests)


def count_usage(
    token_ids: Longs, roles: NDArray[np.integer], record_ids: Ints | Longs, copies: Floats, vocab_size: int
) -> Usage:
    """From the id, the role and the record of each token, and the `copies` of each record."""
    occurrences = np.bincount(token_ids * NUM_ROLES + roles, copies[record_ids], minlength=vocab_size * NUM_ROLES)
    record_token_pairs = np.sort(record_ids.astype(np.int64) * vocab_size + token_ids)
    distinct_pairs = record_token_pairs[np.diff(record_token_pairs, prepend=-1) > 0]
    return Usage(
        by_role=occurrences.astype(float).reshape(vocab_size, NUM_ROLES),
        records=np.bincount(distinct_pairs % vocab_size, minlength=vocab_size),
        requests=int(copies.sum()),
    )


def measure_usage(
    tokenizer: Tokenizer, chat: ChatFormat, records: Iterable[Record], reader: Tokenizer | None = None
) -> Usage:
    """Count the tokens of `records` with the real tokenizer, and those of their prompts with `reader`, if given."""
    vocab_size = tokenizer.get_vocab_size()
    total = Usage(np.zeros((vocab_size, NUM_ROLES)), np.zeros(vocab_size, dtype=np.int64), 0)
    remaining = iter(records)
    while batch := list(islice(remaining, BATCH_SIZE)):
        examples = encode(tokenizer, chat, [record.conversation for record in batch], reader)
        copies = np.array([record.copies for record in batch], dtype=float)
        total = total.plus(_usage_of_batch(examples, copies, vocab_size))
    return total


def _usage_of_batch(examples: list[Encoded], copies: Floats, vocab_size: int) -> Usage:
    token_ids = np.fromiter(chain.from_iterable(example.prompt + example.answer for example in examples), np.int64)
    role_lengths = np.array(
        [
            (example.system_tokens, len(example.prompt) - example.system_tokens, len(example.answer))
            for example in examples
        ]
    )
    roles = np.repeat(np.tile([SYSTEM, USER, ANSWER], len(examples)), role_lengths.ravel())
    record_ids = np.repeat(np.arange(len(examples)), role_lengths.sum(axis=1))
    return count_usage(token_ids, roles, record_ids, copies, vocab_size)
