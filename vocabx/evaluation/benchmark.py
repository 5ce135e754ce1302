"""Put the same requests to the adapted model and its control, and compare time, quality and the answers themselves."""

import hashlib
import json
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from vocabx.common.errors import VocabxError
from vocabx.common.hardware import describe_hardware
from vocabx.common.hub import WEIGHT_FILES
from vocabx.common.progress import tracked
from vocabx.config.layout import ADAPTED, CONTROL, SIDES
from vocabx.config.sections.serving import Serve
from vocabx.corpus.conversation import Conversation
from vocabx.evaluation import timing
from vocabx.evaluation.own_metric import source_digest
from vocabx.evaluation.regret import read_answers
from vocabx.evaluation.results import OWN_METRIC, Benchmark, Metrics, Outcome, Tokens
from vocabx.evaluation.scoring import Comparison
from vocabx.evaluation.verdict import SAMPLES
from vocabx.model.identity import identity_of
from vocabx.model.load import free_device_memory
from vocabx.model.rounding import write_rounded
from vocabx.serving.engines.table import ENGINES
from vocabx.serving.exchange import Reply, Request, Served, Side, by_length, requests_for, shared_limit
from vocabx.tokenizer.base import Base
from vocabx.tokenizer.codec import Codec
from vocabx.vocabulary.cost import percent_reduction
from vocabx.vocabulary.prediction import VocabularyReport

MAX_FAILED_SHARE = 0.1
ROUNDED_REQUESTS = 128  # enough for figures that decide nothing


class _Served(NamedTuple):
    """By side."""

    rounds: dict[str, list[timing.Round]]
    replies: dict[str, list[Reply]]


@dataclass(frozen=True)
class Trial:
    """What a benchmark is of."""

    folders: Mapping[str, Path]  # the model of each side
    conversations: Sequence[Conversation]
    options: Serve
    baseline: Path | None = None  # reads the answers that differ, for the estimate
    references: bool = True
    temperature: float = 0.0

    def key(self) -> str:
        """Two trials with one key measure the same thing."""
        models = [self.folders[ADAPTED], self.folders[CONTROL], self.baseline]
        identities = {model: identity_of(model) for model in set(models) if model}
        described = {
            "models": [identities[model] for model in models if model],
            "conversations": self.conversations,
            "settings": [self.options.model_dump(mode="json"), self.references, self.temperature],
            "metric": source_digest(self.options.metric) if self.options.metric else None,
            "machine": describe_hardware(),
            "version": version("vocabx"),
        }
        return hashlib.sha256(json.dumps(described).encode()).hexdigest()

    def run(self, *, rounded: bool = False) -> Outcome:
        """With `rounded`, an 8-bit copy of the control answers a few of the requests too."""
        folders, options, baseline = self.folders, self.options, self.baseline
        codecs = {side: Codec(folders[side]) for side in SIDES}
        limit = options.max_answer_tokens or shared_limit(codecs.values(), self.conversations)
        asked = list(self.conversations[: options.quality_requests]) * (SAMPLES if self.temperature else 1)
        timed = {side: requests_for(codecs[side], self.conversations, limit, self.temperature) for side in SIDES}
        scored = {side: requests_for(codecs[side], asked, limit, self.temperature) for side in SIDES}
        rounds, replies = _serve(folders, timed, scored, options)
        free_device_memory()

        comparison = Comparison(asked, replies[ADAPTED], replies[CONTROL])
        answered = {side: [reply for reply in replies[side] if not reply.failure] for side in SIDES}
        details = Benchmark(
            timing={side: timing.summary(rounds[side]) for side in SIDES},
            cost=timing.compare_cost(rounds[ADAPTED], rounds[CONTROL], options.price_per_hour),
            tokens={side: _mean_tokens(answered[side]) for side in SIDES},
            quality={},
            requests=comparison.requests,
            unfinished={side: sum(not reply.ended for reply in answered[side]) for side in SIDES},
            failed={side: len(asked) - len(answered[side]) for side in SIDES},
            references=self.references,
            temperature=self.temperature,
            disk_bytes={side: _weight_bytes(folders[side]) for side in SIDES},
            vocab_size={side: codecs[side].tokenizer.get_vocab_size() for side in SIDES},
        )
        comparison.add_quality(details, options.metric)
        if baseline:
            details.head_share = round(Base(str(baseline)).head_share, 4)
            details.estimate = comparison.estimate(partial(read_answers, baseline))
            free_device_memory()
        if rounded:
            numbers = comparison.numbers[: min(ROUNDED_REQUESTS, comparison.requests)]
            requests = [scored[CONTROL][number] for number in numbers]
            comparison.add_rounded(details, _rounded_answers(folders[CONTROL], requests, options))
        return Outcome(details, comparison.answers)


