"""Find out by trial where a pre-tokenizer always cuts, for one that no hand-written pattern describes.

A cut is clean if the text on each side, taken alone, is cut into the same pieces as in the whole. What decides it is
taken to be the kinds of the two characters before and of the one after. Every build checks the result on its own text.
"""

import json
import random
from collections.abc import Callable
from functools import cache
from itertools import product

import regex

from vocabx.tokenizer.patterns import END_OF_TEXT, NEVER
from vocabx.tokenizer.pipeline import Step, sequence, without_model

WIDE_MARKS = "«»“”—…、。，！？：；।"
# The inside of a character class, and some of its members. Patterns often single out ', / and the letters of 's.
KINDS = {
    r"\p{Ll}": "ssssaltéы",
    r"\p{Lu}": "SSAÉ",
    r"\p{Lo}": "中あकم",
    r"\p{M}": "\u093e\u0301",
    r"\p{N}": "1110٣",
    r"!-\x26(-.:-@\[-`{-~": '""",.:_{}=-',
    "'": "'",
    "/": "/",
    WIDE_MARKS: WIDE_MARKS,
    r"\r\n": "\n\n\n\r",
    r"\t": "\t",
}
HEADS = ("", "a", " ", "!", "1", "\n", "A", "'")
TAILS = ("", "s", " a", "\n", "1", "!!", "  a", "Ab", " \n", "'s", "/")
TRIALS = 88  # each head with each tail
MAX_UNIT = 4096  # characters searched for a cut: Oniguruma gives up on a match that tries too many branches


def clean_cuts(steps: list[Step], space: str) -> str:
    """A pattern that holds at them. `space` is what a space has become by then."""
    return _clean_cuts(json.dumps(steps), space)


def between(cuts: str) -> str:
    """A pattern for the text from one of `cuts` to the next."""
    return rf"[\s\S]{{1,{MAX_UNIT}}}?(?:{cuts})|[\s\S]+"


def finds_every_piece(step: Step, space: str) -> bool:
    """Whether the step's pieces are just the matches of its pattern, also as the `regex` module reads that."""
    try:
        pattern = regex.compile(step.get("pattern", {}).get("Regex", NEVER))
    except regex.error:
        return False
    pieces, draw = _pieces([step]), random.Random(0)
    characters = "".join(KINDS.values()) + space * 8 + "😀\0\u00a0"
    texts = ["".join(draw.choices(characters, k=12)) for _ in range(500)]
    return all(pattern.findall(text) == pieces(text) and "".join(pieces(text)) == text for text in texts)


@cache
def _clean_cuts(steps: str, space: str) -> str:
    pieces, draw, kinds = _pieces(json.loads(steps)), random.Random(0), KINDS | {space: space}

    def is_clean(*around: str) -> bool:
        for trial in range(TRIALS):
            *before, after = (draw.choice(kinds[kind]) if kind else "" for kind in around)
            left = (HEADS[trial % len(HEADS)].replace(" ", space) if around[0] else "") + "".join(before)
            right = after + TAILS[trial % len(TAILS)].replace(" ", space)
            if pieces(left) + pieces(right) != pieces(left + right):
                return False
        return True

    followers: dict[str, list[str]] = {}
    for last, following in product(kinds, repeat=2):
        earlier = [kind for kind in ("", *kinds) if is_clean(kind, last, following)]  # "" is the start of the text
        if len(earlier) > len(kinds):
            followers.setdefault(f"[{last}]", []).append(following)
        elif any(earlier):
            followers.setdefault(f"[{''.join(earlier)}][{last}]", []).append(following)
    return "|".join([*(f"(?<={before})(?=[{''.join(own)}])" for before, own in followers.items()), END_OF_TEXT])


def _pieces(steps: list[Step]) -> Callable[[str], list[str]]:
    cut = without_model(pre_tokenizer=sequence(steps)).pre_tokenizer
    return cache(lambda text: [piece for piece, _ in cut.pre_tokenize_str(text)])
