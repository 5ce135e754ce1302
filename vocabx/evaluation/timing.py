"""The load test: the same requests to both sides, at one concurrency, and what each cost."""

import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from vocabx.common.arrays import Floats
from vocabx.common.errors import VocabxError
from vocabx.common.progress import tracked
from vocabx.config.layout import ADAPTED, CONTROL, SIDES
from vocabx.evaluation.intervals import draws, interval
from vocabx.serving.exchange import Engine, Reply, Request, Side

WARM_UP_WAVES = 2
WAVES_A_ROUND = 4  # a longer round spends less of its time filling and draining the server
PERCENTILES = (50, 90, 99)


class Round(NamedTuple):
    seconds: float
    replies: list[Reply]

    def shares(self) -> Floats:
        """Each request's part of the round's time, by how long it was under way: rows of (answering, lost)."""
        busy = np.array([(reply.seconds, reply.lost_seconds) for reply in self.replies])
        return np.asarray(self.seconds * busy / busy.sum())


def timed(engine: Engine, requests: Sequence[Request], concurrency: int) -> Round:
    started = time.perf_counter()
    replies = engine.answer(requests, concurrency)
    return Round(time.perf_counter() - started, replies)


def timed_rounds(sides: Mapping[str, Side], requests: int, concurrency: int) -> dict[str, list[Round]]:
    """The sides take turns, and turns at going first, so a drift in the machine's speed falls on both."""
    for side in sides.values():
        side.engine.answer(side.requests[-WARM_UP_WAVES * concurrency :], concurrency)
    requests = min(requests, len(sides[ADAPTED].requests))
    size = 1 if concurrency == 1 else WAVES_A_ROUND * concurrency
    parts = np.array_split(np.arange(requests), max(1, requests // size))
    rounds: dict[str, list[Round]] = {name: [] for name in SIDES}
    for number, part in enumerate(tracked(parts, "timing", len(parts))):
        for name in SIDES[:: -1 if number % 2 else 1]:
            engine, queue = sides[name]
            rounds[name].append(timed(engine, [queue[index] for index in part], concurrency))
    return rounds


def compare_cost(rounds: Mapping[str, Sequence[Round]], price_per_hour: float) -> dict[str, Any]:
    adapted, control = (np.concatenate([r.shares() for r in rounds[name]]) for name in SIDES)
    finished = np.array([reply.ended for r in rounds[ADAPTED] for reply in r.replies])
    # An answer that failed or was cut off saves nothing, however soon it came. Nor is the control's bad luck a saving.
    answered = np.array([not reply.failure for r in rounds[CONTROL] for reply in r.replies])
    adapted = np.where(finished, adapted[:, 0], np.maximum(adapted.sum(axis=1), control[:, 0]))[answered]
    control = control[answered, 0]
    if not len(control):
        raise VocabxError(f"the control answered no timed request: {rounds[CONTROL][-1].replies[-1].failure}")
    drawn = draws(len(adapted))
    return {
        "cut": round(float(100 - 100 * adapted.sum() / control.sum()), 2),
        "interval": interval(100 - 100 * adapted[drawn].sum(axis=1) / control[drawn].sum(axis=1)),
        "per_million_requests": {
            name: round(float(seconds.mean()) * 1e6 / 3600 * price_per_hour, 2)
            for name, seconds in zip(SIDES, (adapted, control), strict=True)
        },
    }


def summary(rounds: Sequence[Round]) -> dict[str, Any]:
    replies = [reply for r in rounds for reply in r.replies]
    answered = [reply for reply in replies if not reply.failure]
    if not answered:
        raise VocabxError(f"every timed request failed, the last with: {replies[-1].failure}")
    latencies = np.percentile([reply.seconds + reply.lost_seconds for reply in answered], PERCENTILES)
    prefill = np.mean([reply.prefill_seconds for reply in answered])
    return {
        "requests": len(replies),
        "failed": len(replies) - len(answered),
        "unfinished": sum(not reply.ended for reply in answered),
        "retries": sum(reply.retries for reply in replies),
        "requests_per_second": round(sum(reply.ended for reply in replies) / sum(r.seconds for r in rounds), 3),
        "prefill_milliseconds": _milliseconds(prefill),
        "decode_milliseconds": _milliseconds(np.mean([reply.seconds for reply in answered]) - prefill),
        **{f"p{rank}_milliseconds": _milliseconds(value) for rank, value in zip(PERCENTILES, latencies, strict=True)},
    }


def _milliseconds(seconds: Any) -> float:
    return round(1000 * float(seconds), 2)
