"""What the base's own vocabulary makes of some bytes."""

from itertools import accumulate

from vocabx.tokenizer.base import Base
from vocabx.tokenizer.codec import Codec


class OldTokens:
    def __init__(self, base: Base) -> None:
        self.tokenizer, self.start_id = base.tokenizer, Codec(base.folder).start_id
        own = enumerate(base.tokens[: min(base.own_size, base.rows)])
        self.ids = {base.family.bytes_of(token): number for number, token in own if token not in base.added}
        self.longest = max(map(len, self.ids))
        self.endings = {spelling[start:] for spelling in self.ids for start in range(len(spelling))}

    def longest_ending(self, text: bytes, end: int) -> int:
        """The longest token that ends at `end`; the start token if there is none."""
        found = self.start_id
        for start in reversed(range(end)):
            if (ending := text[start:end]) not in self.endings:
                break
            found = self.ids.get(ending, found)
        return found

    def longest_first(self, text: bytes) -> list[int]:
        """Its tokens, taken greedily from the left; the start token if it has none."""
        ids, start = [], 0
        while start < len(text):
            ends = range(min(len(text), start + self.longest), start, -1)
            end = next((end for end in ends if text[start:end] in self.ids), start + 1)
            ids.append(self.ids.get(text[start:end], self.start_id))
            start = end
        return ids or [self.start_id]

    def split(self, text: bytes) -> tuple[list[int], list[int]]:
        """The start token and the tokenizer's own, and how many bytes have been read at the end of each."""
        characters = text.decode()
        encoding = self.tokenizer.encode(characters, add_special_tokens=False)
        offsets = [0, *accumulate(len(character.encode()) for character in characters)]
        return [self.start_id, *encoding.ids], [0, *(offsets[end] for _, end in encoding.offsets)]
