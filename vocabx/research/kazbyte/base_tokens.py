"""What the base's own vocabulary makes of some bytes."""

from vocabx.tokenizer.base import Base
from vocabx.tokenizer.codec import Codec


class BaseTokens:
    def __init__(self, base: Base) -> None:
        self.start_id = Codec(base.folder).start_id
        tokens = base.tokens[: min(base.own_size, base.rows)]
        self.ids = {base.family.bytes_of(token): index for index, token in enumerate(tokens) if token not in base.added}
        self.max_length = max(map(len, self.ids))
        self.suffixes = {token[start:] for token in self.ids for start in range(len(token))}

    def longest_ending_at(self, text: bytes, end: int) -> int:
        """The longest token that ends at `end`; the start token if there is none."""
        longest = self.start_id
        for start in reversed(range(end)):
            suffix = text[start:end]
            if suffix not in self.suffixes:
                break
            longest = self.ids.get(suffix, longest)
        return longest

    def greedy_ids(self, text: bytes) -> list[int]:
        """The longest token at each point, from the left; the start token if the text is empty."""
        ids = []
        start = 0
        while start < len(text):
            possible_ends = range(min(len(text), start + self.max_length), start, -1)
            end = next((end for end in possible_ends if text[start:end] in self.ids), start + 1)
            ids.append(self.ids.get(text[start:end], self.start_id))
            start = end
        return ids or [self.start_id]
