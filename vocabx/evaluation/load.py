"""How many requests a second a server gives as more come at once, and how that compares between two servers."""

import math
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from statistics import fmean
from typing import NamedTuple

import numpy as np

from vocabx.common.errors import VocabxError
from vocabx.common.progress import tracked
from vocabx.config.sections.serving import Load
from vocabx.evaluation.intervals import ratio_interval
from vocabx.evaluation.results import Gain, Level
from vocabx.evaluation.timing import WAVES_A_ROUND, Round, in_turns, replies_of, timed
from vocabx.serving.exchange import Engine, Request

MIN_GROWTH = 1.05  # a level that serves less than this times the best before it is the last
MIN_REQUESTS = 16  # of a round
MAX_FAILED_SHARE = 0.01  # of the requests at a level that may be chosen
Arguments = Sequence[str]


class Contender(NamedTuple):
    start: Callable[[int, Arguments], AbstractContextManager[Engine]]  # for a concurrency, with more arguments
    requests: Sequence[Request]


class Race(NamedTuple):
    levels: dict[str, Level]
    rounds: dict[str, list[Round]]

    def gain(self, own: str, rival: str) -> Gain:
        """A failed or unfinished answer takes its time, and does not count as served."""
        served = {name: np.array([_served([one]) / one.seconds for one in self.rounds[name]]) for name in (own, rival)}
        if not served[rival].all():
            raise VocabxError(f"the {rival} model ended no answer in a whole round; raise serve.max_answer_tokens")
        ratio = served[own].sum() / served[rival].sum()
        return Gain(ratio=ratio, interval=ratio_interval(served[own], served[rival]))


class LoadTest:
    def __init__(self, options: Load, price_per_hour: float, latency_ms: float | None) -> None:
        self.options, self.price_per_hour, self.latency_ms = options, price_per_hour, latency_ms

    def sweep(self, name: str, contender: Contender, tuned: Mapping[int, Arguments] | None = None) -> list[Level]:
        """Each level takes the arguments that were `tuned` at the concurrency nearest to it. All those are reached."""
        levels, settings = list[Level](), tuned or {1: ()}
        for concurrency in sorted(set(self.options.concurrencies)):
            nearest = min(settings, key=lambda own: abs(math.log(own / concurrency)))
            try:
                levels.append(level := self.level(contender, concurrency, settings[nearest]))
            except VocabxError as error:  # such as too little memory for so many slots
                if not levels:
                    raise
                print(f"warning: {name} cannot take {concurrency} at once: {error}", file=sys.stderr)
                break
            print(f"{name}, {concurrency} at once: {level.requests_per_second:.2f} requests a second", flush=True)
            before = max((own.requests_per_second for own in levels[:-1]), default=0)
            if level.requests_per_second < MIN_GROWTH * before and concurrency >= max(settings):
                break
        return levels

    def tune(self, name: str, contender: Contender, concurrency: int, tried: Sequence[Arguments]) -> Arguments:
        """The fastest of the `tried`."""
        if len(tried) == 1:
            return tried[0]
        shown = tracked(tried, f"tuning {name}, {concurrency} at once", len(tried))
        return max(shown, key=lambda own: self.level(contender, concurrency, own).requests_per_second)

    def level(self, contender: Contender, concurrency: int, arguments: Arguments) -> Level:
        """One round, on the last of the requests. The race takes the first."""
        with contender.start(concurrency, arguments) as engine:
            requests = _cycled(contender.requests[::-1], 0, concurrency + _size(concurrency))
            engine.answer(requests[:concurrency], concurrency)
            spent = time.process_time()
            rounds = [timed(engine, requests[concurrency:], concurrency)]
            return self._summary(rounds, concurrency, arguments, time.process_time() - spent)

    def best(self, levels: Sequence[Level]) -> Level:
        """The most requests a second within the limit on latency or, if none is, the shortest wait."""
        sound = [own for own in levels if own.failed <= MAX_FAILED_SHARE * own.requests] or levels
        within = [own for own in sound if own.p95_milliseconds <= (self.latency_ms or math.inf)]
        if not within:
            return min(sound, key=lambda own: own.p95_milliseconds)
        return max(within, key=lambda own: own.requests_per_second)

    def race(self, entrants: Mapping[str, tuple[Contender, Level]]) -> Race:
        """Each at its own level, afresh, since the best of several timings flatters."""
        rounds = {name: list[Round]() for name in entrants}
        size, spent = max(_size(level.concurrency) for _, level in entrants.values()), dict.fromkeys(entrants, 0.0)
        with ExitStack() as servers:
            engines = {}
            for name, (contender, level) in entrants.items():
                engines[name] = servers.enter_context(contender.start(level.concurrency, level.arguments))
                engines[name].answer(_cycled(contender.requests[::-1], 0, level.concurrency), level.concurrency)
            for number, name in in_turns(list(entrants), self.options.rounds, "racing at the best levels"):
                (contender, level), before = entrants[name], time.process_time()
                requests = _cycled(contender.requests, number * size, size)
                rounds[name].append(timed(engines[name], requests, level.concurrency))
                spent[name] += time.process_time() - before
        chosen = {name: level for name, (_, level) in entrants.items()}
        levels = {n: self._summary(rounds[n], own.concurrency, own.arguments, spent[n]) for n, own in chosen.items()}
        return Race(levels, rounds)

    def _summary(self, rounds: Sequence[Round], concurrency: int, arguments: Arguments, client_seconds: float) -> Level:
        replies, seconds = replies_of(rounds), sum(own.seconds for own in rounds)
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
            answer_tokens=fmean(reply.written for reply in replies),
            client_share=client_seconds / seconds,
            arguments=list(arguments),
        )


def _size(concurrency: int) -> int:
    return max(MIN_REQUESTS, WAVES_A_ROUND * concurrency)


def _cycled(requests: Sequence[Request], start: int, count: int) -> list[Request]:
    return [requests[number % len(requests)] for number in range(start, start + count)]


def _served(rounds: Sequence[Round]) -> int:
    return sum(reply.ended for reply in replies_of(rounds))
