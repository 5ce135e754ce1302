"""How many requests a second a server gives as more come at once, and how that compares between two servers.

No request is timed on a server that has seen it, since its prompt would be in the cache and cost next to nothing.
"""

import math
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

import numpy as np

from vocabx.common.arrays import Floats
from vocabx.common.errors import VocabxError
from vocabx.common.progress import tracked
from vocabx.config.sections.serving import Load
from vocabx.evaluation.intervals import ratio_interval
from vocabx.evaluation.results import Gain, Level
from vocabx.evaluation.timing import WAVES_A_ROUND, Round, in_turns, replies_of, timed
from vocabx.serving.exchange import Engine, Request

MIN_GROWTH = 1.05  # a level that serves less than this times the best before it is the last
MIN_REQUESTS = 16  # of a round
MIN_WAVES = 2  # a round with fewer requests for each slot hardly fills the server
MIN_ROUNDS = 2  # for an interval
MAX_FAILED_SHARE = 0.01  # of the requests at a level that may be chosen
Arguments = Sequence[str]


@dataclass
class Contender:
    start: Callable[[int, Arguments], AbstractContextManager[Engine]]  # for a concurrency, with more arguments
    requests: Sequence[Request]  # no two alike
    keeps_cache: bool = False  # `start` only connects to a server that runs on, so a request can be sent just once
    used: int = 0  # of the last requests, which such a server has seen

    @property
    def unused(self) -> int:
        return len(self.requests) - self.used

    def take_last(self, count: int) -> Sequence[Request]:
        taken = self.requests[self.unused - count : self.unused]
        if self.keeps_cache:
            self.used += count
        return taken


class Entrant(NamedTuple):
    contender: Contender
    level: Level


class Race(NamedTuple):
    levels: dict[str, Level]
    rounds: dict[str, list[Round]]

    def gain(self, name: str, rival: str) -> Gain:
        """A failed or unfinished answer takes its time, and does not count as served."""
        rates = _rates(self.rounds[name])
        rival_rates = _rates(self.rounds[rival])
        if not rival_rates.all():
            raise VocabxError(f"the {rival} model ended no answer in a whole round; raise serve.max_answer_tokens")
        return Gain(ratio=rates.sum() / rival_rates.sum(), interval=ratio_interval(rates, rival_rates))


