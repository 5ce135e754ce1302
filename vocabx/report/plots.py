"""Results as plots."""

from pathlib import Path

import altair as alt
import polars as pl

from vocabx.files import replacing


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
