"""Cut rendered requests into the base's words, and mark each with its role and its protection."""

from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, count, dropwhile
from typing import NamedTuple

import numpy as np
import polars as pl
import regex

from vocabx.common.arrays import Flags, Ints, Longs, Ragged
from vocabx.corpus.chat import ChatFormat, Span
from vocabx.corpus.conversation import ANSWER, USER
from vocabx.corpus.fields import Value
from vocabx.corpus.privacy import Screen
from vocabx.corpus.protection import Protection
from vocabx.corpus.splits import records_of
from vocabx.tokenizer.anchors import LEADING_BLANKS
from vocabx.tokenizer.base import Base
from vocabx.tokenizer.families import BYTE_TOKEN, Family
from vocabx.tokenizer.patterns import START, literal, longest_of
from vocabx.tokenizer.pipeline import SPACE_MARK
from vocabx.tokenizer.view import as_cut, spaced
from vocabx.vocabulary.text import BREAK, COPIED, DECISION_EDGE, QUOTED, ROLE, Text

QUOTE_WORDS = 4  # a shared run this long is taken for a quotation, not for chance
LEADING = regex.compile(LEADING_BLANKS)
SCORE = regex.compile(r"[0-9]+(\.[0-9]+)?")


class Anchored(NamedTuple):
    """Text that is a word only in one context. No macro holds it together with anything else."""

    text: str
    before: str = ""  # a pattern
    after: str = ""  # a pattern
    forced: bool = False  # cut out even if it gets no token of its own
    added: bool = False  # an added token, which is cut out before any pattern applies
    private: bool = False  # part of a personal detail; no new token holds it, even alone
    opens: bool = False  # an answer


Word = str | Anchored


@dataclass(frozen=True)
class Splitter:
    family: Family
    chat: ChatFormat
    protection: Protection
    screen: Screen
    added: Sequence[str]  # added tokens that are matched in any text, and that no macro can span
    opens_after_a_token: bool

    @classmethod
    def of(cls, base: Base, protection: Protection, screen: Screen) -> "Splitter":
        added = {text for text, token in base.added.items() if not token["special"]} - base.family.layout_tokens
        added.update(base.chat.written_controls)
        return cls(base.family, base.chat, protection, screen, sorted(added), base.opens_after_a_token)

    @property
    def digits_apart(self) -> bool:
        """Whether each digit is a word. If not, a number is one word, and no token takes part of it."""
        return not self.protection.numbers and not self.family.words.fullmatch("12")

    @cached_property
    def _word(self) -> regex.Pattern:
        number = r"\p{N}+|" if self.family.byte_level else "[0-9]+|"
        return regex.compile(self.family.word if self.digits_apart else number + self.family.word)

    @cached_property
    def _added(self) -> regex.Pattern:
        return regex.compile(f"({longest_of(self.added)})")

    @cached_property
    def opening(self) -> str:
        """The text between the last added token of a prompt and the answer, such as `assistant\\n`."""
        if not self.opens_after_a_token:  # its first blanks may join the request's last word
            return "".join(
                dropwhile(lambda word: not word.strip(f"\r\n {SPACE_MARK}"), self.plain_words(self.chat.closing))
            )
        tail: str = regex.split(longest_of([*self.chat.controls, *self.added]), self.chat.closing)[-1]
        return self.family.normalised(spaced(tail, self.family, self.added, first=False)[0])

    @cached_property
    def _opening_words(self) -> list[Word]:
        return list(self.plain_words(self.opening))

    def may_end_a_stop(self, word: str) -> bool:
        """Whatever stands before it. A token that held such a word could run on past the stop."""
        stops = map(self.family.normalised, self.protection.stops)
        return any(stop in word or any(word.startswith(stop[cut:]) for cut in range(1, len(stop))) for stop in stops)

    def plain_words(self, text: str) -> list[str]:
        return list(self._word.findall(self.family.normalised(text)))

    def words(self, text: str) -> list[Word]:
        words: list[Word] = []
        for number, part in enumerate(self._added.split(text) if self.added else [text]):
            words += [Anchored(part, added=True)] if number % 2 else self.plain_words(part)
        return words

    def prompt_words(self, text: str) -> list[Word]:
        """As `words`, for a piece that follows a control token."""
        words: list[Word] = []
        for number, part in enumerate(self._added.split(text)):
            if number % 2:
                words.append(Anchored(part, added=True))
            elif self.opens_after_a_token and self.opening and self.family.normalised(part).startswith(self.opening):
                words += [Anchored(self.opening, START, opens=True), *self.plain_words(part[len(self.opening) :])]
            else:
                words += self.plain_words(part)
        if size := 0 if self.opens_after_a_token else len(self._opening_words):
            for start in reversed([place for place, word in enumerate(words) if word == self._opening_words[0]]):
                if words[start : start + size] == self._opening_words:
                    words[start : start + size] = [Anchored(self.opening, opens=True)]
        return words

    def answer_words(self, answer: str, decisions: Sequence[Value]) -> list[Word]:
        words = self.words(answer)
        if not decisions:
            return words
        cuts = [0, *accumulate(len(text_of(word)) for word in words)]
        words, done, normalised = [], 0, self.family.normalised(answer)
        for value in decisions:
            for start, word in self._anchors(answer, normalised, value, cuts):
                start = max(start, done)
                words += [*self.words(answer[done:start]), word]
                done = start + len(word.text)
        return words + self.words(answer[done:])

    def _anchors(self, answer: str, text: str, value: Value, cuts: Sequence[int]) -> Iterator[tuple[int, Anchored]]:
        """The words that give a score a token in its field alone, or part a decision from the marks around it."""
        lead = max(value.lead, *(text.rfind(layout, value.lead, value.start) + 1 for layout in "\n\t"))
        first = cuts[bisect_right(cuts, value.start) - 1]
        fused_start = bool(answer[first : value.start].strip())
        fused_end = cuts[bisect_right(cuts, value.end) - 1] != value.end and bool(answer[value.end].strip())
        decision = text[value.start : value.end]
        if (fused_start or fused_end) and answer[value.end : value.end + 1] == '"':
            if fused_start:
                lead = min(lead, first)
                after = literal(decision + '"')
                yield first, Anchored(text[first : value.start], literal(text[lead:first]), after, forced=True)
            yield value.start, Anchored(decision, literal(text[lead : value.start]), '"', forced=True)
        elif (
            SCORE.fullmatch(decision) and not self.family.words.fullmatch(decision) and ":" in text[lead : value.start]
        ):
            yield value.start, Anchored(decision, literal(text[lead : value.start]), r"(?!\.?\p{N})")


