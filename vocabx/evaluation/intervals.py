"""The paired bootstrap."""

import numpy as np

from vocabx.common.arrays import Floats, Ints

RESAMPLES = 2000


def draws(size: int) -> Ints:
    """Each row is one resampling of the requests, to be used for both sides."""
    return np.random.default_rng(0).integers(size, size=(RESAMPLES, size), dtype=np.int32)


def interval(resampled: Floats) -> list[float]:
    return [round(float(bound), 2) for bound in np.percentile(resampled, [2.5, 97.5])]
