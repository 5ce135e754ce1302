"""Cost, quality and fitted prices, from figures worked by hand."""

import itertools
import sys
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
from safetensors.torch import load_file

from tests import tiny
from vocabx import VocabxError
from vocabx.config.sections.serving import Serve
from vocabx.evaluation.calibration import Probe, fit
from vocabx.evaluation.own_metric import own_score
from vocabx.evaluation.quality import coverage, exact_match, keeps_names, metrics_for
from vocabx.evaluation.results import Scores
from vocabx.evaluation.scoring import compare
from vocabx.evaluation.timing import Round, compare_cost, summary
from vocabx.model.rounding import write_rounded
from vocabx.serving.exchange import Reply


def alone(*replies):
    return [Round(reply.seconds + reply.lost_seconds, [reply]) for reply in replies]


def done(seconds, **more):
    return Reply(ended=True, seconds=seconds, **more)


def test_the_cut_and_the_money_come_from_time():
    cost = compare_cost(alone(done(0.9), done(0.9)), alone(done(1.8), done(5.4)), price_per_hour=2)
    assert (cost.cut, cost.per_million_requests) == (75, {"adapted": 500, "control": 2000})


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


QUERY = "SELECT T1.name FROM ship AS T1 JOIN port AS T2 ON T1.port = T2.id WHERE T2.city = 'Oslo'"
FUNCTION = "def half(size):\n    return size / 2"


@pytest.mark.parametrize(
    ("reference", "answer", "scores"),
    [
        (QUERY, "select s.NAME from Ship s join port p\n on s.port=p.id where p.city='Oslo'; -- done", [100, 100]),
        (QUERY, f"```sql\r\n{QUERY}\r\n```", [100, 100]),
        (QUERY, QUERY.replace("T1.name", "T2.name"), [0, 100]),
        (QUERY, QUERY.replace("Oslo", "oslo"), [0, 100]),
        (QUERY, f"{QUERY} ORDER BY T1.name LIMIT 1", [0, 100]),
        (QUERY, f"{QUERY} AND (", [0, 0]),
        (FUNCTION, "def half( size ):  # of it\n  return (size/2)\n", [100, 100]),
        (FUNCTION, FUNCTION.replace("/", "//"), [0, 100]),
        (FUNCTION, FUNCTION.replace("    ", ""), [0, 0]),
    ],
)
def test_code_is_scored_by_its_normal_form(reference, answer, scores):
    metrics = metrics_for([reference])
    assert list(metrics) == ["exact_match", "valid_code"]
    assert [metric(answer, reference) for metric in metrics.values()] == scores


@pytest.mark.parametrize("answer", ["refund", "42", "city: Oslo", "With luck, the river will fall by noon."])
def test_text_that_happens_to_parse_is_no_code(answer):
    assert "valid_code" not in metrics_for([answer])
    assert exact_match(answer, f"({answer})") == 0


def test_a_name_or_number_is_lost_only_if_the_request_and_the_other_answer_have_it():
    request = "Describe it. name[Café Rouge], rating[3 out of 5], near[Avalon]"
    other = "Describe: Café Rouge has 3 stars."
    answers = "CAFÉ ROUGE, 3 of 5, by Avalon.", "Café Rouge has 3 stars.", "Café Rouge has 30 stars.", "It has 3 stars."
    assert [keeps_names(answer, other, request) for answer in answers] == [100, 100, 0, 0]


def test_prose_is_scored_by_chrf():
    reference = "The river rose by a metre overnight."
    [(name, chrf)] = metrics_for([reference]).items()
    assert (name, chrf(reference, reference), chrf("", reference)) == ("chrf", 100, 0)


def test_coverage_counts_the_requests_words_that_the_answer_uses():
    request = "name[Café Rouge], food[thai], food[Thai]"
    answers = "CAFÉ Rouge has Thai food.", "<think>Thai food</think>Café Rouge.", "Thailand"
    assert ([coverage(answer, request) for answer in answers], coverage("Yes", "?")) == ([80, 40, 0], 0)


def test_the_interval_is_paired_and_few_requests_that_agree_prove_little():
    same = np.array([0.0, 100.0] * 20)
    assert compare(same, same) == Scores(adapted=50, control=50, difference=0, interval=(-8.76, 8.76))
    assert compare(same, same[::-1]).interval[0] < -25


def test_rounding_gives_each_block_sixteen_levels_and_spares_the_token_tables(tmp_path):
    folder = tiny.write_model("llama3_1", tmp_path / "model")
    before = load_file(folder / "model.safetensors")
    after = load_file(write_rounded(folder, tmp_path / "q4", "q4_0") / "model.safetensors")
    for name, weight in before.items():
        if "_proj" in name:
            assert max(len(block.unique()) for block in after[name].view(-1, 32)) <= 16
            assert 0.05 < (after[name] - weight).norm() / weight.norm() < 0.12
        else:
            assert after[name].equal(weight)


@pytest.mark.parametrize(
    ("source", "outcome"),
    [
        ("def judge(request, answer, reference): return request + answer == reference", 100),
        ("import numpy\ndef judge(*texts): return numpy.float32(40)", 40),
        ("def judge(*texts): return 101", "from 0 to 100"),
        ("def judge(*texts): return float('nan')", "from 0 to 100"),
        ("def judge(answer): return 1", "failed on 'b'"),
        ("judge = 3", "is not a function"),
        ("import nowhere", "cannot be loaded"),
    ],
)
def test_a_users_own_metric(source, outcome, tmp_path, monkeypatch):
    (tmp_path / "scoring.py").write_text(source)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.delitem(sys.modules, "scoring", raising=False)
    with pytest.raises(VocabxError, match=outcome) if isinstance(outcome, str) else nullcontext():
        assert own_score("scoring:judge", "a", "b", "ab") == outcome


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
