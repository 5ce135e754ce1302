"""Split rendered text into the base's words (pre-tokens), and list the distinct ones in a table."""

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
from vocabx.tokenizer.view import add_prefix_spaces

SCORE = regex.compile(r"[0-9]+(\.[0-9]+)?")
ENCODE_BATCH_SIZE = 50_000


class Anchored(NamedTuple):
    """Text that is a word only in one context. No macro holds it together with anything else."""

    text: str
    before: str = ""  # a pattern
    after: str = ""  # a pattern
    forced: bool = False  # split off even if it gets no token
    added: bool = False  # an added token, which is split off before any pattern applies
    private: bool = False  # part of a personal detail; no new token holds it, even alone
    opens: bool = False  # the text that opens an answer


Word = str | Anchored


class _Anchor(NamedTuple):
    start: int  # in the answer
    word: Anchored


@dataclass(frozen=True)
class Splitter:
    family: Family
    chat: ChatFormat
    protection: Protection
    screen: Screen
    added: Sequence[str]  # added tokens that are matched in any text, and that no macro can span
    opens_after_a_token: bool  # as `Base` has it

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
    def opening(self) -> str:
        """The text between the last added token of a prompt and the answer, such as `assistant\\n`."""
        if not self.opens_after_a_token:
            # Leading blanks are left out, since they may join the request's last word.
            words = self.plain_words(self.chat.closing)
            return "".join(dropwhile(lambda word: not word.strip(f"\r\n {SPACE_MARK}"), words))
        after_last_token = regex.split(longest_of([*self.chat.controls, *self.added]), self.chat.closing)[-1]
        spaced = add_prefix_spaces(after_last_token, self.family, self.added, starts_text=False)
        return self.family.normalised(spaced.text)

    def may_end_a_stop(self, word: str) -> bool:
        """Whether a stop string could end in `word`. A token that held such a word could run on past the stop."""
        for stop in map(self.family.normalised, self.protection.stops):
            if stop in word or any(word.startswith(stop[offset:]) for offset in range(1, len(stop))):
                return True
        return False

    def plain_words(self, text: str) -> list[str]:
        """For text without added tokens."""
        return list(self._word_pattern.findall(self.family.normalised(text)))

    def words(self, text: str) -> list[Word]:
        parts = self._added_pattern.split(text) if self.added else [text]
        words: list[Word] = []
        for index, part in enumerate(parts):
            is_added_token = index % 2 == 1
            words += [Anchored(part, added=True)] if is_added_token else self.plain_words(part)
        return words

    def prompt_words(self, text: str) -> list[Word]:
        """As `words`, for a piece that follows a control token. The opening of an answer becomes one word."""
        words: list[Word] = []
        for index, part in enumerate(self._added_pattern.split(text)):
            is_added_token = index % 2 == 1
            if is_added_token:
                words.append(Anchored(part, added=True))
            elif self.opens_after_a_token and self.opening and self.family.normalised(part).startswith(self.opening):
                words.append(Anchored(self.opening, before=START, opens=True))
                words += self.plain_words(part[len(self.opening) :])
            else:
                words += self.plain_words(part)
        if not self.opens_after_a_token and self._opening_words:
            self._join_openings(words)
        return words

    def answer_words(self, answer: str, decisions: Sequence[Value]) -> list[Word]:
        """As `words`, with anchored words at the `decisions` that need them."""
        unanchored = self.words(answer)
        if not decisions:
            return unanchored
        word_starts = [0, *accumulate(len(text_of(word)) for word in unanchored)]
        normalised = self.family.normalised(answer)
        words: list[Word] = []
        consumed = 0
        for decision in decisions:
            for anchor in self._anchors(answer, normalised, decision, word_starts):
                start = max(anchor.start, consumed)
                words += self.words(answer[consumed:start])
                words.append(anchor.word)
                consumed = start + len(anchor.word.text)
        return words + self.words(answer[consumed:])

    @cached_property
    def _word_pattern(self) -> regex.Pattern:
        if self.digits_apart:
            return regex.compile(self.family.word)
        number = r"\p{N}+" if self.family.byte_level else "[0-9]+"
        return regex.compile(f"{number}|{self.family.word}")

    @cached_property
    def _added_pattern(self) -> regex.Pattern:
        return regex.compile(f"({longest_of(self.added)})")

    @cached_property
    def _opening_words(self) -> list[Word]:
        return list(self.plain_words(self.opening))

    def _join_openings(self, words: list[Word]) -> None:
        """In place, for a template in which no added token tells where the opening begins."""
        starts = [index for index, word in enumerate(words) if word == self._opening_words[0]]
        for start in reversed(starts):
            end = start + len(self._opening_words)
            if words[start:end] == self._opening_words:
                words[start:end] = [Anchored(self.opening, opens=True)]

    def _anchors(self, answer: str, normalised: str, decision: Value, word_starts: Sequence[int]) -> Iterator[_Anchor]:
        """The words that part a decision from the punctuation around it, or give a score a token in its field alone."""
        start, end = decision.start, decision.end
        value = normalised[start:end]
        # An anchor looks back as far as the field's key, but not over a line break or a tab.
        context_start = max(decision.lead, *(normalised.rfind(layout, decision.lead, start) + 1 for layout in "\n\t"))
        first_word_start = word_starts[bisect_right(word_starts, start) - 1]
        ends_at_a_word_start = word_starts[bisect_right(word_starts, end) - 1] == end
        fused_before = bool(answer[first_word_start:start].strip())
        fused_after = not ends_at_a_word_start and bool(answer[end].strip())

        if (fused_before or fused_after) and answer[end : end + 1] == '"':
            if fused_before:
                context_start = min(context_start, first_word_start)
                punctuation = Anchored(
                    normalised[first_word_start:start],
                    before=literal(normalised[context_start:first_word_start]),
                    after=literal(value + '"'),
                    forced=True,
                )
                yield _Anchor(first_word_start, punctuation)
            context = literal(normalised[context_start:start])
            yield _Anchor(start, Anchored(value, before=context, after='"', forced=True))
        elif SCORE.fullmatch(value) and not self.family.words.fullmatch(value):
            key = normalised[context_start:start]
            if ":" in key:
                yield _Anchor(start, Anchored(value, before=literal(key), after=r"(?!\.?\p{N})"))


