"""Put the same requests to the adapted model and its control, and compare time, quality and the answers themselves."""

import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np

from vocabx.common.arrays import Floats
from vocabx.common.errors import VocabxError
from vocabx.common.progress import tracked
from vocabx.config.layout import ADAPTED, CONTROL, SIDES
from vocabx.config.sections.serving import Serve
from vocabx.corpus.conversation import PREFILL, Conversation
from vocabx.evaluation import timing
from vocabx.evaluation.intervals import difference_interval
from vocabx.evaluation.own_metric import own_score
from vocabx.evaluation.quality import Metric, agreement, coverage, metrics_for
from vocabx.evaluation.results import OWN_METRIC, Answered, Benchmark, Metrics, Scores, Tokens, needs_drift
from vocabx.model.rounding import write_rounded
from vocabx.serving.engines.table import ENGINES
from vocabx.serving.exchange import Reply, Request, Served, Side, by_length, lead_of, requests_for, shared_limit
from vocabx.tokenizer.codec import Codec
from vocabx.vocabulary.cost import cut
from vocabx.vocabulary.prediction import VocabularyReport

MAX_FAILED_SHARE = 0.1
ROUNDED_REQUESTS = 256  # enough for a yardstick that decides nothing


class Outcome(NamedTuple):
    details: Benchmark
    answers: dict[int, Answered]  # by the number of the conversation


def run_benchmark(
    folders: Mapping[str, Path],
    conversations: Sequence[Conversation],
    options: Serve,
    *,
    references: bool = True,
    baseline: bool = False,
) -> Outcome:
    """`folders` holds the model of each side. If the control is the `baseline`, drift from it is measured too."""
    codecs, count = {name: Codec(folders[name]) for name in SIDES}, min(len(conversations), options.quality_requests)
    limit = options.max_answer_tokens or shared_limit(codecs.values(), conversations)
    with ExitStack() as engines:
        sides = {}
        for name in SIDES:
            requests = requests_for(codecs[name], conversations, limit)
            engine = engines.enter_context(ENGINES[options.engine](Served.of(name, folders[name], requests), options))
            sides[name] = Side(engine, requests)
        rounds = timing.race(sides, options.timed_requests, options.concurrency)
        replies = {name: _answers(name, side, count, options.batch_size) for name, side in sides.items()}
    del sides, engine
    answered = {name: [reply for reply in replies[name] if not reply.failure] for name in SIDES}

    # Where the control failed there is nothing to compare with. Scoring it 0 would flatter the adapted model.
    scored = [number for number, reply in enumerate(replies[CONTROL]) if not reply.failure]
    adapted, control = ([_whole(conversations[n], replies[name][n]) for n in scored] for name in SIDES)
    answers = [_answered(conversations[n], *pair) for n, *pair in zip(scored, adapted, control, strict=True)]
    scores = _quality(adapted, control, answers, options.metric)
    for answer, own, rival in zip(answers, *next(iter(scores.values())), strict=True):
        answer.change = round(own - rival, 2)
    wanted = [reply.text for reply in control]
    details = Benchmark(
        timing={name: timing.summary(rounds[name]) for name in SIDES},
        cost=timing.compare_cost(rounds[ADAPTED], rounds[CONTROL], options.price_per_hour),
        tokens={
            name: Tokens(prompt=fmean(reply.read for reply in own), answer=fmean(reply.written for reply in own))
            for name, own in answered.items()
        },
        quality={name: compare(*pair) for name, pair in scores.items()},
        requests=len(scored),
        unfinished={name: sum(not reply.ended for reply in answered[name]) for name in SIDES},
        failed={name: count - len(answered[name]) for name in SIDES},
        references=references,
        stopping=compare(*(100.0 * np.array([reply.ended for reply in own]) for own in (adapted, control))),
        agreement=_scored(agreement, adapted, wanted).mean(),
    )
    if list(metrics_for(wanted)) == ["chrf"]:
        asks = [answer.request for answer in answers]
        details.coverage = compare(_scored(coverage, adapted, asks), _scored(coverage, control, asks))
    if baseline:
        asked = scored if needs_drift(references, scores) else scored[:ROUNDED_REQUESTS]
        rounded = _rounded_answers(folders[CONTROL], [requests[number] for number in asked], options)
        rounded = [_whole(conversations[number], reply) for number, reply in zip(asked, rounded, strict=True)]
        details.drift, details.drift_requests = _drift(adapted, rounded, wanted)
        for answer, reply in zip(answers, rounded, strict=False):
            answer.rounded = reply.text
    return Outcome(details, dict(zip(scored, answers, strict=True)))


