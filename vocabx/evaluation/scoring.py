"""Score two models' answers to the same requests: against the logged ones, and against each other."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from vocabx.common.arrays import Floats
from vocabx.corpus.conversation import PREFILL, Conversation
from vocabx.corpus.splits import digest
from vocabx.evaluation import quality
from vocabx.evaluation.departures import Reading, Written, estimated_change, visible_loss
from vocabx.evaluation.estimate import estimate_of, mean_by_request
from vocabx.evaluation.intervals import difference_interval
from vocabx.evaluation.own_metric import own_score
from vocabx.evaluation.results import OWN_METRIC, Answered, Benchmark, Estimate, Flips, Scores
from vocabx.serving.exchange import Reply, lead_of

PROBED_ANSWERS = 100  # of the control's, read even if the two agree, to learn whether the baseline could see a loss
MIN_VISIBLE_LOSS = 5  # points. If ruining every answer would show as less, the estimate is no test.

Reader = Callable[[Sequence[Written]], list[Reading | None]]


def compare(scores: Floats, rival_scores: Floats) -> Scores:
    """Paired by request."""
    return Scores(
        adapted=scores.mean(),
        control=rival_scores.mean(),
        difference=(scores - rival_scores).mean(),
        interval=difference_interval(scores, rival_scores),
    )


class Comparison:
    """A conversation is given once for each sample of its answer."""

    def __init__(self, conversations: Sequence[Conversation], adapted: Sequence[Reply], control: Sequence[Reply]):
        # Where the control failed there is nothing to compare with. Scoring it 0 would flatter the adapted model.
        self.numbers = [number for number, reply in enumerate(control) if not reply.failure]
        self.conversations = [conversations[number] for number in self.numbers]
        self.adapted = self._with_prefills(adapted[number] for number in self.numbers)
        self.control = self._with_prefills(control[number] for number in self.numbers)
        self.answers = list(map(_answered, self.conversations, self.adapted, self.control))
        self.requests = len({answer.request_id for answer in self.answers})
        self.control_texts = [reply.text for reply in self.control]
        self.references = [answer.reference for answer in self.answers]
        self.has_logged_answers = any(conversation.answer for conversation in self.conversations)
        self.metrics = quality.metrics_for(self.references if self.has_logged_answers else self.control_texts)

    def add_quality(self, details: Benchmark, own_metric: str | None = None) -> None:
        """Everything that takes no model."""
        details.agreement = round(float(_scored(quality.agreement, self.adapted, self.control_texts).mean()), 2)
        self._add_scores(details, own_metric)
        self._add_checks(details)

    def estimate(self, read: Reader) -> Estimate:
        """The change in quality, by the baseline's reading of the answers that differ."""
        differing = [number for number, answer in enumerate(self.answers) if self._differ(answer, self.adapted[number])]
        probed = range(min(PROBED_ANSWERS, len(self.answers)))
        control_numbers = sorted({*differing, *probed})
        written = [self._written(number, self.control) for number in control_numbers]
        readings = read(written + [self._written(number, self.adapted) for number in differing])
        control = dict(zip(control_numbers, readings[: len(written)], strict=True))
        adapted = dict(zip(differing, readings[len(written) :], strict=True))

        all_prose = list(self.metrics) == ["chrf"]
        visible = float(np.mean([self._visible_loss(number, control[number]) for number in probed]))
        is_blind = visible < MIN_VISIBLE_LOSS
        for number in differing:
            answer, control_reading, adapted_reading = self.answers[number], control[number], adapted[number]
            if control_reading:
                answer.confidence = float(f"{np.exp(control_reading.log_prob):.3g}")
            if is_blind or not (control_reading and adapted_reading) or not self._can_be_read(number):
                answer.estimated_change = -100.0
                continue
            change = estimated_change(adapted_reading, control_reading, prose=self._is_prose(number))
            # Sampled prose has sure departures on both sides, and a loss shows only in the answers that had none.
            answer.estimated_change = round(change * 100 / visible if all_prose else change, 2)
        return estimate_of(self.answers, "worst_case" if is_blind else "prose" if all_prose else "exact_match")

    def add_rounded(self, details: Benchmark, replies: Sequence[Reply]) -> None:
        """`replies` are an 8-bit control's, to the first requests."""
        rounded = self._with_prefills(replies)
        for answer, reply in zip(self.answers, rounded, strict=False):
            answer.rounded = reply.text
        kept = [number for number, reply in enumerate(rounded) if not reply.failure]

        def compared(metric: quality.Metric, first: list[Reply], second: list[Reply], wanted: list[str]) -> Scores:
            return compare(_scored(metric, first, wanted)[kept], _scored(metric, second, wanted)[kept])

        graded = {name: metric for name, metric in self.metrics.items() if name in ("field_f1", "chrf")}
        likeness: dict[str, quality.Metric] = {"agreement": quality.agreement, **graded}
        details.drift = {
            name: compared(metric, self.adapted, rounded, self.control_texts) for name, metric in likeness.items()
        }
        details.drift_requests = len(kept)
        details.rounded_bits = 8
        if details.references and OWN_METRIC not in details.quality:
            main_metric = next(iter(self.metrics.values()))
            details.rounded_quality = compared(main_metric, rounded, self.control, self.references)

    def _add_scores(self, details: Benchmark, own_metric: str | None) -> None:
        """The main metric comes first."""
        scores = {}
        if own_metric:
            scores[OWN_METRIC] = [self._own_scores(own_metric, side) for side in (self.adapted, self.control)]
        if self.has_logged_answers:
            for name, metric in self.metrics.items():
                scores[name] = [_scored(metric, side, self.references) for side in (self.adapted, self.control)]
        details.quality = {name: self._compare(*by_side) for name, by_side in scores.items()}
        if not scores:
            return
        adapted, control = next(iter(scores.values()))
        for answer, change in zip(self.answers, adapted - control, strict=True):
            answer.change = round(float(change), 2)
        if details.by_quality and list(scores) != ["chrf"]:
            details.flips = Flips(
                right_to_wrong=int(((control == 100) & (adapted < 100)).sum()),
                wrong_to_right=int(((control < 100) & (adapted == 100)).sum()),
            )

    def _add_checks(self, details: Benchmark) -> None:
        """Faults that show without references."""
        asked = [answer.request for answer in self.answers]

        def checked(metric: quality.Metric) -> Scores:
            return self._compare(_scored(metric, self.adapted, asked), _scored(metric, self.control, asked))

        ended = (100.0 * np.array([reply.ended for reply in side]) for side in (self.adapted, self.control))
        details.stopping = self._compare(*ended)
        if "valid_json" in self.metrics:
            details.valid_json = checked(quality.valid_json)
        if "valid_code" in self.metrics:
            details.valid_code = checked(quality.valid_code)
        if "exact_match" not in self.metrics:
            details.coverage = checked(quality.coverage)
            details.names_kept = self._compare(
                np.array([quality.keeps_names(pair.adapted, pair.control, pair.request) for pair in self.answers]),
                np.array([quality.keeps_names(pair.control, pair.adapted, pair.request) for pair in self.answers]),
            )

    def _compare(self, adapted: Floats, control: Floats) -> Scores:
        return compare(mean_by_request(adapted, self.answers), mean_by_request(control, self.answers))

    def _own_scores(self, own_metric: str, replies: Sequence[Reply]) -> Floats:
        return np.array(
            [
                0.0 if reply.failure else own_score(own_metric, answer.request, reply.text, answer.reference)
                for reply, answer in zip(replies, self.answers, strict=True)
            ]
        )

    def _with_prefills(self, replies: Iterable[Reply]) -> list[Reply]:
        """An answer is scored with its prefill, without which it may not be JSON."""
        pairs = zip(self.conversations, replies, strict=False)
        return [replace(reply, text=conversation.prefill + reply.text) for conversation, reply in pairs]

    def _written(self, number: int, replies: Sequence[Reply]) -> Written:
        conversation, reply = self.conversations[number], replies[number]
        return Written(conversation, reply.text.removeprefix(conversation.prefill), reply.ended)

    @staticmethod
    def _differ(answer: Answered, adapted: Reply) -> bool:
        if adapted.failure:
            return True
        return answer.adapted != answer.control and not quality.exact_match(answer.adapted, answer.control)

    def _is_prose(self, number: int) -> bool:
        return quality.is_prose(self.control_texts[number], self.metrics)

    def _can_be_read(self, number: int) -> bool:
        """Reasoning that parts at a near tie can lead to another result, of which the baseline is then just as sure."""
        reasons = quality.has_reasoning(self.control_texts[number])
        return not self.adapted[number].failure and (self._is_prose(number) or not reasons)

    def _visible_loss(self, number: int, reading: Reading | None) -> float:
        return visible_loss(reading, prose=self._is_prose(number)) if reading else 0.0


def _answered(conversation: Conversation, adapted: Reply, control: Reply) -> Answered:
    lead = lead_of(conversation)
    return Answered(
        request=next((turn.content for turn in reversed(conversation.context) if turn.role != PREFILL), lead),
        reference=(conversation.prefill + conversation.answer).removeprefix(lead),
        adapted=adapted.text,
        control=control.text,
        request_id=str(digest(conversation.request)),
    )


def _scored(metric: quality.Metric, replies: Sequence[Reply], wanted: Sequence[str]) -> Floats:
    pairs = zip(replies, wanted, strict=False)
    return np.array([0.0 if reply.failure else metric(reply.text, text) for reply, text in pairs])
