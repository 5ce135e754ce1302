"""Turn shards of requests into words, and mark each with its role and its protection."""

from array import array
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, islice
from typing import NamedTuple

import numpy as np
import polars as pl
import regex

from vocabx.common.arrays import Flags, Ints, Longs
from vocabx.corpus.chat import Span
from vocabx.corpus.conversation import ANSWER, USER
from vocabx.corpus.splits import records_of
from vocabx.tokenizer.anchors import LEADING_BLANKS
from vocabx.tokenizer.view import as_cut
from vocabx.vocabulary.text import BREAK, COPIED, DECISION_EDGE, QUOTED, ROLE, Text
from vocabx.vocabulary.words import Anchored, Splitter, Word, text_of
from vocabx.vocabulary.workers import map_shards

PART_BYTES = 6_000_000  # less is cut sooner than a worker starts
QUOTE_WORDS = 4  # a shared run this long is taken for a quotation, not for chance
LEADING = regex.compile(LEADING_BLANKS)
KINDS = ("record", "user", "answer", "decision", "private", "copied", "free", "spoken")


class _Cut(NamedTuple):
    table: list[Word]  # the distinct words
    words: Ints
    places: dict[str, Longs]  # the spans of each kind, in characters


def split_shards(splitter: Splitter, shards: Iterable[pl.DataFrame]) -> Iterator[tuple[list[Word], Text]]:
    """For each shard: its distinct words, and its text as numbers into them. Workers cut it in parts."""
    under_way = deque[tuple[pl.DataFrame, int]]()

    def parts() -> Iterator[pl.DataFrame]:
        for shard in shards:
            wanted = max(1, int(shard["conversation"].str.len_bytes().cast(pl.Int64).sum()) // PART_BYTES)
            own = list(shard.iter_slices(-(-len(shard) // wanted)))
            under_way.append((shard, len(own)))
            yield from own

    for first in (cuts := map_shards(_cut, splitter, parts())):
        shard, size = under_way.popleft()
        numbers: defaultdict[Word, int] = defaultdict(count().__next__)
        text = _marked(numbers, *_joined(numbers, [first, *islice(cuts, size - 1)]), shard, splitter)
        yield list(numbers), text


def _cut(splitter: Splitter, part: pl.DataFrame) -> _Cut:
    numbers: defaultdict[Word, int] = defaultdict(count().__next__)
    seen: dict[str, tuple[list[int], list[Span]]] = {}  # the words of a piece of a prompt, and its private spans
    words = array("i")
    places: defaultdict[str, list[Span]] = defaultdict(list)  # in characters from the start of the part
    origin = 0

    def note(kind: str, spans: Sequence[Span], offset: int) -> None:
        places[kind] += [(offset + start, offset + end) for start, end in spans]

    for conversation, *_ in records_of(part):
        prompt, answer = as_cut(conversation, splitter.chat, splitter.family, splitter.added)
        protected = splitter.protection.spans(prompt, answer)
        for start, text, control in prompt.pieces:
            if text not in seen:
                own = [Anchored(text, added=True)] if control else splitter.prompt_words(text)
                seen[text] = [numbers[word] for word in own], [] if control else splitter.screen.spans(text)
            words.extend(seen[text][0])
            note("private", seen[text][1], origin + start)
        private = splitter.screen.spans(answer)
        # An anchor spells out the text from a decision's key on.
        anchored = [v for v in protected.decisions if not any(v.lead < end and start < v.end for start, end in private)]
        words.extend(map(numbers.__getitem__, splitter.answer_words(answer, anchored)))
        words.append(numbers[Anchored(splitter.chat.end_token, added=True)])

        answer_start = origin + len(prompt.text)
        end = answer_start + len(answer) + len(splitter.chat.end_token)
        note("record", [(origin, end)], 0)
        note("user", [(origin + prompt.system_end, answer_start)], 0)
        note("answer", [(answer_start, end)], 0)
        note("decision", [(value.start, value.end) for value in protected.decisions], answer_start)
        note("private", private, answer_start)
        note("copied", protected.copied, answer_start)
        note("copied", protected.sources, origin)
        if protected.free:
            note("free", protected.free, answer_start)
            note("spoken", prompt.contents, origin)
        origin = end
    spans = {kind: np.array(places[kind], dtype=np.int64).reshape(-1, 2) for kind in KINDS}
    return _Cut(list(numbers), np.array(words, dtype=np.int32), spans)


def _joined(numbers: defaultdict[Word, int], cuts: Sequence[_Cut]) -> tuple[Ints, dict[str, Longs]]:
    words = np.concatenate([np.array([numbers[word] for word in cut.table], np.int32)[cut.words] for cut in cuts])
    origins = np.cumsum([0, *(cut.places["record"][-1, 1] for cut in cuts[:-1])])
    pairs = list(zip(cuts, origins, strict=True))
    return words, {kind: np.concatenate([cut.places[kind] + origin for cut, origin in pairs]) for kind in KINDS}


def _marked(
    numbers: defaultdict[Word, int], words: Ints, places: dict[str, Longs], shard: pl.DataFrame, splitter: Splitter
) -> Text:
    """Private words, which no new token holds, are given numbers of their own."""
    table = list(numbers)
    ends = np.cumsum(np.array([len(text_of(word)) for word in table])[words])

    def bounds(kind: str) -> tuple[Longs, Longs]:
        """For each span, the first word that it touches and the first after it."""
        spans = places[kind][places[kind][:, 0] < places[kind][:, 1]]
        return np.searchsorted(ends, spans[:, 0], side="right"), np.searchsorted(ends, spans[:, 1]) + 1

    def within(kind: str) -> Flags:
        firsts, afters = (np.bincount(side, minlength=len(words) + 1) for side in bounds(kind))
        return np.cumsum(firsts - afters)[:-1] > 0

    private = within("private")
    if splitter.protection.stops:
        private |= np.array([splitter.may_end_a_stop(text_of(word)) for word in table])[words]
    added = np.array([isinstance(word, Anchored) and word.added for word in table])[words]
    private &= ~added
    words[private] = [numbers[Anchored(text_of(table[word]), private=True)] for word in words[private]]
    marks = np.zeros(len(words) + 1, dtype=np.uint8)
    marks[:-1][within("user")] = USER
    marks[:-1][within("answer")] = ANSWER
    anchored = np.flatnonzero(np.array([isinstance(word, Anchored) for word in numbers])[words])
    marks[np.concatenate((anchored, anchored + 1, *bounds("answer"), *bounds("record")))] |= BREAK
    piece_starts = np.append(bounds("answer")[0], np.flatnonzero(added) + 1)
    marks[_after_leading_blanks(list(numbers), words, piece_starts)] |= BREAK
    marks[np.concatenate(bounds("decision"))] |= DECISION_EDGE
    marks[:-1][within("copied")] |= COPIED
    firsts, afters = bounds("record")
    records = np.repeat(np.arange(len(firsts), dtype=np.int32), afters - firsts)
    copies, vouchers = shard["copies"].to_numpy().astype(float), shard["voucher"].to_numpy().copy()
    moments = np.array(shard.select("earliest", "latest").to_numpy(), order="C")
    text = Text(words, marks[:-1], records, copies, vouchers, moments)
    if len(places["free"]):
        text.marks[_quoted(text, within("free") | within("spoken"))] |= QUOTED
    return text


def _after_leading_blanks(table: Sequence[Word], words: Ints, starts: Longs) -> Longs:
    """The tokenizer begins no macro with blanks that open an answer or follow an added token; nor may the search."""
    starts = starts[starts + 1 < len(words)]
    pairs, which = np.unique(words[starts].astype(np.int64) * len(table) + words[starts + 1], return_inverse=True)
    blank = [bool(LEADING.match("".join(text_of(table[word]) for word in divmod(pair, len(table))))) for pair in pairs]
    return starts[np.array(blank, bool)[which]] + 1


def _quoted(text: Text, open_to_quoting: Flags) -> Longs:
    """The places in any run of QUOTE_WORDS words that stands in both the prompt and the answer of one record."""
    windows = np.lib.stride_tricks.sliding_window_view(open_to_quoting, min(QUOTE_WORDS, len(open_to_quoting)))
    starts = np.flatnonzero(windows.sum(axis=1) == QUOTE_WORDS)
    keys = text.records[starts].astype(np.uint64)
    for offset in range(QUOTE_WORDS):
        keys = keys * np.uint64(0x9E3779B97F4A7C15) + text.words[starts + offset].astype(np.uint64)
    runs = pl.DataFrame({"start": starts, "key": keys, "written": text.marks[starts] & ROLE == ANSWER})
    both_sides = pl.col("key").is_in(pl.col("key").filter("written").implode()) & pl.col("key").is_in(
        pl.col("key").filter(~pl.col("written")).implode()
    )
    return (runs.filter(both_sides)["start"].to_numpy()[:, None] + np.arange(QUOTE_WORDS)).ravel()
