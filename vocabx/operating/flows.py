"""Prefect flows over DVC's graph, one task for each stage. All caching is DVC's."""

import os
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

# Prefect reads these on import, and reports usage to its makers unless told not to.
os.environ.setdefault("DO_NOT_TRACK", "1")
os.environ.setdefault("PREFECT_SERVER_ANALYTICS_ENABLED", "false")

import networkx
from dvc.repo import Repo
from prefect import flow, get_run_logger, task
from prefect.artifacts import create_table_artifact
from prefect.cache_policies import NO_CACHE

from vocabx.common.errors import VocabxError
from vocabx.common.files import read_json
from vocabx.config.layout import Layout
from vocabx.config.settings import load_params
from vocabx.operating import drift, gate, intake
from vocabx.operating.pipeline import dvc, keep_private, only_run, reproduce
from vocabx.operating.releases import Releases
from vocabx.stages.project import Project

WAITS = [10, 120]  # seconds before each further try


class BadInputError(VocabxError):
    """A failure that another try would only repeat."""


def _may_pass(_task: Any, _run: Any, state: Any) -> bool:
    return not isinstance(state.result(raise_on_failure=False), BadInputError)


step = task(cache_policy=NO_CACHE, retries=len(WAITS), retry_delay_seconds=WAITS, retry_condition_fn=_may_pass)


def stages_in_order(goal: str | None = None) -> list[str]:
    """The stages of the main pipeline, or `goal`, with those that they need."""
    with Repo() as repo:
        # DVC's edges point from a stage to the ones that it needs.
        graph = networkx.relabel_nodes(repo.index.graph, lambda stage: stage.addressing)
    goals = [goal] if goal else [stage for stage in graph if "dvc.yaml:" not in stage]
    wanted = {stage for target in goals for stage in (target, *networkx.descendants(graph, target))}
    return [stage for stage in networkx.lexicographical_topological_sort(graph.reverse()) if stage in wanted]


@step
def run_stage(stage: str) -> None:
    lines: list[str] = []

    def log(line: str) -> None:
        lines.append(line)
        get_run_logger().info("%s", line)

    if reproduce("--single-item", stage, log=log):
        errors = (line.removeprefix("error: ") for line in lines if line.startswith("error: "))
        cause = next(errors, " ".join(lines[-1:]))
        # A kill or a system error gives another status, and the benchmark's servers may fail in any way.
        lasting = re.search(r"exited with 1\b", " ".join(lines[-3:])) and stage != "serve-benchmark"
        raise (BadInputError if lasting else VocabxError)(f"the stage {stage} failed: {cause}")


def run_stages(stages: Iterable[str]) -> None:
    # One at a time: a stage beside the benchmark would spoil its timing.
    for stage in stages:
        run_stage.with_options(name=stage)(stage)


@step
def record_experiment() -> str:
    """Every stage is up to date, so this only files the result."""
    name = f"scheduled-{datetime.now(UTC):%Y%m%d-%H%M%S}"
    if dvc("exp", "run", "--name", name, log=lambda line: get_run_logger().info("%s", line)):
        raise VocabxError("dvc exp run failed; its message is in this task's log")
    return name


class Refreshed(NamedTuple):
    outcome: str
    reasons: list[str]
    experiment: str | None = None


def _rebuild_if_it_pays(project: Project) -> Refreshed:
    selecting = stages_in_order("select")
    run_stages(selecting)
    if any(event.inputs == gate.inputs_of(project.layout) for event in Releases(project.layout).history):
        return Refreshed("skipped", ["A candidate from these logs and params has been judged already."])
    measured = step(drift.measure_drift)(project)
    if not measured.pays:
        return Refreshed("skipped", [measured.reason])
    run_stages(stage for stage in stages_in_order() if stage not in selecting)
    experiment = record_experiment()
    event = step(gate.promote)(project, experiment)
    return Refreshed(event.outcome, [measured.reason, *event.reasons], experiment)


@flow(name="vocabx")
def pipeline() -> dict[str, float]:
    """Bring every stage up to date."""
    layout = Layout()
    with only_run(layout):
        run_stages(stages_in_order())
    metrics = dict(read_json(layout.metrics))
    create_table_artifact([metrics], key="vocabx-metrics")
    return metrics


@flow(name="vocabx-refresh", log_prints=True)
def refresh(folder: str = ".") -> dict[str, Any]:
    """Take in new logs, measure drift, rebuild if that pays, and promote a candidate that passes the gate."""
    os.chdir(folder)
    layout = Layout()
    with only_run(layout):
        keep_private(layout)  # unlike `only_run`, it stops the intake if the logs cannot be closed
        project = Project(load_params(layout.params), layout)
        gate.require_own_engine(project.params)
        new_records = step(intake.take_in)(project.params)
        outcome, reasons, experiment = _rebuild_if_it_pays(project)
        metrics = read_json(layout.metrics) if experiment else {}
    result = {"outcome": outcome, "why": " ".join(reasons), "new_records": new_records, "experiment": experiment}
    result |= metrics
    rows = [{"name": name, "value": value} for name, value in result.items()]
    create_table_artifact(rows, key="vocabx-refresh", description=f"{Path.cwd().name}: {outcome}")
    print(f"{outcome.capitalize()}. {result['why']}")
    return result
