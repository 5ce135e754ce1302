"""Sweep the cap on new tokens as DVC experiments, and name the cheapest vocabulary whose quality holds."""

import json
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from vocabx.common.errors import VocabxError
from vocabx.config.layout import FORMAT, Layout
from vocabx.operating.pipeline import dvc

Point = Mapping[str, Any]


def settings_for(budget: int) -> dict[str, object]:
    return {"select.new_tokens": budget, "serve.split": "validation"}


def sweep(layout: Layout, budgets: Sequence[int], tolerance: float) -> dict[str, Any]:
    """Each experiment runs in a copy of the project, which stays as it is. They share its cache, and so one control."""
    import dvc.api as experiments  # slow to import

    points, stamp = [], f"{datetime.now(UTC):%Y%m%d-%H%M%S}"
    for budget in budgets:
        name, changes = (
            f"frontier-{stamp}-{budget}",
            (f"-S{key}={value}" for key, value in settings_for(budget).items()),
        )
        if dvc("exp", "run", "--temp", "--name", name, *changes, "serve-benchmark"):
            raise VocabxError(f"the experiment with {budget:,} new tokens failed; its message is above")
        details = json.loads(experiments.read(layout.serving.as_posix(), rev=name))
        metric, quality = next(iter(details["quality"].items()))
        cost = {"cost_cut": details["cost"]["cut"], "cost_interval": details["cost"]["interval"]}
        points.append({"budget": budget, "experiment": name, **cost, "quality": quality})
    chosen = cheapest(points, tolerance)
    setting = {"format": FORMAT, "metric": metric, "requests": details["requests"], "tolerance": tolerance}
    return setting | {"chosen": chosen and chosen["budget"], "points": points}


def cheapest(points: Sequence[Point], tolerance: float) -> Point | None:
    """A model with no right answer does not hold its quality, even beside a control with none."""
    holding = [p for p in points if p["quality"]["adapted"] and p["quality"]["difference"] >= -tolerance]
    return max((point for point in holding if point["cost_cut"] > 0), key=lambda p: p["cost_cut"], default=None)
