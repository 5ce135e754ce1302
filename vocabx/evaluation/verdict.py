"""Judge a benchmark: is the adapted side measurably cheaper, and are its answers as good? If not, what next?"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from vocabx.config.layout import ADAPTED, CONTROL
from vocabx.config.params import Params
from vocabx.evaluation.intervals import RANGE, Z, ranged
from vocabx.evaluation.results import ESTIMATE, OWN_METRIC, Benchmark, Estimate, Scores
from vocabx.vocabulary.cost import CostModel, percent_reduction

METRIC_NAMES = {
    "exact_match": "exact match",
    "field_f1": "field F1",
    "valid_json": "valid JSON",
    "valid_code": "code that parses",
    "chrf": "chrF",
    "tool_calls": "tool calls",
    "agreement": "agreement",
    OWN_METRIC: "your metric",
    ESTIMATE: "estimated quality",
}
SAMPLES = 4  # answers to each request from each model, if they are served with sampling
MIN_EXPLAINED_CUT = 2  # percent. Two models with one vocabulary differ by less.
MAX_ADVISED_REQUESTS = 10_000  # no more are held out
# What `requests_needed` expects of a good student. The first two are variances of one request's change, in points².
VARIANCE_WITH_REFERENCES = 1000  # a tenth of the answers are right on one side only
VARIANCE_OF_ESTIMATE = 80
ESTIMATED_LOSS = 1.0  # points that the estimate charges it all the same
VARIANCE_OF_SAMPLING = 2500  # that one sample from each side adds
Z_OF_POWER = 0.84  # it is to pass four times in five


class Verdict(NamedTuple):
    enough: bool  # requests
    cheaper: bool
    holds: bool  # quality
    reasons: list[str]
    wants_labels: bool = False  # the estimate stands in the way, and labels would replace it

    @property
    def passes(self) -> bool:
        return self.enough and self.cheaper and self.holds


class _Finding(NamedTuple):
    holds: bool
    reason: str
    deciding_requests: int = 0  # if just the width of the interval stands in the way


def judge(details: Benchmark, params: Params) -> Verdict:
    needed, tolerance = params.promote.min_requests, params.promote.tolerance
    enough = details.requests >= needed and details.timing[ADAPTED].requests > 1
    reasons = [] if enough else [f"Too few requests: {details.requests} were scored, of the {needed} needed."]
    saving = _saving(details, params)
    findings = list(_quality_findings(details, tolerance))
    faults = [finding for finding in findings if not finding.holds]
    reasons += [saving.reason, *(finding.reason for finding in findings), *_advice(details, faults, params)]
    estimate = details.estimate if details.by_estimate else None
    wants_labels = estimate is not None and estimate.interval[0] < -tolerance and estimate.labelled < estimate.differing
    return Verdict(enough, saving.holds, not faults, reasons, wants_labels)


def quality_holds(details: Benchmark, tolerance: float) -> bool:
    """The verdict, less cost and the count of requests."""
    return all(finding.holds for finding in _quality_findings(details, tolerance))


def requests_needed(params: Params, temperature: float = 0.0) -> int:
    """A prediction of the held-out requests on which a student as good as its baseline passes four times in five."""
    tolerance = max(params.promote.tolerance, 0.1)
    if params.has_references or params.serve.metric:
        variance, room = float(VARIANCE_WITH_REFERENCES), tolerance
    else:
        variance, room = float(VARIANCE_OF_ESTIMATE), max(tolerance - ESTIMATED_LOSS, tolerance / 2)
    if temperature:
        variance += VARIANCE_OF_SAMPLING / SAMPLES
    against_noise = (Z + Z_OF_POWER) ** 2 * variance / room**2
    against_unseen_losses = Z**2 * RANGE / room  # which even equal answers leave open
    needed = 100 * math.ceil((against_noise + against_unseen_losses) / 100)
    return max(needed, params.promote.min_requests)


def _saving(details: Benchmark, params: Params) -> _Finding:
    measured = f"The measured cost cut is {details.cost.cut:.1f}% {ranged(details.cost.interval)}"
    if details.cost.interval[0] <= 0:
        return _Finding(False, f"{measured}, which does not show a saving.")
    explained = _explained_cut(details, params)
    if explained < MIN_EXPLAINED_CUT:
        return _Finding(False, f"{measured}, but the tokens explain a cut of {explained:.1f}%, so it may be noise.")
    return _Finding(True, f"{measured}.")


def _explained_cut(details: Benchmark, params: Params) -> float:
    """The measured tokens, at their prices."""
    sizes = details.vocab_size or dict.fromkeys(details.tokens, 1)  # older files lack them
    cost_model = CostModel(params.prices, details.head_share, sizes[CONTROL])
    costs = {
        side: cost_model.request(np.array([0, tokens.prompt, tokens.answer]), sizes[side])
        for side, tokens in details.tokens.items()
    }
    return percent_reduction(costs[ADAPTED], costs[CONTROL])


def _quality_findings(details: Benchmark, tolerance: float) -> Iterator[_Finding]:
    yield from _broken_answers(details, tolerance)
    yield from _metrics(details, tolerance)
    if details.by_estimate:
        yield _estimated(details.estimate, details.requests, tolerance)
        yield from _omissions(details, tolerance)


def _metrics(details: Benchmark, tolerance: float) -> Iterator[_Finding]:
    """The main metric's whole interval must be within the tolerance. Of the others, the measured difference must."""
    for rank, (name, scores) in enumerate(details.deciding_quality.items()):
        opening = f"Quality by {METRIC_NAMES[name]} is {scores.adapted:.1f} against {scores.control:.1f}"
        bounded = _bounded(f"{opening} on {details.requests:,} requests:", scores, details.requests, tolerance)
        if rank > 0:
            if scores.difference < -tolerance and name != "valid_code":  # which `_broken_answers` judges
                yield bounded
        elif not scores.adapted:
            yield _Finding(False, f"{opening}: no answer is right. If this metric does not suit, set serve.metric.")
        else:
            yield bounded
            if details.flips:
                lost, gained = details.flips.right_to_wrong, details.flips.wrong_to_right
                yield _Finding(True, f"{lost:,} answers went from right to wrong, and {gained:,} from wrong to right.")


