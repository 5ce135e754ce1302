"""Sweep the cap on new tokens and the weight of risk as DVC experiments, and name the cheapest point that holds."""

from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import product
from typing import NamedTuple

from vocabx.common.errors import VocabxError
from vocabx.config.layout import Layout
from vocabx.config.params import Params
from vocabx.evaluation.results import ESTIMATE, Scores, ServingReport
from vocabx.operating.pipeline import dvc
from vocabx.report.results import Frontier, Point


class Trial(NamedTuple):
    budget: int
    risk_weight: float | None

    @property
    def settings(self) -> dict[str, object]:
        weight = {} if self.risk_weight is None else {"select.risk_weight": self.risk_weight}
        return {"select.new_tokens": self.budget, "serve.split": "validation", **weight}


def trials_of(params: Params, budgets: Sequence[int], weights: Sequence[float]) -> list[Trial]:
    """With neither given, the weight of risk varies if there is a teacher, or else the cap."""
    if weights and not params.distills:
        raise VocabxError("--risk-weight needs a baseline to learn from; set finetune.objective to distill")
    cap, weight = params.select.new_tokens, params.select.risk_weight
    if not (budgets or weights):
        budgets = () if params.distills else (round(cap / 2), cap, 2 * cap)
        weights = (weight / 3, weight, 3 * weight) if params.distills else ()
    tried: Sequence[float | None] = sorted({*weights})
    return [Trial(*pair) for pair in product(sorted({*budgets} or {cap}), tried or [None])]


def sweep(layout: Layout, trials: Sequence[Trial], tolerance: float) -> Frontier:
    """Each experiment runs in a copy of the project, which stays as it is. They share its cache, and so one control."""
    import dvc.api as experiments  # slow to import

    points = []
    stamp = f"{datetime.now(UTC):%Y%m%d-%H%M%S}"
    for trial in trials:
        name = "-".join(("frontier", stamp, *(f"{value:g}" for value in trial if value is not None)))
        changes = (f"-S{key}={value}" for key, value in trial.settings.items())
        if dvc("exp", "run", "--temp", "--name", name, *changes, "serve-benchmark"):
            raise VocabxError(f"the experiment {name} failed; its message is above")
        details = ServingReport.model_validate_json(experiments.read(layout.serving.as_posix(), rev=name))
        metric, quality = _deciding_metric(details)
        cost = {"cost_cut": details.cost.cut, "cost_interval": details.cost.interval}
        points.append(Point.model_validate({**trial._asdict(), **cost, "experiment": name, "quality": quality}))
    best = cheapest(points, tolerance)
    return Frontier(
        metric=metric,
        requests=details.requests,
        tolerance=tolerance,
        chosen=best.budget if best else None,
        chosen_risk_weight=best.risk_weight if best else None,
        points=points,
    )


def cheapest(points: Sequence[Point], tolerance: float) -> Point | None:
    """A model with no right answer does not hold its quality, even beside a control with none."""
    holding = [point for point in points if point.quality.adapted and point.quality.difference >= -tolerance]
    return max((point for point in holding if point.cost_cut > 0), key=lambda point: point.cost_cut, default=None)


def _deciding_metric(details: ServingReport) -> tuple[str, Scores]:
    if details.by_estimate and details.estimate:
        return ESTIMATE, details.estimate.scores
    return next(iter(details.quality.items()))
