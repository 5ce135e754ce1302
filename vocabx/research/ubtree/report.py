"""reports/draft.json, and its table for the terminal."""

from pydantic import BaseModel

from vocabx.config.layout import ADAPTED, CONTROL, Layout
from vocabx.config.stored import Interval, Rounded, Versioned, read_stored
from vocabx.evaluation.intervals import ranged
from vocabx.report.tables import show


class Decoding(BaseModel):
    """One model under one way of decoding. Speed is against its own plain decoding, and cost against the control's."""

    identical: Rounded  # percent of the answers
    tokens_per_round: Rounded
    speedup: Rounded
    prefill_milliseconds: float
    decode_milliseconds: float
    cost_cut: float
    cost_interval: Interval


class DraftReport(Versioned):
    requests: int
    identical: float
    tokens_per_round: float
    speedup: float
    control_speedup: float
    combined_cost_cut: float
    nodes: dict[str, int]
    adapted: dict[str, Decoding]
    control: dict[str, Decoding]
    hardware: dict[str, str | int]


def show_report(layout: Layout) -> None:
    report = read_stored(DraftReport, layout.draft)
    rows = [
        (
            f"{side}, {method.rpartition('_')[2]}",
            f"{decoding.tokens_per_round:.2f}",
            f"{decoding.prefill_milliseconds:.0f} + {decoding.decode_milliseconds:.0f}",
            f"{decoding.speedup:.2f}",
            f"{decoding.cost_cut:.1f} {ranged(decoding.cost_interval)}",
        )
        for side, decodings in ((ADAPTED, report.adapted), (CONTROL, report.control))
        for method, decoding in decodings.items()
    ]
    show(
        f"Drafting, on {report.requests:,} held-out requests",
        ("", "tokens\na round", "prefill +\ndecode, ms", "speed-up", "cost cut, %"),
        rows,
        f"Vocabulary and drafter together cut the cost by {report.combined_cost_cut:.1f}%. "
        f"{report.identical:g}% of the answers equal plain decoding's.\n"
        f"To try it: vocabx generate REQUEST --drafter {layout.drafters / ADAPTED}",
    )
