"""Say, as a stage starts, where the run stands."""

import sys

from vocabx.common.progress import duration
from vocabx.stages.project import Project

VOCABULARY = ("mine", "count", "estimate", "probe", "select", "budgets", "resize", "fine-tune adapted")
TEACHER = ("fine-tune control", "teach")
MODEL_STAGES = (*TEACHER, "fine-tune adapted", "serve-benchmark")


def announce(project: Project, stage: str) -> None:
    """The order is DVC's: only a vocabulary with a teacher waits for the control."""
    params = project.params
    middle = (*TEACHER, *VOCABULARY) if params.distills else (*VOCABULARY, *TEACHER)
    order = ("sample", *middle, "serve-benchmark", "report")
    if stage not in order:
        return
    position = order.index(stage)
    idle = {"teach": not params.distills, "fine-tune control": params.model.served}
    runs_a_model = stage in MODEL_STAGES and not idle.get(stage)
    time_left = _time_left(project, order[position:]) if runs_a_model else ""
    print(f"Stage {position + 1} of {len(order)}: {stage}{time_left}", file=sys.stderr)


def _time_left(project: Project, stages: tuple[str, ...]) -> str:
    from vocabx.stages.needs import SAMPLED_RECORDS, Logs, Size, seconds_by_stage  # slow to import

    splits = project.splits
    conversations = [record.conversation for record in splits.records("train", SAMPLED_RECORDS)]
    logs = Logs.of(project.base, conversations, splits.size("train"), splits.size(project.params.serve.split))
    seconds = seconds_by_stage(project.params, Size.of(project.base), logs)
    return f"; about {duration(sum(seconds.get(stage, 0) for stage in stages))} left, unless later stages are cached"
