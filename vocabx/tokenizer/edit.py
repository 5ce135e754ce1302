"""A vocabulary as a change to its base, and the tokenizer that it becomes."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

from tokenizers import Tokenizer

from vocabx.tokenizer.base import Base
from vocabx.tokenizer.patterns import NEVER
from vocabx.tokenizer.pipeline import BYTES, Step, cutting, in_mid_text, sequence
from vocabx.tokenizer.usage import Usage

Run = tuple[int, ...]  # the base tokens that a symbol stands for


class Merge(NamedTuple):
    left: Run
    right: Run
    worth: float


class Origin(NamedTuple):
    layer: str = "merge"
    miner: str | None = None
    records: int | None = None  # as `select.min_records` counts them


@dataclass(frozen=True)
class Edit:
    tokens: list[str]  # in the order of their ids
    merges: list[list[str]]
    pre_tokenizer: dict[str, Any] | None
    ignore_merges: bool
    # Added tokens that become ordinary entries, since new tokens span them.
    absorbed: frozenset[str] = frozenset()
    usage: Usage | None = None  # on the training records, if the method knows it
    expected: Usage | None = None  # beyond those records, by text that they lack
    origins: Mapping[str, Origin] = field(default_factory=dict)  # of new tokens
    keeps_cuts: bool = False  # the base's, wherever no new token stands
    forced: str = NEVER  # but for the matches of this pattern

    @classmethod
    def of(cls, base: Base) -> Self:
        model = base.spec["model"]
        return cls(base.tokens, model["merges"], base.spec["pre_tokenizer"], model["ignore_merges"])

    def adds(self, base: Base, token: str) -> bool:
        """A macro may spell an entry that the base has, but does not reach everywhere."""
        return token not in base.ids or token in self.origins

    def with_merges(self, base: Base, merges: Iterable[Merge]) -> Self:
        pairs = [["".join(base.tokens[token] for token in side) for side in merge[:2]] for merge in merges]
        return replace(self.with_entries(map("".join, pairs)), merges=self.merges + pairs)

    def with_entries(self, tokens: Iterable[str]) -> Self:
        return replace(self, tokens=list(dict.fromkeys([*self.tokens, *tokens])))


def splitting(base: Base, *patterns: str, then: Sequence[Step] = ()) -> Step | None:
    """A pre-tokenizer that cuts out the matches of each pattern in turn."""
    steps = [*base.family.lead, *map(cutting, patterns), *then]
    if base.family.byte_level and not any(step["type"] == "ByteLevel" for step in steps):
        steps.append(BYTES)
    return sequence(steps)


def tokenizer_of(base: Base, edit: Edit, *, mid_text: bool = False) -> Tokenizer:
    ids = {token: number for number, token in enumerate(edit.tokens)}
    # Added tokens stand in the model's vocabulary too: only then are their ids honoured.
    added = [token | {"id": ids[content]} for content, token in base.added.items() if content not in edit.absorbed]
    padding = base.spec.get("padding")
    spec = base.spec | {
        "added_tokens": added,
        "pre_tokenizer": edit.pre_tokenizer,
        "post_processor": _renumbered(base.spec.get("post_processor"), ids),
        "padding": padding and padding | {"pad_id": ids[padding["pad_token"]]},
        "model": base.spec["model"] | {"vocab": ids, "merges": edit.merges, "ignore_merges": edit.ignore_merges},
    }
    return Tokenizer.from_str(json.dumps(in_mid_text(spec) if mid_text else spec))


def reader_of(base: Base, tokenizer: Tokenizer) -> Tokenizer:
    """The same entries and merges under the base's own cuts, which every engine knows. No phrase is then reached."""
    model = json.loads(tokenizer.to_str())["model"]
    tokens = sorted(model["vocab"], key=model["vocab"].get)
    return tokenizer_of(base, replace(Edit.of(base), tokens=tokens, merges=model["merges"]))


def _renumbered(processor: dict[str, Any] | None, ids: dict[str, int]) -> dict[str, Any] | None:
    if processor and processor["type"] == "Sequence":
        return processor | {"processors": [_renumbered(step, ids) for step in processor["processors"]]}
    if processor and processor["type"] == "TemplateProcessing":
        specials = processor["special_tokens"].items()
        return processor | {"special_tokens": {k: s | {"ids": [ids[t] for t in s["tokens"]]} for k, s in specials}}
    if processor and "cls" in processor:  # as RoBERTa's
        return processor | {key: [processor[key][0], ids[processor[key][0]]] for key in ("cls", "sep")}
    return processor
