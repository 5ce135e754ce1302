"""95% intervals for two models on the same requests, which keep their coverage when few requests differ."""

import math

import numpy as np

from vocabx.common.arrays import Floats

Z = 1.959964
RANGE = 100  # of a score


def difference_interval(scores: Floats, rival_scores: Floats) -> tuple[float, float]:
    """For the mean difference of paired scores from 0 to 100."""
    return mean_interval(scores - rival_scores)


def mean_interval(differences: Floats) -> tuple[float, float]:
    """For the mean of differences from -100 to 100. Like any score interval, it takes the variance at its bounds."""
    count = len(differences)
    if np.isin(differences, (-RANGE, 0, RANGE)).all():
        return _tango(int((differences > 0).sum()), int((differences < 0).sum()), count)
    # A true mean at distance d could come from a few whole losses that were not drawn, which add RANGE * d of variance.
    unseen = Z**2 * RANGE / count / 2
    reach = unseen + math.sqrt(unseen**2 + Z**2 * differences.var() / count)
    mean = float(differences.mean())
    return max(mean - reach, -RANGE), min(mean + reach, RANGE)


def _tango(wins: int, losses: int, count: int) -> tuple[float, float]:
    """Tango (1998), for paired yes-or-no scores."""
    from scipy.optimize import brentq  # slow to import

    def lowest(wins: int, losses: int) -> float:
        def excess(difference: float) -> float:
            linear = (2 * count - wins + losses) * difference - wins - losses
            root = math.sqrt(max(0, linear**2 + 8 * count * losses * difference * (1 - difference)))
            variance = (root - linear) / (2 * count) + difference * (1 - difference)
            return wins - losses - count * difference - Z * math.sqrt(count * max(0, variance))

        return RANGE * float(-1 if losses == count else brentq(excess, -1, (wins - losses) / count - 1e-12))

    return lowest(wins, losses), -lowest(losses, wins)


def ratio_interval(numerators: Floats, denominators: Floats) -> tuple[float, float]:
    """For the ratio of two sums, by Student's t. The pairs must be independent; one alone tells nothing."""
    from scipy.stats import t  # slow to import

    count = len(numerators)
    ratio = float(numerators.sum() / denominators.sum())
    if count < 2:
        return 0.0, 2 * max(1.0, ratio)
    standard_error = (numerators - ratio * denominators).std(ddof=1) / denominators.mean() / math.sqrt(count)
    reach = t.ppf(0.975, count - 1) * standard_error
    return max(0.0, ratio - reach), ratio + reach


def ranged(interval: tuple[float, float], sign: str = "") -> str:
    return f"({interval[0]:{sign}.1f} to {interval[1]:{sign}.1f})"
