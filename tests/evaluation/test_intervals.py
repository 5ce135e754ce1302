"""Seeded simulations: each interval covers, and the gate lets few worse models and no false savings through."""

import numpy as np
import pytest

from vocabx import VocabxError
from vocabx.evaluation import timing
from vocabx.evaluation.intervals import difference_interval, ratio_interval
from vocabx.serving.exchange import Reply, Side

TRIALS = 1000
TOLERANCE = 2


def yes_or_no(rng, size, lost, won):
    kinds = rng.choice(3, size, p=(lost, won, 1 - lost - won))
    return 100.0 * (kinds != 0), 100.0 * (kinds != 1)


def graded(rng, size, lost, spread):
    """Mostly small differences either way, and now and then a whole answer lost."""
    return np.where(rng.random(size) < lost, 0, 90 + rng.uniform(-spread, spread, size)), np.full(size, 90.0)


def test_tangos_interval_is_wilsons_where_nothing_differs_and_walds_where_much_does():
    assert difference_interval(np.full(30, 100.0), np.full(30, 100.0)) == pytest.approx((-11.351, 11.351), abs=1e-3)
    scores, rival = (np.repeat([100.0 * first, 100.0 * (not first), 0], [1200, 1000, 7800]) for first in (True, False))
    reach = 196 * np.sqrt((0.22 - 0.02**2) / 10_000)
    assert difference_interval(scores, rival) == pytest.approx((2 - reach, 2 + reach), abs=0.01)
    assert difference_interval(np.zeros(9), np.full(9, 100.0))[0] == -100


@pytest.mark.parametrize("size", [30, 200, 2000])
@pytest.mark.parametrize(
    ("draw", "chances", "truth"),
    [(yes_or_no, (0.05, 0), -5), (yes_or_no, (0.1, 0.12), 2), (graded, (0.02, 0), -1.8), (graded, (0, 10), 0)],
)
def test_the_interval_of_a_difference_covers(size, draw, chances, truth):
    rng = np.random.default_rng(0)
    bounds = np.array([difference_interval(*draw(rng, size, *chances)) for _ in range(TRIALS)])
    assert ((bounds[:, 0] <= truth) & (truth <= bounds[:, 1])).mean() >= 0.93
    assert np.diff(bounds).mean() < 250 / np.sqrt(size)


@pytest.mark.parametrize("size", [2, 30, 100, 190, 300, 1000, 3000])
@pytest.mark.parametrize(
    ("draw", "chances"),
    [(yes_or_no, (0.04, 0)), (yes_or_no, (0.14, 0.1)), (graded, (4 / 90, 0)), (graded, (4 / 90, 10))],
)
def test_a_loss_of_twice_the_tolerance_seldom_passes_at_any_size(size, draw, chances):
    rng = np.random.default_rng(1)
    assert np.mean([difference_interval(*draw(rng, size, *chances))[0] >= -TOLERANCE for _ in range(TRIALS)]) <= 0.05


def test_an_equal_model_passes_on_enough_requests():
    rng = np.random.default_rng(2)
    assert np.mean([difference_interval(*yes_or_no(rng, 2000, 0.03, 0.03))[0] >= -TOLERANCE for _ in range(200)]) > 0.9


@pytest.mark.parametrize("size", [10, 50])
def test_the_interval_of_a_ratio_covers(size):
    rng, covered = np.random.default_rng(3), 0
    for _ in range(TRIALS):
        work = rng.lognormal(0, 0.3, size)
        low, high = ratio_interval(0.4 * work * rng.lognormal(0, 0.2, size), work * rng.lognormal(0, 0.2, size))
        covered += low <= 0.4 <= high
    assert 0.92 <= covered / TRIALS <= 0.98


@pytest.mark.parametrize("concurrency", [1, 16])
@pytest.mark.parametrize(("speed", "least", "most"), [(1, 0, 0.05), (2, 0.99, 1)])
def test_a_model_is_not_cheaper_than_itself_but_a_faster_one_is(monkeypatch, concurrency, speed, least, most):
    rng = np.random.default_rng(4)

    def timed(engine, requests, _concurrency):
        """Requests that run together share their luck."""
        seconds = rng.lognormal(0, 0.2) / engine.speed
        return timing.Round(seconds * len(requests), [Reply(ended=True, seconds=seconds)] * len(requests))

    class Engine:
        def __init__(self, speed):
            self.speed, self.answer = speed, lambda *_: []

    monkeypatch.setattr(timing, "timed", timed)
    monkeypatch.setattr(timing, "tracked", lambda items, *_: items)
    sides = {"adapted": Side(Engine(speed), range(50)), "control": Side(Engine(1), range(50))}
    races = [timing.race(sides, 50, concurrency) for _ in range(400)]
    assert min(len(rounds["adapted"]) for rounds in races) >= 10
    assert least <= np.mean([timing.compare_cost(*rounds.values()).interval[0] > 0 for rounds in races]) <= most


def test_a_server_with_a_prefix_cache_is_never_timed_on_a_request_that_it_has_seen():
    class Engine:
        def __init__(self):
            self.seen = []

        def answer(self, requests, _concurrency):
            self.seen += requests
            return [Reply(ended=True, seconds=1)] * len(requests)

    engine = Engine()
    timing.race({"adapted": Side(engine, range(50))}, 50, 4, cached=True)
    assert sorted(engine.seen) == list(range(50))
    with pytest.raises(VocabxError, match="takes 96 distinct"):
        timing.race({"adapted": Side(engine, range(50))}, 50, 8, cached=True)
