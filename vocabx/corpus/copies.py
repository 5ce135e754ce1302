"""Find where values stand in a text, in any letter case and not as part of a longer word or number."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from vocabx.corpus.chat import Span

FEW_VALUES = 100  # more are looked up by their opening, lest the time grow with the square of a list
OPENING = 8


def places_of(values: Collection[str], text: str, within: Span) -> dict[str, list[Span]]:
    part, found = _folded(text[slice(*within)]), {}
    wanted = {value: _folded(value) for value in values if 0 < len(value) <= len(part)}
    index = _index(part, {own[:OPENING] for own in wanted.values()}) if len(wanted) > FEW_VALUES else None
    for value, own in wanted.items():
        starts = _starts(own, part) if index is None else (n for n in index[own[:OPENING]] if part.startswith(own, n))
        spans = ((start, start + len(own)) for start in starts)
        found[value] = [(within[0] + a, within[0] + b) for a, b in spans if _is_edge(part, a) and _is_edge(part, b)]
    return found


def _folded(text: str) -> str:
    return text.replace("İ", "i").lower()  # lower() changes the length of that letter only


def _starts(value: str, text: str) -> Iterator[int]:
    start = text.find(value)
    while start >= 0:
        yield start
        start = text.find(value, start + len(value))


def _index(text: str, openings: set[str]) -> defaultdict[str, list[int]]:
    index, lengths = defaultdict[str, list[int]](list), set(map(len, openings))
    for start in (place for place in range(len(text)) if _is_edge(text, place)):
        for opening in {text[start : start + length] for length in lengths} & openings:
            index[opening].append(start)
    return index


def _is_edge(text: str, place: int) -> bool:
    """Scripts without letter case often lack spaces too, so there a value may begin anywhere."""
    left, right = text[place - 1 : place], text[place : place + 1]
    return not ((left.islower() and right.islower()) or (left.isdigit() and right.isdigit()))
