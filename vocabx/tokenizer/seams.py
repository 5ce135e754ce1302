"""Let merges cross a seam, the place between two words.

In a language of many suffixes few whole words recur before a full stop or a conjunction, but a few suffixes do.
So the pre-tokenizer leaves such words together. It does so only where no merge of the base could cross, and so only
a new merge changes the split.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from vocabx.tokenizer.base import Base
from vocabx.tokenizer.patterns import literal, one_of

Seam = tuple[str, str]  # the character on each side
# In one pre-token. This keeps encoding linear, and Oniguruma gives up on a match that tries too many branches.
MAX_SEAMS = 255


def crossable_seams(base: Base, seams: Sequence[Seam], opening: str) -> list[bool]:
    """Whether the words around each seam may stay together. `opening` ends a prompt, and must not join its answer."""
    if base.family.chain is not None:  # those steps would part the words again
        return [False] * len(seams)
    spelled_seams = [(base.family.spelling(left), base.family.spelling(right)) for left, right in seams]
    merges_by_joint: dict[Seam, list[list[str]]] = {(left[-1], right[0]): [] for left, right in spelled_seams}
    for merge in base.spec["model"]["merges"]:
        joint = (merge[0][-1], merge[1][0])
        if joint in merges_by_joint:
            merges_by_joint[joint].append(merge)

    def base_merge_crosses(left: str, right: str) -> bool:
        # A character may be several byte symbols, of which a merge may hold only some.
        return any(
            (first.endswith(left) or left.endswith(first)) and (second.startswith(right) or right.startswith(second))
            for first, second in merges_by_joint[left[-1], right[0]]
        )

    return [
        not opening.endswith(left) and not base_merge_crosses(*spelled)
        for (left, _), spelled in zip(seams, spelled_seams, strict=True)
    ]


def across_seams(word: str, seams: Iterable[Seam], macro: str) -> str:
    """The base's `word` pattern, continued over `seams` until the pattern `macro` matches."""
    lefts_by_right = defaultdict(set)
    for left, right in seams:
        lefts_by_right[right].add(left)
    commonest_first = sorted(lefts_by_right, key=lambda right: (-len(lefts_by_right[right]), right))
    seam = "|".join(f"(?={literal(right)})(?<={one_of(lefts_by_right[right])})" for right in commonest_first)
    return f"(?:{word})(?:(?:{seam})(?!{macro})(?:{word})){{0,{MAX_SEAMS}}}"
