"""Read a chat that a template has already been applied to."""

import re

from vocabx.corpus.readers.messages import ROLES
from vocabx.corpus.readers.parts import Turn

_STARTS = r"\s*(?:<s>|<bos>|<\|begin_of_text\|>)?\s*"
_ENDS = r"\s*(?:</s>|<eos>|<\|endoftext\|>|<\|end_of_text\|>)?\s*"
# What stands before a turn's role, between the role and the content, and after the content.
MARKUPS = (
    ("<|im_start|>", "\n", "<|im_end|>"),
    ("<|start_header_id|>", "<|end_header_id|>\n\n", "<|eot_id|>"),
    ("<start_of_turn>", "\n", "<end_of_turn>"),
)
OPENING = re.compile(f"{_STARTS}({'|'.join(re.escape(before) for before, _, _ in MARKUPS)})")


def is_marked_up(text: str) -> bool:
    return bool(OPENING.match(text))


def marked_up_turns(text: str) -> list[Turn]:
    """Empty unless `text` opens as a chat."""
    opening = OPENING.match(text)
    if not opening:
        return []
    before, between, after = next(markup for markup in MARKUPS if markup[0] == opening[1])
    turns = []
    for part in text[opening.end() :].split(before):
        role, found, rest = part.partition(between)
        content, _, trailing = rest.partition(after)
        if not found or role not in ROLES or not re.fullmatch(_ENDS, trailing):
            raise ValueError(f"the text is a chat in {before} markup, but not a whole one; log its messages instead")
        turns.append(Turn(ROLES[role], [content]))
    return turns