def text_of(word: Word) -> str:
    return word if isinstance(word, str) else word.text


def split_shard(splitter: Splitter, shard: pl.DataFrame) -> tuple[list[Word], Text]:
    """The distinct words of `shard`, and its text as numbers into them."""
    numbers: defaultdict[Word, int] = defaultdict(count().__next__)
    seen: dict[str, tuple[list[int], list[Span]]] = {}  # the words of a piece of a prompt, and its private spans
    words = array("i")
    places: defaultdict[str, list[Span]] = defaultdict(list)  # in characters from the start of the shard
    origin = 0

    def note(kind: str, spans: Sequence[Span], offset: int) -> None:
        places[kind] += [(offset + start, offset + end) for start, end in spans]

    for conversation, *_ in records_of(shard):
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
    marked = _marked(numbers, np.array(words, dtype=np.int32), places, shard, splitter)
    return list(numbers), marked


def _marked(
    numbers: defaultdict[Word, int], words: Ints, places: dict[str, list[Span]], shard: pl.DataFrame, splitter: Splitter
) -> Text:
    """Private words, which no new token holds, are given numbers of their own."""
    table = list(numbers)
    ends = np.cumsum(np.array([len(text_of(word)) for word in table])[words])

    def bounds(kind: str) -> tuple[Longs, Longs]:
        """For each span, the first word that it touches and the first after it."""
        spans = np.array(places[kind], dtype=np.int64).reshape(-1, 2)
        spans = spans[spans[:, 0] < spans[:, 1]]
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
    if places["free"]:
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


def word_table(base: Base, words: Sequence[Word]) -> pl.DataFrame:
    """One row for each word: its text, its anchors if any, its base tokens, and whether they may be merged."""
    rows = [Anchored(word) if isinstance(word, str) else word for word in words]
    table = pl.DataFrame(list(map(tuple, rows)), schema=Anchored._fields, orient="row")
    raw = table["text"] if base.family.byte_level else table["text"].str.replace_all("▁", " ")
    tokens = []
    for start in range(0, len(table), 50_000):
        encodings = base.mid_text.encode_batch_fast(raw[start : start + 50_000].to_list(), add_special_tokens=False)
        tokens += [encoding.ids for encoding in encodings]
    for number in np.flatnonzero(table["added"].to_numpy()):
        tokens[number] = [base.ids[table["text"][int(number)]]]
    anchored = pl.Series([isinstance(word, Anchored) for word in words])
    table = table.with_columns(anchored=anchored, tokens=pl.Series(tokens, dtype=pl.List(pl.Int32)))
    return table.with_columns(splittable=_splittable(base, table))


def _splittable(base: Base, words: pl.DataFrame) -> pl.Series:
    """Whether merges may be learned inside each word."""
    free = ~words["anchored"] & ~words["text"].str.contains(r"\p{N}")
    if base.family.chain:
        free &= pl.Series(map(base.is_one_piece, words["text"]))
    if base.family.byte_level:
        return free
    # The decoder knows fallback bytes only one by one.
    fallback = np.array([bool(BYTE_TOKEN.fullmatch(token)) for token in base.tokens])
    return free & pl.Series(Ragged.of(words["tokens"]).sums(fallback) == 0)
