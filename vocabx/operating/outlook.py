"""Whether it is worth it: the cut that a new project's defaults are predicted to give, with no weights loaded."""

from collections.abc import Mapping
from dataclasses import replace

from vocabx.config.params import FROM_LABELS
from vocabx.config.settings import changed
from vocabx.operating.teaching import suits_a_teacher, taught_vocabulary
from vocabx.stages.project import Project
from vocabx.vocabulary.prediction import Outlook
from vocabx.vocabulary.selection.comparison import compare
from vocabx.vocabulary.selection.problem import Problem


def outlook(project: Project, problem: Problem, given: Mapping[str, object]) -> Outlook:
    """`given` are the user's settings, which `vocabx init` would keep too."""
    splits = project.splits
    settings = dict(FROM_LABELS)
    has_only_requests = all(conversation.context for conversation in splits.conversations("train"))
    if has_only_requests and suits_a_teacher(project.params) and "finetune.objective" not in given:
        settings = {"finetune.objective": "distill", **taught_vocabulary(splits.size("train"))}
    select = project.params.select
    settings["select.new_tokens"] = max(settings["select.new_tokens"], select.macros or 0, select.subwords or 0)
    params = changed(project.params, {**settings, **given})
    posed = replace(problem, options=params.selection, distills=params.distills)
    [row] = compare(posed, [params.select.new_tokens], params.serve.split, ["vocabx"]).iter_rows(named=True)
    return Outlook(cut=row["predicted_cost_cut"], new_tokens=row["new_tokens"], distills=params.distills)
