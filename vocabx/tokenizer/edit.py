"""A vocabulary as a change to its base, and the tokenizer folder that it becomes."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

from tokenizers import Tokenizer

from vocabx.common.files import write_json
from vocabx.tokenizer.base import Base, tokenizer_config
from vocabx.vocabulary.cost import Usage
from vocabx.vocabulary.selection.bpe import Merge

# Transformers overrides the tokenizer class of these model types, and with it the file's pre-tokenizer, unless
# the folder names a class of its own.
OVERRIDDEN_TYPES = ("qwen2", "qwen3_5")
OWN_CLASS = '''from transformers import PreTrainedTokenizerFast


class PlainTokenizer(PreTrainedTokenizerFast):
    """Naming this class keeps transformers from replacing the pipeline in tokenizer.json."""
'''
STALE_SETTINGS = ("added_tokens_decoder", "auto_map", "vocab_size", "vocab_file", "merges_file", "tokenizer_file")


class Origin(NamedTuple):
    layer: str = "merge"
    miner: str | None = None
    records: int | None = None  # as `select.min_records` counts them


@dataclass(frozen=True)
class Draft:
    tokens: list[str]  # in the order of their ids
    merges: list[list[str]]
    pre_tokenizer: dict[str, Any] | None
    ignore_merges: bool
    # Added tokens that become ordinary entries, since new tokens span them.
    absorbed: frozenset[str] = frozenset()
    usage: Usage | None = None  # on the training records, if the method knows it
    origins: Mapping[str, Origin] = field(default_factory=dict)  # of new tokens

    @classmethod
    def of(cls, base: Base) -> Self:
        model = base.spec["model"]
        return cls(base.tokens, model["merges"], base.spec["pre_tokenizer"], model["ignore_merges"])

    def with_merges(self, base: Base, merges: Iterable[Merge]) -> Self:
        pairs = [["".join(base.tokens[token] for token in side) for side in merge[:2]] for merge in merges]
        return replace(self.with_entries(map("".join, pairs)), merges=self.merges + pairs)

    def with_entries(self, tokens: Iterable[str]) -> Self:
        return replace(self, tokens=list(dict.fromkeys([*self.tokens, *tokens])))


def splitting(base: Base, *patterns: str) -> dict[str, Any] | None:
    """A pre-tokenizer that cuts out the matches of each pattern in turn."""
    steps: list[dict[str, Any]] = [
        {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}
        for pattern in patterns
    ]
    if base.family.byte_level:
        steps.append({"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False})
    return {"type": "Sequence", "pretokenizers": steps} if steps else None


def tokenizer_of(base: Base, draft: Draft) -> Tokenizer:
    ids = {token: number for number, token in enumerate(draft.tokens)}
    # Added tokens stand in the model's vocabulary too: only then are their ids honoured.
    added = [token | {"id": ids[content]} for content, token in base.added.items() if content not in draft.absorbed]
    padding = base.spec.get("padding")
    spec = base.spec | {
        "added_tokens": added,
        "pre_tokenizer": draft.pre_tokenizer,
        "post_processor": _renumbered(base.spec.get("post_processor"), ids),
        "padding": padding and padding | {"pad_id": ids[padding["pad_token"]]},
        "model": base.spec["model"] | {"vocab": ids, "merges": draft.merges, "ignore_merges": draft.ignore_merges},
    }
    return Tokenizer.from_str(json.dumps(spec))


def _renumbered(processor: dict[str, Any] | None, ids: dict[str, int]) -> dict[str, Any] | None:
    if processor and processor["type"] == "Sequence":
        return processor | {"processors": [_renumbered(step, ids) for step in processor["processors"]]}
    if processor and processor["type"] == "TemplateProcessing":
        specials = processor["special_tokens"].items()
        return processor | {"special_tokens": {k: s | {"ids": [ids[t] for t in s["tokens"]]} for k, s in specials}}
    return processor


def write_tokenizer(base: Base, tokenizer: Tokenizer, folder: Path) -> None:
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    config = {key: value for key, value in tokenizer_config(base.folder).items() if key not in STALE_SETTINGS}
    # Any other class name makes transformers rebuild the pipeline, or does not load in version 4.
    config |= {"tokenizer_class": "PreTrainedTokenizerFast", "clean_up_tokenization_spaces": False}
    if base.config.get("model_type", "").startswith(OVERRIDDEN_TYPES):
        config["auto_map"] = {"AutoTokenizer": [None, "plain_tokenizer.PlainTokenizer"]}
        (folder / "plain_tokenizer.py").write_text(OWN_CLASS, encoding="utf-8")
    write_json(folder / "tokenizer_config.json", config)
