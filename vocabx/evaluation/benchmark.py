"""Put the same requests to the adapted model and its control, and compare time and quality."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from vocabx.common.arrays import Floats
from vocabx.common.errors import VocabxError
from vocabx.common.progress import tracked
from vocabx.config.layout import ADAPTED, CONTROL, SIDES
from vocabx.config.params import Serve
from vocabx.corpus.conversation import Conversation
from vocabx.evaluation import timing
from vocabx.evaluation.intervals import draws, interval
from vocabx.evaluation.quality import metrics_for
from vocabx.serving.engines.table import ENGINES
from vocabx.serving.exchange import Reply, Served, Side, lead_of, requests_for
from vocabx.tokenizer.codec import Codec

MAX_FAILED_SHARE = 0.1


class Outcome(NamedTuple):
    details: dict[str, Any]
    answers: list[dict[str, str]]  # for each request that quality was taken on: the logged answer, and each side's


def run_benchmark(folders: Mapping[str, Path], conversations: Sequence[Conversation], options: Serve) -> Outcome:
    """`folders` holds the model of each side."""
    references = [c.answer.removeprefix(lead_of(c)) for c in conversations[: options.quality_requests]]
    with ExitStack() as engines:
        sides = {}
        for name in SIDES:
            requests = requests_for(Codec(folders[name]), conversations, options.max_answer_tokens)
            engine = engines.enter_context(ENGINES[options.engine](Served.of(name, folders[name], requests), options))
            sides[name] = Side(engine, requests)
        rounds = timing.timed_rounds(sides, options.timed_requests, options.concurrency)
        replies = {name: _answers(name, side, len(references), options.batch_size) for name, side in sides.items()}
    answered = {name: [reply for reply in replies[name] if not reply.failure] for name in SIDES}
    details = {
        "timing": {name: timing.summary(rounds[name]) for name in SIDES},
        "cost": timing.compare_cost(rounds, options.price_per_hour),
        "tokens": {
            name: {
                "prompt": _mean([r.read for r in answered[name]]),
                "answer": _mean([r.written for r in answered[name]]),
            }
            for name in SIDES
        },
        "quality": compare_quality(replies, references),
        "requests": len(references),
        "unfinished": {name: sum(not reply.ended for reply in answered[name]) for name in SIDES},
        "failed": {name: len(references) - len(answered[name]) for name in SIDES},
    }
    answers = [
        {"reference": text} | {name: replies[name][n].text for name in SIDES} for n, text in enumerate(references)
    ]
    return Outcome(details, answers)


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


def compare_quality(replies: Mapping[str, Sequence[Reply]], references: Sequence[str]) -> dict[str, dict[str, Any]]:
    compared = {}
    for name, metric in metrics_for(references).items():
        adapted, control = (
            np.array(
                [
                    0.0 if r.failure else metric(r.text, wanted)
                    for r, wanted in zip(replies[side], references, strict=True)
                ]
            )
            for side in SIDES
        )
        differences = adapted - control
        compared[name] = {
            ADAPTED: _mean(adapted),
            CONTROL: _mean(control),
            "difference": _mean(differences),
            "interval": interval(differences[draws(len(references))].mean(axis=1)),
        }
    return compared


def _answers(name: str, side: Side, count: int, batch_size: int) -> list[Reply]:
    # Requests of like length go together, for less padding.
    order = sorted(range(count), key=lambda number: len(side.requests[number].ids))
    batches = [order[start : start + batch_size] for start in range(0, count, batch_size)]
    replies: dict[int, Reply] = {}
    for batch in tracked(batches, f"{name} answers", len(batches)):
        replies.update(zip(batch, side.engine.answer([side.requests[n] for n in batch], batch_size), strict=True))
        failures = [reply.failure for reply in replies.values() if reply.failure]
        if len(failures) > MAX_FAILED_SHARE * count:
            raise VocabxError(
                f"{len(failures)} of {len(replies)} requests to the {name} model failed, the last with: {failures[-1]}"
            )
    return [replies[number] for number in range(count)]


def _mean(values: Sequence[float] | Floats) -> float:
    return round(float(np.mean(values)), 2)
