"""Judge a benchmark: is the adapted side measurably cheaper, and its quality not worse?"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from vocabx.config.params import Promote

METRIC_NAMES = {"exact_match": "exact match", "field_f1": "field F1", "valid_json": "valid JSON", "chrf": "chrF"}


class Verdict(NamedTuple):
    enough: bool  # requests
    cheaper: bool
    holds: bool  # quality
    reasons: list[str]

    @property
    def passes(self) -> bool:
        return self.enough and self.cheaper and self.holds


def judge(details: Mapping[str, Any], options: Promote) -> Verdict:
    """The main metric's whole interval must be within the tolerance. Of the others, the measured difference must."""
    requests, cost = details["requests"], details["cost"]
    enough = requests >= options.min_requests and details["timing"]["adapted"]["requests"] > 1
    reasons = [] if enough else [f"Too few requests: {requests} were scored, of the {options.min_requests} needed."]
    cheaper = cost["interval"][0] > 0
    reasons.append(
        f"The measured cost cut is {cost['cut']:.1f}% ({cost['interval'][0]:.1f} to {cost['interval'][1]:.1f})"
        f"{'' if cheaper else ', which does not show a saving'}."
    )
    holds = True
    for number, (name, scores) in enumerate(details["quality"].items()):
        low, high = scores["interval"]
        within = (scores["difference"] if number else low) >= -options.tolerance
        holds &= within
        if not number and not scores["adapted"]:
            holds = False
            reasons.append(
                f"Quality by {METRIC_NAMES[name]} is 0, against {scores['control']:.1f}: no answer is right."
            )
        elif not number or not within:
            loss = "is a loss of more than" if high < -options.tolerance else "does not rule out a loss of"
            reasons.append(
                f"Quality by {METRIC_NAMES[name]} is {scores['adapted']:.1f} against {scores['control']:.1f} on "
                f"{requests:,} requests: {scores['difference']:+.1f} ({low:+.1f} to {high:+.1f}), which "
                f"{'rules out a loss of more than' if within else loss} {options.tolerance:g} points."
            )
    return Verdict(enough, cheaper, holds, reasons)