def text_of(word: Word) -> str:
    return word if isinstance(word, str) else word.text


def raw_texts(base: Base, words: pl.DataFrame) -> pl.Series:
    """The texts of a word table, with spaces in place of space marks."""
    return words["text"] if base.family.byte_level else words["text"].str.replace_all(SPACE_MARK, " ")


def word_table(base: Base, words: Sequence[Word]) -> pl.DataFrame:
    """One row for each word: the fields of `Anchored`, whether it is `anchored`, its base `tokens`, and `mergeable`."""
    rows = [tuple(Anchored(word) if isinstance(word, str) else word) for word in words]
    table = pl.DataFrame(rows, schema=Anchored._fields, orient="row")
    table = table.with_columns(
        anchored=pl.Series([isinstance(word, Anchored) for word in words]), tokens=_base_tokens(base, table)
    )
    return table.with_columns(mergeable=_mergeable(base, table))


def _base_tokens(base: Base, words: pl.DataFrame) -> pl.Series:
    texts = raw_texts(base, words)
    token_ids = []
    for start in range(0, len(texts), ENCODE_BATCH_SIZE):
        batch = texts[start : start + ENCODE_BATCH_SIZE].to_list()
        token_ids += [encoding.ids for encoding in base.mid_text.encode_batch_fast(batch, add_special_tokens=False)]
    for row in words["added"].arg_true():
        token_ids[row] = [base.ids[words["text"][row]]]
    return pl.Series(token_ids, dtype=pl.List(pl.Int32))


def _mergeable(base: Base, words: pl.DataFrame) -> pl.Series:
    """Whether merges may be learned inside each word."""
    mergeable = ~words["anchored"] & ~words["text"].str.contains(r"\p{N}")
    if base.family.chain:
        mergeable &= pl.Series(map(base.is_one_piece, words["text"]))
    if base.family.byte_level:
        return mergeable
    # The decoder knows fallback bytes only one by one.
    is_fallback_byte = np.array([bool(BYTE_TOKEN.fullmatch(token)) for token in base.tokens])
    return mergeable & pl.Series(Ragged.of(words["tokens"]).sums(is_fallback_byte) == 0)
