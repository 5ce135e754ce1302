"""Teach no JSON key that the baseline has not written.

Where it doubts which key comes next, a model gives some chance to the value, and the answer is then not JSON. A copy
that is a little off takes that way more often than the baseline does. So the copy is taught that there is none.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Sequence

from vocabx.corpus.taught import Answer

STRING = re.compile(rb'"((?:[^"\\]|\\.)*"(\s*:)?)')
MAX_LONE_SHARE = 0.01  # of the keys' uses; if more come only once, keys are data, and new ones are to be expected
MAX_BROKEN_SHARE = 0.1  # of the answers; with more, the task is not plain JSON


def with_known_keys(answers: Sequence[Answer], bytes_of: Callable[[int], bytes]) -> list[Answer]:
    """Inside a key, the chances go to the tokens that lead on to a known one. Answers that lose their JSON go."""
    spelled = [b"".join(map(bytes_of, answer.ids)) for answer in answers]
    found = [
        _keys(text) if _is_json(own.conversation.answer) else [] for own, text in zip(answers, spelled, strict=True)
    ]
    uses = Counter(key[1] for own in found for key in own)
    if not uses or sum(count == 1 for count in uses.values()) > MAX_LONE_SHARE * uses.total():
        return list(answers)
    openings = {key[:length] for key in uses for length in range(1, len(key) + 1)}

    def leads_on(text: bytes) -> bool:
        return text in openings or any(text[:length] in uses for length in range(len(text)))

    def narrowed(answer: Answer, keys: Sequence[re.Match[bytes]]) -> Answer:
        chances, width, offset = list(answer.chances), len(answer.chances) // len(answer.ids), 0
        for place, token in enumerate(answer.ids):
            if key := next((own for own in keys if own.start(1) <= offset < own.end(1)), None):
                so_far, row = key.string[key.start(1) : offset], slice(place * width, (place + 1) * width)
                pairs = zip(answer.likeliest[row], chances[row], strict=True)
                kept = [chance * leads_on(so_far + bytes_of(other)) for other, chance in pairs]
                chances[row] = [chance / sum(kept) for chance in kept]
            offset += len(bytes_of(token))
        return answer._replace(chances=chances)

    broken = [own.conversation.answer.startswith("{") and not _is_json(own.conversation.answer) for own in answers]
    if sum(broken) > MAX_BROKEN_SHARE * len(answers):
        return list(answers)
    return [narrowed(answer, keys) for answer, keys, lost in zip(answers, found, broken, strict=True) if not lost]


def _keys(text: bytes) -> list[re.Match[bytes]]:
    """Each from after its opening quote, to its colon."""
    return [string for string in STRING.finditer(text) if string[2]]


def _is_json(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict | list)
    except (ValueError, RecursionError):
        return False
