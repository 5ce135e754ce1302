"""The `vocabx` command."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from vocabx import api, pipeline
from vocabx.errors import VocabxError, plain_errors
from vocabx.files import read_json, replacing, write_json
from vocabx.layout import FORMAT, Layout
from vocabx.params import Precision
from vocabx.report import tables
from vocabx.settings import load_params, parse_settings, save_settings

app = typer.Typer(
    help="From request logs to the cheapest vocabulary that keeps a model's quality.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Settings = Annotated[
    list[str] | None, typer.Option("--set", "-S", metavar="KEY=VALUE", help="Change a param; may be repeated.")
]
Corpus = Annotated[Path, typer.Argument(help="A JSONL file, gzipped or not, or a folder of them.")]
Model = Annotated[str, typer.Option(metavar="NAME_OR_FOLDER", help="The base model, on the hub or on disk.")]
Test = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Held-out records; all of CORPUS is then for training.")
]


@app.command()
def run(
    stage: Annotated[str | None, typer.Argument(help=f"One of {', '.join(pipeline.STAGES)}.")] = None,
    settings: Settings = None,
) -> None:
    """Run the pipeline, up to STAGE if given. Settings are written to params.yaml."""
    from vocabx.preflight import check

    layout, changes = Layout(), parse_settings(settings or ())
    pipeline.require_stage(stage)
    check(load_params(layout.params, changes))
    if changes:
        save_settings(layout.params, changes)
    if code := pipeline.reproduce(*([stage] if stage else [])):
        raise typer.Exit(code)
    if stage in (None, "serve-benchmark"):
        tables.show_project(layout, tokens=False)
    elif stage == "select":
        tables.show_prediction(read_json(layout.vocabulary))


@app.command()
def show() -> None:
    """Print the last result, and the new tokens that save most."""
    tables.show_project(Layout(), tokens=True)


@app.command()
def build(
    corpus: Corpus,
    model: Model,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The tokenizer folder to write.")],
    test: Test = None,
    settings: Settings = None,
) -> None:
    """Build the vocabulary alone, without DVC or weights, and predict its saving."""
    api.build(corpus, model=model, out=out, test=test, settings=parse_settings(settings or ()))
    tables.show_new_tokens(out.expanduser() / "new_tokens.csv")
    tables.show_prediction(read_json(out.expanduser() / "vocabulary.json"))
    print(f"Wrote {out / 'tokenizer.json'}")


@app.command()
def compare(
    corpus: Corpus,
    model: Model,
    test: Test = None,
    budgets: Annotated[
        list[int] | None,
        typer.Option(
            "--budget", min=1, metavar="N", help="A cap on new tokens; may be repeated. [default: 250, 2000, 8000]"
        ),
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where compare.csv and compare.svg go.")] = Path("reports"),
    settings: Settings = None,
) -> None:
    """Predict the saving of every method at several budgets, as a table and a plot."""
    from vocabx.report.plots import plot_comparison

    out = out.expanduser()
    out.mkdir(parents=True, exist_ok=True)
    comparison = api.comparison(corpus, model, test, budgets or [], parse_settings(settings or ()))
    with replacing(out / "compare.csv") as draft:
        comparison.write_csv(draft)
    plot_comparison(comparison, out / "compare.svg")
    tables.show_comparison(comparison.to_dicts())
    print(f"Wrote {out / 'compare.csv'} and {out / 'compare.svg'}")


@app.command()
def export(
    model: Annotated[Path, typer.Argument(help="A Llama or Qwen3 model folder.")] = Path("models/adapted"),
    precision: Annotated[Precision, typer.Option(case_sensitive=False, help="Of the weights.")] = "f16",
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the file goes.")] = Path("models/gguf"),
) -> None:
    """Write a finished model as a GGUF file for llama.cpp."""
    if not (model := model.expanduser()).is_dir():
        raise VocabxError(f"there is no model at {model}; run `vocabx run fine-tune`, or name a model folder")
    from vocabx.serving import gguf_file

    written = gguf_file.export(model, precision, out.expanduser())
    print(f"Wrote {written}")
    if written.name.endswith(".ids-only.gguf"):
        print(f"{gguf_file.IDS_ONLY}\nFor a file that takes plain text, set select.method=merges.")


@app.command()
def calibrate(settings: Settings = None) -> None:
    """Time serve.engine at serve.concurrency, fit the prices, and write them to params.yaml."""
    from vocabx.corpus.logs import first_records
    from vocabx.preflight import check
    from vocabx.serving import calibration

    layout, changes = Layout(), parse_settings(settings or ())
    params = load_params(layout.params, changes)
    check(params)
    result = calibration.calibrate(params, first_records(params.corpus), layout.models)
    write_json(layout.calibration, {"format": FORMAT, "serve": params.serve.model_dump(), **result})
    save_settings(layout.params, changes | {f"prices.{name}": price for name, price in result["prices"].items()})
    tables.show_calibration(result)
    print(f"Wrote the prices to {layout.params}; `vocabx run` now selects by them.")


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    with plain_errors():
        app()
