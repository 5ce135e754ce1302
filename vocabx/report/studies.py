"""The results of the optional stages and of the frontier, as tables for the terminal."""

from operator import itemgetter

from vocabx.config.layout import Layout
from vocabx.config.stored import read_stored
from vocabx.evaluation.intervals import ranged
from vocabx.evaluation.results import Level, LoadReport
from vocabx.evaluation.verdict import METRIC_NAMES
from vocabx.report.findings import load_findings
from vocabx.report.results import Evaluation, Fidelity, Frontier, InitScores
from vocabx.report.tables import show


def show_inits(layout: Layout) -> None:
    results = read_stored(dict[str, InitScores], layout.inits)
    base = results.pop("base")
    rows = [(name, scores.start, scores.trained, scores.seconds) for name, scores in results.items()]
    rows.sort(key=itemgetter(2))
    best_name = rows[0][0]
    show(
        f"Bits per byte on validation text; the base model takes {base.start}",
        ("resize.init", "start", "trained", "seconds"),
        rows,
        f"After training, {best_name} is best. The plot is {layout.inits.with_suffix('.svg')}",
    )


def show_evaluation(layout: Layout) -> None:
    result = read_stored(Evaluation, layout.evaluation)
    models = {"adapted": result.adapted, "control": result.control, "base": result.base}
    rows: list[tuple[object, ...]] = [
        ("tokens", *(model.tokens for model in models.values())),
        ("bits per byte", *(model.bits_per_byte for model in models.values())),
    ]
    excess = result.excess_bits
    notes = [f"Against the control, bits change by {excess.percent:+.1f}% {ranged(excess.interval)}."]
    summed = result.summed_excess_bits
    if summed:
        rows.append(("over all splits", *(model.summed_bits_per_byte or 0 for model in models.values())))
        notes.append(f"Over all splits, they change by {summed.percent:+.1f}% {ranged(summed.interval)}.")
    if result.questions:
        accuracies = [f"{model.accuracy:.1f} {ranged(model.interval)}" for model in models.values() if model.interval]
        rows.append(("accuracy", *accuracies))
        notes.append(
            f"On {result.questions:,} questions, chance is {result.chance:.1f}, and always giving the commonest "
            f"answer scores {result.commonest:.1f}."
        )
        at_chance = [name for name, model in models.items() if model.at_chance]
        if at_chance:
            notes.append(f"At chance, so that their accuracy says nothing of the vocabulary: {', '.join(at_chance)}.")
    show(f"Likelihood of {result.bytes:,} bytes of held-out answers", ("", *models), rows, "\n".join(notes))


def show_fidelity(layout: Layout) -> None:
    result = read_stored(Fidelity, layout.fidelity)
    rows = []
    for kind, variation in result.variations.items():
        quality = (variation.quality.adapted, variation.quality.control) if variation.quality else ()
        rows.append((kind.replace("_", " "), variation.agreement, *quality))
    columns = ["request", "same answer, %"]
    if any(variation.quality for variation in result.variations.values()):
        columns += [f"{METRIC_NAMES[result.metric]}, adapted", "control"]
    bits = result.divergence_bits_per_byte
    show(
        f"Beyond the logs, on {result.requests:,} held-out requests of each kind",
        columns,
        rows,
        "" if bits is None else f"Sampled answers diverge from the control's by about {bits:.4f} bits a byte.",
    )


def show_load(layout: Layout) -> None:
    result = read_stored(LoadReport, layout.load)
    columns = ("", "at once", "requests\na second", "cost per\nmillion", "median,\nms", "95%,\nms", "failed")
    title = f"On {result.serve.engine}, sent as {'text' if result.as_text else 'ids'}, with the prefix cache on"
    show(title, columns, [_load_row(name, level) for name, levels in result.curves.items() for level in levels])
    best_rows = [_load_row(name, level) for name, level in result.best.items()]
    notes = [*load_findings(result), f"The plot is {layout.load.with_suffix('.svg')}"]
    show("The best levels, timed again in turns", columns, best_rows, "\n".join(notes))


def _load_row(name: str, level: Level) -> tuple[object, ...]:
    return (
        name,
        level.concurrency,
        f"{level.requests_per_second:.2f}",
        f"{level.cost_per_million:,.2f}" if level.cost_per_million else "",
        f"{level.p50_milliseconds:,.0f}",
        f"{level.p95_milliseconds:,.0f}",
        level.failed,
    )


SHOW = {
    "inits": show_inits,
    "evaluate": show_evaluation,
    "fidelity": show_fidelity,
    "load": show_load,
}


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
    show(
        f"The frontier, on {frontier.requests:,} validation requests",
        ("cap on new tokens", "cost cut, %", METRIC_NAMES[frontier.metric], "against the control"),
        rows,
        _frontier_advice(frontier),
    )


def _frontier_advice(frontier: Frontier) -> str:
    within = f"within {frontier.tolerance:g} points of the control"
    chosen = next(filter(frontier.is_chosen, frontier.points), None)
    if chosen is None:
        return f"No vocabulary here is cheaper and {within}."
    command = f"vocabx run --set select.new_tokens={frontier.chosen}"
    if frontier.chosen_risk_weight is not None:
        command += f" --set select.risk_weight={frontier.chosen_risk_weight:g}"
    return f"The cheapest {within} has a cap of {chosen.label}. To take it: {command}"
