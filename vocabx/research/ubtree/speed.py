"""How fast a drafter makes decoding, and the size of tree that is fastest on this machine."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from vocabx.evaluation.timing import race, replies_of
from vocabx.model.decoder import Decoder
from vocabx.research.ubtree.decode import decode
from vocabx.research.ubtree.drafter import Drafter
from vocabx.serving.exchange import Reply, Request, Side

MIN_NODES = 4


@dataclass(frozen=True)
class DraftingEngine:
    """UBTree's decoding loop, one request at a time."""

    target: Decoder
    drafter: Drafter | None = None
    temperature: float = 0.0

    def answer(self, requests: Sequence[Request], concurrency: int) -> list[Reply]:
        return [self._reply(request) for request in requests]

    def _reply(self, request: Request) -> Reply:
        seed = sum(request.ids)  # the same for every drafter, so that all sample the same answer
        started = time.perf_counter()
        rounds = decode(self.target, request.ids, request.max_tokens, self.drafter, self.temperature, seed)
        prefill = next(rounds)
        prefill_seconds = time.perf_counter() - started
        later_rounds = list(rounds)
        seconds = time.perf_counter() - started
        ids = [token for accepted in (prefill, *later_rounds) for token in accepted.tokens]
        return Reply(
            text=self.target.codec.text(ids),
            prompt_tokens=len(request.ids),
            completion_tokens=len(ids),
            ended=ids[-1] in self.target.eos_token_ids,
            seconds=seconds,
            prefill_seconds=prefill_seconds,
            rounds=len(later_rounds),
        )


def tokens_per_round(replies: Sequence[Reply]) -> float:
    return _decoded_tokens(replies) / max(1, _rounds(replies))


def speedup(replies: Sequence[Reply], plain_replies: Sequence[Reply]) -> float:
    """In tokens a second, once the prompt is read."""
    return _seconds_per_token(plain_replies) / _seconds_per_token(replies)


def percent_identical(replies: Sequence[Reply], plain_replies: Sequence[Reply]) -> float:
    pairs = zip(replies, plain_replies, strict=True)
    return 100 * fmean(
        (reply.text, reply.completion_tokens) == (plain.text, plain.completion_tokens) for reply, plain in pairs
    )


def with_fastest_tree(target: Decoder, drafter: Drafter, requests: Sequence[Request]) -> Drafter:
    """Times the drafter's own number of nodes, and its halves."""
    sizes = [drafter.shape.nodes]
    while sizes[0] // 2 >= MIN_NODES:
        sizes.insert(0, sizes[0] // 2)
    drafters = {str(size): replace(drafter, shape=drafter.shape._replace(nodes=size)) for size in sizes}
    sides = {size: Side(DraftingEngine(target, sized), requests) for size, sized in drafters.items()}
    seconds = {}
    for size, timed_rounds in race(sides, len(requests)).items():
        replies = replies_of(timed_rounds)
        seconds[size] = _decode_seconds(replies)
        milliseconds = 1000 * seconds[size] / max(1, _rounds(replies))
        print(f"{size:>4} nodes: {tokens_per_round(replies):.2f} tokens and {milliseconds:.0f} ms a round")
    return drafters[min(seconds, key=lambda size: seconds[size])]


def _decoded_tokens(replies: Sequence[Reply]) -> int:
    """The first token comes with the prompt's pass, so it does not count."""
    return sum(reply.completion_tokens - 1 for reply in replies)


def _rounds(replies: Sequence[Reply]) -> int:
    return sum(reply.rounds for reply in replies)


def _decode_seconds(replies: Sequence[Reply]) -> float:
    return sum(reply.seconds - reply.prefill_seconds for reply in replies)


def _seconds_per_token(replies: Sequence[Reply]) -> float:
    return _decode_seconds(replies) / max(1, _decoded_tokens(replies))
