"""Results as plots."""

import io
from collections.abc import Mapping
from pathlib import Path

import altair as alt
import polars as pl

from vocabx.common.files import replacing
from vocabx.evaluation.results import LoadReport
from vocabx.report.results import Frontier, InitScores

SMALL = {"width": 400, "height": 220}
WHEN = "start", "trained"
COLOURS = ["#2563eb", "#b45309"]
MAX_PLOTTED_STEPS = 400
MIN_PLOTTED_LOSS = 0.001  # the scale is logarithmic


def plot_comparison(comparison: pl.DataFrame, path: Path) -> None:
    """Cost against budget, a line for each method, cheapest first in the legend."""
    costs = comparison.select("method", "budget", cost=100 - pl.col("predicted_cost_cut"))
    order = costs.group_by("method").agg(pl.col("cost").mean()).sort("cost", "method")["method"].to_list()
    budgets = alt.Axis(values=costs["budget"].unique().sort().to_list(), format=",")
    chart = alt.Chart(costs, width=520, height=340, title="Predicted cost of held-out requests").encode(
        x=alt.X("budget:Q", title="cap on new tokens", scale=alt.Scale(type="log", nice=False), axis=budgets),
        y=alt.Y("cost:Q", title="cost, as % of the base vocabulary's"),
        color=alt.Color("method:N", sort=order, title=None),
    )
    with replacing(path) as temporary:
        chart.mark_line(point=True).save(temporary)


def plot_inits(results: Mapping[str, InitScores], path: Path) -> None:
    """Each initialiser before and after training, best first, with a line at the untouched model."""
    names = sorted(results.keys() - {"base"}, key=lambda name: (results[name].trained, name))
    rows = [{"init": name, "when": when, "bits": getattr(results[name], when)} for name in names for when in WHEN]
    scale = alt.Scale(type="log", nice=False, padding=20)
    bits = alt.X("bits:Q", title="bits per byte; the line is the base model", scale=scale)
    points = alt.Chart(pl.DataFrame(rows), width=520, height=220, title="How new rows start").encode(
        bits,
        alt.Y("init:N", sort=names, title=None),
        alt.Color("when:N", scale=alt.Scale(range=COLOURS[::-1]), title=None),
    )
    base = alt.Chart(pl.DataFrame({"bits": [results["base"].start]})).mark_rule(strokeDash=[4, 3]).encode(bits)
    with replacing(path) as temporary:
        (points.mark_circle(size=90, opacity=1) + base).save(temporary)


def plot_frontier(frontier: Frontier, path: Path) -> None:
    """Quality against cost, each point labelled with its cap, and a line at the tolerance."""
    rows = [
        {"cost": 100 - point.cost_cut, "quality": point.quality.difference}
        | dict(zip(("low", "high"), point.quality.interval, strict=True))
        | {"label": point.label + " (chosen)" * frontier.is_chosen(point)}
        for point in frontier.points
    ]
    cost = alt.X("cost:Q", title="measured cost, as % of the control's", scale=alt.Scale(zero=False, padding=60))
    title = "against the control; the line is the tolerance"
    chart = alt.Chart(pl.DataFrame(rows), width=520, height=340, title="Caps on new tokens").encode(cost)
    points = chart.encode(alt.Y("quality:Q", title=title))
    layers = (
        chart.mark_rule(color=COLOURS[0]).encode(alt.Y("low:Q", title=title), alt.Y2("high:Q")),
        points.mark_circle(size=90, opacity=1, color=COLOURS[0]),
        points.mark_text(align="left", dx=8).encode(text="label:N"),
        alt.Chart().mark_rule(strokeDash=[4, 3]).encode(y=alt.datum(-frontier.tolerance)),
    )
    with replacing(path) as temporary:
        alt.layer(*layers).save(temporary)


def plot_load(report: LoadReport, path: Path) -> None:
    with replacing(path) as temporary:
        throughput_against_load(report).save(temporary)


def throughput_against_load(report: LoadReport) -> alt.Chart:
    rows = [
        {"server": name, "at once": level.concurrency, "rate": level.requests_per_second}
        for name, levels in report.curves.items()
        for level in levels
    ]
    concurrencies = {level.concurrency for levels in report.curves.values() for level in levels}
    axis = alt.Axis(values=sorted(concurrencies), format="d")
    chart = alt.Chart(pl.DataFrame(rows), **SMALL).encode(
        x=alt.X("at once:Q", title="requests at once", scale=alt.Scale(type="log", nice=False), axis=axis),
        y=alt.Y("rate:Q", title="requests a second"),
        color=alt.Color("server:N", sort=sorted(report.curves), title=None),
    )
    return chart.mark_line(point=True)


def cost_against_budget(costs: pl.DataFrame, chosen: int) -> alt.LayerChart:
    budgets = alt.Axis(values=costs["budget"].to_list(), format=",d")
    scale = alt.Scale(type="symlog", nice=False, zero=False)
    line = alt.Chart(costs, **SMALL).encode(
        x=alt.X("budget:Q", title="cap on new tokens", scale=scale, axis=budgets),
        y=alt.Y("cost:Q", title="cost, as % of the base's"),
    )
    marked = line.mark_point(size=220, color=COLOURS[0]).transform_filter(alt.datum.budget == chosen)
    return line.mark_line(point=alt.OverlayMarkDef(color=COLOURS[0]), color=COLOURS[0]) + marked


def training_curves(losses: Mapping[str, pl.DataFrame]) -> alt.Chart:
    def smoothed(side: str, curve: pl.DataFrame) -> pl.DataFrame:
        mean = pl.col("loss").rolling_mean(1 + len(curve) // 20, min_samples=1).clip(MIN_PLOTTED_LOSS)
        return curve.with_columns(mean, model=pl.lit(side)).gather_every(1 + len(curve) // MAX_PLOTTED_STEPS)

    chart = alt.Chart(pl.concat(smoothed(*side) for side in losses.items()), **SMALL)
    return chart.mark_line().encode(
        x=alt.X("step:Q", axis=alt.Axis(tickCount=6)),
        y=alt.Y("loss:Q", scale=alt.Scale(type="log", nice=False)),
        color=alt.Color("model:N", scale=alt.Scale(range=COLOURS), legend=alt.Legend(orient="top-right", title=None)),
    )


def validation_curve(checks: pl.DataFrame, tolerance: float) -> alt.LayerChart:
    """The estimated loss, up to the end of its interval, with a line at the tolerance."""
    chart = alt.Chart(checks, **SMALL).encode(x=alt.X("examples:Q", axis=alt.Axis(tickCount=6)))
    loss = alt.Y("loss:Q", title="estimated loss, points")
    interval = chart.mark_rule(color=COLOURS[0]).encode(y=loss, y2="loss_high:Q")
    line = chart.mark_line(point=alt.OverlayMarkDef(color=COLOURS[0]), color=COLOURS[0]).encode(y=loss)
    bound = alt.Chart(pl.DataFrame({"loss": [tolerance]})).mark_rule(strokeDash=[4, 4]).encode(y=loss)
    return interval + line + bound


def svg_of(chart: alt.Chart | alt.LayerChart) -> str:
    styled = chart.configure_axis(labelFontSize=12, titleFontSize=12, titleFontWeight="normal")
    text = io.StringIO()
    styled.save(text, format="svg")
    return text.getvalue()