class LoadTest:
    def __init__(self, options: Load, price_per_hour: float, latency_ms: float | None) -> None:
        self.options = options
        self.price_per_hour = price_per_hour
        self.latency_ms = latency_ms

    def sweep(self, name: str, contender: Contender, tuned: Mapping[int, Arguments] | None = None) -> list[Level]:
        """Each level takes the arguments that were `tuned` at the concurrency nearest to it. All those are reached."""
        levels: list[Level] = []
        tuned = tuned or {1: ()}
        for concurrency in sorted(set(self.options.concurrencies)):
            nearest = min(tuned, key=lambda tuned_at: abs(math.log(tuned_at / concurrency)))
            try:
                level = self.level(contender, concurrency, tuned[nearest])
            except VocabxError as error:  # such as too little memory for so many slots
                if not levels:
                    raise
                print(f"warning: {name} cannot take {concurrency} at once: {error}", file=sys.stderr)
                break
            print(f"{name}, {concurrency} at once: {level.requests_per_second:.2f} requests a second", flush=True)
            best_before = max((earlier.requests_per_second for earlier in levels), default=0)
            levels.append(level)
            if level.requests_per_second < MIN_GROWTH * best_before and concurrency >= max(tuned):
                break
        return levels

    def tune(self, name: str, contender: Contender, concurrency: int, tried: Sequence[Arguments]) -> Arguments:
        """The fastest of the `tried`."""
        if len(tried) == 1:
            return tried[0]
        shown = tracked(tried, f"tuning {name}, {concurrency} at once", len(tried))
        return max(shown, key=lambda arguments: self.level(contender, concurrency, arguments).requests_per_second)

    def level(self, contender: Contender, concurrency: int, arguments: Arguments) -> Level:
        """One round, on the last of the requests. The race takes the first."""
        kept_for_race = (1 + MIN_ROUNDS * MIN_WAVES) * concurrency if contender.keeps_cache else 0
        available = contender.unused - kept_for_race - concurrency  # one wave warms the server up
        if available < MIN_WAVES * concurrency:
            raise _too_few(len(contender.requests), concurrency)
        requests = contender.take_last(concurrency + min(_round_size(concurrency), available))
        with contender.start(concurrency, arguments) as engine:
            engine.answer(requests[:concurrency], concurrency)
            started = time.process_time()
            rounds = [timed(engine, requests[concurrency:], concurrency)]
            return self._summary(rounds, concurrency, arguments, time.process_time() - started)

    def best(self, levels: Sequence[Level]) -> Level:
        """The most requests a second within the limit on latency or, if none is, the shortest wait."""
        sound = [level for level in levels if level.failed <= MAX_FAILED_SHARE * level.requests] or levels
        within = [level for level in sound if level.p95_milliseconds <= (self.latency_ms or math.inf)]
        if not within:
            return min(sound, key=lambda level: level.p95_milliseconds)
        return max(within, key=lambda level: level.requests_per_second)

    def race(self, entered: Mapping[str, tuple[Contender, Level]]) -> Race:
        """Each at its own level, afresh, since the best of several timings flatters.

        When the requests run out, the servers are started anew. If they cannot be, the rounds are fewer.
        """
        entrants = {name: Entrant(*pair) for name, pair in entered.items()}
        contenders = [entrant.contender for entrant in entrants.values()]
        concurrency = max(entrant.level.concurrency for entrant in entrants.values())
        available = min(contender.unused for contender in contenders) - concurrency
        count = self.options.rounds
        size = min(available, max(_round_size(concurrency), min(self.options.requests, available) // count))
        if any(contender.keeps_cache for contender in contenders):
            size = min(size, max(MIN_WAVES * concurrency, available // count))
            count = min(count, available // max(size, 1))
        if size < MIN_WAVES * concurrency or count < MIN_ROUNDS:
            raise _too_few(len(contenders[0].requests), concurrency)

        rounds: dict[str, list[Round]] = {name: [] for name in entrants}
        client_seconds = dict.fromkeys(entrants, 0.0)
        engines: dict[str, Engine] = {}
        rounds_per_start = available // size
        with ExitStack() as servers:
            for index, name in in_turns(list(entrants), count, "racing at the best levels"):
                first = index % rounds_per_start * size
                is_first_turn = all(len(timings) == index for timings in rounds.values())
                if first == 0 and is_first_turn:
                    servers.close()
                    engines = _started(entrants, servers)
                contender, level = entrants[name]
                started = time.process_time()
                rounds[name].append(timed(engines[name], contender.requests[first : first + size], level.concurrency))
                client_seconds[name] += time.process_time() - started
        levels = {
            name: self._summary(rounds[name], level.concurrency, level.arguments, client_seconds[name])
            for name, (_, level) in entrants.items()
        }
        return Race(levels, rounds)

    def _summary(self, rounds: Sequence[Round], concurrency: int, arguments: Arguments, client_seconds: float) -> Level:
        replies = replies_of(rounds)
        seconds = sum(timing.seconds for timing in rounds)
        median, slow = np.percentile([1000 * (reply.seconds + reply.lost_seconds) for reply in replies], (50, 95))
        served = _served(rounds)
        return Level(
            concurrency=concurrency,
            requests=len(replies),
            failed=sum(bool(reply.failure) for reply in replies),
            requests_per_second=round(served / seconds, 3),
            cost_per_million=1e6 * self.price_per_hour * seconds / served / 3600 if served else None,
            p50_milliseconds=median,
            p95_milliseconds=slow,
            answer_tokens=fmean(reply.completion_tokens for reply in replies),
            client_share=client_seconds / seconds,
            arguments=list(arguments),
        )


def _started(entrants: Mapping[str, Entrant], servers: ExitStack) -> dict[str, Engine]:
    """Each is warmed up on requests that no round has."""
    engines = {}
    for name, (contender, level) in entrants.items():
        engines[name] = servers.enter_context(contender.start(level.concurrency, level.arguments))
        engines[name].answer(contender.take_last(level.concurrency), level.concurrency)
    return engines


def _too_few(held_out: int, concurrency: int) -> VocabxError:
    return VocabxError(
        f"{held_out:,} held-out requests are too few to time {concurrency} at once without sending any twice; "
        "add logs, or raise sample.test_share"
    )


def _round_size(concurrency: int) -> int:
    return max(MIN_REQUESTS, WAVES_A_ROUND * concurrency)


def _rates(rounds: Sequence[Round]) -> Floats:
    return np.array([_served([timing]) / timing.seconds for timing in rounds])


def _served(rounds: Sequence[Round]) -> int:
    return sum(reply.ended for reply in replies_of(rounds))
