"""What a tokenizer.json does to text before its BPE, as lists of steps."""

import json
from typing import Any, NamedTuple

from tokenizers import Tokenizer

SPACE_MARK = "▁"
Step = dict[str, Any]
MARK_SPACES: Step = {"type": "Replace", "pattern": {"String": " "}, "content": SPACE_MARK}
BYTES: Step = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}
# Where a tokenizer adds a space: before each stretch of text, before each that has none, or before the first alone.
ALWAYS, UNSPACED, FIRST = "always", "unspaced", "first"


class Pipeline(NamedTuple):
    normalizers: list[Step]  # but for those that add or mark spaces
    marks_spaces: bool
    prefix: str
    lead: list[Step]  # the steps of the pre-tokenizer that add or mark spaces, and so must come before any cut
    cuts: list[Step]  # the others


def pipeline_of(spec: dict[str, Any]) -> Pipeline:
    normalizers, cuts = (
        _steps(spec.get("normalizer"), "normalizers"),
        _steps(spec.get("pre_tokenizer"), "pretokenizers"),
    )
    prepends = [step for step in normalizers if step["type"] == "Prepend" and step["prepend"] in (" ", SPACE_MARK)]
    marks, prefix, lead = MARK_SPACES in normalizers, ALWAYS if prepends else "", []
    match cuts:
        case [{"type": "Metaspace", "replacement": "▁"} as first, *others]:
            scheme = {"always": UNSPACED, "first": FIRST}.get(first["prepend_scheme"], "")
            marks, prefix, lead = True, prefix or scheme, [first | {"split": False}]
            cuts = [cutting(SPACE_MARK, "MergedWithNext")] * first["split"] + others
        case [{"type": "ByteLevel", "add_prefix_space": True} as first, *others]:
            prefix, lead = (
                UNSPACED,
                [{"type": "Metaspace", "replacement": " ", "prepend_scheme": "always", "split": False}],
            )
            cuts = [first | {"add_prefix_space": False}, *others]
    if marks:  # Gemma looks for spaces after they have been marked, so it never cuts
        cuts = [step for step in cuts if step.get("pattern") != {"String": " "}]
    return Pipeline(
        [own for own in normalizers if own != MARK_SPACES and own not in prepends], marks, prefix, lead, cuts
    )


def in_mid_text(spec: dict[str, Any]) -> dict[str, Any]:
    """The same tokenizer for a word or a passage that is normalised already, and gets no space before it."""
    own = pipeline_of(spec)
    return spec | {"normalizer": MARK_SPACES if own.marks_spaces else None, "pre_tokenizer": sequence(own.cuts)}


def cutting(pattern: str, behavior: str = "Isolated") -> Step:
    return {"type": "Split", "pattern": {"Regex": pattern}, "behavior": behavior, "invert": False}


def sequence(steps: list[Step]) -> Step | None:
    return {"type": "Sequence", "pretokenizers": steps} if steps else None


def without_model(**parts: Any) -> Tokenizer:
    """To run a normaliser or a pre-tokenizer alone."""
    return Tokenizer.from_str(json.dumps({"model": {"type": "BPE", "vocab": {}, "merges": []}, **parts}))


def _steps(part: Step | None, key: str) -> list[Step]:
    if part and part["type"] == "Sequence":
        return [step for inner in part[key] for step in _steps(inner, key)]
    return [part] if part else []
