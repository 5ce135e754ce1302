"""What an answer loses by departing from the baseline's, estimated from the baseline's probabilities alone.

A token's *regret* is the baseline's log probability of its own first choice there, less that of the token. At a near
tie the two choices are right equally often, so it costs nothing. At a sure departure the answer is taken to be wrong,
which loses as much as the baseline's own answer was likely to be right.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from vocabx.common.arrays import Floats
from vocabx.corpus.conversation import Conversation

# Regrets in nats. The charge rises evenly from nothing at the first of each pair to a whole answer at the second.
NEAR_TIE, SURE = 1.0, 5.0
PROSE_NEAR_TIE, PROSE_SURE = 3.0, 6.0  # a wording that is 20 times less likely is still often a good one
# A greedy answer is right more often than its probability says: one of 0.2 in 44% of cases, on the intents task.
UNDERCONFIDENCE = 2.0


class Written(NamedTuple):
    """What some model wrote for a request, without any prefill."""

    conversation: Conversation
    text: str
    ended: bool = True


class Reading(NamedTuple):
    """What the baseline makes of an answer."""

    log_prob: float  # of the whole answer and its end
    regret: float  # the greatest of its tokens'


def expected_loss(answer_log_prob: ArrayLike, regret: ArrayLike, *, prose: bool = False) -> Floats:
    """In points, for each request; their mean is in the units of `promote.tolerance`.

    `answer_log_prob` is of the baseline's whole answer. `regret` is that of the other answer, and 0 if it is the same.
    The gate takes its greatest. The worst departure along the baseline's answer needs no decoding, and gives less.
    """
    return np.asarray(100 * _chance_right(answer_log_prob, prose) * _chance_spoiled(regret, prose))


def estimated_change(adapted: Reading, control: Reading, *, prose: bool) -> float:
    """The control has regrets too if it samples, is quantised or is an earlier release, so both sides are charged.

    Swapping the two swaps the sign, so models that sample from one distribution differ by 0 on average.
    """
    log_prob = max(adapted.log_prob, control.log_prob)
    adapted_loss, control_loss = expected_loss(log_prob, [adapted.regret, control.regret], prose=prose)
    return float(control_loss - adapted_loss)


def visible_loss(control: Reading, *, prose: bool) -> float:
    """The points that the estimate would charge, were this answer replaced by nonsense."""
    return -estimated_change(Reading(log_prob=-np.inf, regret=np.inf), control, prose=prose)


def _chance_right(answer_log_prob: ArrayLike, prose: bool) -> Floats:
    """Prose has many good wordings, so the probability of one says nothing, and the baseline's counts as sound."""
    probability = np.exp(np.asarray(answer_log_prob, dtype=float))
    return np.ones_like(probability) if prose else np.minimum(1, UNDERCONFIDENCE * probability)


def _chance_spoiled(regret: ArrayLike, prose: bool) -> Floats:
    bounds = (PROSE_NEAR_TIE, PROSE_SURE) if prose else (NEAR_TIE, SURE)
    return np.asarray(np.interp(np.asarray(regret, dtype=float), bounds, (0, 1)))
