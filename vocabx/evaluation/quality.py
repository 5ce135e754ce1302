"""Score answers against the logged ones, from 0 to 100."""

import json
import statistics
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import regex
from sacrebleu.metrics import CHRF

from vocabx.corpus.calls import Call, calls_in
from vocabx.corpus.fields import json_span, values_of
from vocabx.corpus.spelling import CLOSER

STRUCTURED_SHARE = 0.8
MAX_LABEL_WORDS = 4
WORD = regex.compile(r"\w+")

Metric = Callable[[str, str], float]
_CHRF = CHRF()


def metrics_for(references: Sequence[str]) -> dict[str, Metric]:
    """The metrics that suit these answers. The first is the one reported as `quality`."""

    def mostly(test: Callable[[str], object]) -> bool:
        return statistics.fmean(bool(test(reference)) for reference in references) >= STRUCTURED_SHARE

    if mostly(json_span):
        return {"exact_match": exact_match, "field_f1": field_f1, "valid_json": valid_json}
    if mostly(_calls):
        return {"tool_calls": tool_calls, "exact_match": exact_match, "field_f1": field_f1}
    if any(map(_calls, references)):
        return {"tool_calls": tool_calls, "chrf": chrf}
    if mostly(lambda answer: any(value.path for value in values_of(_said(answer)))):
        return {"exact_match": exact_match, "field_f1": field_f1}
    if mostly(
        lambda answer: len(_said(answer).split()) <= MAX_LABEL_WORDS and len(_said(answer)) <= 10 * MAX_LABEL_WORDS
    ):
        return {"exact_match": exact_match, "chrf": chrf}
    return {"chrf": chrf}


def agreement(answer: str, reference: str) -> float:
    return 100.0 * (answer == reference)


def exact_match(answer: str, reference: str) -> float:
    """JSON is compared as data: spacing and the order of keys do not count."""
    return 100.0 * (_canonical(answer) == _canonical(reference))


def field_f1(answer: str, reference: str) -> float:
    return _f1(_fields(answer), _fields(reference))


def tool_calls(answer: str, reference: str) -> float:
    """F1 over the calls, in any order. A call is right if its name and all of its arguments are."""
    return _f1(*(Counter(json.dumps(call, sort_keys=True) for call in _calls(own)) for own in (answer, reference)))


def valid_json(answer: str, _reference: str) -> float:
    return 100.0 * (json_span(answer) is not None)


def chrf(answer: str, reference: str) -> float:
    return float(_CHRF.sentence_score(_said(answer), [_said(reference)]).score)


def coverage(answer: str, request: str) -> float:
    """The share of the request's distinct words that the answer uses. It needs no reference."""
    asked, said = (set(WORD.findall(text.casefold())) for text in (request, _said(answer)))
    return 100.0 * len(asked & said) / max(len(asked), 1)


def _f1(given: Counter[Any], wanted: Counter[Any]) -> float:
    size = given.total() + wanted.total()
    return 200.0 * (given & wanted).total() / size if size else 100.0


def _said(answer: str) -> str:
    """Reasoning is priced, but only what follows it is scored."""
    return (
        answer
        if CLOSER not in answer or json_span(answer) == (0, len(answer))
        else answer.partition(CLOSER)[2].lstrip()
    )


def _calls(answer: str) -> list[Call]:
    return calls_in(_said(answer))


def _as_data(answer: str) -> str:
    calls = [] if json_span(answer) else _calls(answer)
    return json.dumps([call._asdict() for call in calls]) if calls else _said(answer)


def _canonical(answer: str) -> str:
    span = json_span(answer := _as_data(answer))
    return json.dumps(json.loads(answer[slice(*span)]), sort_keys=True) if span else answer.strip()


def _fields(answer: str) -> Counter[tuple[object, str]]:
    """A plain list is a set of labels; in a list of objects, the position says which object is meant."""
    return Counter(
        (value.path[:-1] if value.path and isinstance(value.path[-1], int) else value.path, value.text)
        for value in values_of(_as_data(answer))
    )
