"""The one timer: the same requests to each side, at one concurrency, and what each cost."""

import time
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from vocabx.common.arrays import Floats
from vocabx.common.errors import VocabxError
from vocabx.common.progress import tracked
from vocabx.config.layout import ADAPTED, CONTROL
from vocabx.evaluation.intervals import paired
from vocabx.evaluation.results import Cost, Timing
from vocabx.serving.exchange import Engine, Reply, Request, Side
from vocabx.vocabulary.cost import cut

WARM_UP_WAVES = 2
WAVES_A_ROUND = 4  # a longer round spends less of its time filling and draining the server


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


def race(sides: Mapping[str, Side], requests: int, concurrency: int = 1) -> dict[str, list[Round]]:
    """The sides take turns, and turns at going first, so a drift in the machine's speed falls on all."""
    for side in sides.values():
        side.engine.answer(side.requests[-WARM_UP_WAVES * concurrency :], concurrency)
    requests = min(requests, *(len(side.requests) for side in sides.values()))
    size = 1 if concurrency == 1 else WAVES_A_ROUND * concurrency
    parts = np.array_split(np.arange(requests), max(1, requests // size))
    names, rounds = list(sides), {name: list[Round]() for name in sides}
    for number, part in enumerate(tracked(parts, "timing", len(parts))):
        for name in names[(first := number % len(names)) :] + names[:first]:
            engine, queue = sides[name]
            rounds[name].append(timed(engine, [queue[index] for index in part], concurrency))
    return rounds


def replies_of(rounds: Sequence[Round]) -> list[Reply]:
    return [reply for own in rounds for reply in own.replies]


def compare_cost(own: Sequence[Round], rival: Sequence[Round], price_per_hour: float = 1.0) -> Cost:
    adapted, control = (np.concatenate([r.shares() for r in rounds]) for rounds in (own, rival))
    finished = np.array([reply.ended for reply in replies_of(own)])
    # An answer that failed or was cut off saves nothing, however soon it came. Nor is the control's bad luck a saving.
    answered = np.array([not reply.failure for reply in replies_of(rival)])
    adapted = np.where(finished, adapted[:, 0], np.maximum(adapted.sum(axis=1), control[:, 0]))[answered]
    control = control[answered, 0]
    if not len(control):
        raise VocabxError(f"the control answered no timed request: {rival[-1].replies[-1].failure}")
    saved, interval = paired(cut, adapted, control)
    hours = {ADAPTED: adapted.mean() / 3600, CONTROL: control.mean() / 3600}
    money = {name: 1e6 * own * price_per_hour for name, own in hours.items()}
    return Cost(cut=saved, interval=interval, per_million_requests=money)


def summary(rounds: Sequence[Round]) -> Timing:
    replies = replies_of(rounds)
    answered = [reply for reply in replies if not reply.failure]
    if not answered:
        raise VocabxError(f"every timed request failed, the last with: {replies[-1].failure}")
    latencies = np.percentile([1000 * (reply.seconds + reply.lost_seconds) for reply in answered], (50, 90, 99))
    return Timing(
        requests=len(replies),
        failed=len(replies) - len(answered),
        unfinished=sum(not reply.ended for reply in answered),
        retries=sum(reply.retries for reply in replies),
        requests_per_second=round(sum(reply.ended for reply in replies) / sum(r.seconds for r in rounds), 3),
        prefill_milliseconds=1000 * fmean(reply.prefill_seconds for reply in answered),
        decode_milliseconds=1000 * fmean(reply.seconds - reply.prefill_seconds for reply in answered),
        **dict(zip(("p50_milliseconds", "p90_milliseconds", "p99_milliseconds"), latencies, strict=True)),
    )
