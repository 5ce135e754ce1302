"""The predicted cost at caps on either side of the chosen one."""

import polars as pl

from vocabx.common.files import replacing
from vocabx.config.sections.vocabulary import MAX_NEW_TOKENS
from vocabx.config.stored import read_stored
from vocabx.stages.main.select import problem_of
from vocabx.stages.project import Project
from vocabx.vocabulary.prediction import VocabularyReport
from vocabx.vocabulary.selection.comparison import compare

FACTORS = (0.25, 0.5, 2, 4)


def run(project: Project) -> None:
    chosen, method = project.params.select.new_tokens, project.params.select.method
    caps = {min(round(chosen * factor), MAX_NEW_TOKENS) for factor in FACTORS} - {chosen}
    others = sorted(cap for cap in caps if cap > len(project.base.missing_bytes))
    results = compare(problem_of(project), others, project.params.serve.split, [method])
    own = read_stored(VocabularyReport, project.layout.vocabulary)
    cuts = [*results.select("budget", "predicted_cost_cut", "new_tokens").iter_rows()] if others else []
    cuts.append((chosen, own.predicted_cost_cut, own.new_tokens))
    rows = [(budget, round(100 - cut, 2), tokens) for budget, cut, tokens in cuts]
    with replacing(project.layout.budgets) as temporary:
        pl.DataFrame(sorted(rows), schema=["budget", "cost", "new_tokens"], orient="row").write_csv(temporary)
