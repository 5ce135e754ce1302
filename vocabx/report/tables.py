"""Results as tables for the terminal."""

import re
from collections.abc import Iterable
from pathlib import Path

import polars as pl
from rich import box
from rich.console import Console
from rich.table import Table

from vocabx.common.errors import VocabxError
from vocabx.config.layout import ADAPTED, SIDES, Layout
from vocabx.config.stored import read_stored
from vocabx.evaluation.intervals import ranged
from vocabx.evaluation.results import ESTIMATE, Calibration, Scores, ServingReport, Timing
from vocabx.evaluation.verdict import METRIC_NAMES
from vocabx.report.findings import rounded_finding
from vocabx.vocabulary.prediction import Outlook, VocabularyReport
from vocabx.vocabulary.token_table import read_token_table

SHOWN_TOKENS = 10
SHOWN_CHARACTERS = 48
NEAR_BEST = 2  # points of cost cut
WORTH_A_RUN = 10  # a smaller cut is little more than the noise of a timing


def show(title: str, columns: Iterable[str], rows: Iterable[Iterable[object]], caption: str = "") -> None:
    table = Table(box=box.SIMPLE_HEAD)
    for number, column in enumerate(columns):
        table.add_column(column, justify="right" if number else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(str, row))
    # Tokens are users' text: brackets and colons in them are not markup.
    Console(markup=False, emoji=False, highlight=False).print(title, table, caption, sep="\n", end="\n" * bool(caption))


def show_project(layout: Layout, *, tokens: bool) -> None:
    if not layout.vocabulary.is_file():
        raise VocabxError(f"there is no {layout.vocabulary} yet; run `vocabx run` in the top folder of the project")
    vocabulary = read_stored(VocabularyReport, layout.vocabulary)
    serving = read_stored(ServingReport, layout.serving) if layout.serving.is_file() else None
    if tokens:
        show_new_tokens(layout.new_tokens)
    if serving and serving.vocabulary.without_log_text() == vocabulary.without_log_text():
        show_measurement(serving)
    else:
        show_prediction(layout.vocabulary)
    if vocabulary.skipped_records:
        print(f"{vocabulary.skipped_records:,} broken records were skipped.")


def show_prediction(file: Path) -> None:
    vocabulary = read_stored(VocabularyReport, file)
    rows = [
        _pair("prompt tokens", (vocabulary.prompt_tokens, vocabulary.base_prompt_tokens)),
        _pair("answer tokens", (vocabulary.answer_tokens, vocabulary.base_answer_tokens)),
        _pair("entries", (vocabulary.vocab_size, vocabulary.base_vocab_size)),
    ]
    caption = (
        f"Predicted cost cut {vocabulary.predicted_cost_cut:.1f}%, token cut {vocabulary.token_cut:.1f}%, with "
        f"{vocabulary.new_tokens:,} new tokens.\nDecisions: {', '.join(vocabulary.decisions) or 'none'}."
    )
    show(f"Prediction on {vocabulary.requests:,} held-out requests", ("", "adapted", "base"), rows, caption)


def show_measurement(serving: ServingReport) -> None:
    vocabulary, cost, options = serving.vocabulary, serving.cost, serving.serve
    timings = [serving.timing[side] for side in SIDES]
    rows = [
        _pair("cost per million", cost.per_million_requests.values()),
        _pair("requests a second", (timing.requests_per_second for timing in timings)),
        ["prefill+decode, ms", *map(_prefill_and_decode, timings)],
        ["p50/p90/p99, ms", *map(_percentiles, timings)],
        _pair("prompt tokens", (tokens.prompt for tokens in serving.tokens.values())),
        _pair("answer tokens", (tokens.answer for tokens in serving.tokens.values())),
        _pair("vocabulary", (vocabulary.vocab_size, vocabulary.base_vocab_size)),
    ]
    if serving.disk_bytes:
        rows.append(_pair("size on disk, MB", (size / 1e6 for size in serving.disk_bytes.values())))
    for name, scores in serving.shown_quality.items():
        rows.append([*_pair(METRIC_NAMES[name], (scores.adapted, scores.control)), _change(scores)])
    if serving.estimate and serving.by_estimate:
        rows.append([METRIC_NAMES[ESTIMATE], "", "", _change(serving.estimate.scores)])
    rows += [
        ["never stopped", *(f"{serving.timing[side].unfinished} + {serving.unfinished[side]}" for side in SIDES)],
        ["failed", *(f"{serving.timing[side].failed} + {serving.failed[side]}" for side in SIDES)],
    ]
    title = (
        f"{serving.timing[ADAPTED].requests} timed + {serving.requests:,} scored {options.split} requests "
        f"on {options.engine}\n(concurrency {options.concurrency}, "
        f"prefix cache {'on' if options.prefix_cache else 'off'}, machine at {options.price_per_hour:g} an hour)"
    )
    notes = [
        f"Measured cost cut {cost.cut:.1f}% {ranged(cost.interval)}; predicted {vocabulary.predicted_cost_cut:.1f}%."
    ]
    if serving.temperature:
        notes.append(f"Both models sample, at a temperature of {serving.temperature:g}.")
    if serving.flips:
        notes.append(f"Right→wrong: {serving.flips.right_to_wrong:,}; wrong→right: {serving.flips.wrong_to_right:,}.")
    if serving.drift:
        notes += [f"{serving.agreement:.1f}% of the answers are the control's own.", rounded_finding(serving)]
    show(title, ("", "adapted", "control", "change (95% CI)"), rows, "\n".join(notes))