def run_benchmark(folders: Mapping[str, Path], conversations: Sequence[Conversation], options: Serve) -> Outcome:
    """Greedy, and against the logged answers alone."""
    return Trial(folders, conversations, options).run()


def headline(details: Benchmark, vocabulary: VocabularyReport) -> Metrics:
    adapted, control = details.tokens[ADAPTED], details.tokens[CONTROL]
    main = next(iter(details.quality.values()), None)
    finest = main if OWN_METRIC in details.quality else details.quality.get("field_f1", main)
    return Metrics(
        cost_cut=details.cost.cut,
        predicted_cost_cut=vocabulary.predicted_cost_cut,
        token_cut=percent_reduction(adapted.prompt + adapted.answer, control.prompt + control.answer),
        answer_tokens=adapted.answer,
        control_answer_tokens=control.answer,
        vocab_size=vocabulary.vocab_size,
        quality=main.adapted if main else None,
        control_quality=main.control if main else None,
        requests=details.requests,
        agreement=details.agreement,
        rounded_agreement=details.drift["agreement"].control if details.drift else None,
        recovery=100 * finest.adapted / finest.control if details.by_quality and finest and finest.control else None,
        estimated_change=details.estimate.difference if details.estimate and details.by_estimate else None,
    )


def _serve(
    folders: Mapping[str, Path],
    timed: Mapping[str, Sequence[Request]],
    scored: Mapping[str, Sequence[Request]],
    options: Serve,
) -> _Served:
    with ExitStack() as running:
        sides = {}
        for name in SIDES:
            served = Served.of(name, folders[name], timed[name])
            sides[name] = Side(running.enter_context(ENGINES[options.engine](served, options)), timed[name])
        rounds = timing.race(sides, options.timed_requests, options.concurrency, cached=options.prefix_cache)
        replies = {name: answers_of(name, Side(sides[name].engine, scored[name]), options.batch_size) for name in SIDES}
    return _Served(rounds, replies)


def _weight_bytes(model: Path) -> int:
    return sum(file.stat().st_size for file in model.glob(WEIGHT_FILES[0]))


def _mean_tokens(replies: Sequence[Reply]) -> Tokens:
    return Tokens(
        prompt=fmean(reply.prompt_tokens for reply in replies),
        answer=fmean(reply.completion_tokens for reply in replies),
    )


def _rounded_answers(baseline: Path, requests: Sequence[Request], options: Serve) -> list[Reply]:
    """On the same engine, if vocabx can start one."""
    serve = ENGINES["transformers" if options.engine == "openai" else options.engine]
    with tempfile.TemporaryDirectory(prefix="vocabx-") as scratch:
        served = Served.of("rounded", write_rounded(baseline, Path(scratch), "q8_0"), requests)
        with serve(served, options) as engine:
            return answers_of("rounded", Side(engine, requests), options.batch_size)


def answers_of(name: str, side: Side, batch_size: int) -> list[Reply]:
    batches = by_length(side.requests, batch_size)
    replies: dict[int, Reply] = {}
    for batch in tracked(batches, f"{name} answers", len(batches)):
        requests = [side.requests[number] for number in batch]
        replies.update(zip(batch, side.engine.answer(requests, batch_size), strict=True))
        failures = [reply.failure for reply in replies.values() if reply.failure]
        if len(failures) > MAX_FAILED_SHARE * len(side.requests):
            raise VocabxError(
                f"{len(failures)} of {len(replies)} requests to the {name} model failed, the last with: {failures[-1]}"
            )
    return [replies[number] for number in range(len(side.requests))]
