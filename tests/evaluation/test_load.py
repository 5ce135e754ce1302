"""The load test, on simulated servers and on a real one."""

import json
import random
import struct
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests import commands
from tests.serving.test_llama_cpp import needs_server
from vocabx import VocabxError
from vocabx.config.sections.serving import Load
from vocabx.evaluation import timing
from vocabx.evaluation.load import Contender, LoadTest
from vocabx.serving.exchange import Reply, Request
from vocabx.serving.lookup import write_table

REQUESTS = [Request((), "", [number], 9) for number in range(400)]


@pytest.fixture
def server(monkeypatch):
    """It is full at 16 requests. Its speed wanders, so requests that run together share their luck."""
    clock = SimpleNamespace(now=0.0, slowness=1.0)
    draw = random.Random(0)
    monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=lambda: clock.now))

    def contender(seconds, noise=0.0, ends=lambda request: True):
        def start(_, arguments):
            def answer(requests, concurrency):
                clock.slowness **= 0.9
                clock.slowness *= draw.lognormvariate(0, noise)
                speculation = arguments[0](concurrency) if arguments else 1
                interval = seconds * clock.slowness * speculation / min(concurrency, 16)
                clock.now += interval * len(requests)
                return [Reply("a", 1, 1, ends(request), interval * concurrency) for request in requests]

            return nullcontext(SimpleNamespace(answer=answer))

        return Contender(lambda concurrency, named: start(concurrency, [SPECULATION[name] for name in named]), REQUESTS)

    return contender


SPECULATION = {"long": lambda concurrency: 0.3 + concurrency / 8, "short": lambda concurrency: 0.9}


def test_the_sweep_ends_where_throughput_stops_growing(server):
    levels = LoadTest(Load(), 3.6, None).sweep("one", server(0.5))
    figures = [
        (level.concurrency, level.requests_per_second, level.cost_per_million, level.p95_milliseconds)
        for level in levels
    ]
    assert figures == [(1, 2, 500, 500), (4, 8, 125, 500), (16, 32, 31.25, 500), (32, 32, 31.25, 1000)]


def test_a_level_that_the_server_cannot_take_ends_the_sweep(server, capsys):
    def start(concurrency, arguments):
        if concurrency > 4:
            raise VocabxError("out of memory")
        return server(1).start(concurrency, arguments)

    levels = LoadTest(Load(), 1, None).sweep("one", Contender(start, REQUESTS))
    assert [level.concurrency for level in levels] == [1, 4]
    assert "cannot take 16 at once: out of memory" in capsys.readouterr().err


@pytest.mark.parametrize(("limit", "best"), [(None, 32), (700, 16), (100, 1)])
def test_the_best_level_keeps_to_the_latency(server, limit, best):
    test = LoadTest(Load(), 1, limit)
    levels = test.sweep("one", server(0.5))
    levels[-1].requests_per_second += 1
    assert test.best(levels).concurrency == best


def test_speculation_is_tuned_for_each_load(server):
    test = LoadTest(Load(), 1, None)
    contender = server(1)
    tuned = {level: test.tune("one", contender, level, [["long"], ["short"]]) for level in (1, 32)}
    assert [level.arguments[0] for level in test.sweep("one", contender, tuned)] == ["long", "long", "short", "short"]


def race(contenders, concurrency):
    test = LoadTest(Load(), 1, None)
    return test.race(
        {name: (contender, test.level(contender, concurrency, [])) for name, contender in contenders.items()}
    )


def gain(candidate, rival, concurrency):
    return race({"candidate": candidate, "rival": rival}, concurrency).gain("candidate", "rival")


def caching(held_out, keeps_cache):
    """A server that fails the test if a request is in its cache."""
    cache = set()

    def answer(requests, _):
        for request in requests:
            assert request.ids[0] not in cache
            cache.add(request.ids[0])
        return [Reply(str(request.ids[0]), 1, 1, True, 1.0) for request in requests]

    def start(*_):
        if not keeps_cache:
            cache.clear()
        return nullcontext(SimpleNamespace(answer=answer))

    return Contender(start, [Request((), "", [number], 9) for number in range(held_out)], keeps_cache)


@settings(max_examples=25)
@given(st.integers(30, 1500), st.sampled_from([[1, 4], [4, 16, 64], [1, 256]]), st.booleans())
def test_no_request_is_sent_to_a_server_that_has_seen_it(held_out, concurrencies, keeps_cache):
    test = LoadTest(Load(concurrencies=concurrencies), 1, None)
    contenders = {name: caching(held_out + 10, keeps_cache) for name in "ab"}
    curves = {name: test.sweep(name, contender, {256: ()}) for name, contender in contenders.items()}
    result = test.race({"a": (contenders["a"], curves["a"][-1]), "b": (contenders["b"], curves["b"][0])})
    first, second = ([reply.text for reply in timing.replies_of(rounds)] for rounds in result.rounds.values())
    assert first == second
    assert len(result.rounds["a"]) >= (2 if keeps_cache else 10)


def test_a_race_times_enough_requests_even_one_at_a_time():
    assert race({"a": caching(3000, False), "b": caching(3000, False)}, 1).levels["a"].requests == 1000


def test_a_level_that_the_requests_cannot_fill_is_not_timed():
    with pytest.raises(VocabxError, match="100 held-out requests are too few to time 64 at once"):
        LoadTest(Load(), 1, None).level(caching(100, False), 64, [])


@pytest.mark.parametrize("concurrency", [1, 16])
def test_a_copy_shows_no_gain_and_a_faster_model_does(server, concurrency):
    lows = [
        [gain(server(seconds, 0.1), server(1, 0.1), concurrency).interval[0] for _ in range(100)]
        for seconds in (1, 0.8)
    ]
    assert sum(low > 1 for low in lows[0]) <= 5
    assert sum(low > 1 for low in lows[1]) >= 95


def test_an_answer_that_does_not_end_is_not_served(server):
    assert gain(server(1, ends=lambda request: request.ids[0] % 2), server(1), 16).ratio == 0.5


def test_the_table_has_what_surely_follows_in_answers(tmp_path):
    write_table([([9, 1], [2, 3]), ([8, 1], [2, 4])], tmp_path / "table")
    assert struct.unpack("=7i", (tmp_path / "table").read_bytes()) == (1, -1, -1, -1, 1, 2, 2)


@needs_server
def test_the_stage_measures_every_server_and_reaches_the_report(project):
    changes = ["load.concurrencies=[1]", "load.rounds=2", "serve.arguments=[-t, 1]", "serve.latency_ms=0.001"]
    run = commands.vocabx("run", "load", *(f"--set={setting}" for setting in changes), cwd=project)
    assert commands.ran(run) == {"stages/load/dvc.yaml:load"}
    report = json.loads((project / "reports/load.json").read_bytes())
    rates = {name: level["requests_per_second"] for name, level in report["best"].items()}
    assert len(report["curves"]) == 6
    assert report["best"]["rival"]["arguments"][0] == "--spec-type"
    assert report["throughput_gain"] == pytest.approx(rates["adapted"] / rates["control"], rel=0.2)
    assert report["gain_over_rival"] <= report["throughput_gain"] + 0.1
    rivals = [rates[name] for name in ("control", "rival", "control, 8 bits")]
    assert report["gain_over_rival"] == pytest.approx(rates["adapted"] / max(rivals), rel=0.2)
    assert "Over serve.latency_ms" in run.stdout
    commands.ran(commands.vocabx("run", cwd=project))
    assert "On a busy server" in (project / "reports/report.html").read_text()
