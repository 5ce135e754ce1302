"""The predicted cost at caps on either side of the chosen one."""

from collections.abc import Mapping

import polars as pl

from vocabx.common.files import replacing
from vocabx.common.progress import tracked
from vocabx.config.sections.vocabulary import MAX_NEW_TOKENS
from vocabx.config.stored import read_stored
from vocabx.stages.main.select import held_out_usage, reader_for, search_of
from vocabx.stages.project import Project
from vocabx.tokenizer.edit import tokenizer_of
from vocabx.vocabulary.cost import CostModel
from vocabx.vocabulary.prediction import VocabularyReport
from vocabx.vocabulary.selection.choice import predict
from vocabx.vocabulary.selection.methods import METHODS, Method

FACTORS = (0.25, 0.5, 2, 4)


def run(project: Project, *, methods: Mapping[str, Method] = METHODS) -> None:
    params = project.params
    chosen_cap = params.select.new_tokens
    caps = {min(round(chosen_cap * factor), MAX_NEW_TOKENS) for factor in FACTORS}
    other_caps = sorted(cap for cap in caps if cap != chosen_cap and cap > len(project.base.missing_bytes))

    chosen = read_stored(VocabularyReport, project.layout.vocabulary)
    rows = [_row(chosen_cap, chosen.predicted_cost_cut, chosen.new_tokens)]
    search = search_of(project, methods)
    cost_model = CostModel.of(params, project.base)
    base_usage = held_out_usage(project, project.base.tokenizer)
    for cap in tracked(other_caps, "comparing", len(other_caps)):
        tokenizer = tokenizer_of(project.base, search.edit(cap))
        usage = held_out_usage(project, tokenizer, reader_for(project, tokenizer))
        prediction = predict(project.base, cost_model, tokenizer, usage, base_usage)
        rows.append(_row(cap, prediction.predicted_cost_cut, prediction.new_tokens))
    with replacing(project.layout.budgets) as file:
        pl.DataFrame(rows).sort("budget").write_csv(file)


def _row(cap: int, cost_cut: float, new_tokens: int) -> dict[str, float]:
    """The cost is a percentage of the base vocabulary's."""
    return {"budget": cap, "cost": round(100 - cost_cut, 2), "new_tokens": new_tokens}
