"""Find by trial where a pre-tokenizer always splits, for one that `families` has no written pattern for.

A place is a boundary if the text on each side, pre-tokenized alone, gives the same pieces as in the whole. This is
assumed to depend only on the classes of the two characters before the place and of the one after it. Every build checks
the result on its own text; see `promises`.
"""

import json
import random
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from itertools import product

import regex

from vocabx.tokenizer.patterns import END_OF_TEXT, NEVER
from vocabx.tokenizer.pipeline import Step, sequence, without_model

WIDE_PUNCTUATION = "«»“”—…、。，！？：；।"
# The inside of a character class, and members to draw from. Patterns often single out ', / and the letters of 's.
CHARACTER_CLASSES = {
    r"\p{Ll}": "ssssaltéы",
    r"\p{Lu}": "SSAÉ",
    r"\p{Lo}": "中あकم",
    r"\p{M}": "\u093e\u0301",
    r"\p{N}": "1110٣",
    r"!-\x26(-.:-@\[-`{-~": '""",.:_{}=-',
    "'": "'",
    "/": "/",
    WIDE_PUNCTUATION: WIDE_PUNCTUATION,
    r"\r\n": "\n\n\n\r",
    r"\t": "\t",
}
TEXT_START = ""  # stands for a class where no character comes before
LEFT_CONTEXTS = ("", "a", " ", "!", "1", "\n", "A", "'")
RIGHT_CONTEXTS = ("", "s", " a", "\n", "1", "!!", "  a", "Ab", " \n", "'s", "/")
TRIALS = len(LEFT_CONTEXTS) * len(RIGHT_CONTEXTS)  # the two counts are coprime, so cycling both meets every pair
MAX_WORD_CHARACTERS = 4096  # searched for a boundary: Oniguruma gives up on a match that tries too many branches


def boundary_pattern(steps: list[Step], space: str) -> str:
    """A zero-width pattern that matches at the boundaries of `steps`. `space` is what a space has become by then."""
    return _probe_boundaries(json.dumps(steps), space)


def up_to_boundary(boundary: str) -> str:
    """A pattern for the text from one boundary to the next."""
    return rf"[\s\S]{{1,{MAX_WORD_CHARACTERS}}}?(?:{boundary})|[\s\S]+"


def pattern_matches_every_piece(step: Step, space: str) -> bool:
    """Whether the step's pieces are just the matches of its pattern, also as the `regex` module reads that."""
    try:
        pattern = regex.compile(step.get("pattern", {}).get("Regex", NEVER))
    except regex.error:
        return False
    pre_tokenize = _pre_tokenizer([step])
    rng = random.Random(0)
    characters = "".join(CHARACTER_CLASSES.values()) + space * 8 + "😀\0\u00a0"
    for _ in range(500):
        text = "".join(rng.choices(characters, k=12))
        pieces = pre_tokenize(text)
        if pattern.findall(text) != pieces or "".join(pieces) != text:
            return False
    return True


@cache
def _probe_boundaries(steps_json: str, space: str) -> str:
    pre_tokenize = _pre_tokenizer(json.loads(steps_json))
    rng = random.Random(0)
    classes = CHARACTER_CLASSES | {space: space}

    def is_boundary(second_last_class: str, last_class: str, next_class: str) -> bool:
        for trial in range(TRIALS):
            left = ""
            if second_last_class != TEXT_START:
                left = LEFT_CONTEXTS[trial % len(LEFT_CONTEXTS)].replace(" ", space)
                left += rng.choice(classes[second_last_class])
            left += rng.choice(classes[last_class])
            right = rng.choice(classes[next_class]) + RIGHT_CONTEXTS[trial % len(RIGHT_CONTEXTS)].replace(" ", space)
            if pre_tokenize(left) + pre_tokenize(right) != pre_tokenize(left + right):
                return False
        return True

    possible_before = [TEXT_START, *classes]
    next_classes: defaultdict[str, list[str]] = defaultdict(list)  # by the lookbehind after which they are split off
    for last_class, next_class in product(classes, repeat=2):
        passed = [before for before in possible_before if is_boundary(before, last_class, next_class)]
        if passed == possible_before:
            next_classes[f"[{last_class}]"].append(next_class)
        elif any(passed):
            next_classes[f"[{''.join(passed)}][{last_class}]"].append(next_class)
    alternatives = [f"(?<={behind})(?=[{''.join(ahead)}])" for behind, ahead in next_classes.items()]
    return "|".join([*alternatives, END_OF_TEXT])


def _pre_tokenizer(steps: list[Step]) -> Callable[[str], list[str]]:
    pre_tokenizer = without_model(pre_tokenizer=sequence(steps)).pre_tokenizer
    return cache(lambda text: [piece for piece, _ in pre_tokenizer.pre_tokenize_str(text)])
