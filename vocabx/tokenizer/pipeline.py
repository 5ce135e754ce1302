"""What a tokenizer.json does to text before its BPE: the normalizer and the pre-tokenizer, as flat lists of steps."""

import json
from typing import Any, NamedTuple

from tokenizers import Tokenizer

Step = dict[str, Any]

SPACE_MARK = "▁"
MARK_SPACES: Step = {"type": "Replace", "pattern": {"String": " "}, "content": SPACE_MARK}
BYTE_LEVEL: Step = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}
_PREPEND_SPACE: Step = {"type": "Metaspace", "replacement": " ", "prepend_scheme": "always", "split": False}

# Where a tokenizer adds a prefix space. A segment is the text between two added tokens.
ALWAYS = "always"  # before every segment
UNSPACED = "unspaced"  # before every segment that does not begin with a space
FIRST = "first"  # likewise, but before the first segment only
_PREFIX_OF_SCHEME = {"always": UNSPACED, "first": FIRST}


class Pipeline(NamedTuple):
    normalizers: list[Step]  # without those that add or mark spaces
    marks_spaces: bool  # whether spaces become SPACE_MARK
    prefix: str  # ALWAYS, UNSPACED or FIRST; empty if no space is added
    space_steps: list[Step]  # the pre-tokenizer's steps that add or mark spaces, which must come before any split
    cuts: list[Step]  # its other steps, which split the text


def pipeline_of(spec: dict[str, Any]) -> Pipeline:
    """Separate the handling of spaces, which tokenizers express in several ways, from the other steps."""
    normalizers = _flatten(spec.get("normalizer"), "normalizers")
    split_steps = _flatten(spec.get("pre_tokenizer"), "pretokenizers")
    prepends = [step for step in normalizers if step["type"] == "Prepend" and step["prepend"] in (" ", SPACE_MARK)]
    marks_spaces = MARK_SPACES in normalizers
    prefix = ALWAYS if prepends else ""
    space_steps = []
    match split_steps:
        case [{"type": "Metaspace", "replacement": "▁"} as metaspace, *later_steps]:
            marks_spaces = True
            prefix = prefix or _PREFIX_OF_SCHEME.get(metaspace["prepend_scheme"], "")
            space_steps = [metaspace | {"split": False}]
            split_steps = later_steps
            if metaspace["split"]:
                split_steps.insert(0, split_step(SPACE_MARK, "MergedWithNext"))
        case [{"type": "ByteLevel", "add_prefix_space": True} as byte_level, *later_steps]:
            prefix = UNSPACED
            space_steps = [_PREPEND_SPACE]
            split_steps = [byte_level | {"add_prefix_space": False}, *later_steps]
    if marks_spaces:  # Gemma splits at spaces after they have been marked, so that step never matches
        split_steps = [step for step in split_steps if step.get("pattern") != {"String": " "}]
    other_normalizers = [step for step in normalizers if step != MARK_SPACES and step not in prepends]
    return Pipeline(other_normalizers, marks_spaces, prefix, space_steps, split_steps)


def in_mid_text(spec: dict[str, Any]) -> dict[str, Any]:
    """The same tokenizer for a word or a passage that is normalised already, and gets no prefix space."""
    pipeline = pipeline_of(spec)
    normalizer = MARK_SPACES if pipeline.marks_spaces else None
    return spec | {"normalizer": normalizer, "pre_tokenizer": sequence(pipeline.cuts)}


def split_step(pattern: str, behavior: str = "Isolated") -> Step:
    return {"type": "Split", "pattern": {"Regex": pattern}, "behavior": behavior, "invert": False}


def sequence(steps: list[Step]) -> Step | None:
    return {"type": "Sequence", "pretokenizers": steps} if steps else None


def without_model(**components: Any) -> Tokenizer:
    """A tokenizer with an empty vocabulary, to run a normalizer or a pre-tokenizer alone."""
    return Tokenizer.from_str(json.dumps({"model": {"type": "BPE", "vocab": {}, "merges": []}, **components}))


def _flatten(component: Step | None, children_key: str) -> list[Step]:
    if not component:
        return []
    if component["type"] != "Sequence":
        return [component]
    return [step for child in component[children_key] for step in _flatten(child, children_key)]
