"""Put the same requests to the adapted model and its control, and compare time and quality."""

import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from vocabx.params import Serve
from vocabx.progress import tracked
from vocabx.serving.exchange import Engine, Reply, Request
from vocabx.serving.quality import metrics_for
from vocabx.vocabulary.text import Floats

SIDES = ADAPTED, CONTROL = "adapted", "control"
WARM_UP_ROUNDS = 2
RESAMPLES = 2000


class Side(NamedTuple):
    engine: Engine
    requests: Sequence[Request]


class Round(NamedTuple):
    seconds: float
    replies: list[Reply]


class Outcome(NamedTuple):
    details: dict[str, Any]
    replies: dict[str, list[Reply]]  # to the requests that quality was taken on


def run_benchmark(sides: Mapping[str, Side], references: Sequence[str], options: Serve) -> Outcome:
    rounds = timed_rounds(sides, options.timed_requests, 1)
    references = references[: options.quality_requests]
    replies = {name: _answers(name, side, len(references), options.batch_size) for name, side in sides.items()}
    tokens = {
        name: {
            "prompt": _mean([len(request.ids) for request in side.requests[: len(references)]]),
            "answer": _mean([reply.tokens for reply in replies[name]]),
        }
        for name, side in sides.items()
    }
    details = {
        "cost": compare_cost(rounds),
        "timing": {name: _timing(rounds[name]) for name in SIDES},
        "tokens": tokens,
        "quality": compare_quality(replies, references),
        "requests": len(references),
        "unfinished": {name: sum(not reply.ended for reply in replies[name]) for name in SIDES},
    }
    return Outcome(details, replies)


def headline(details: Mapping[str, Any], vocabulary: Mapping[str, Any]) -> dict[str, float]:
    """The content of metrics.json."""
    tokens, quality = details["tokens"], next(iter(details["quality"].values()))
    return {
        "cost_cut": details["cost"]["cut"],
        "predicted_cost_cut": vocabulary["predicted_cost_cut"],
        "token_cut": round(100 - 100 * sum(tokens[ADAPTED].values()) / sum(tokens[CONTROL].values()), 2),
        "answer_tokens": tokens[ADAPTED]["answer"],
        "control_answer_tokens": tokens[CONTROL]["answer"],
        "vocab_size": vocabulary["vocab_size"],
        "quality": quality[ADAPTED],
        "control_quality": quality[CONTROL],
        "requests": details["requests"],
    }


def timed_rounds(sides: Mapping[str, Side], requests: int, concurrency: int) -> dict[str, list[Round]]:
    """The sides take turns, and turns at going first, so a drift in the machine's speed falls on both."""
    for side in sides.values():
        side.engine.answer(side.requests[-WARM_UP_ROUNDS * concurrency :], concurrency)
    requests = min(requests, len(sides[ADAPTED].requests))
    starts = range(0, requests, concurrency)
    rounds: dict[str, list[Round]] = {name: [] for name in SIDES}
    for number, start in enumerate(tracked(starts, "timing", len(starts))):
        for name in SIDES[:: -1 if number % 2 else 1]:
            engine, queue = sides[name]
            started = time.perf_counter()
            replies = engine.answer(queue[start : min(start + concurrency, requests)], concurrency)
            rounds[name].append(Round(time.perf_counter() - started, replies))
    return rounds


def compare_cost(rounds: Mapping[str, Sequence[Round]]) -> dict[str, Any]:
    adapted, control = (np.array([r.seconds for r in rounds[name]]) for name in SIDES)
    # An answer that did not finish saves nothing, however soon it came.
    spoiled = np.array([not all(reply.ended for reply in r.replies) for r in rounds[ADAPTED]])
    adapted = np.where(spoiled, np.maximum(adapted, control), adapted)
    draws = _draws(len(adapted))
    cuts = 100 - 100 * adapted[draws].sum(axis=1) / control[draws].sum(axis=1)
    return {"cut": round(100 - 100 * adapted.sum() / control.sum(), 2), "interval": _interval(cuts)}


def compare_quality(replies: Mapping[str, Sequence[Reply]], references: Sequence[str]) -> dict[str, dict[str, Any]]:
    compared = {}
    for name, metric in metrics_for(references).items():
        adapted, control = (
            np.array([metric(reply.text, wanted) for reply, wanted in zip(replies[side], references, strict=True)])
            for side in SIDES
        )
        differences = adapted - control
        compared[name] = {
            ADAPTED: _mean(adapted),
            CONTROL: _mean(control),
            "difference": _mean(differences),
            "interval": _interval(differences[_draws(len(references))].mean(axis=1)),
        }
    return compared


def _answers(name: str, side: Side, count: int, batch_size: int) -> list[Reply]:
    # Requests of like length go together, for less padding.
    order = sorted(range(count), key=lambda number: len(side.requests[number].ids))
    batches = [order[start : start + batch_size] for start in range(0, count, batch_size)]
    replies: dict[int, Reply] = {}
    for batch in tracked(batches, f"{name} answers", len(batches)):
        replies.update(zip(batch, side.engine.answer([side.requests[n] for n in batch], batch_size), strict=True))
    return [replies[number] for number in range(count)]


def _timing(rounds: Sequence[Round]) -> dict[str, Any]:
    replies = [reply for r in rounds for reply in r.replies]
    return {
        "requests": len(replies),
        "unfinished": sum(not reply.ended for reply in replies),
        "milliseconds_per_request": round(1000 * sum(r.seconds for r in rounds) / len(replies), 2),
        "prefill_milliseconds": _mean([1000 * reply.prefill_seconds for reply in replies]),
        "decode_milliseconds": _mean([1000 * (reply.seconds - reply.prefill_seconds) for reply in replies]),
    }


def _draws(size: int) -> np.ndarray:
    """Paired bootstrap: each row draws the same requests for both sides."""
    return np.random.default_rng(0).integers(size, size=(RESAMPLES, size), dtype=np.int32)


def _interval(resampled: Floats) -> list[float]:
    return [round(float(bound), 2) for bound in np.percentile(resampled, [2.5, 97.5])]


def _mean(values: Sequence[float] | Floats) -> float:
    return round(float(np.mean(values)), 2)
