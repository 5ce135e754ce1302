"""Judge a benchmark: is the adapted side measurably cheaper, and its quality not worse?"""

from typing import NamedTuple

from vocabx.config.layout import ADAPTED
from vocabx.config.params import Promote
from vocabx.evaluation.intervals import ranged
from vocabx.evaluation.results import Benchmark

METRIC_NAMES = {"exact_match": "exact match", "field_f1": "field F1", "valid_json": "valid JSON", "chrf": "chrF"}


class Verdict(NamedTuple):
    enough: bool  # requests
    cheaper: bool
    holds: bool  # quality
    reasons: list[str]

    @property
    def passes(self) -> bool:
        return self.enough and self.cheaper and self.holds


def judge(details: Benchmark, options: Promote) -> Verdict:
    """The main metric's whole interval must be within the tolerance. Of the others, the measured difference must."""
    requests, cost = details.requests, details.cost
    enough = requests >= options.min_requests and details.timing[ADAPTED].requests > 1
    reasons = [] if enough else [f"Too few requests: {requests} were scored, of the {options.min_requests} needed."]
    cheaper = cost.interval[0] > 0
    shown = "" if cheaper else ", which does not show a saving"
    reasons.append(f"The measured cost cut is {cost.cut:.1f}% {ranged(cost.interval)}{shown}.")
    holds = True
    for number, (name, scores) in enumerate(details.quality.items()):
        low, high = scores.interval
        within = (scores.difference if number else low) >= -options.tolerance
        holds &= within
        if not number and not scores.adapted:
            holds = False
            reasons.append(f"Quality by {METRIC_NAMES[name]} is 0, against {scores.control:.1f}: no answer is right.")
        elif not number or not within:
            loss = "is a loss of more than" if high < -options.tolerance else "does not rule out a loss of"
            reasons.append(
                f"Quality by {METRIC_NAMES[name]} is {scores.adapted:.1f} against {scores.control:.1f} on "
                f"{requests:,} requests: {scores.difference:+.1f} {ranged(scores.interval, '+')}, which "
                f"{'rules out a loss of more than' if within else loss} {options.tolerance:g} points."
            )
    return Verdict(enough, cheaper, holds, reasons)
