"""The commands that run the pipeline."""

from typing import Annotated

import typer
from typer import Argument, Option

from vocabx.cli.options import Budgets, Settings
from vocabx.common.files import write_json
from vocabx.config.layout import Layout
from vocabx.config.settings import load_params, parse_settings, save_settings
from vocabx.operating import pipeline, template
from vocabx.operating.upgrade import upgrade
from vocabx.report import studies, tables
from vocabx.stages.table import OPTIONAL_STAGES, STAGES


def run(
    stage: Annotated[str | None, Argument(help=f"One of {', '.join(STAGES + OPTIONAL_STAGES)}.")] = None,
    settings: Settings = None,
) -> None:
    """Run the pipeline, up to STAGE if given. Settings are written to params.yaml."""
    from vocabx.stages.preflight import check_project

    layout = Layout()
    changes = parse_settings(settings or ())
    targets = [] if stage is None else [pipeline.target_of(stage)]
    check_project(load_params(layout.params, changes))
    with pipeline.only_run(layout):
        upgrade(layout)
        template.hide_unused(layout, wanted=stage)
        save_settings(layout.params, changes)
        exit_code = pipeline.reproduce(*targets)
    if exit_code:
        raise typer.Exit(exit_code)
    if stage in (None, "serve-benchmark", "report"):
        tables.show_project(layout, tokens=False)
        if stage != "serve-benchmark":
            print(f"The report is {layout.page}")
    elif stage == "select":
        tables.show_prediction(layout.vocabulary)
    elif stage in studies.SHOW:
        studies.SHOW[stage](layout)
    elif stage == "draft":
        from vocabx.research.ubtree import report as draft_report

        draft_report.show_report(layout)
    elif stage == "bytes":
        from vocabx.research.kazbyte import report as byte_report

        byte_report.show_report(layout)


def frontier(
    budgets: Budgets = None,
    weights: Annotated[
        list[float] | None, Option("--risk-weight", min=0, metavar="W", help="A select.risk_weight; repeatable.")
    ] = None,
    tolerance: Annotated[
        float | None, Option(metavar="POINTS", help="How far quality may fall. [default: promote.tolerance]")
    ] = None,
) -> None:
    """Train and measure several vocabularies, on validation records, and name the cheapest whose quality holds.

    By default, the caps are half of select.new_tokens, itself and twice it. If finetune.objective is distill, the cap
    stays, and the weights are a third of select.risk_weight, itself and three times it.
    """
    from vocabx.operating.frontier import sweep, trials_of
    from vocabx.report.plots import plot_frontier
    from vocabx.stages.preflight import check_project

    layout = Layout()
    params = load_params(layout.params, {} if tolerance is None else {"promote.tolerance": tolerance})
    trials = trials_of(params, budgets or (), weights or ())
    for trial in trials[0], trials[-1]:
        check_project(load_params(layout.params, trial.settings))
    with pipeline.only_run(layout):
        upgrade(layout)
        result = sweep(layout, trials, params.promote.tolerance)
    write_json(layout.frontier, result)
    plot_frontier(result, layout.frontier.with_suffix(".svg"))
    studies.show_frontier(result)
    print(f"Wrote {layout.frontier} and {layout.frontier.with_suffix('.svg')}")


def calibrate(settings: Settings = None) -> None:
    """Time serve.engine at serve.concurrency, fit the prices, and write them to params.yaml."""
    from vocabx.corpus.readers.logs import first_records
    from vocabx.evaluation import calibration
    from vocabx.stages.preflight import check_project

    layout = Layout()
    changes = parse_settings(settings or ())
    params = load_params(layout.params, changes)
    result = calibration.calibrate(params, check_project(params), first_records(params.corpus), layout.models)
    write_json(layout.calibration, result)
    prices = {f"prices.{name}": price for name, price in result.prices}
    save_settings(layout.params, changes | prices)
    tables.show_calibration(result)
    print(f"Wrote the prices to {layout.params}; `vocabx run` now selects by them.")
