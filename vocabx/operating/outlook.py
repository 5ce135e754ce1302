"""Whether it is worth it: the cut that a new project's defaults are predicted to give, with no weights loaded."""

from collections.abc import Mapping
from dataclasses import replace

from vocabx.config.sections.vocabulary import Select
from vocabx.config.settings import changed
from vocabx.operating.teaching import suits_a_teacher, taught_vocabulary
from vocabx.stages.project import Project
from vocabx.vocabulary.prediction import Outlook
from vocabx.vocabulary.selection.comparison import compare
from vocabx.vocabulary.selection.problem import Problem


def outlook(project: Project, problem: Problem, given: Mapping[str, object]) -> Outlook:
    """`given` are the user's settings, which `vocabx init` would keep too."""
    splits, own, settings = project.splits, project.params.select, dict[str, object]()
    cap = Select().new_tokens
    requests = all(conversation.context for conversation in splits.conversations("train"))
    if requests and suits_a_teacher(project.params) and "finetune.objective" not in given:
        taught = taught_vocabulary(splits.size("train"))
        settings, cap = {"finetune.objective": "distill", **taught}, taught["select.new_tokens"]
    settings["select.new_tokens"] = max(cap, own.macros or 0, own.subwords or 0)
    params = changed(project.params, {**settings, **given})
    posed = replace(problem, options=params.selection, distills=params.distills)
    [row] = compare(posed, [params.select.new_tokens], params.serve.split, ["vocabx"]).iter_rows(named=True)
    return Outlook(cut=row["predicted_cost_cut"], new_tokens=row["new_tokens"], distills=params.distills)
