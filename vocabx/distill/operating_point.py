"""Decide from the validation curve when to stop, which macros to drop, and how much more data would be needed."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from vocabx.distill.validation import Outcome
from vocabx.evaluation.departures import expected_loss
from vocabx.evaluation.intervals import mean_interval

AIM = 0.5  # of the tolerance. The rest is for the gate's interval, and for what follows a departure.
GATE_FACTOR = 1.5  # the gate charges about this much more, as it also reads what follows a departure
MIN_AGREEMENT = 75  # percent, to stop early; the estimate sees no loss where the teacher's answers are improbable
MAX_EXTRA_TOKENS = 1.1  # times those taught; a student that shuns its macros loses nothing, and saves nothing
DROPPING = (0.4, 0.85)  # the part of the budget in which macros go: they have had a chance, and the model can recover
MAX_SAVING_DROPPED = 0.05  # at one check, as a share of the tokens that the macros save
MIN_BLAMED = 3  # departures; fewer may be chance
MIN_EXCESS = 3  # times the average loss for each token saved
# The loss falls as a power of the examples. A short curve gives that power poorly, so it is held to what runs show.
USUAL_POWER, POWERS = 0.5, (0.25, 0.75)


@dataclass(frozen=True)
class Check:
    """One point of the curve. Losses are in the gate's points."""

    step: int
    examples: int  # trained on so far
    agreement: float  # percent of the answers that the student would write just as the teacher did
    loss: float
    loss_high: float  # the upper end of its 95% interval
    answer_tokens: float  # about as many as it would write
    taught_tokens: float  # and as it is taught to
    dropped: list[int] = field(default_factory=list)  # the macros that went at this check

    def holds(self, tolerance: float) -> bool:
        writes_macros = self.answer_tokens <= MAX_EXTRA_TOKENS * self.taught_tokens
        return GATE_FACTOR * self.loss_high <= tolerance and self.agreement >= MIN_AGREEMENT and writes_macros

    def __str__(self) -> str:
        line = (
            f"after {self.examples:,} examples, {self.agreement:.1f}% of the validation answers are the same, in "
            f"{self.answer_tokens:.1f} tokens; estimated loss {self.loss:.1f} points (up to {self.loss_high:.1f})"
        )
        return f"{line}; dropping {len(self.dropped)} macros" if self.dropped else line


def losses_of(outcomes: Sequence[Outcome], *, prose: bool) -> np.ndarray:
    """What the gate would charge each answer for its worst departure."""
    log_probs = [outcome.answer_log_prob for outcome in outcomes]
    regrets = [outcome.departure.regret if outcome.departure else 0.0 for outcome in outcomes]
    return expected_loss(log_probs, regrets, prose=prose)


def check_of(step: int, examples: int, outcomes: Sequence[Outcome], losses: np.ndarray) -> Check:
    return Check(
        step=step,
        examples=examples,
        agreement=100 * float(np.mean([outcome.departure is None for outcome in outcomes])),
        loss=float(losses.mean()),
        loss_high=float(mean_interval(losses)[1]),
        answer_tokens=float(np.mean([len(outcome.tokens) + outcome.extra_tokens for outcome in outcomes])),
        taught_tokens=float(np.mean([len(outcome.tokens) for outcome in outcomes])),
    )


def projected_loss(curve: Sequence[Check], examples: int) -> float:
    return float(curve[-1].loss * (curve[-1].examples / examples) ** _power(curve))


def requests_needed(curve: Sequence[Check], requests: int, tolerance: float) -> int:
    """A prediction, for as many epochs as these `requests` had."""
    factor = (curve[-1].loss / max(AIM * tolerance, 0.05)) ** (1 / _power(curve))
    return int(float(f"{requests * max(factor, 1):.2g}"))


def _power(curve: Sequence[Check]) -> float:
    checks = [check for check in curve if check.loss > 0]
    if len(checks) < 3:
        return USUAL_POWER
    log_examples = np.log([check.examples for check in checks])
    log_losses = np.log([check.loss for check in checks])
    slope, _ = np.polyfit(log_examples, log_losses, deg=1)
    return float(np.clip(-slope, *POWERS))


def macros_to_drop(
    outcomes: Sequence[Outcome], losses: np.ndarray, tokens_saved: Mapping[int, int], excess_share: float
) -> list[int]:
    """Those that lose most for what they save, until their losses make up `excess_share` of all.

    `tokens_saved` is by one use of each macro, beside the other macros.
    """
    blamed = Counter[int]()
    blamed_loss: dict[int, float] = {}
    for outcome, loss in zip(outcomes, losses, strict=True):
        if loss and outcome.departure and outcome.departure.macro is not None:
            blamed[outcome.departure.macro] += 1
            blamed_loss[outcome.departure.macro] = blamed_loss.get(outcome.departure.macro, 0) + loss
    uses = Counter(token for outcome in outcomes for token in outcome.tokens if token in tokens_saved)
    savings = {macro: uses[macro] * saved for macro, saved in tokens_saved.items()}
    all_saved = sum(outcome.pieces - len(outcome.tokens) for outcome in outcomes)
    loss_per_token = {macro: loss / max(savings.get(macro, 0), 1) for macro, loss in blamed_loss.items()}
    dropped: list[int] = []
    room = MAX_SAVING_DROPPED * all_saved
    excess = excess_share * losses.sum()
    for macro in sorted(loss_per_token, key=loss_per_token.__getitem__, reverse=True):
        stands_out = blamed[macro] >= MIN_BLAMED and loss_per_token[macro] * all_saved > MIN_EXCESS * losses.sum()
        if excess > 0 and stands_out and savings[macro] <= room:
            dropped.append(macro)
            room -= savings[macro]
            excess -= blamed_loss[macro]
    return dropped
