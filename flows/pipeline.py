"""The DVC pipeline as a Prefect flow, one task for each stage. All caching is DVC's.

python -m flows.pipeline                      run it once
python -m flows.pipeline --cron "0 3 * * 1"   serve it on a schedule
"""

from typing import Annotated

import networkx
import typer
from dvc.repo import Repo
from prefect import flow, task
from prefect.cache_policies import NO_CACHE

from vocabx.errors import VocabxError, plain_errors
from vocabx.files import read_json
from vocabx.layout import Layout
from vocabx.pipeline import reproduce


def stages_in_order() -> list[str]:
    with Repo() as repo:
        # DVC's edges point from a stage to the ones that it needs.
        order = networkx.lexicographical_topological_sort(repo.index.graph.reverse(), key=lambda s: s.addressing)
        return [stage.addressing for stage in order]


@task(task_run_name="{stage}", cache_policy=NO_CACHE)
def run_stage(stage: str) -> None:
    if reproduce("--single-item", stage):
        raise VocabxError(f"the stage {stage} failed; its message is above")


@flow(name="vocabx")
def pipeline() -> dict[str, float]:
    # One at a time: a stage beside the benchmark would spoil its timing.
    for stage in stages_in_order():
        run_stage(stage)
    return dict(read_json(Layout().metrics))


def main(cron: Annotated[str | None, typer.Option(help="Serve the flow on this schedule.")] = None) -> None:
    with plain_errors():
        if cron:
            pipeline.serve(name="scheduled", cron=cron, limit=1)
        else:
            print(pipeline())


if __name__ == "__main__":
    typer.run(main)
