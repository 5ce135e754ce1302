"""A model folder's way from conversations to ids, and back to text."""

from collections.abc import Sequence
from pathlib import Path

from vocabx.common.hub import ANSWER_TOKENIZER
from vocabx.corpus.conversation import Conversation
from vocabx.corpus.encoding import Encoded, encode
from vocabx.tokenizer.base import chat_format, load_tokenizer


class Codec:
    def __init__(self, folder: Path) -> None:
        self.reader = load_tokenizer(folder)  # splits prompts; the next one splits answers, with the same ids
        apart = (folder / ANSWER_TOKENIZER).is_file()
        self.tokenizer = load_tokenizer(folder, ANSWER_TOKENIZER) if apart else self.reader
        self.chat = chat_format(folder, self.reader, str(folder))
        self.eos_token_id: int = self.tokenizer.token_to_id(self.chat.end_token)
        # What plain text starts from.
        self.start_id: int = self.tokenizer.token_to_id(self.chat.named_tokens.get("bos_token", self.chat.end_token))

    def encoded(self, conversations: Sequence[Conversation]) -> list[Encoded]:
        return encode(self.tokenizer, self.chat, conversations, self.reader)

    def examples(self, conversations: Sequence[Conversation]) -> list[tuple[list[int], list[int]]]:
        """The ids of each prompt and answer."""
        return [(ids.prompt or [self.start_id], ids.answer) for ids in self.encoded(conversations)]

    def ids_beyond(self, base: "Codec") -> list[int]:
        """Of the tokens that `base` lacks."""
        known = base.tokenizer.get_vocab()
        return sorted(number for token, number in self.tokenizer.get_vocab().items() if token not in known)

    def text(self, ids: Sequence[int]) -> str:
        return str(self.tokenizer.decode(list(ids), skip_special_tokens=False))
