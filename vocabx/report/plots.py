"""Results as plots."""

import io
from collections.abc import Mapping
from pathlib import Path

import altair as alt
import polars as pl

from vocabx.files import replacing

SMALL = {"width": 400, "height": 220}
COLOURS = ["#2563eb", "#b45309"]
MAX_PLOTTED_STEPS = 400
MIN_PLOTTED_LOSS = 0.001  # the scale is logarithmic


def plot_comparison(comparison: pl.DataFrame, path: Path) -> None:
    """Cost against budget, a line for each method, cheapest first in the legend."""
    costs = comparison.select("method", "budget", cost=100 - pl.col("predicted_cost_cut"))
    order = costs.group_by("method").agg(pl.col("cost").mean()).sort("cost", "method")["method"].to_list()
    budgets = alt.Axis(values=costs["budget"].unique().sort().to_list(), format=",")
    chart = (
        alt.Chart(costs, width=520, height=340, title="Predicted cost of held-out requests")
        .mark_line(point=True)
        .encode(
            x=alt.X("budget:Q", title="cap on new tokens", scale=alt.Scale(type="log", nice=False), axis=budgets),
            y=alt.Y("cost:Q", title="cost, as % of the base vocabulary's"),
            color=alt.Color("method:N", sort=order, title=None),
        )
    )
    with replacing(path) as draft:
        chart.save(draft)


def cost_against_budget(costs: pl.DataFrame, chosen: int) -> alt.LayerChart:
    budgets = alt.Axis(values=costs["budget"].to_list(), format=",d")
    line = alt.Chart(costs, **SMALL).encode(
        x=alt.X(
            "budget:Q", title="cap on new tokens", scale=alt.Scale(type="symlog", nice=False, zero=False), axis=budgets
        ),
        y=alt.Y("cost:Q", title="cost, as % of the base's"),
    )
    marked = line.mark_point(size=220, color=COLOURS[0]).transform_filter(alt.datum.budget == chosen)
    return line.mark_line(point=alt.OverlayMarkDef(color=COLOURS[0]), color=COLOURS[0]) + marked


def training_curves(losses: Mapping[str, pl.DataFrame]) -> alt.Chart:
    def smoothed(side: str, own: pl.DataFrame) -> pl.DataFrame:
        mean = pl.col("loss").rolling_mean(1 + len(own) // 20, min_samples=1).clip(MIN_PLOTTED_LOSS)
        return own.with_columns(mean, model=pl.lit(side)).gather_every(1 + len(own) // MAX_PLOTTED_STEPS)

    return (
        alt.Chart(pl.concat(smoothed(*side) for side in losses.items()), **SMALL)
        .mark_line()
        .encode(
            x=alt.X("step:Q", axis=alt.Axis(tickCount=6)),
            y=alt.Y("loss:Q", scale=alt.Scale(type="log", nice=False)),
            color=alt.Color(
                "model:N", scale=alt.Scale(range=COLOURS), legend=alt.Legend(orient="top-right", title=None)
            ),
        )
    )


def svg_of(chart: alt.Chart | alt.LayerChart) -> str:
    styled = chart.configure_axis(labelFontSize=12, titleFontSize=12, titleFontWeight="normal")
    styled.save(text := io.StringIO(), format="svg")
    return text.getvalue()
