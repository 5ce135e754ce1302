"""Write the teacher's ids in the student's tokens. Nothing is turned into text and encoded again."""

import random
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from vocabx.distill.words import WordFinder
from vocabx.tokenizer.base import Base

SURE_PROBABILITY = 0.8  # a macro may hide a piece only where the teacher gives it more
SHORTER_SHARE = 0.05  # of the places at which the student reads a shorter match, so that it can go on from one

Ids = tuple[int, ...]


class Match(NamedTuple):
    token: int
    length: int  # in the teacher's pieces


class Step(NamedTuple):
    """One token of the student's answer."""

    position: int  # of its first piece in the teacher's answer
    token: int
    matches: list[Match]  # every token that spells the teacher's text from here, shortest first


class MacroTrie:
    def __init__(self, macros: Collection[Ids]) -> None:
        self.macros = set(macros)
        self.prefixes = {macro[:length] for macro in macros for length in range(1, len(macro))}

    def matches(self, ids: Sequence[int], start: int) -> Iterator[Ids]:
        """The macros that stand at `start`, shortest first."""
        prefix: Ids = (ids[start],)
        while prefix in self.prefixes and start + len(prefix) < len(ids):
            prefix = (*prefix, ids[start + len(prefix)])
            if prefix in self.macros:
                yield prefix

    def followed_length(self, ids: Sequence[int], start: int) -> int:
        """For how many pieces from `start` on some longer macro is still possible."""
        length = 0
        while start + length < len(ids) and tuple(ids[start : start + length + 1]) in self.prefixes:
            length += 1
        return length


class TokenAligner:
    """`pieces` holds the teacher's ids behind each of the student's tokens."""

    def __init__(self, base: Base, pieces: Sequence[Sequence[int]], *, whole_words: bool = True) -> None:
        self.pieces = pieces
        self.finder = WordFinder(base) if whole_words else None
        self.plain = {parts[0]: token for token, parts in reversed(list(enumerate(pieces))) if len(parts) == 1}
        self.macros = {
            tuple(parts): token for token, parts in enumerate(pieces) if len(parts) > 1 and self.can_write(parts)
        }
        self.trie = MacroTrie(self.macros)

    def drop(self, tokens: Collection[int]) -> None:
        self.macros = {pieces: token for pieces, token in self.macros.items() if token not in tokens}
        self.trie = MacroTrie(self.macros)

    def tokens_saved(self) -> dict[int, int]:
        """By one use of each macro, beside the others."""
        saved = {}
        for pieces, token in self.macros.items():
            position = 0
            saved[token] = -1
            while position < len(pieces):
                position += max(
                    (len(part) for part in self.trie.matches(pieces, position) if part != pieces), default=1
                )
                saved[token] += 1
        return saved

    def can_write(self, ids: Sequence[int]) -> bool:
        """Pruning may have taken a piece."""
        return all(piece in self.plain for piece in ids)

    def without_macros(self, tokens: Sequence[int]) -> list[int]:
        """The student's `tokens` as the teacher reads them, still numbered as the student's."""
        known = (token for token in tokens if token < len(self.pieces))  # the head has spare rows
        return [self.plain[piece] for token in known for piece in self.pieces[token] if piece in self.plain]

    def align(
        self,
        ids: Sequence[int],
        sure: Sequence[bool],
        start: int = 0,
        rng: random.Random | None = None,
        written: Mapping[int, int] | None = None,
    ) -> list[Step]:
        """Split `ids` from `start` on by the longest match over pieces that are `sure`. `rng` draws shorter ones.

        `written` has the student's own tokens, by position. Each is taken if it spells the right text.
        """
        edges = {0, *(word.end_piece for word in self.finder.words(ids))} if self.finder else range(len(ids) + 1)
        steps = []
        position = start
        while position < len(ids):
            matches = [Match(self.plain[ids[position]], 1)]
            for macro in self.trie.matches(ids, position) if position in edges else ():
                if position + len(macro) in edges:
                    matches.append(Match(self.macros[macro], len(macro)))
            usable = [match for match in matches if all(sure[position + 1 : position + match.length])]
            read = usable[-1]
            if rng and len(usable) > 1 and rng.random() < SHORTER_SHARE:
                read = rng.choice(usable[:-1])
            if written:
                read = next((match for match in matches if match.token == written.get(position)), read)
            steps.append(Step(position, read.token, matches))
            position += read.length
        return steps

    def pending(self, ids: Sequence[int], steps: Sequence[Step]) -> list[bool]:
        """For each step, whether a longer macro that began at an earlier one was still possible until this piece."""
        flags = []
        open_until = -1
        for step in steps:
            flags.append(step.position <= open_until)
            open_until = max(open_until, step.position + self.trie.followed_length(ids, step.position))
        return flags
