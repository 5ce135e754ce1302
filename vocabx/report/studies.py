"""The results of the optional stages and of the frontier, as tables for the terminal."""

from collections.abc import Mapping, Sequence
from typing import Any

from vocabx.common.files import read_json
from vocabx.config.layout import ADAPTED, SIDES, Layout
from vocabx.evaluation.verdict import METRIC_NAMES
from vocabx.report.tables import show


def show_inits(layout: Layout) -> None:
    results = read_json(layout.inits)
    base, columns = results.pop("base")["start"], ("start", "trained", "seconds")
    ranked = sorted(results, key=lambda name: results[name]["trained"])
    show(
        f"Bits per byte on validation text; the base model takes {base}",
        ("resize.init", *columns),
        ((name, *(results[name][column] for column in columns)) for name in ranked),
        f"After training, {ranked[0]} is best. The plot is {layout.inits.with_suffix('.svg')}",
    )


def show_evaluation(layout: Layout) -> None:
    result, names = read_json(layout.evaluation), (*SIDES, "base")
    rows = [[key.replace("_", " "), *(result[name][key] for name in names)] for key in ("tokens", "bits_per_byte")]
    excess = result["excess_bits"]
    notes = [f"Against the control, bits change by {excess['percent']:+.1f}% {_range(excess['interval'])}."]
    if "questions" in result:
        rows.append(["accuracy", *(f"{result[n]['accuracy']:.1f} {_range(result[n]['interval'])}" for n in names)])
        notes.append(
            f"On {result['questions']:,} questions, chance is {result['chance']:.1f}, and always giving the commonest "
            f"answer scores {result['commonest']:.1f}."
        )
        if lost := [name for name in names if result[name]["at_chance"]]:
            notes.append(f"At chance, so that their accuracy says nothing of the vocabulary: {', '.join(lost)}.")
    show(f"Likelihood of {result['bytes']:,} bytes of held-out answers", ("", *names), rows, "\n".join(notes))


def show_draft(layout: Layout) -> None:
    result = read_json(layout.draft)
    rows = [
        (
            f"{side}, {way.rpartition('_')[2]}",
            f"{own['tokens_per_round']:.2f}",
            f"{own['prefill_milliseconds']:.0f} + {own['decode_milliseconds']:.0f}",
            f"{own['speedup']:.2f}",
            f"{own['cost_cut']:.1f} {_range(own['cost_interval'])}",
        )
        for side in SIDES
        for way, own in result[side].items()
    ]
    show(
        f"Drafting, on {result['requests']:,} held-out requests",
        ("", "tokens\na round", "prefill +\ndecode, ms", "speed-up", "cost cut, %"),
        rows,
        f"Vocabulary and drafter together cut the cost by {result['combined_cost_cut']:.1f}%. "
        f"{result['identical']:g}% of the answers equal plain decoding's.\n"
        f"To try it: vocabx generate REQUEST --drafter {layout.drafters / ADAPTED}",
    )


def show_bytes(layout: Layout) -> None:
    result = read_json(layout.byte_report)
    names = {
        "base_": "the base model",
        "ngram_": "a smoothed byte 7-gram",
        "patcher_": "the patcher alone",
        "no_body_": "stage A without the body",
        "stage_a_": "stage A",
        "": "stages A and B",
    }
    change, known = result["against_no_body"], result["known"]
    notes = [
        f"The body takes {result['positions']:,} positions against {result['base_positions']:,} tokens: "
        f"a cut of {result['position_cut']:.1f}%.",
        f"With the body, bits change by {change['percent']:+.1f}% {_range(change['interval'])}."
        + (" It is not shown to add anything." if change["interval"][1] >= 0 else ""),
        f"Known text takes {known['bits_per_byte']:.3f} bits a byte; it took {known['base_bits_per_byte']:.3f}.",
    ]
    if task := result.get("task"):
        notes.append(
            f"Stage C takes the task's answers from {task['stage_b_bits_per_byte']:.3f} to {task['bits_per_byte']:.3f}."
        )
    show(
        f"The byte adapter, on {result['bytes']:,} held-out bytes",
        ("", "bits per byte"),
        ((name, f"{result[f'{key}bits_per_byte']:.3f}") for key, name in names.items()),
        "\n".join(
            (*notes, f"To try it: vocabx generate TEXT --model {layout.byte_adapter}{'' if task else ' --plain'}")
        ),
    )


SHOW = {"inits": show_inits, "evaluate": show_evaluation, "draft": show_draft, "bytes": show_bytes}


def show_frontier(frontier: Mapping[str, Any]) -> None:
    rows = [
        (
            f"{point['budget']:,}",
            f"{point['cost_cut']:.1f} {_range(point['cost_interval'])}",
            f"{point['quality']['adapted']:.1f}",
            f"{point['quality']['difference']:+.1f} {_range(point['quality']['interval'])}",
        )
        for point in frontier["points"]
    ]
    within = f"within {frontier['tolerance']:g} points of the control"
    show(
        f"The frontier, on {frontier['requests']:,} validation requests",
        ("cap on new tokens", "cost cut, %", METRIC_NAMES[frontier["metric"]], "against the control"),
        rows,
        f"No vocabulary here is cheaper and {within}."
        if (chosen := frontier["chosen"]) is None
        else f"The cheapest {within} has a cap of {chosen:,}. To take it: vocabx run --set select.new_tokens={chosen}",
    )


def _range(bounds: Sequence[float]) -> str:
    return f"({bounds[0]:.1f} to {bounds[1]:.1f})"
