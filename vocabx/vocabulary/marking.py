"""Turn shards of requests into word ids, and mark each word with its role and its protection."""

import math
from array import array
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto
from itertools import count, islice
from typing import NamedTuple

import numpy as np
import polars as pl
import regex

from vocabx.common.arrays import Flags, Ints, Longs
from vocabx.corpus.chat import Prompt, Span
from vocabx.corpus.conversation import ANSWER, USER, Conversation
from vocabx.corpus.splits import records_of
from vocabx.tokenizer.anchors import LEADING_BLANKS
from vocabx.tokenizer.view import as_cut
from vocabx.vocabulary.text import BREAK, COPIED, DECISION_EDGE, QUOTED, ROLE, Marks, Text
from vocabx.vocabulary.trie import HASH_MULTIPLIER
from vocabx.vocabulary.words import Anchored, Splitter, Word, text_of
from vocabx.vocabulary.workers import map_shards

PART_BYTES = 6_000_000  # a smaller part is split into words sooner than a worker starts
QUOTE_WORDS = 4  # a shared run this long is taken for a quotation, not for chance
_LEADING_BLANKS = regex.compile(LEADING_BLANKS)

WordIds = defaultdict[Word, int]


class MarkedShard(NamedTuple):
    distinct_words: list[Word]
    text: Text  # whose words are indices into `distinct_words`


class _SpanKind(Enum):
    RECORD = auto()
    USER = auto()  # the prompt after its system message
    ANSWER = auto()
    DECISION = auto()
    PRIVATE = auto()
    COPIED = auto()
    FREE_TEXT = auto()  # prose in an answer, which may quote the prompt
    MESSAGE = auto()  # what such prose may quote


class _Part(NamedTuple):
    """Some records of a shard, split into words."""

    distinct_words: list[Word]
    words: Ints
    spans: dict[_SpanKind, Longs]  # rows of start and end, in characters


class _Piece(NamedTuple):
    word_ids: list[int]
    private_spans: list[Span]


class _WordRanges(NamedTuple):
    starts: Longs
    ends: Longs


def new_word_ids() -> WordIds:
    """A mapping that gives each new word the next id."""
    return defaultdict(count().__next__)


