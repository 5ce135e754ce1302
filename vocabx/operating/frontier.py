"""Sweep the cap on new tokens as DVC experiments, and name the cheapest vocabulary whose quality holds."""

from collections.abc import Sequence
from datetime import UTC, datetime

from vocabx.common.errors import VocabxError
from vocabx.config.layout import Layout
from vocabx.evaluation.results import ServingReport
from vocabx.operating.pipeline import dvc
from vocabx.report.results import Frontier, Point


def settings_for(budget: int) -> dict[str, object]:
    return {"select.new_tokens": budget, "serve.split": "validation"}


def sweep(layout: Layout, budgets: Sequence[int], tolerance: float) -> Frontier:
    """Each experiment runs in a copy of the project, which stays as it is. They share its cache, and so one control."""
    import dvc.api as experiments  # slow to import

    points, stamp = [], f"{datetime.now(UTC):%Y%m%d-%H%M%S}"
    for budget in budgets:
        name = f"frontier-{stamp}-{budget}"
        changes = (f"-S{key}={value}" for key, value in settings_for(budget).items())
        if dvc("exp", "run", "--temp", "--name", name, *changes, "serve-benchmark"):
            raise VocabxError(f"the experiment with {budget:,} new tokens failed; its message is above")
        details = ServingReport.model_validate_json(experiments.read(layout.serving.as_posix(), rev=name))
        (metric, quality), cut, interval = next(iter(details.quality.items())), details.cost.cut, details.cost.interval
        points.append(Point(budget=budget, experiment=name, cost_cut=cut, cost_interval=interval, quality=quality))
    chosen = best.budget if (best := cheapest(points, tolerance)) else None
    return Frontier(metric=metric, requests=details.requests, tolerance=tolerance, chosen=chosen, points=points)


def cheapest(points: Sequence[Point], tolerance: float) -> Point | None:
    """A model with no right answer does not hold its quality, even beside a control with none."""
    holding = [p for p in points if p.quality.adapted and p.quality.difference >= -tolerance]
    return max((point for point in holding if point.cost_cut > 0), key=lambda p: p.cost_cut, default=None)
