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

SMALLEST_TREE = 4


@dataclass(frozen=True)
class DraftingEngine:
    """vocabx's own decoding loop, one request at a time."""

    target: Decoder
    drafter: Drafter | None = None
    temperature: float = 0.0

    def answer(self, requests: Sequence[Request], concurrency: int) -> list[Reply]:
        return list(map(self._reply, requests))

    def _reply(self, request: Request) -> Reply:
        started = time.perf_counter()
        rounds = decode(self.target, request.ids, request.max_tokens, self.drafter, self.temperature, sum(request.ids))
        first, prefill = next(rounds), time.perf_counter() - started
        others, seconds = list(rounds), time.perf_counter() - started
        ids = [token for own in (first, *others) for token in own.tokens]
        text, ended = self.target.codec.text(ids), ids[-1] in self.target.end_ids
        return Reply(text, len(request.ids), len(ids), ended, seconds, prefill, rounds=len(others))


def tokens_per_round(replies: Sequence[Reply]) -> float:
    """The first token comes with the prompt's pass, so it does not count."""
    return sum(reply.written - 1 for reply in replies) / max(1, sum(reply.rounds for reply in replies))


def decode_seconds(replies: Sequence[Reply]) -> float:
    return sum(reply.seconds - reply.prefill_seconds for reply in replies)


def speedup(replies: Sequence[Reply], plain: Sequence[Reply]) -> float:
    """In tokens a second, once the prompt is read."""
    own, rival = (decode_seconds(side) / max(1, sum(reply.written - 1 for reply in side)) for side in (replies, plain))
    return rival / own


def identical(replies: Sequence[Reply], plain: Sequence[Reply]) -> float:
    return 100 * fmean((a.text, a.written) == (b.text, b.written) for a, b in zip(replies, plain, strict=True))


def fastest_size(target: Decoder, drafter: Drafter, requests: Sequence[Request]) -> Drafter:
    """Tries the drafter's own number of nodes, and its halves."""
    most = drafter.shape.nodes
    sizes = {most, *(size for halvings in range(most.bit_length()) if (size := most >> halvings) >= SMALLEST_TREE)}
    trials = {str(size): replace(drafter, shape=drafter.shape._replace(nodes=size)) for size in sorted(sizes)}
    raced = race({size: Side(DraftingEngine(target, trial), requests) for size, trial in trials.items()}, len(requests))
    replies = {size: replies_of(rounds) for size, rounds in raced.items()}
    for name, own in replies.items():
        milliseconds = 1000 * decode_seconds(own) / max(1, sum(reply.rounds for reply in own))
        print(f"{name:>4} nodes: {tokens_per_round(own):.2f} tokens and {milliseconds:.0f} ms a round")
    return trials[min(replies, key=lambda size: decode_seconds(replies[size]))]