def split_shards(splitter: Splitter, shards: Iterable[pl.DataFrame]) -> Iterator[MarkedShard]:
    """Workers split each shard in parts, which are joined and marked here."""
    in_flight: deque[tuple[pl.DataFrame, int]] = deque()  # each shard, and its number of parts

    def slices() -> Iterator[pl.DataFrame]:
        for shard in shards:
            shard_bytes = int(shard["conversation"].str.len_bytes().cast(pl.Int64).sum())
            records_per_part = math.ceil(len(shard) / max(1, shard_bytes // PART_BYTES))
            shard_slices = list(shard.iter_slices(records_per_part))
            in_flight.append((shard, len(shard_slices)))
            yield from shard_slices

    parts = map_shards(_split_part, splitter, slices())
    for first_part in parts:
        shard, num_parts = in_flight.popleft()
        whole = _concatenate([first_part, *islice(parts, num_parts - 1)])
        yield _mark(whole, shard, splitter)


def _split_part(splitter: Splitter, records: pl.DataFrame) -> _Part:
    builder = _PartBuilder(splitter)
    for record in records_of(records):
        builder.add(record.conversation)
    return builder.finish()


class _PartBuilder:
    def __init__(self, splitter: Splitter) -> None:
        self.splitter = splitter
        self.word_ids = new_word_ids()
        self.words = array("i")
        self.spans: dict[_SpanKind, list[Span]] = {kind: [] for kind in _SpanKind}
        self.length = 0  # in characters
        self.seen_pieces: dict[str, _Piece] = {}  # the template and the system prompt recur in every record

    def add(self, conversation: Conversation) -> None:
        splitter = self.splitter
        prompt, answer = as_cut(conversation, splitter.chat, splitter.family, splitter.added)
        protected = splitter.protection.spans(prompt, answer)
        private_spans = splitter.screen.spans(answer)
        # An anchor spells out the text from a decision's key on, so it must not hold a personal detail.
        anchored_decisions = [
            value
            for value in protected.decisions
            if not any(value.lead < end and start < value.end for start, end in private_spans)
        ]
        self._add_prompt(prompt)
        self.words.extend(map(self.word_ids.__getitem__, splitter.answer_words(answer, anchored_decisions)))
        self.words.append(self.word_ids[Anchored(splitter.chat.end_token, added=True)])

        prompt_start = self.length
        answer_start = prompt_start + len(prompt.text)
        self.length = answer_start + len(answer) + len(splitter.chat.end_token)
        self._note(_SpanKind.RECORD, [(prompt_start, self.length)])
        self._note(_SpanKind.USER, [(prompt_start + prompt.system_end, answer_start)])
        self._note(_SpanKind.ANSWER, [(answer_start, self.length)])
        self._note(_SpanKind.DECISION, [(value.start, value.end) for value in protected.decisions], answer_start)
        self._note(_SpanKind.PRIVATE, private_spans, answer_start)
        self._note(_SpanKind.COPIED, protected.copied, answer_start)
        self._note(_SpanKind.COPIED, protected.sources, prompt_start)
        if protected.free:
            self._note(_SpanKind.FREE_TEXT, protected.free, answer_start)
            self._note(_SpanKind.MESSAGE, prompt.contents, prompt_start)

    def finish(self) -> _Part:
        spans = {kind: np.array(pairs, dtype=np.int64).reshape(-1, 2) for kind, pairs in self.spans.items()}
        return _Part(list(self.word_ids), np.array(self.words, dtype=np.int32), spans)

    def _add_prompt(self, prompt: Prompt) -> None:
        for start, text, is_control in prompt.pieces:
            if text not in self.seen_pieces:
                self.seen_pieces[text] = self._split_piece(text, is_control)
            piece = self.seen_pieces[text]
            self.words.extend(piece.word_ids)
            self._note(_SpanKind.PRIVATE, piece.private_spans, self.length + start)

    def _split_piece(self, text: str, is_control: bool) -> _Piece:
        if is_control:
            return _Piece([self.word_ids[Anchored(text, added=True)]], [])
        word_ids = [self.word_ids[word] for word in self.splitter.prompt_words(text)]
        return _Piece(word_ids, self.splitter.screen.spans(text))

    def _note(self, kind: _SpanKind, spans: Sequence[Span], offset: int = 0) -> None:
        if spans:
            self.spans[kind] += [(offset + start, offset + end) for start, end in spans]


def _concatenate(parts: Sequence[_Part]) -> _Part:
    word_ids = new_word_ids()
    words = []
    spans = defaultdict(list)
    offset = 0
    for part in parts:
        new_ids = np.array([word_ids[word] for word in part.distinct_words], np.int32)
        words.append(new_ids[part.words])
        for kind, part_spans in part.spans.items():
            spans[kind].append(part_spans + offset)
        offset += part.spans[_SpanKind.RECORD][-1, 1]
    return _Part(list(word_ids), np.concatenate(words), {kind: np.concatenate(spans[kind]) for kind in _SpanKind})


class _SpanIndex:
    """Finds the words that the spans of characters touch."""

    def __init__(self, part: _Part) -> None:
        self.spans = part.spans
        word_lengths = np.array([len(text_of(word)) for word in part.distinct_words])
        self.word_ends = np.cumsum(word_lengths[part.words])

    def ranges(self, kind: _SpanKind) -> _WordRanges:
        """For each span that is not empty, the first word that it touches and the first after it."""
        starts, ends = self.spans[kind].T
        nonempty = starts < ends
        first_words = np.searchsorted(self.word_ends, starts[nonempty], side="right")
        last_words = np.searchsorted(self.word_ends, ends[nonempty])
        return _WordRanges(first_words, last_words + 1)

    def mask(self, kind: _SpanKind) -> Flags:
        """For each position, whether a span touches it."""
        ranges = self.ranges(kind)
        size = len(self.word_ends) + 1
        opened = np.bincount(ranges.starts, minlength=size)
        closed = np.bincount(ranges.ends, minlength=size)
        return np.cumsum(opened - closed)[:-1] > 0


def _mark(part: _Part, shard: pl.DataFrame, splitter: Splitter) -> MarkedShard:
    spans = _SpanIndex(part)
    is_added = np.array([isinstance(word, Anchored) and word.added for word in part.distinct_words])[part.words]
    is_private = spans.mask(_SpanKind.PRIVATE)
    if splitter.protection.stops:  # no new token may hold a stop's end either
        is_private |= np.array([splitter.may_end_a_stop(text_of(word)) for word in part.distinct_words])[part.words]
    part = _with_private_words(part, is_private & ~is_added)

    records = spans.ranges(_SpanKind.RECORD)
    text = Text(
        words=part.words,
        marks=_marks(part, spans, is_added),
        records=np.repeat(np.arange(len(shard), dtype=np.int32), records.ends - records.starts),
        copies=shard["copies"].to_numpy().astype(float),
        source_ids=shard["source_id"].to_numpy().copy(),
        moments=np.array(shard.select("earliest", "latest").to_numpy(), order="C"),
    )
    if len(part.spans[_SpanKind.FREE_TEXT]):
        quotable = spans.mask(_SpanKind.FREE_TEXT) | spans.mask(_SpanKind.MESSAGE)
        text.marks[_quoted_positions(text, quotable)] |= QUOTED
    return MarkedShard(part.distinct_words, text)


def _with_private_words(part: _Part, is_private: Flags) -> _Part:
    """Give the words at these positions other ids than they have elsewhere, so that no new token holds them."""
    word_ids: WordIds = defaultdict(count(len(part.distinct_words)).__next__)
    private_words = (Anchored(text_of(part.distinct_words[word]), private=True) for word in part.words[is_private])
    part.words[is_private] = [word_ids[word] for word in private_words]
    return part._replace(distinct_words=[*part.distinct_words, *word_ids])


def _marks(part: _Part, spans: _SpanIndex, is_added: Flags) -> Marks:
    padded = np.zeros(len(part.words) + 1, dtype=np.uint8)  # a span may end after the last word
    marks = padded[:-1]
    marks[spans.mask(_SpanKind.USER)] = USER
    marks[spans.mask(_SpanKind.ANSWER)] = ANSWER
    marks[spans.mask(_SpanKind.COPIED)] |= COPIED
    padded[np.concatenate(spans.ranges(_SpanKind.DECISION))] |= DECISION_EDGE

    answers = spans.ranges(_SpanKind.ANSWER)
    anchored = np.flatnonzero(np.array([isinstance(word, Anchored) for word in part.distinct_words])[part.words])
    padded[np.concatenate((anchored, anchored + 1, *answers, *spans.ranges(_SpanKind.RECORD)))] |= BREAK
    segment_starts = np.append(answers.starts, np.flatnonzero(is_added) + 1)
    padded[_after_leading_blanks(part, segment_starts)] |= BREAK
    return marks


def _after_leading_blanks(part: _Part, segment_starts: Longs) -> Longs:
    """The tokenizer begins no macro with blanks that open an answer or follow an added token; nor may the search."""
    starts = segment_starts[segment_starts + 1 < len(part.words)]
    num_words = len(part.distinct_words)
    first_two_words = part.words[starts].astype(np.int64) * num_words + part.words[starts + 1]
    distinct_pairs, pair_indices = np.unique(first_two_words, return_inverse=True)
    is_blank = np.zeros(len(distinct_pairs), bool)
    for index, pair in enumerate(distinct_pairs):
        first, second = divmod(pair, num_words)
        opening = text_of(part.distinct_words[first]) + text_of(part.distinct_words[second])
        is_blank[index] = bool(_LEADING_BLANKS.match(opening))
    return starts[is_blank[pair_indices]] + 1


def _quoted_positions(text: Text, quotable: Flags) -> Longs:
    """The positions in any n-gram of QUOTE_WORDS that stands in both the prompt and the answer of one record."""
    windows = np.lib.stride_tricks.sliding_window_view(quotable, min(QUOTE_WORDS, len(quotable)))
    starts = np.flatnonzero(windows.sum(axis=1) == QUOTE_WORDS)
    hashes = text.records[starts].astype(np.uint64)
    for offset in range(QUOTE_WORDS):
        hashes = hashes * np.uint64(HASH_MULTIPLIER) + text.words[starts + offset].astype(np.uint64)
    ngrams = pl.DataFrame({"start": starts, "hash": hashes, "in_answer": text.marks[starts] & ROLE == ANSWER})
    in_answer = pl.col("hash").is_in(pl.col("hash").filter("in_answer").implode())
    in_prompt = pl.col("hash").is_in(pl.col("hash").filter(~pl.col("in_answer")).implode())
    quote_starts = ngrams.filter(in_answer & in_prompt)["start"].to_numpy()
    return (quote_starts[:, None] + np.arange(QUOTE_WORDS)).ravel()
