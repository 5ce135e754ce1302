"""Sum the estimated changes of single answers, and let labels take their place."""

from collections.abc import Mapping, Sequence

import numpy as np

from vocabx.common.arrays import Floats
from vocabx.evaluation.intervals import mean_interval
from vocabx.evaluation.results import Answered, Basis, Estimate


def estimate_of(answers: Sequence[Answered], basis: Basis, known: Mapping[int, float] | None = None) -> Estimate:
    """`known` holds the true change of some answers, by their index."""
    known = known or {}
    differing = [index for index, answer in enumerate(answers) if answer.estimated_change is not None]
    changes = np.array([known.get(index, answer.estimated_change or 0.0) for index, answer in enumerate(answers)])
    by_request = mean_by_request(changes, answers)
    return Estimate(
        basis=basis,
        difference=by_request.mean(),
        interval=mean_interval(by_request),
        differing=len(differing),
        near_ties=sum(answers[index].estimated_change == 0 for index in differing),
        labelled=sum(index in known for index in differing),
    )


def mean_by_request(values: Floats, answers: Sequence[Answered]) -> Floats:
    """Samples of one request's answer are not independent, so an interval takes their mean as one value."""
    _, groups = np.unique([answer.request_id for answer in answers], return_inverse=True)
    return np.asarray(np.bincount(groups, weights=values) / np.bincount(groups))
