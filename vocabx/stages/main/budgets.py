"""The predicted cost at caps on either side of the chosen one."""

import polars as pl

from vocabx.common.files import read_json, replacing
from vocabx.config.params import MAX_NEW_TOKENS
from vocabx.stages.main.select import problem_of
from vocabx.stages.project import Project
from vocabx.vocabulary.selection.comparison import compare

FACTORS = (0.25, 0.5, 2, 4)


def run(project: Project) -> None:
    chosen, method = project.params.select.new_tokens, project.params.select.method
    caps = {min(round(chosen * factor), MAX_NEW_TOKENS) for factor in FACTORS} - {chosen}
    others = sorted(cap for cap in caps if cap > len(project.base.missing_bytes))
    results = compare(problem_of(project), others, project.params.serve.split, [method]).to_dicts()
    results.append(read_json(project.layout.vocabulary) | {"budget": chosen})
    rows = [
        (result["budget"], round(100 - result["predicted_cost_cut"], 2), result["new_tokens"]) for result in results
    ]
    with replacing(project.layout.budgets) as temporary:
        pl.DataFrame(sorted(rows), schema=["budget", "cost", "new_tokens"], orient="row").write_csv(temporary)
