"""Cut rendered text into the base's words."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, dropwhile
from typing import NamedTuple

import numpy as np
import polars as pl
import regex

from vocabx.common.arrays import Ragged
from vocabx.corpus.chat import ChatFormat
from vocabx.corpus.fields import Value
from vocabx.corpus.privacy import Screen
from vocabx.corpus.protection import Protection
from vocabx.tokenizer.base import Base
from vocabx.tokenizer.families import BYTE_TOKEN, Family
from vocabx.tokenizer.patterns import START, literal, longest_of
from vocabx.tokenizer.pipeline import SPACE_MARK
from vocabx.tokenizer.view import spaced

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
