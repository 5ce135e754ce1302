"""Judge a benchmark: is the adapted side measurably cheaper, and are its answers as good? If not, what next?"""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from vocabx.config.layout import ADAPTED
from vocabx.config.params import Params
from vocabx.evaluation.intervals import ranged
from vocabx.evaluation.results import OWN_METRIC, Benchmark, Scores

METRIC_NAMES = {"exact_match": "exact match", "field_f1": "field F1", "valid_json": "valid JSON", "chrf": "chrF"}
METRIC_NAMES |= {"tool_calls": "tool calls", "agreement": "agreement", OWN_METRIC: "your metric"}
MAX_ADVISED_REQUESTS = 10_000  # no more are held out


class Verdict(NamedTuple):
    enough: bool  # requests
    cheaper: bool
    holds: bool  # quality
    reasons: list[str]

    @property
    def passes(self) -> bool:
        return self.enough and self.cheaper and self.holds


class _Finding(NamedTuple):
    holds: bool
    reason: str
    deciding_requests: int = 0  # if just the width of the interval stands in the way


def judge(details: Benchmark, params: Params) -> Verdict:
    requests, cost = details.requests, details.cost
    needed, tolerance = params.promote.min_requests, params.promote.tolerance
    enough, cheaper = requests >= needed and details.timing[ADAPTED].requests > 1, cost.interval[0] > 0
    reasons = [] if enough else [f"Too few requests: {requests} were scored, of the {needed} needed."]
    shown = "" if cheaper else ", which does not show a saving"
    reasons.append(f"The measured cost cut is {cost.cut:.1f}% {ranged(cost.interval)}{shown}.")
    findings = list(_broken_answers(details, tolerance))
    if details.by_quality:
        findings += _scores("Quality", "", details.quality, requests, tolerance)
    if details.by_drift and details.drift:
        subject, rival = "Likeness to the baseline", " for it at 4 bits"
        findings += _scores(subject, rival, details.drift, details.drift_requests, tolerance)
    if details.by_drift and details.coverage:
        findings += _omissions(details.coverage, tolerance)
    faults = [finding for finding in findings if not finding.holds]
    reasons += [finding.reason for finding in findings]
    return Verdict(enough, cheaper, not faults, [*reasons, *_advice(details, faults, params)])


def _scores(
    subject: str, rival: str, metrics: Mapping[str, Scores], requests: int, tolerance: float
) -> Iterator[_Finding]:
    """The main metric's whole interval must be within the tolerance. Of the others, the measured difference must."""
    for number, (name, scores) in enumerate(metrics.items()):
        low, high = scores.interval
        within = (scores.difference if number else low) >= -tolerance
        opening = f"{subject} by {METRIC_NAMES[name]} is {scores.adapted:.1f} against {scores.control:.1f}{rival}"
        if not number and not scores.adapted:
            yield _Finding(False, f"{opening}: no answer is right.")
        elif not number or not within:
            loss = "is a loss of more than" if high < -tolerance else "does not rule out a loss of"
            room = scores.difference + tolerance  # an interval narrows with the root of the requests
            yield _Finding(
                within,
                f"{opening} on {requests:,} requests: {scores.difference:+.1f} {ranged(scores.interval, '+')}, which "
                f"{'rules out a loss of more than' if within else loss} {tolerance:g} points.",
                math.ceil(requests * ((scores.difference - low) / room) ** 2) if room > 0 else 0,
            )


def _broken_answers(details: Benchmark, tolerance: float) -> Iterator[_Finding]:
    for fault, scores in (("never stop", details.stopping), ("are not JSON", details.quality.get("valid_json"))):
        if scores and (scores.interval[1] < 0 or scores.difference < -tolerance):
            shares = f"{100 - scores.adapted:.1f}% against {100 - scores.control:.1f}%"
            yield _Finding(False, f"More answers {fault}: {shares}.")


def _omissions(scores: Scores, tolerance: float) -> Iterator[_Finding]:
    """Rounding can harm a small model's prose so much that a model which leaves facts out is still closer than that."""
    if scores.interval[1] < 0 and scores.adapted < (1 - tolerance / 100) * scores.control:
        shares = f"{scores.adapted:.1f}% of its words against {scores.control:.1f}%"
        yield _Finding(False, f"The answers leave out more of the request: they use {shares}.")


def _advice(details: Benchmark, faults: list[_Finding], params: Params) -> Iterator[str]:
    needed = max((fault.deciding_requests or math.inf for fault in faults), default=0)
    if 0 < needed <= MAX_ADVISED_REQUESTS:
        yield (
            f"If the difference stays, about {needed:,.0f} requests would decide it: raise serve.quality_requests, and "
            "hold out as many."
        )
    if faults:
        more = "distill.records" if params.distills else "sample.finetune_records"
        safer = "a higher select.risk_weight" if params.distills else "finetune.objective distill or a lower cap"
        yield f"To lose less, train on more traffic ({more}), or try {safer}; `vocabx frontier` finds a safer point."
    if faults and details.by_drift and details.references:
        yield "chrF cannot judge prose alone, so the answers must also stay the baseline's, or set serve.metric."
    if details.cost.interval[0] <= 0 < details.cost.cut:
        yield "More serve.timed_requests, on an idle machine, may show the saving."
