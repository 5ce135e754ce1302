"""Let merges cross the seam between two words.

In a language of many suffixes few whole words recur before a full stop or a conjunction, but a few suffixes do.
So the pre-tokenizer leaves such words together. It does so only where no merge of the base could cross, and so only
a new merge changes the split.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from vocabx.tokenizer.base import Base
from vocabx.tokenizer.patterns import literal, one_of

Seam = tuple[str, str]  # the character on each side
MAX_SEAMS = 255  # in one pre-token: Oniguruma gives up on a match that tries too many branches


def open_seams(base: Base, seams: Sequence[Seam], opening: str) -> list[bool]:
    """Whether the words around each seam may stay together. `opening` ends a prompt, and must not join its answer."""
    if base.family.chain is not None:  # which would part them again
        return [False] * len(seams)
    spelled = [(base.family.spelling(left), base.family.spelling(right)) for left, right in seams]
    near: dict[Seam, list[list[str]]] = {(left[-1], right[0]): [] for left, right in spelled}
    for merge in base.spec["model"]["merges"]:
        if (alike := near.get((merge[0][-1], merge[1][0]))) is not None:
            alike.append(merge)

    def crossed(left: str, right: str) -> bool:
        # A character may be several symbols, of which a merge may hold only some.
        return any(
            (first.endswith(left) or left.endswith(first)) and (second.startswith(right) or right.startswith(second))
            for first, second in near[left[-1], right[0]]
        )

    return [not (opening.endswith(left) or crossed(*sides)) for (left, _), sides in zip(seams, spelled, strict=True)]


def across(word: str, seams: Iterable[Seam], macro: str) -> str:
    """The base's `word` pattern, going on over `seams` until a `macro` begins."""
    lefts = defaultdict(set)
    for left, right in seams:
        lefts[right].add(left)
    commonest = sorted(lefts, key=lambda right: (-len(lefts[right]), right))
    seam = "|".join(f"(?={literal(right)})(?<={one_of(lefts[right])})" for right in commonest)
    return f"(?:{word})(?:(?:{seam})(?!{macro})(?:{word})){{0,{MAX_SEAMS}}}"
