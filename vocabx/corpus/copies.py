"""Find where values stand in a text, in any letter case and not as part of a longer word or number."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from vocabx.corpus.chat import Span

FEW_VALUES = 100  # more are looked up by their prefix, lest the time grow with the square of a list
PREFIX = 8  # characters


def places_of(values: Collection[str], text: str, within: Span) -> dict[str, list[Span]]:
    offset = within[0]
    part = folded(text[slice(*within)])
    wanted = {value: folded(value) for value in values if 0 < len(value) <= len(part)}
    index = _index(part, {needle[:PREFIX] for needle in wanted.values()}) if len(wanted) > FEW_VALUES else None
    found = {}
    for value, needle in wanted.items():
        if index is None:
            starts = _starts(needle, part)
        else:
            starts = (start for start in index[needle[:PREFIX]] if part.startswith(needle, start))
        whole = (start for start in starts if _is_edge(part, start) and _is_edge(part, start + len(needle)))
        found[value] = [(offset + start, offset + start + len(needle)) for start in whole]
    return found


def folded(text: str) -> str:
    """In lower case, with each character where it was."""
    return text.replace("İ", "i").lower()  # lower() changes the length of that letter only


def _starts(value: str, text: str) -> Iterator[int]:
    start = text.find(value)
    while start >= 0:
        yield start
        start = text.find(value, start + len(value))


def _index(text: str, prefixes: set[str]) -> defaultdict[str, list[int]]:
    index = defaultdict[str, list[int]](list)
    lengths = set(map(len, prefixes))
    for start in (position for position in range(len(text)) if _is_edge(text, position)):
        for prefix in {text[start : start + length] for length in lengths} & prefixes:
            index[prefix].append(start)
    return index


def _is_edge(text: str, position: int) -> bool:
    """Scripts without letter case often lack spaces too, so there a value may begin anywhere."""
    left = text[position - 1 : position]
    right = text[position : position + 1]
    return not ((left.islower() and right.islower()) or (left.isdigit() and right.isdigit()))
