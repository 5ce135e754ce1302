"""Which symbols keep a text valid UTF-8."""

from functools import cache

import torch

from vocabx.research.kazbyte.symbols import END, NUM_SYMBOLS


def character_of(encoded: bytes) -> str | None:
    """None until the bytes are a whole character."""
    try:
        return encoded.decode()
    except UnicodeDecodeError:
        return None


@cache
def allowed_after(pending: bytes) -> torch.Tensor:
    """`pending` is the start of a character, or empty between two."""
    allowed = torch.zeros(NUM_SYMBOLS, dtype=torch.bool)
    allowed[:256] = torch.tensor([_can_finish(pending + bytes([byte])) for byte in range(256)])
    allowed[END] = not pending
    return allowed


def _can_finish(start: bytes) -> bool:
    """Wherever UTF-8 narrows the range of a byte, it keeps one end of that range."""
    return any(character_of(start + filler * count) for filler in (b"\x80", b"\xbf") for count in range(4))
