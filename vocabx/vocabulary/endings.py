"""Let merges join the end of a word to the punctuation after it.

In a language of many suffixes few whole words recur before a full stop, but a few suffixes do. So the pre-tokenizer
leaves such marks on their word. No merge of the base crosses that seam, so only a new one changes the split.
"""

from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from vocabx.vocabulary.base import Base
from vocabx.vocabulary.bpe import Merge
from vocabx.vocabulary.patterns import longest_of
from vocabx.vocabulary.text import BREAK, Longs, Text

MARKS = ".,:;!?)("


def ending_marks(base: Base) -> list[str]:
    """The marks that no merge of the base can join to a letter."""
    seams = ((left, right[0]) for left, right in base.spec["model"]["merges"])
    return sorted(set(MARKS) - _after_letters(base, seams))


def _after_letters(base: Base, seams: Iterable[tuple[str, str]]) -> set[str]:
    """From (token, character) pairs: the marks whose token ends in a letter, or in the last bytes of one."""

    def may_end_a_letter(token: str) -> bool:
        if base.family.byte_level:
            token = base.tokenizer.decoder.decode([token])
        return token[-1].isalpha() or not token.strip("\ufffd")

    return {mark for token, mark in seams if mark in MARKS and may_end_a_letter(token)}


def joined_marks(base: Base, merges: Iterable[Merge]) -> list[str]:
    """The marks that some of `merges` joins to a letter. Without such a merge, a mark stays a word of its own."""
    seams = {(base.tokens[merge.left[-1]], base.tokens[merge.right[0]][0]) for merge in merges}
    return sorted(_after_letters(base, seams) & set(ending_marks(base)))


def ending_places(base: Base, words: pl.DataFrame, text: Text) -> Longs:
    """The places of the marks that stay on the word before them, unless a macro takes either."""
    spelled, free = words["text"], words["splittable"]
    marks = (free & spelled.str.head(1).is_in(ending_marks(base)) & ~spelled.str.contains(r"\p{L}")).to_numpy()
    places = np.flatnonzero(marks[text.words[1:-1]]) + 1
    before, after = text.words[places - 1], text.words[places + 1]
    stems = (free & spelled.str.contains(r"\p{L}$")).to_numpy()[before]
    inside_word = (spelled.str.len_chars() == 1).to_numpy()[text.words[places]] & spelled.str.contains(
        r"^\p{L}"
    ).to_numpy()[after]
    return places[stems & ~inside_word & (text.marks[places] & BREAK == 0)]


def with_endings(word: str, marks: Sequence[str], macros: Iterable[str], boundary: str) -> str:
    """The base's `word` pattern, going on over the marks after it unless a macro begins there."""
    taken = longest_of(macro for macro in macros if macro[0] in marks)
    return rf"(?:{word})(?:(?=[{''.join(marks)}](?!\p{{L}}))(?<=\p{{L}})(?!{taken}(?:{boundary}))(?:{word}))?"
