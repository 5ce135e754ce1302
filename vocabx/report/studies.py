"""The results of the optional stages and of the frontier, as tables for the terminal."""

from itertools import starmap
from operator import itemgetter

from vocabx.config.layout import ADAPTED, SIDES, Layout
from vocabx.config.stored import read_stored
from vocabx.evaluation.intervals import ranged
from vocabx.evaluation.results import Level, LoadReport
from vocabx.evaluation.verdict import METRIC_NAMES
from vocabx.report.findings import load_findings
from vocabx.report.results import ByteReport, DraftReport, Evaluation, Fidelity, Frontier, InitScores
from vocabx.report.tables import show


def show_inits(layout: Layout) -> None:
    results = read_stored(dict[str, InitScores], layout.inits)
    title = f"Bits per byte on validation text; the base model takes {results.pop('base').start}"
    rows = sorted(((name, own.start, own.trained, own.seconds) for name, own in results.items()), key=itemgetter(2))
    note = f"After training, {rows[0][0]} is best. The plot is {layout.inits.with_suffix('.svg')}"
    show(title, ("resize.init", "start", "trained", "seconds"), rows, note)


def show_evaluation(layout: Layout) -> None:
    result = read_stored(Evaluation, layout.evaluation)
    models, excess = {"adapted": result.adapted, "control": result.control, "base": result.base}, result.excess_bits
    scores = models.values()
    rows = [("tokens", *(own.tokens for own in scores)), ("bits per byte", *(own.bits_per_byte for own in scores))]
    notes = [f"Against the control, bits change by {excess.percent:+.1f}% {ranged(excess.interval)}."]
    if summed := result.summed_excess_bits:
        rows.append(("over all splits", *(own.summed_bits_per_byte or 0 for own in scores)))
        notes.append(f"Over all splits, they change by {summed.percent:+.1f}% {ranged(summed.interval)}.")
    if result.questions:
        rows.append(("accuracy", *(f"{own.accuracy:.1f} {ranged(own.interval)}" for own in scores if own.interval)))
        notes.append(
            f"On {result.questions:,} questions, chance is {result.chance:.1f}, and always giving the commonest "
            f"answer scores {result.commonest:.1f}."
        )
        if lost := [name for name, own in models.items() if own.at_chance]:
            notes.append(f"At chance, so that their accuracy says nothing of the vocabulary: {', '.join(lost)}.")
    show(f"Likelihood of {result.bytes:,} bytes of held-out answers", ("", *models), rows, "\n".join(notes))


def show_draft(layout: Layout) -> None:
    result = read_stored(DraftReport, layout.draft)
    rows = [
        (
            f"{side}, {way.rpartition('_')[2]}",
            f"{own.tokens_per_round:.2f}",
            f"{own.prefill_milliseconds:.0f} + {own.decode_milliseconds:.0f}",
            f"{own.speedup:.2f}",
            f"{own.cost_cut:.1f} {ranged(own.cost_interval)}",
        )
        for side in SIDES
        for way, own in getattr(result, side).items()
    ]
    show(
        f"Drafting, on {result.requests:,} held-out requests",
        ("", "tokens\na round", "prefill +\ndecode, ms", "speed-up", "cost cut, %"),
        rows,
        f"Vocabulary and drafter together cut the cost by {result.combined_cost_cut:.1f}%. "
        f"{result.identical:g}% of the answers equal plain decoding's.\n"
        f"To try it: vocabx generate REQUEST --drafter {layout.drafters / ADAPTED}",
    )


