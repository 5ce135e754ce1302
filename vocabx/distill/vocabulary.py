"""Macros as a plain tokenizer, in which they are only written: an engine reads every prompt as the teacher did."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from vocabx.config.sections.vocabulary import Select
from vocabx.corpus.taught import TeacherDataset
from vocabx.distill.align import Ids
from vocabx.distill.macros import select_macros
from vocabx.distill.runs import runs_of
from vocabx.tokenizer.anchors import anchored_edit
from vocabx.tokenizer.base import Base
from vocabx.tokenizer.codec import Codec
from vocabx.tokenizer.edit import Edit, Origin, reader_of, tokenizer_of
from vocabx.tokenizer.families import BYTE_TOKEN
from vocabx.tokenizer.folder import write_tokenizer
from vocabx.tokenizer.usage import measure_usage
from vocabx.vocabulary.cost import CostModel
from vocabx.vocabulary.selection.prune import in_known_scripts, pruned

ENOUGH_ANSWERS = 50_000  # a choice inside a macro takes many examples to learn, so fewer answers allow less risk
PRUNING_RECORDS = 20_000


class MacroChooser:
    """`pieces` is the estimate stage's table, and `findings` are the mine stage's."""

    def __init__(
        self,
        base: Base,
        dataset: TeacherDataset,
        pieces: pl.DataFrame,
        findings: Mapping[str, Any],
        options: Select,
        cost_model: CostModel,
    ) -> None:
        self.base = base
        self.dataset = dataset
        self.findings = findings
        self.options = options
        self.cost_model = cost_model
        data_share = min(1.0, dataset.size("train") / ENOUGH_ANSWERS)
        self.runs = runs_of(pieces, data_share / options.risk_weight if options.risk_weight else float("inf"))

    def edit(self, new_tokens: int) -> Edit:
        base, options = self.base, self.options
        free_entries = base.free_entries(new_tokens)
        written = self.runs.pieces / 2  # about, once there are macros
        macros = select_macros(
            self.runs,
            cap=free_entries if options.macros is None else min(free_entries, options.macros),
            min_sources=options.min_records,
            min_saving=self.cost_model.row(written) / self.cost_model.prices.answer,
            is_allowed=self._is_allowed,
        )
        origins = {
            "".join(base.tokens[piece] for piece in macro.pieces): Origin("macro", None, macro.sources)
            for macro in macros
        }
        edit = replace(macro_edit(base, list(origins), self.findings), origins=origins)
        return self._pruned(edit) if options.prune else edit

    def _is_allowed(self, pieces: Ids) -> bool:
        base = self.base
        tokens = [base.tokens[piece] for piece in pieces]
        text = base.family.text_of("".join(tokens))
        if "".join(tokens) in base.ids or any(map(BYTE_TOKEN.fullmatch, tokens)):
            return False
        # The tokenizer file keeps only the text, so that must lead back to these very pieces.
        if base.mid_text.encode(text, add_special_tokens=False).ids != list(pieces):
            return False
        # Such a tokenizer looks each word up whole, and so would find the macro in prompts too.
        if base.spec["model"]["ignore_merges"] and base.is_one_piece(base.family.normalised(text)):
            return False
        # A free-standing number keeps the base's digits, which arithmetic depends on.
        is_bare_number = any(map(str.isdigit, text)) and not any(map(str.isalpha, text))
        return self.findings["numbers_free"] or not is_bare_number

    def _pruned(self, edit: Edit) -> Edit:
        tokenizer = tokenizer_of(self.base, edit)
        records = self.dataset.records("train", PRUNING_RECORDS)
        usage = measure_usage(tokenizer, self.base.chat, records, reader_of(self.base, tokenizer))
        return pruned(self.base, edit, usage, self.cost_model, self._known_tokens)

    @cached_property
    def _known_tokens(self) -> set[str]:
        characters = set[str]()
        for shard in self.dataset.stored_shards("train"):
            characters.update(*shard["conversation"])
        return in_known_scripts(self.base, characters)


def macro_edit(base: Base, tokens: Sequence[str], findings: Mapping[str, Any]) -> Edit:
    """`tokens` are the macros as the vocabulary spells them."""
    texts = [base.family.normalised(base.family.text_of(token)) for token in tokens]
    words = pl.DataFrame({"text": texts}, {"text": pl.String})
    words = words.with_columns(anchored=False, forced=False, before=pl.lit(""), after=pl.lit(""))
    return anchored_edit(base, words, [[row] for row in range(len(words))], [], [], findings)


def write_without(
    base: Base, codec: Codec, dropped: Collection[int], findings: Mapping[str, Any], folder: Path
) -> None:
    """The tokenizer of `codec`, less some macros. Macros have the last ids, so no other token moves."""
    spec = json.loads(codec.tokenizer.to_str())["model"]
    tokens = [token for token in sorted(spec["vocab"], key=spec["vocab"].get) if spec["vocab"][token] not in dropped]
    edit = macro_edit(base, [token for token in tokens if token not in base.ids], findings)
    tokenizer = tokenizer_of(base, replace(edit, tokens=tokens, merges=spec["merges"]))
    write_tokenizer(base, tokenizer, folder, reader_of(base, tokenizer))
