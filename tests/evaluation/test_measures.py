"""Cost, quality and fitted prices, from figures worked by hand."""

import itertools
from dataclasses import replace

import pytest

from vocabx.config.params import Serve
from vocabx.evaluation.benchmark import compare_quality
from vocabx.evaluation.calibration import Probe, fit
from vocabx.evaluation.quality import metrics_for
from vocabx.evaluation.timing import Round, compare_cost, summary
from vocabx.serving.exchange import Reply


def alone(*replies):
    return [Round(reply.seconds + reply.lost_seconds, [reply]) for reply in replies]


def done(seconds, **more):
    return Reply(ended=True, seconds=seconds, **more)


def test_the_cut_and_the_money_come_from_time():
    cost = compare_cost(alone(done(0.9), done(0.9)), alone(done(1.8), done(5.4)), price_per_hour=2)
    assert cost.model_dump() == {
        "cut": 75,
        "interval": (50, 83.33),
        "per_million_requests": {"adapted": 500, "control": 2000},
    }


def test_concurrent_requests_share_their_round():
    rounds = [Round(1, [done(1), done(1)])], [Round(4, [done(3), done(4)])]
    assert compare_cost(*rounds).cut == 75
    assert summary(rounds[1]).requests_per_second == 0.5


@pytest.mark.parametrize("spoiled", [Reply(seconds=0.1), Reply(failure="status 500", lost_seconds=0.1)])
def test_a_cut_off_or_failed_answer_is_not_cheap(spoiled):
    assert compare_cost(alone(done(1), spoiled), alone(done(2), done(2)), 1).cut == 25


@pytest.mark.parametrize("unlucky", [done(2, lost_seconds=50), Reply(failure="no answer", lost_seconds=50)])
def test_the_controls_faults_are_no_saving(unlucky):
    assert compare_cost(alone(done(1), done(1)), alone(done(2), unlucky), 1).cut == 50


def test_prefill_decode_and_percentiles():
    timing = summary(alone(*(done(n / 1000, prefill_seconds=0.001) for n in range(1, 102))))
    assert [getattr(timing, f"{key}_milliseconds") for key in ("prefill", "decode", "p50", "p90", "p99")] == [
        1,
        50,
        51,
        91,
        100,
    ]


@pytest.mark.parametrize(
    ("answer", "scores"),
    [
        ('{ "b": [3, 2],"a": 1}', [100, 100, 100]),
        ('{"a": 1, "b": [2]}', [0, 80, 100]),
        ('{"a": 1, "b": [3, 2', [0, 0, 0]),
    ],
)
def test_structured_answers(answer, scores):
    reference = '{"a": 1, "b": [3, 2]}'
    assert [metric(answer, reference) for metric in metrics_for([reference]).values()] == scores


def test_prose_is_scored_by_chrf():
    reference = "The river rose by a metre overnight."
    [(name, chrf)] = metrics_for([reference]).items()
    assert (name, chrf(reference, reference), chrf("", reference)) == ("chrf", 100, 0)


def test_the_interval_is_paired():
    same = [Reply("yes" if n % 2 else "no") for n in range(40)]
    scores = compare_quality({"adapted": same, "control": same}, ["yes"] * 40)["exact_match"]
    assert scores.model_dump() == {"adapted": 50, "control": 50, "difference": 0, "interval": (0, 0)}


@pytest.mark.parametrize(("system", "apart"), [(1, False), (0.05, True)])
def test_the_fit_recovers_known_prices(system, apart):
    probes = [
        Probe(s, u, w, rows, 0.002 * (6 + system * s + u + 12 * w * (0.8 + 0.2 * rows)))
        for s, u, w, rows in itertools.product((5, 50), (10, 40), (4, 30), (0.2, 1))
    ]
    result = fit(probes, Serve(engine="vllm", prefix_cache=apart))
    assert result.prices.model_dump() == {"system": system, "user": 1, "answer": 12, "request": 6, "head_share": 0.2}
    assert result.error["worst"] == 0


def test_no_price_is_negative_and_a_poor_fit_shows():
    probes = [
        Probe(s, u, w, 1, (100 - s + u + 10 * w) / 1000) for s, u, w in itertools.product((5, 50), (10, 40), (4, 30))
    ]
    result = fit([*probes, *(replace(probe, rows=0.5) for probe in probes)], Serve(engine="vllm", prefix_cache=True))
    assert result.prices.system == 0
    assert result.error["worst"] > 5
