"""reports/bytes.json, and its table for the terminal."""

from vocabx.config.layout import Layout
from vocabx.config.stored import Omitted, Versioned, read_stored
from vocabx.evaluation.intervals import ranged
from vocabx.evaluation.results import Excess
from vocabx.report.tables import show


class ByteReport(Versioned):
    bytes: int
    positions: int
    base_positions: int
    position_cut: float
    bits_per_byte: float
    base_bits_per_byte: float
    no_body_bits_per_byte: float
    stage_a_bits_per_byte: float
    patcher_bits_per_byte: float
    ngram_bits_per_byte: float
    against_no_body: Excess
    against_patcher: Omitted[Excess] = None
    known: dict[str, float]  # on the known language: `bits_per_byte` and `base_bits_per_byte`
    task: Omitted[dict[str, float]] = None  # on the task: `bits_per_byte` and `stage_b_bits_per_byte`


def show_report(layout: Layout) -> None:
    report = read_stored(ByteReport, layout.byte_report)
    bits_per_byte = {
        "the base model": report.base_bits_per_byte,
        "a smoothed byte 7-gram": report.ngram_bits_per_byte,
        "the patcher alone": report.patcher_bits_per_byte,
        "stage A without the body": report.no_body_bits_per_byte,
        "stage A": report.stage_a_bits_per_byte,
        "stages A and B": report.bits_per_byte,
    }
    rows = [(name, f"{bits:.3f}") for name, bits in bits_per_byte.items()]
    command = f"vocabx generate TEXT --model {layout.byte_adapter}{'' if report.task else ' --plain'}"
    caption = "\n".join([*_findings(report), f"To try it: {command}"])
    show(f"The byte adapter, on {report.bytes:,} held-out bytes", ("", "bits per byte"), rows, caption)


def _findings(report: ByteReport) -> list[str]:
    body_helps = report.against_no_body.interval[1] < 0
    findings = [
        f"The body takes {report.positions:,} positions against {report.base_positions:,} tokens: "
        f"a cut of {report.position_cut:.1f}%.",
        f"With the body, bits change by {_change(report.against_no_body)}."
        + ("" if body_helps else " It is not shown to add anything."),
    ]
    if report.against_patcher:
        findings.append(f"Against the patcher alone, they change by {_change(report.against_patcher)}.")
    known = report.known
    findings.append(
        f"Known text takes {known['bits_per_byte']:.3f} bits a byte; it took {known['base_bits_per_byte']:.3f}."
    )
    if report.task:
        before = report.task["stage_b_bits_per_byte"]
        findings.append(f"Stage C takes the task's answers from {before:.3f} to {report.task['bits_per_byte']:.3f}.")
    return findings


def _change(excess: Excess) -> str:
    return f"{excess.percent:+.1f}% {ranged(excess.interval)}"
