"""Results as tables for the terminal."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from vocabx.common.errors import VocabxError
from vocabx.common.files import read_json
from vocabx.config.layout import SIDES, Layout
from vocabx.evaluation.verdict import METRIC_NAMES

SHOWN_TOKENS = 10
SHOWN_CHARACTERS = 48
NEAR_BEST = 2  # points of cost cut
SHOWN_EVENTS = 5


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
    vocabulary = read_json(layout.vocabulary)
    serving = read_json(layout.serving) if layout.serving.is_file() else None
    if tokens:
        show_new_tokens(layout.new_tokens)
    if serving and serving["vocabulary"] == vocabulary:
        show_measurement(serving)
    else:
        show_prediction(vocabulary)
    if skipped := vocabulary.get("skipped_records"):
        print(f"{skipped:,} broken records were skipped.")


def show_history(events: Sequence[Mapping[str, Any]], serving: str | None) -> None:
    print(f"\nRelease {serving} is serving." if serving else "\nNo release is serving.")
    for event in events[-SHOWN_EVENTS:]:
        print(f"{event['time']} {event['outcome']} {event.get('release', 'a candidate')}:", *event["reasons"])


def show_prediction(vocabulary: Mapping[str, Any]) -> None:
    rows = [
        (label, _number(vocabulary[key]), _number(vocabulary[f"base_{key}"]))
        for label, key in (
            ("prompt tokens", "prompt_tokens"),
            ("answer tokens", "answer_tokens"),
            ("entries", "vocab_size"),
        )
    ]
    caption = (
        f"Predicted cost cut {vocabulary['predicted_cost_cut']:.1f}%, token cut {vocabulary['token_cut']:.1f}%, with "
        f"{vocabulary['new_tokens']:,} new tokens.\nDecisions: {', '.join(vocabulary['decisions']) or 'none'}."
    )
    show(f"Prediction on {vocabulary['requests']:,} held-out requests", ("", "adapted", "base"), rows, caption)


def show_measurement(serving: Mapping[str, Any]) -> None:
    def pair(label: str, values: Mapping[str, Any], key: str | None = None) -> list[str]:
        return [label, *(_number(values[side][key] if key else values[side]) for side in SIDES)]

    def change(value: float, interval: list[float]) -> str:
        return f"{value:+.1f} ({interval[0]:+.1f} to {interval[1]:+.1f})"

    def joined(label: str, mark: str, *keys: str) -> list[str]:
        return [label, *(mark.join(f"{own[f'{key}_milliseconds']:.0f}" for key in keys) for own in timing.values())]

    def counted(label: str, key: str) -> list[str]:
        return [label, *(f"{own[key]} + {serving[key][side]}" for side, own in timing.items())]

    vocabulary, cost, timing, options = (serving[key] for key in ("vocabulary", "cost", "timing", "serve"))
    rows = [
        pair("cost per million", cost["per_million_requests"]),
        pair("requests a second", timing, "requests_per_second"),
        joined("prefill+decode, ms", " + ", "prefill", "decode"),
        joined("p50/p90/p99, ms", "/", "p50", "p90", "p99"),
        pair("prompt tokens", serving["tokens"], "prompt"),
        pair("answer tokens", serving["tokens"], "answer"),
        pair("vocabulary", {"adapted": vocabulary["vocab_size"], "control": vocabulary["base_vocab_size"]}),
        *(
            [*pair(METRIC_NAMES[name], scores), change(scores["difference"], scores["interval"])]
            for name, scores in serving["quality"].items()
        ),
        counted("never stopped", "unfinished"),
        counted("failed", "failed"),
    ]
    title = (
        f"{timing['adapted']['requests']} timed + {serving['requests']:,} scored {options['split']} requests "
        f"on {options['engine']}\n"
        f"(concurrency {options['concurrency']}, prefix cache {'on' if options['prefix_cache'] else 'off'}, "
        f"machine at {options['price_per_hour']:g} an hour)"
    )
    caption = (
        f"Measured cost cut {cost['cut']:.1f}% ({cost['interval'][0]:.1f} to {cost['interval'][1]:.1f}); "
        f"predicted {vocabulary['predicted_cost_cut']:.1f}%."
    )
    show(title, ("", "adapted", "control", "change (95% CI)"), rows, caption)


def show_comparison(results: Sequence[Mapping[str, Any]]) -> None:
    cuts: dict[str, dict[int, float]] = {}
    for result in results:
        cuts.setdefault(result["method"], {})[result["budget"]] = result["predicted_cost_cut"]
    ranked = sorted(cuts, key=lambda method: -sum(cuts[method].values()))
    rows = [(method, *(f"{cut:.1f}" for cut in cuts[method].values())) for method in ranked]
    ours = cuts["vocabx"]
    enough = min(budget for budget, cut in ours.items() if cut >= max(ours.values()) - NEAR_BEST)
    caption = (
        f"vocabx cuts {ours[enough]:.1f}% at {enough:,}, "
        f"the smallest of these caps within {NEAR_BEST} points of its best.\n"
        "Only vocabx and merges obey protect.* and select.min_records, which trade saving for quality."
    )
    title = f"Predicted cost cut (%) on {results[0]['requests']:,} held-out requests, by cap on new tokens"
    show(title, ("method", *(f"{budget:,}" for budget in ours)), rows, caption)


def show_calibration(calibration: Mapping[str, Any]) -> None:
    error = calibration["error"]
    caption = (
        f"A price of 1 is {calibration['milliseconds_per_user_token']:g} ms. The fit is off by {error['mean']}% "
        f"on average, and {error['worst']}% at worst."
    )
    rows = [(f"prices.{name}", f"{price:g}") for name, price in calibration["prices"].items()]
    show(f"Prices fitted to {len(calibration['probes'])} timings", ("param", "value"), rows, caption)


def show_new_tokens(path: Path) -> None:
    with path.open(encoding="utf-8", newline="") as file:
        rows = [
            (_quoted(row["text"]), row["base_tokens"], f"{float(row['uses']):.2f}", f"{float(row['saving']):.2f}")
            for row in islice(csv.DictReader(file), SHOWN_TOKENS)
        ]
    show("New tokens that save most, per held-out request", ("token", "replaces", "uses", "saving"), rows)


def _quoted(text: str) -> str:
    return repr(text[:SHOWN_CHARACTERS]) + "…" * (len(text) > SHOWN_CHARACTERS)


def _number(value: float) -> str:
    return f"{value:,}" if isinstance(value, int) else f"{value:,.{1 if value >= 10 else 2}f}"
