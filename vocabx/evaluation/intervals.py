"""The paired bootstrap."""

from collections.abc import Callable

import numpy as np

from vocabx.common.arrays import Floats

RESAMPLES = 2000


def paired(compare: Callable[[float, float], float], own: Floats, rival: Floats) -> tuple[float, tuple[float, float]]:
    """What `compare` makes of the two means, and its 95% interval when both sides draw the same requests."""
    drawn = np.random.default_rng(0).integers(len(own), size=(RESAMPLES, len(own)), dtype=np.int32)
    low, high = np.percentile(list(map(compare, own[drawn].mean(axis=1), rival[drawn].mean(axis=1))), [2.5, 97.5])
    return float(compare(own.mean(), rival.mean())), (low, high)


def ranged(interval: tuple[float, float], sign: str = "") -> str:
    return f"({interval[0]:{sign}.1f} to {interval[1]:{sign}.1f})"
