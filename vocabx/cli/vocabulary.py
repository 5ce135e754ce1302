"""The commands that need neither a project nor weights."""

from pathlib import Path
from typing import Annotated

from typer import Option

from vocabx import api
from vocabx.cli.options import Budgets, Corpus, Model, Probe, Settings, Test
from vocabx.common.files import replacing
from vocabx.config.settings import parse_settings
from vocabx.report import tables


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
    comparison = api.comparison(corpus, model, test, budgets or [], parse_settings(settings or ()), probe)
    with replacing(out / "compare.csv") as file:
        comparison.table.write_csv(file)
    plot_comparison(comparison.table, out / "compare.svg")
    # The outlook leads: the table's cuts are larger, and do not apply to a model that must keep its answers.
    tables.show_outlook(comparison.outlook)
    print()
    tables.show_comparison(comparison.table)
    print(f"Wrote {out / 'compare.csv'} and {out / 'compare.svg'}")