def _estimated(estimate: Estimate | None, requests: int, tolerance: float) -> _Finding:
    if estimate is None:
        return _Finding(False, "An earlier vocabx made this benchmark, which has no estimate of quality; run it again.")
    counts = f"{estimate.differing:,} answers differ"
    if estimate.basis == "worst_case":
        claim = "The baseline cannot tell a loss from a rewording in such answers. At worst, quality changes by"
    else:
        counts += f", {estimate.near_ties:,} of them at near ties"
        measure = "exact match" if estimate.basis == "exact_match" else "the share of sound answers"
        claim = f"From the baseline's probabilities, {measure} is estimated to change by"
    labels = f"; {estimate.labelled:,} are labelled" if estimate.labelled else ""
    opening = f"On {requests:,} requests, {counts}{labels}. {claim}"
    is_worst_case = estimate.basis == "worst_case" and estimate.labelled < estimate.differing
    return _bounded(opening, estimate.scores, requests, tolerance, shows_loss=not is_worst_case)


def _bounded(opening: str, scores: Scores, requests: int, tolerance: float, *, shows_loss: bool = True) -> _Finding:
    low, high = scores.interval
    if low >= -tolerance:
        meaning = "rules out a loss of more than"
    elif high < -tolerance and shows_loss:
        meaning = "is a loss of more than"
    else:
        meaning = "does not rule out a loss of"
    reason = f"{opening} {scores.difference:+.1f} {ranged(scores.interval, '+')}, which {meaning} {tolerance:g} points."
    room = scores.difference + tolerance
    # An interval narrows with the root of the requests.
    deciding_requests = math.ceil(requests * ((scores.difference - low) / room) ** 2) if room > 0 else 0
    return _Finding(low >= -tolerance, reason, deciding_requests)


def _broken_answers(details: Benchmark, tolerance: float) -> Iterator[_Finding]:
    def fault(what: str, scores: Scores) -> _Finding:
        return _Finding(False, f"More answers {what}: {100 - scores.adapted:.1f}% against {100 - scores.control:.1f}%.")

    valid_json = details.valid_json or details.quality.get("valid_json")  # where older files have it
    for what, scores in (("never stop", details.stopping), ("are not JSON", valid_json)):
        if scores and (scores.interval[1] < 0 or scores.difference < -tolerance):
            yield fault(what, scores)
    if details.valid_code and _shown_lower(details.valid_code, tolerance):
        yield fault("do not parse", details.valid_code)


def _omissions(details: Benchmark, tolerance: float) -> Iterator[_Finding]:
    """To leave a fact out can be a near tie to the baseline, so the estimate may not see it."""
    names, words = details.names_kept, details.coverage
    if names and _shown_lower(names, tolerance):
        shares = f"{100 - names.adapted:.1f}% against {100 - names.control:.1f}%"
        yield _Finding(False, f"More answers lack a name or number of the request that the other side has: {shares}.")
    if words and _shown_lower(words, tolerance / 100 * words.control):
        shares = f"{words.adapted:.1f}% of its words against {words.control:.1f}%"
        yield _Finding(False, f"The answers leave out more of the request: they use {shares}.")


def _shown_lower(scores: Scores, margin: float) -> bool:
    """For checks that rewording moves both ways: the fall is more than noise, and more than the margin."""
    return scores.interval[1] < 0 and scores.difference < -margin


def _advice(details: Benchmark, faults: list[_Finding], params: Params) -> Iterator[str]:
    needed = max((fault.deciding_requests or math.inf for fault in faults), default=0)
    if 0 < needed <= MAX_ADVISED_REQUESTS:
        yield (
            f"If the difference stays, about {needed:,.0f} requests would decide it: raise serve.quality_requests, and "
            "hold out as many."
        )
    if faults:
        more = "distill.records" if params.distills else "sample.finetune_records"
        safer = "fewer select.new_tokens" if params.distills else "finetune.objective distill or a lower cap"
        yield f"To lose less, train on more traffic ({more}), or try {safer}; `vocabx frontier` finds a safer point."
    if faults and details.by_estimate:
        yield "A serve.metric of your own would take the place of the estimate."
    if details.cost.interval[0] <= 0 < details.cost.cut:
        yield "More serve.timed_requests, on an idle machine, may show the saving."
