"""When training stops, what it drops, and what it predicts."""

import numpy as np
import pytest

from vocabx.distill.operating_point import Check, macros_to_drop, projected_loss, requests_needed
from vocabx.distill.validation import Departure, Outcome

OPENING, RISKY, RARE = 100, 101, 102


def test_a_curve_is_carried_on_by_its_power():
    curve = [Check(step, examples, 0, 400 / examples**0.5, 0, 0, 0) for step, examples in enumerate((400, 900, 1600))]
    assert projected_loss(curve, 6400) == pytest.approx(5)
    assert requests_needed(curve, requests=800, tolerance=10) == 3200  # to half the loss takes four times as many


def test_the_macro_that_loses_most_for_its_saving_goes_and_one_blamed_by_chance_stays():
    outcomes = [Outcome(0, None, 21, [OPENING])] * 80
    outcomes += [Outcome(0, Departure(5, OPENING), 21, [OPENING])] * 8
    outcomes += [Outcome(0, Departure(5, RISKY), 23, [OPENING, RISKY])] * 10
    outcomes += [Outcome(0, Departure(5, RARE), 23, [OPENING, RARE])] * 2
    losses = np.array([100.0 * bool(outcome.departure) for outcome in outcomes])
    saved = {OPENING: 20, RISKY: 1, RARE: 1}
    assert macros_to_drop(outcomes, losses, saved, excess_share=1) == [RISKY]
    assert macros_to_drop(outcomes, losses, saved, excess_share=0) == []


def test_a_student_holds_only_if_it_loses_little_and_writes_its_macros():
    assert Check(1, 1, 99, loss=1, loss_high=1.3, answer_tokens=10.5, taught_tokens=10).holds(2)
    assert not Check(1, 1, 99, loss=1, loss_high=1.9, answer_tokens=10, taught_tokens=10).holds(2)
    assert not Check(1, 1, 10, loss=0, loss_high=1, answer_tokens=10, taught_tokens=10).holds(2)
    assert not Check(1, 1, 99, loss=0, loss_high=1, answer_tokens=15, taught_tokens=10).holds(2)
