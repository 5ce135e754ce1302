"""The one timer: the same requests to each side, at one concurrency, and what each cost."""

import time
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from vocabx.common.arrays import Floats
from vocabx.common.errors import VocabxError
from vocabx.common.progress import tracked
from vocabx.config.layout import ADAPTED, CONTROL
from vocabx.evaluation.intervals import ratio_interval
from vocabx.evaluation.results import Cost, Timing
from vocabx.serving.exchange import Engine, Reply, Request, Side, Sleeper
from vocabx.vocabulary.cost import percent_reduction

WARM_UP_WAVES = 2
MIN_ROUNDS = 10  # requests that ran together share their luck, so only whole rounds are independent
WAVES_A_ROUND = 4  # a longer round spends less of its time filling and draining the server


class Round(NamedTuple):
    seconds: float
    replies: list[Reply]

    def shares(self) -> Floats:
        """Each request's part of the round's time, by how long it was under way: rows of (answering, lost)."""
        busy = np.array([(reply.seconds, reply.lost_seconds) for reply in self.replies])
        return np.asarray(self.seconds * busy / busy.sum())


def timed(engine: Engine, requests: Sequence[Request], concurrency: int) -> Round:
    if isinstance(engine, Sleeper):
        engine.ready()
    started = time.perf_counter()
    replies = engine.answer(requests, concurrency)
    return Round(time.perf_counter() - started, replies)


def in_turns(names: Sequence[str], rounds: int, title: str) -> Iterator[tuple[int, str]]:
    """The sides take turns in each round, and turns at going first, so a drift in the machine's speed falls on all."""
    for number in tracked(range(rounds), title, rounds):
        yield from ((number, names[(number + turn) % len(names)]) for turn in range(len(names)))


def race(
    sides: Mapping[str, Side], requests: int, concurrency: int = 1, *, cached: bool = False
) -> dict[str, list[Round]]:
    """If need be, requests are sent again; but not to servers that are `cached`, which would read them for nothing."""
    warm_up = WARM_UP_WAVES * concurrency
    available = min(len(side.requests) for side in sides.values()) - warm_up * cached
    if cached and available < MIN_ROUNDS * concurrency:
        raise VocabxError(
            f"timing {concurrency} at once behind a prefix cache takes {MIN_ROUNDS * concurrency + warm_up} distinct "
            "requests; hold out that many and set serve.timed_requests to it, or lower serve.concurrency"
        )
    for side in sides.values():
        side.engine.answer(side.requests[-warm_up:], concurrency)
    requests = min(requests, available)
    rounds_needed = requests
    if concurrency > 1:
        requests = max(requests, MIN_ROUNDS * concurrency)
        rounds_needed = max(MIN_ROUNDS, requests // (WAVES_A_ROUND * concurrency))
    parts = np.array_split(np.arange(requests) % available, rounds_needed)
    rounds = {name: list[Round]() for name in sides}
    for number, name in in_turns(list(sides), len(parts), "timing"):
        engine, queue = sides[name]
        rounds[name].append(timed(engine, [queue[index] for index in parts[number]], concurrency))
    return rounds


def replies_of(rounds: Sequence[Round]) -> list[Reply]:
    return [reply for timed_round in rounds for reply in timed_round.replies]


def compare_cost(adapted: Sequence[Round], control: Sequence[Round], price_per_hour: float = 1.0) -> Cost:
    answered = sum(not reply.failure for reply in replies_of(control))
    if not answered:
        raise VocabxError(f"the control answered no timed request: {control[-1].replies[-1].failure}")
    charged = np.array([_charged(*rounds) for rounds in zip(adapted, control, strict=True)])
    adapted_seconds, control_seconds = charged[charged[:, 1] > 0].T
    low, high = ratio_interval(adapted_seconds, control_seconds)
    seconds = {ADAPTED: adapted_seconds.sum(), CONTROL: control_seconds.sum()}
    return Cost(
        cut=percent_reduction(seconds[ADAPTED], seconds[CONTROL]),
        interval=(percent_reduction(high, 1), percent_reduction(low, 1)),
        per_million_requests={side: 1e6 * total / answered / 3600 * price_per_hour for side, total in seconds.items()},
    )


def _charged(adapted: Round, control: Round) -> tuple[float, float]:
    """An answer that failed or was cut off saves nothing, however soon it came. Nor does the control's bad luck."""
    adapted_shares = adapted.shares()
    control_seconds = control.shares()[:, 0]
    if_spoiled = np.maximum(adapted_shares.sum(axis=1), control_seconds)
    adapted_seconds = np.where([reply.ended for reply in adapted.replies], adapted_shares[:, 0], if_spoiled)
    answered = [not reply.failure for reply in control.replies]
    return adapted_seconds[answered].sum(), control_seconds[answered].sum()


def summary(rounds: Sequence[Round]) -> Timing:
    replies = replies_of(rounds)
    answered = [reply for reply in replies if not reply.failure]
    if not answered:
        raise VocabxError(f"every timed request failed, the last with: {replies[-1].failure}")
    seconds = sum(timed_round.seconds for timed_round in rounds)
    p50, p90, p99 = np.percentile([1000 * (reply.seconds + reply.lost_seconds) for reply in answered], (50, 90, 99))
    return Timing(
        requests=len(replies),
        failed=len(replies) - len(answered),
        unfinished=sum(not reply.ended for reply in answered),
        retries=sum(reply.retries for reply in replies),
        requests_per_second=round(sum(reply.ended for reply in replies) / seconds, 3),
        prefill_milliseconds=1000 * fmean(reply.prefill_seconds for reply in answered),
        decode_milliseconds=1000 * fmean(reply.seconds - reply.prefill_seconds for reply in answered),
        p50_milliseconds=p50,
        p90_milliseconds=p90,
        p99_milliseconds=p99,
    )