def show_comparison(results: pl.DataFrame) -> None:
    cuts: dict[str, dict[int, float]] = {}
    for method, budget, cut in results.select("method", "budget", "predicted_cost_cut").iter_rows():
        cuts.setdefault(method, {})[budget] = cut
    ranked = sorted(cuts, key=lambda method: -sum(cuts[method].values()))
    rows = [(method, *(f"{cut:.1f}" for cut in cuts[method].values())) for method in ranked]
    ours = cuts["vocabx"]
    enough = min(budget for budget, cut in ours.items() if cut >= max(ours.values()) - NEAR_BEST)
    caption = (
        f"vocabx cuts {ours[enough]:.1f}% at {enough:,}, "
        f"the smallest of these caps within {NEAR_BEST} points of its best.\n"
        "Only vocabx and merges obey protect.* and select.min_records, which trade saving for quality."
    )
    title = f"Predicted cost cut (%) on {results['requests'][0]:,} held-out requests, by cap on new tokens"
    show(title, ("method", *(f"{budget:,}" for budget in ours)), rows, caption)
    gaps = results.filter(method="vocabx").select(reached="training_cut", bound="training_bound")
    gaps = gaps.with_columns(gap=pl.col("bound") - pl.col("reached"))
    rows = [(column.name, *(f"{cut:.1f}" for cut in column)) for column in gaps]
    title = "On the training text, unpruned and by price alone: vocabx's cut, and the most its candidates could give"
    show(title, ("", *(f"{budget:,}" for budget in ours)), rows)


def show_outlook(outlook: Outlook) -> None:
    how = "learns to keep its baseline's answers" if outlook.distills else "learns from the logged text"
    print(
        f"Worth it? {'Yes' if outlook.cut >= WORTH_A_RUN else 'No'}: a project from `vocabx init`, which {how}, is "
        f"predicted to cut {outlook.cut:.0f}%, with {outlook.new_tokens:,} new tokens."
    )
    if outlook.distills:
        print("The cuts below are for a model that learns from labels, whose answers change more.")


def show_calibration(calibration: Calibration) -> None:
    error = calibration.error
    caption = (
        f"A price of 1 is {calibration.milliseconds_per_user_token:g} ms. The fit is off by {error['mean']}% "
        f"on average, and {error['worst']}% at worst."
    )
    rows = [(f"prices.{name}", f"{price:g}") for name, price in calibration.prices]
    show(f"Prices fitted to {len(calibration.probes)} timings", ("param", "value"), rows, caption)


def show_new_tokens(path: Path) -> None:
    rows = [
        (_quoted(row["text"]), row["base_tokens"], f"{float(row['uses']):.2f}", f"{float(row['saving']):.2f}")
        for row in read_token_table(path)[:SHOWN_TOKENS]
    ]
    show("New tokens that save most, per held-out request", ("token", "replaces", "uses", "saving"), rows)


def printable(text: str) -> str:
    """Users' text must not steer the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text)


def _quoted(text: str) -> str:
    return repr(text[:SHOWN_CHARACTERS]) + "…" * (len(text) > SHOWN_CHARACTERS)


def _prefill_and_decode(timing: Timing) -> str:
    return f"{timing.prefill_milliseconds:.0f} + {timing.decode_milliseconds:.0f}"


def _percentiles(timing: Timing) -> str:
    return f"{timing.p50_milliseconds:.0f}/{timing.p90_milliseconds:.0f}/{timing.p99_milliseconds:.0f}"


def _change(scores: Scores) -> str:
    return f"{scores.difference:+.1f} {ranged(scores.interval, '+')}"


def _pair(label: str, values: Iterable[float]) -> list[str]:
    return [label, *map(_number, values)]


def _number(value: float) -> str:
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:,.1f}" if value >= 10 else f"{value:,.2f}"
