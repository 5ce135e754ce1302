"""Group the teacher's ids into its tokenizer's words. A macro is whole words, so it cannot break into a name."""

from collections.abc import Sequence
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

from vocabx.tokenizer.base import Base


class Word(NamedTuple):
    first_piece: int  # as a position in the answer's ids
    end_piece: int
    start: int  # in the answer's text
    end: int


class WordFinder:
    def __init__(self, base: Base) -> None:
        self.base = base
        # Such a token is a word of its own, and no macro holds it.
        self.added_ids = {token["id"] for text, token in base.added.items() if text not in base.family.layout_tokens}

    def text(self, ids: Sequence[int]) -> str:
        return b"".join(map(self.base.bytes_of, ids)).decode(errors="surrogateescape")

    def words(self, ids: Sequence[int]) -> list[Word]:
        edges = [(0, 0)]  # the piece and the character at which each word begins
        for is_added, group in groupby(ids, self.added_ids.__contains__):
            pieces = list(group)
            for stretch in [[piece] for piece in pieces] if is_added else [pieces]:
                first_piece, start = edges[-1]
                edges += [(first_piece + piece, start + end) for piece, end in self._word_ends(stretch)]
        return [Word(first, end_piece, start, end) for (first, start), (end_piece, end) in pairwise(edges)]

    def _word_ends(self, ids: Sequence[int]) -> list[tuple[int, int]]:
        """How many pieces and characters come before each place where both a piece and a word end."""
        piece_ends = accumulate(len(self.base.bytes_of(piece)) for piece in ids)
        pieces_before = {offset: count for count, offset in enumerate(piece_ends, start=1)}
        text = self.text(ids)
        ends = []
        offset = 0
        done = 0
        for word in self.base.family.words.finditer(self.base.family.normalised(text)):
            offset += len(text[done : word.end()].encode(errors="surrogateescape"))
            done = word.end()
            if offset in pieces_before and done < len(text):
                ends.append((pieces_before[offset], done))
        return [*ends, (len(ids), len(text))]
