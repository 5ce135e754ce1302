"""Put the same requests to the adapted model and its control, and compare time and quality."""

import operator
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np

from vocabx.common.errors import VocabxError
from vocabx.common.progress import tracked
from vocabx.config.layout import ADAPTED, CONTROL, SIDES
from vocabx.config.params import Serve
from vocabx.corpus.conversation import Conversation
from vocabx.evaluation import timing
from vocabx.evaluation.intervals import paired
from vocabx.evaluation.quality import Metric, metrics_for
from vocabx.evaluation.results import Benchmark, Metrics, Scores, Tokens
from vocabx.serving.engines.table import ENGINES
from vocabx.serving.exchange import Reply, Served, Side, by_length, lead_of, requests_for
from vocabx.tokenizer.codec import Codec
from vocabx.vocabulary.cost import cut
from vocabx.vocabulary.prediction import VocabularyReport

MAX_FAILED_SHARE = 0.1


class Outcome(NamedTuple):
    details: Benchmark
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
        rounds = timing.race(sides, options.timed_requests, options.concurrency)
        replies = {name: _answers(name, side, len(references), options.batch_size) for name, side in sides.items()}
    answered = {name: [reply for reply in replies[name] if not reply.failure] for name in SIDES}
    details = Benchmark(
        timing={name: timing.summary(rounds[name]) for name in SIDES},
        cost=timing.compare_cost(rounds[ADAPTED], rounds[CONTROL], options.price_per_hour),
        tokens={
            name: Tokens(prompt=fmean(reply.read for reply in own), answer=fmean(reply.written for reply in own))
            for name, own in answered.items()
        },
        quality=compare_quality(replies, references),
        requests=len(references),
        unfinished={name: sum(not reply.ended for reply in answered[name]) for name in SIDES},
        failed={name: len(references) - len(answered[name]) for name in SIDES},
    )
    answers = [{"reference": text} | {key: replies[key][n].text for key in SIDES} for n, text in enumerate(references)]
    return Outcome(details, answers)


def headline(details: Benchmark, vocabulary: VocabularyReport) -> Metrics:
    own, control, quality = details.tokens[ADAPTED], details.tokens[CONTROL], next(iter(details.quality.values()))
    return Metrics(
        cost_cut=details.cost.cut,
        predicted_cost_cut=vocabulary.predicted_cost_cut,
        token_cut=cut(own.prompt + own.answer, control.prompt + control.answer),
        answer_tokens=own.answer,
        control_answer_tokens=control.answer,
        vocab_size=vocabulary.vocab_size,
        quality=quality.adapted,
        control_quality=quality.control,
        requests=details.requests,
    )


def compare_quality(replies: Mapping[str, Sequence[Reply]], references: Sequence[str]) -> dict[str, Scores]:
    def scored(metric: Metric) -> Scores:
        pairs = (zip(replies[side], references, strict=True) for side in SIDES)
        adapted, control = (np.array([0.0 if r.failure else metric(r.text, text) for r, text in own]) for own in pairs)
        difference, interval = paired(operator.sub, adapted, control)
        return Scores(adapted=adapted.mean(), control=control.mean(), difference=difference, interval=interval)

    return {name: scored(metric) for name, metric in metrics_for(references).items()}


def _answers(name: str, side: Side, count: int, batch_size: int) -> list[Reply]:
    batches, replies = by_length(side.requests[:count], batch_size), dict[int, Reply]()
    for batch in tracked(batches, f"{name} answers", len(batches)):
        replies.update(zip(batch, side.engine.answer([side.requests[n] for n in batch], batch_size), strict=True))
        failures = [reply.failure for reply in replies.values() if reply.failure]
        if len(failures) > MAX_FAILED_SHARE * count:
            raise VocabxError(
                f"{len(failures)} of {len(replies)} requests to the {name} model failed, the last with: {failures[-1]}"
            )
    return [replies[number] for number in range(count)]