def headline(details: Benchmark, vocabulary: VocabularyReport) -> Metrics:
    own, control, quality = details.tokens[ADAPTED], details.tokens[CONTROL], next(iter(details.quality.values()))
    finest = quality if OWN_METRIC in details.quality else details.quality.get("field_f1", quality)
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
        agreement=details.agreement,
        rounded_agreement=details.drift["agreement"].control if details.drift else None,
        recovery=100 * finest.adapted / finest.control if details.by_quality and finest.control else None,
    )


def compare(own: Floats, rival: Floats) -> Scores:
    interval = difference_interval(own, rival)
    return Scores(adapted=own.mean(), control=rival.mean(), difference=(own - rival).mean(), interval=interval)


def _whole(conversation: Conversation, reply: Reply) -> Reply:
    """An answer is scored with its prefill, without which it may not be JSON."""
    return replace(reply, text=conversation.prefill + reply.text)


def _answered(conversation: Conversation, adapted: Reply, control: Reply) -> Answered:
    lead, reference = lead_of(conversation), conversation.prefill + conversation.answer
    request = next((turn.content for turn in reversed(conversation.context) if turn.role != PREFILL), lead)
    return Answered(request=request, reference=reference.removeprefix(lead), adapted=adapted.text, control=control.text)


def _scored(metric: Metric, replies: Sequence[Reply], wanted: Sequence[str]) -> Floats:
    return np.array([0.0 if own.failure else metric(own.text, text) for own, text in zip(replies, wanted, strict=True)])


def _quality(
    adapted: Sequence[Reply], control: Sequence[Reply], answers: Sequence[Answered], own_metric: str | None
) -> dict[str, list[Floats]]:
    """Each side's score for each request, with the main metric first."""
    sides, wanted, scores = (adapted, control), [answer.reference for answer in answers], {}
    if own_metric:
        pairs = (zip(replies, answers, strict=True) for replies in sides)
        scores[OWN_METRIC] = [
            np.array([0.0 if r.failure else own_score(own_metric, a.request, r.text, a.reference) for r, a in own])
            for own in pairs
        ]
    return scores | {name: [_scored(own, side, wanted) for side in sides] for name, own in metrics_for(wanted).items()}


def _drift(adapted: Sequence[Reply], rounded: Sequence[Reply], wanted: Sequence[str]) -> tuple[dict[str, Scores], int]:
    """How like the baseline's answers the adapted model's are, beside the rounded one's; and on how many requests."""
    kept = [number for number, reply in enumerate(rounded) if not reply.failure]
    adapted, rounded, wanted = [adapted[n] for n in kept], [rounded[n] for n in kept], [wanted[n] for n in kept]
    graded = {name: metric for name, metric in metrics_for(wanted).items() if name in ("field_f1", "chrf")}
    metrics: dict[str, Metric] = {"agreement": agreement, **graded}
    pairs = {name: [_scored(metric, side, wanted) for side in (adapted, rounded)] for name, metric in metrics.items()}
    return {name: compare(*pair) for name, pair in pairs.items()}, len(kept)


def _rounded_answers(baseline: Path, requests: Sequence[Request], options: Serve) -> list[Reply]:
    """On the same engine, if vocabx can start one."""
    serve = ENGINES["transformers" if options.engine == "openai" else options.engine]
    with tempfile.TemporaryDirectory(prefix="vocabx-") as scratch:
        served = Served.of("rounded", write_rounded(baseline, Path(scratch)), requests)
        with serve(served, options) as engine:
            return _answers("rounded", Side(engine, requests), len(requests), options.batch_size)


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
