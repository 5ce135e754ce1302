"""Time ways of decoding on the same requests, and choose the size of tree that is fastest on this machine."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from vocabx.common.progress import tracked
from vocabx.model.decoder import CachedDecoder
from vocabx.serving.exchange import Request
from vocabx.speculative.decode import Round, decode
from vocabx.speculative.drafter import Drafter

SMALLEST_TREE = 4


class Answer(NamedTuple):
    tokens: list[int]
    rounds: int  # passes of the target after the prompt's
    prefill_seconds: float
    decode_seconds: float


Way = Callable[[int], Answer]  # answers the request of this number


def way_of(
    target: CachedDecoder, requests: Sequence[Request], drafter: Drafter | None = None, temperature: float = 0.0
) -> Way:
    return lambda n: _timed(decode(target, requests[n].ids, requests[n].max_tokens, drafter, temperature, seed=n))


def _timed(rounds: Iterator[Round]) -> Answer:
    started = time.perf_counter()
    first = next(rounds)
    read = time.perf_counter()
    others = list(rounds)
    tokens = [token for own in (first, *others) for token in own.tokens]
    return Answer(tokens, len(others), read - started, time.perf_counter() - read)


def race(ways: Mapping[str, Way], requests: int) -> dict[str, list[Answer]]:
    """The ways take turns, and turns at going first, so a drift in the machine's speed falls on all."""
    for way in ways.values():
        way(0)  # to warm up
    names, answers = list(ways), {name: list[Answer]() for name in ways}
    for number in tracked(range(requests), "timing", requests):
        first = number % len(names)
        for name in names[first:] + names[:first]:
            answers[name].append(ways[name](number))
    return answers


def tokens_per_round(answers: Sequence[Answer]) -> float:
    """The first token comes with the prompt's pass, so it does not count."""
    return round(
        sum(len(answer.tokens) - 1 for answer in answers) / max(1, sum(answer.rounds for answer in answers)), 2
    )


def speedup(answers: Sequence[Answer], plain: Sequence[Answer]) -> float:
    """In tokens a second, once the prompt is read."""
    own, rival = (
        sum(answer.decode_seconds for answer in side) / max(1, sum(len(answer.tokens) - 1 for answer in side))
        for side in (answers, plain)
    )
    return round(rival / own, 2)


def identical(answers: Sequence[Answer], plain: Sequence[Answer]) -> float:
    return round(
        100 * float(np.mean([own.tokens == rival.tokens for own, rival in zip(answers, plain, strict=True)])), 2
    )


def fastest_size(target: CachedDecoder, drafter: Drafter, requests: Sequence[Request]) -> Drafter:
    """Tries the drafter's own number of nodes, and its halves."""
    most = drafter.shape.nodes
    sizes = {most, *(size for halvings in range(most.bit_length()) if (size := most >> halvings) >= SMALLEST_TREE)}
    trials = {str(size): replace(drafter, shape=drafter.shape._replace(nodes=size)) for size in sorted(sizes)}
    answers = race({size: way_of(target, requests, trial) for size, trial in trials.items()}, len(requests))
    seconds = {size: sum(answer.decode_seconds for answer in own) for size, own in answers.items()}
    for name, own in answers.items():
        milliseconds = 1000 * seconds[name] / max(1, sum(answer.rounds for answer in own))
        print(f"{name:>4} nodes: {tokens_per_round(own):.2f} tokens and {milliseconds:.0f} ms a round")
    return trials[min(seconds, key=seconds.__getitem__)]