def show_bytes(layout: Layout) -> None:
    result = read_stored(ByteReport, layout.byte_report)
    rows = (
        ("the base model", result.base_bits_per_byte),
        ("a smoothed byte 7-gram", result.ngram_bits_per_byte),
        ("the patcher alone", result.patcher_bits_per_byte),
        ("stage A without the body", result.no_body_bits_per_byte),
        ("stage A", result.stage_a_bits_per_byte),
        ("stages A and B", result.bits_per_byte),
    )
    change, known = result.against_no_body, result.known
    notes = [
        f"The body takes {result.positions:,} positions against {result.base_positions:,} tokens: "
        f"a cut of {result.position_cut:.1f}%.",
        f"With the body, bits change by {change.percent:+.1f}% {ranged(change.interval)}."
        + (" It is not shown to add anything." if change.interval[1] >= 0 else ""),
        f"Known text takes {known['bits_per_byte']:.3f} bits a byte; it took {known['base_bits_per_byte']:.3f}.",
    ]
    if alone := result.against_patcher:
        notes.insert(2, f"Against the patcher alone, they change by {alone.percent:+.1f}% {ranged(alone.interval)}.")
    if task := result.task:
        notes.append(
            f"Stage C takes the task's answers from {task['stage_b_bits_per_byte']:.3f} to {task['bits_per_byte']:.3f}."
        )
    notes.append(f"To try it: vocabx generate TEXT --model {layout.byte_adapter}{'' if task else ' --plain'}")
    title = f"The byte adapter, on {result.bytes:,} held-out bytes"
    show(title, ("", "bits per byte"), ((name, f"{bits:.3f}") for name, bits in rows), "\n".join(notes))


def show_fidelity(layout: Layout) -> None:
    result = read_stored(Fidelity, layout.fidelity)
    rows = [
        (kind.replace("_", " "), own.agreement, *((own.quality.adapted, own.quality.control) if own.quality else ()))
        for kind, own in result.variations.items()
    ]
    metric, bits = METRIC_NAMES[result.metric], result.divergence_bits_per_byte
    note = "" if bits is None else f"Sampled answers diverge from the control's by about {bits:.4f} bits a byte."
    columns = "request", "same answer, %", f"{metric}, adapted", "control"
    show(f"Beyond the logs, on {result.requests:,} held-out requests of each kind", columns, rows, note)


def show_load(layout: Layout) -> None:
    result = read_stored(LoadReport, layout.load)
    columns = "", "at once", "requests\na second", "cost per\nmillion", "median,\nms", "95%,\nms", "failed"

    def row(name: str, own: Level) -> tuple[object, ...]:
        figures = f"{own.requests_per_second:.2f}", f"{own.cost_per_million:,.2f}" if own.cost_per_million else ""
        return (
            name,
            own.concurrency,
            *figures,
            f"{own.p50_milliseconds:,.0f}",
            f"{own.p95_milliseconds:,.0f}",
            own.failed,
        )

    title = f"On {result.serve.engine}, sent as {'text' if result.as_text else 'ids'}, with the prefix cache on"
    show(title, columns, (row(name, own) for name, levels in result.curves.items() for own in levels))
    notes = [*load_findings(result), f"The plot is {layout.load.with_suffix('.svg')}"]
    show("The best levels, timed again in turns", columns, starmap(row, result.best.items()), "\n".join(notes))


SHOW = {"inits": show_inits, "evaluate": show_evaluation, "draft": show_draft, "bytes": show_bytes}
SHOW |= {"fidelity": show_fidelity, "load": show_load}


def show_frontier(frontier: Frontier) -> None:
    rows = [
        (
            point.label,
            f"{point.cost_cut:.1f} {ranged(point.cost_interval)}",
            f"{point.quality.adapted:.1f}",
            f"{point.quality.difference:+.1f} {ranged(point.quality.interval)}",
        )
        for point in frontier.points
    ]
    rival = "the control at 4 bits" if frontier.metric == "agreement" else "the control"
    within, weight = f"within {frontier.tolerance:g} points of {rival}", frontier.chosen_risk_weight
    command = f"vocabx run --set select.new_tokens={frontier.chosen}"
    command += "" if weight is None else f" --set select.risk_weight={weight:g}"
    chosen = next(filter(frontier.is_chosen, frontier.points), None)
    show(
        f"The frontier, on {frontier.requests:,} validation requests",
        ("cap on new tokens", "cost cut, %", METRIC_NAMES[frontier.metric], f"against {rival}"),
        rows,
        f"The cheapest {within} has a cap of {chosen.label}. To take it: {command}"
        if chosen
        else f"No vocabulary here is cheaper and {within}.",
    )
