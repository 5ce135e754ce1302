"""Take a set amount of text from records, in pieces that any model has room for, whatever its vocabulary."""

from collections.abc import Iterable, Iterator

from vocabx.corpus.conversation import Conversation

WINDOW_BYTES = 768


def size_of(conversation: Conversation) -> int:
    return len("".join((*(turn.content for turn in conversation.context), conversation.answer)).encode())


def first_bytes(conversations: Iterable[Conversation], limit: int) -> list[Conversation]:
    """The first records, up to the one that reaches `limit`. Plain text is cut into `windows`."""
    taken = []
    for conversation in conversations:
        as_windows = (Conversation((), window) for window in windows(conversation.answer))
        for part in [conversation] if conversation.context else as_windows:
            taken.append(part)
            limit -= size_of(part)
            if limit <= 0:
                return taken
    return taken


def as_plain_text(conversations: Iterable[Conversation]) -> Iterator[Conversation]:
    """Each turn as a text of its own, but for system prompts, which recur."""
    for conversation in conversations:
        texts = (*(turn.content for turn in conversation.context if turn.role != "system"), conversation.answer)
        yield from (Conversation((), text) for text in texts if text)


def windows(text: str, size: int = WINDOW_BYTES) -> Iterator[str]:
    """Pieces of up to `size` bytes, cut after a line if they can be, or else before a space."""
    start = 0
    while start < len(text):
        piece = text[start : start + size].encode()[:size].decode(errors="ignore")
        if start + len(piece) < len(text):
            piece = piece[: piece.rfind("\n") + 1] or piece.rpartition(" ")[0] or piece
        yield piece
        start += len(piece)
