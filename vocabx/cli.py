"""The `vocabx` command."""

import gc
import json
import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from vocabx import api
from vocabx.common import environment
from vocabx.common.errors import VocabxError, plain_errors
from vocabx.common.files import replacing, write_json
from vocabx.config.layout import ADAPTED, Layout
from vocabx.config.params import Precision
from vocabx.config.settings import load_params, make_params, parse_settings, save_settings
from vocabx.operating import pipeline, template
from vocabx.report import studies, tables
from vocabx.stages.table import OPTIONAL_STAGES, STAGES

app = typer.Typer(
    help="From request logs to the cheapest vocabulary that keeps a model's quality.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

SHOWN_EVENTS = 5
REFUSED = 3  # the exit status of `promote` for a candidate that does not pass

Settings = Annotated[list[str] | None, Option("--set", "-S", metavar="KEY=VALUE", help="Change a param; repeatable.")]
Corpus = Annotated[Path, Argument(help="The logs: a file, a folder or a quoted glob.")]
Model = Annotated[str, Option(metavar="NAME_OR_FOLDER", help="The base model, on the hub or on disk.")]
Test = Annotated[Path | None, Option(metavar="FILE", help="Held-out records; all of CORPUS is then for training.")]
Budgets = Annotated[list[int] | None, Option("--budget", min=1, metavar="N", help="A cap on new tokens; repeatable.")]
Probe = Annotated[Path | None, Option(metavar="DIR", help="A project's data/probe, for FragMend and Tokens2Words.")]


@app.command()
def init(
    folder: Annotated[Path, Argument(metavar="DIR", help="Where the project goes.")],
    data: Annotated[Path, Option(metavar="PATH", help="The logs: a file, a folder or a quoted glob.")],
    model: Annotated[
        str | None, Option(metavar="NAME_OR_FOLDER", help="A base model, to fine-tune on the logs.")
    ] = None,
    served: Annotated[
        str | None, Option(metavar="NAME_OR_FOLDER", help="Or the model that you serve, whose answers are to be kept.")
    ] = None,
    settings: Settings = None,
) -> None:
    """Start a project of your own: git, DVC, params.yaml, a tracked copy of the logs, and a first commit."""
    from vocabx.operating.authorship import other_flag
    from vocabx.operating.init import create

    if not (name := model or served) or (model and served):
        raise VocabxError("give either --served, for the model that you serve, or --model, for a base to fine-tune")
    given = ({"model.served": True} if served else {}) | parse_settings(settings or ())
    params = create(folder.expanduser(), data.expanduser(), name, given)
    print(f"Made a project in {folder}. Review its params.yaml, then: cd {shlex.quote(str(folder))} && vocabx run")
    if params.distills and (records := params.distill.records):
        print(f"The baseline answers only {records:,} requests; raise distill.records to keep more of its answers.")
    if not params.model.served and (records := params.sample.finetune_records):
        print(f"Fine-tuning is held to {records:,} records; raise sample.finetune_records before you rely on it.")
    if warning := other_flag(params, folder.expanduser()):
        print(f"warning: {warning}", file=sys.stderr)


@app.command()
def inspect(
    logs: Corpus,
    model: Model,
    records: Annotated[int, Option(min=0, metavar="N", help="How many examples to show.")] = 3,
    as_json: Annotated[bool, Option("--json", help="Print one object: records, left_out, unread, examples.")] = False,
    settings: Settings = None,
) -> None:
    """Show what is understood of the logs, and the first examples just as the model will read and write them."""
    from vocabx.corpus.readers.logs import LogReader
    from vocabx.operating import inspection
    from vocabx.tokenizer.base import Base

    options, base = make_params(parse_settings(settings or ()) | {"corpus.path": str(logs)}).corpus, Base(model)
    found = inspection.inspect(LogReader(options, base.chat), base, records)
    if as_json:
        print(json.dumps(found.model_dump()))
        return
    print(found.summary)
    for number, example in enumerate(found.examples, start=1):
        print(f"\n--- {number}. The model reads:\n{tables.printable(example.prompt)}")
        print(f"--- and writes:\n{tables.printable(example.answer + base.chat.end_token)}")


@app.command()
def run(
    stage: Annotated[str | None, Argument(help=f"One of {', '.join(STAGES + OPTIONAL_STAGES)}.")] = None,
    settings: Settings = None,
) -> None:
    """Run the pipeline, up to STAGE if given. Settings are written to params.yaml."""
    from vocabx.stages.preflight import check, has_stage, outgrown

    layout, changes = Layout(), parse_settings(settings or ())
    targets = [] if stage is None else [pipeline.target_of(stage)]
    check(params := load_params(layout.params, changes))
    with pipeline.only_run(layout):
        lacking = outgrown(params, layout) or (stage in ("probe", "teach") and not has_stage(layout, stage))
        if lacking or stage in OPTIONAL_STAGES:
            template.add_missing(layout, stages=lacking)
        template.hide_unused(layout, wanted=stage)
        save_settings(layout.params, changes)
        template.add_watched_params(layout)
        if code := pipeline.reproduce(*targets):
            raise typer.Exit(code)
    if stage in (None, "serve-benchmark", "report"):
        tables.show_project(layout, tokens=False)
        if stage != "serve-benchmark":
            print(f"The report is {layout.page}")
    elif stage == "select":
        tables.show_prediction(layout.vocabulary)
    elif stage in studies.SHOW:
        studies.SHOW[stage](layout)


@app.command()
def frontier(
    budgets: Budgets = None,
    weights: Annotated[
        list[float] | None, Option("--risk-weight", min=0, metavar="PRICE", help="A select.risk_weight; repeatable.")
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
    from vocabx.stages.preflight import check

    layout = Layout()
    params = load_params(layout.params, {} if tolerance is None else {"promote.tolerance": tolerance})
    trials = trials_of(params, budgets or (), weights or ())
    for trial in trials[0], trials[-1]:
        check(load_params(layout.params, trial.settings))
    with pipeline.only_run(layout):
        result = sweep(layout, trials, params.promote.tolerance)
    write_json(layout.frontier, result)
    plot_frontier(result, layout.frontier.with_suffix(".svg"))
    studies.show_frontier(result)
    print(f"Wrote {layout.frontier} and {layout.frontier.with_suffix('.svg')}")


@app.command()
def show() -> None:
    """Print the last result, the new tokens that save most, and which release serves."""
    from vocabx.operating.releases import Releases

    tables.show_project(Layout(), tokens=True)
    if history := (releases := Releases(Layout())).history:
        print(f"\nRelease {releases.serving.name} is serving." if releases.serving else "\nNo release is serving.")
    for event in history[-SHOWN_EVENTS:]:
        print(f"{event.time} {event.outcome} {event.release or 'a candidate'}:", *event.reasons)


@app.command()
def promote() -> None:
    """Run the pipeline, and make its model models/serving if it is measurably cheaper and not worse."""
    from vocabx.operating import gate
    from vocabx.stages.project import Project

    layout = Layout()
    gate.require_own_engine(load_params(layout.params))
    with pipeline.only_run(layout):
        if code := pipeline.reproduce():
            raise typer.Exit(code)
        event = gate.promote(Project(load_params(layout.params), layout))
    print(f"{event.outcome.capitalize()}.", *event.reasons, sep="\n")
    raise typer.Exit(0 if event.outcome == "promoted" else REFUSED)


@app.command()
def rollback() -> None:
    """Point models/serving back at the release that it replaced."""
    from vocabx.operating.releases import Releases

    print(f"{Layout().serving_model} is now release {Releases(Layout()).roll_back().name}.")


@app.command()
def schedule(
    cron: Annotated[str | None, Option(help='When to run, in UTC, as in "0 3 * * 1".')] = None,
    once: Annotated[bool, Option("--once", help="Run now, and exit.")] = False,
) -> None:
    """On a Prefect schedule: take in new logs, measure drift, rebuild if that pays, and promote what passes."""
    if once == (cron is not None):
        raise VocabxError('give either --cron, as in --cron "0 3 * * 1", or --once')
    params = load_params(Layout().params)
    from vocabx.operating import flows, gate, scheduling

    gate.require_own_engine(params)
    if cron is None:
        flows.refresh()
    else:
        scheduling.serve(flows.refresh, Path.cwd().name, cron, folder=str(Path.cwd()))


@app.command()
def build(
    corpus: Corpus,
    model: Model,
    out: Annotated[Path, Option(metavar="DIR", help="The tokenizer folder to write.")],
    test: Test = None,
    probe: Probe = None,
    settings: Settings = None,
) -> None:
    """Build the vocabulary alone, without DVC or weights, and predict its saving."""
    api.build(corpus, model=model, out=out, test=test, settings=parse_settings(settings or ()), probe=probe)
    tables.show_new_tokens(out.expanduser() / "new_tokens.csv")
    tables.show_prediction(out.expanduser() / "vocabulary.json")
    print(f"Wrote {out / 'tokenizer.json'}")


@app.command()
def compare(
    corpus: Corpus,
    model: Model,
    test: Test = None,
    budgets: Budgets = None,
    out: Annotated[Path, Option(metavar="DIR", help="Where compare.csv and compare.svg go.")] = Path("reports"),
    probe: Probe = None,
    settings: Settings = None,
) -> None:
    """Say whether it is worth it, and predict every method's saving at each budget (by default 250, 2000, 8000)."""
    from vocabx.report.plots import plot_comparison

    out = out.expanduser()
    out.mkdir(parents=True, exist_ok=True)
    comparison, outlook = api.comparison(corpus, model, test, budgets or [], parse_settings(settings or ()), probe)
    with replacing(out / "compare.csv") as temporary:
        comparison.write_csv(temporary)
    plot_comparison(comparison, out / "compare.svg")
    tables.show_comparison(comparison)
    tables.show_outlook(outlook)
    print(f"Wrote {out / 'compare.csv'} and {out / 'compare.svg'}")


@app.command()
def generate(
    prompt: Annotated[str, Argument(help="The request.")],
    model: Annotated[
        str | None, Option(metavar="NAME_OR_FOLDER", help="A model or a byte adapter. [default: models/adapted]")
    ] = None,
    drafter: Annotated[Path | None, Option(metavar="DIR", help="Its drafter, such as models/drafters/adapted.")] = None,
    system: Annotated[
        str | None, Option(metavar="TEXT", help="The system prompt. [default: in a project, that of its logs]")
    ] = None,
    plain: Annotated[bool, Option("--plain", help="Continue PROMPT as text, with no chat template.")] = False,
    max_tokens: Annotated[int, Option(metavar="N", help="Cut the answer off here.")] = api.MAX_TOKENS,
    temperature: Annotated[float, Option(metavar="T", help="0 is greedy.")] = 0.0,
    seed: Annotated[int, Option(metavar="N", help="For sampling.")] = 0,
) -> None:
    """Stream a model's answer to one request. A drafter makes the same answer come sooner."""
    from vocabx.corpus.splits import Splits

    layout = Layout()
    if model is None:
        if not (own := layout.models / ADAPTED).is_dir():
            raise VocabxError(f"there is no model at {own}; run `vocabx run fine-tune`, or give --model")
        model = str(own)
    if system is None and not plain:
        splits = layout.byte_texts / "task" if api.is_byte_adapter(Path(model)) else layout.splits
        system = Splits(splits).usual_system_prompt()
    drawing: dict[str, Any] = {"max_tokens": max_tokens, "temperature": temperature, "seed": seed}
    for piece in api.generate(prompt, model=model, drafter=drafter, system=system, plain=plain, **drawing):
        print(piece, end="", flush=True)
    print()


@app.command()
def export(
    model: Annotated[Path, Argument(help="A model folder.")] = Path("models/adapted"),
    precision: Annotated[Precision, Option(case_sensitive=False, help="Of the weights.")] = "f16",
    out: Annotated[Path, Option(metavar="DIR", help="Where the file goes.")] = Path("models/gguf"),
    drafter: Annotated[Path | None, Option(metavar="DIR", help="Its drafter, such as models/drafters/adapted.")] = None,
) -> None:
    """Write a finished model as a GGUF file with a model card, and print the command that serves it on each engine."""
    from vocabx.operating.export import export_all

    print(*export_all(model.expanduser(), precision, out.expanduser(), drafter and drafter.expanduser()), sep="\n")


@app.command()
def calibrate(settings: Settings = None) -> None:
    """Time serve.engine at serve.concurrency, fit the prices, and write them to params.yaml."""
    from vocabx.corpus.readers.logs import first_records
    from vocabx.evaluation import calibration
    from vocabx.stages.preflight import check

    layout, changes = Layout(), parse_settings(settings or ())
    params = load_params(layout.params, changes)
    result = calibration.calibrate(params, check(params), first_records(params.corpus), layout.models)
    write_json(layout.calibration, result)
    save_settings(layout.params, changes | {f"prices.{name}": price for name, price in result.prices})
    tables.show_calibration(result)
    print(f"Wrote the prices to {layout.params}; `vocabx run` now selects by them.")


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    environment.set_defaults()
    gc.set_threshold(100_000)  # a tokenizer is a million small objects, which each full collection would walk
    with plain_errors():
        app()
