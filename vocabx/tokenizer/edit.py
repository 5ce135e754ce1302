"""A vocabulary as a change to its base, and the tokenizer that it becomes."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

from tokenizers import Tokenizer

from vocabx.tokenizer.base import Base
from vocabx.tokenizer.patterns import NEVER
from vocabx.tokenizer.pipeline import BYTE_LEVEL, Step, in_mid_text, sequence, split_step
from vocabx.tokenizer.usage import Usage

BaseIds = tuple[int, ...]  # the base tokens that a new token stands for


class Merge(NamedTuple):
    left: BaseIds
    right: BaseIds
    gain: float

    @property
    def base_ids(self) -> BaseIds:
        return self.left + self.right


class Origin(NamedTuple):
    """Where a new token came from, for the report."""

    layer: str = "merge"
    miner: str | None = None
    records: int | None = None  # as `select.min_records` counts them


@dataclass(frozen=True)
class Edit:
    tokens: list[str]  # in the order of their ids
    merges: list[list[str]]
    pre_tokenizer: dict[str, Any] | None
    ignore_merges: bool
    absorbed: frozenset[str] = frozenset()  # added tokens that become ordinary entries, since new tokens span them
    usage: Usage | None = None  # on the training records, if the method knows it
    future_usage: Usage | None = None  # expected on top of that, from text that those records lack
    origins: Mapping[str, Origin] = field(default_factory=dict)  # of new tokens
    keeps_base_split: bool = False  # wherever no new token stands, except at the matches of `forced_split`
    forced_split: str = NEVER

    @classmethod
    def of(cls, base: Base) -> Self:
        """The edit that changes nothing."""
        model = base.spec["model"]
        return cls(base.tokens, model["merges"], base.spec["pre_tokenizer"], model["ignore_merges"])

    def adds(self, base: Base, token: str) -> bool:
        """Whether `token` is new. A macro is, even if the base has such an entry but does not reach it everywhere."""
        return token not in base.ids or token in self.origins

    def with_merges(self, base: Base, merges: Iterable[Merge]) -> Self:
        pairs = [[spell(base, merge.left), spell(base, merge.right)] for merge in merges]
        extended = self.with_entries(left + right for left, right in pairs)
        return replace(extended, merges=self.merges + pairs)

    def with_entries(self, tokens: Iterable[str]) -> Self:
        return replace(self, tokens=list(dict.fromkeys([*self.tokens, *tokens])))


def spell(base: Base, base_ids: Iterable[int]) -> str:
    """The vocabulary entry that joins these base tokens."""
    return "".join([base.tokens[token_id] for token_id in base_ids])


def splitting(base: Base, *patterns: str, then: Sequence[Step] = ()) -> Step | None:
    """A pre-tokenizer that isolates the matches of each pattern in turn, and `then` takes further steps."""
    steps = [*base.family.space_steps, *map(split_step, patterns), *then]
    if base.family.byte_level and not any(step["type"] == "ByteLevel" for step in steps):
        steps.append(BYTE_LEVEL)
    return sequence(steps)


def tokenizer_of(base: Base, edit: Edit, *, mid_text: bool = False) -> Tokenizer:
    """With `mid_text`, it takes text that is normalised already, and adds no prefix space."""
    vocab = {token: token_id for token_id, token in enumerate(edit.tokens)}
    # Added tokens stand in the model's vocabulary too: only then are their ids honoured.
    added_tokens = [token | {"id": vocab[text]} for text, token in base.added.items() if text not in edit.absorbed]
    padding = base.spec.get("padding")
    if padding:
        padding = padding | {"pad_id": vocab[padding["pad_token"]]}
    spec = base.spec | {
        "added_tokens": added_tokens,
        "pre_tokenizer": edit.pre_tokenizer,
        "post_processor": _with_new_ids(base.spec.get("post_processor"), vocab),
        "padding": padding,
        "model": base.spec["model"] | {"vocab": vocab, "merges": edit.merges, "ignore_merges": edit.ignore_merges},
    }
    if mid_text:
        spec = in_mid_text(spec)
    return Tokenizer.from_str(json.dumps(spec))


def reader_of(base: Base, tokenizer: Tokenizer) -> Tokenizer:
    """The tokenizer for prompts: the same entries and merges, under the base's pre-tokenizer, which engines know.

    No macro of several words is then reached. Where the base sets `ignore_merges`, as Llama 3 does, a macro of one word
    still is, in training as in every engine.
    """
    model = json.loads(tokenizer.to_str())["model"]
    tokens = sorted(model["vocab"], key=model["vocab"].get)
    return tokenizer_of(base, replace(Edit.of(base), tokens=tokens, merges=model["merges"]))


def _with_new_ids(processor: dict[str, Any] | None, vocab: dict[str, int]) -> dict[str, Any] | None:
    """The post-processor, with the ids that its special tokens have in `vocab`."""
    if not processor:
        return processor
    if processor["type"] == "Sequence":
        return processor | {"processors": [_with_new_ids(step, vocab) for step in processor["processors"]]}
    if processor["type"] == "TemplateProcessing":
        special_tokens = {
            name: special | {"ids": [vocab[token] for token in special["tokens"]]}
            for name, special in processor["special_tokens"].items()
        }
        return processor | {"special_tokens": special_tokens}
    if "cls" in processor:  # as RoBERTa's
        cls_token, _ = processor["cls"]
        sep_token, _ = processor["sep"]
        return processor | {"cls": [cls_token, vocab[cls_token]], "sep": [sep_token, vocab[sep_token]]}
    return processor
