"""Score answers against the logged ones, from 0 to 100."""

import json
import statistics
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from typing import Any

import regex
from sacrebleu.metrics import CHRF

from vocabx.corpus.calls import Call, calls_in
from vocabx.corpus.fields import json_span, values_of
from vocabx.corpus.spelling import CLOSER, OPENER
from vocabx.evaluation import code

STRUCTURED_SHARE = 0.8
MAX_LABEL_WORDS = 4
WORD = regex.compile(r"\w+")
# A capital that opens a sentence marks no name.
NAME_OR_NUMBER = regex.compile(r"\d+(?:[.,]\d+)*|(?<!\w|(?:^|[.!?:\n])\W*)\p{Lu}\w+")

Metric = Callable[[str, str], float]
_CHRF = CHRF()
_remembered = lru_cache(maxsize=2**15)  # two models mostly give the same answer, and several figures score it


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
    if mostly(lambda answer: code.is_code(_said(answer))):  # chrF rewards a query with a wrong clause added
        return {"exact_match": exact_match, "valid_code": valid_code}
    if mostly(lambda answer: any(value.path for value in values_of(_said(answer)))):
        return {"exact_match": exact_match, "field_f1": field_f1}
    if mostly(_is_label):
        return {"exact_match": exact_match, "chrf": chrf}
    return {"chrf": chrf}


def agreement(answer: str, reference: str) -> float:
    return 100.0 * (answer == reference)


@_remembered
def exact_match(answer: str, reference: str) -> float:
    """JSON is compared as data, so spacing and the order of keys do not count; code, in its normal form."""
    return 100.0 * (_canonical(answer) == _canonical(reference))


@_remembered
def field_f1(answer: str, reference: str) -> float:
    return _f1(_fields(answer), _fields(reference))


def tool_calls(answer: str, reference: str) -> float:
    """F1 over the calls, in any order. A call is right if its name and all of its arguments are."""
    return _f1(_call_counts(answer), _call_counts(reference))


@_remembered
def valid_json(answer: str, _reference: str) -> float:
    return 100.0 * (json_span(answer) is not None)


def valid_code(answer: str, _reference: str) -> float:
    return 100.0 * code.parses(_said(answer))


@_remembered
def chrf(answer: str, reference: str) -> float:
    return float(_CHRF.sentence_score(_said(answer), [_said(reference)]).score)


@_remembered
def coverage(answer: str, request: str) -> float:
    """The share of the request's distinct words that the answer uses. It needs no reference."""
    asked = set(WORD.findall(request.casefold()))
    said = set(WORD.findall(_said(answer).casefold()))
    return 100.0 * len(asked & said) / max(len(asked), 1)


@_remembered
def keeps_names(answer: str, other_answer: str, request: str) -> float:
    """Whether the answer has each of the request's names and numbers that the other answer has."""

    def found_in(text: str) -> set[str]:
        folded = _said(text).casefold()
        return {name for name in names if regex.search(rf"(?<!\w){regex.escape(name)}(?!\w)", folded)}

    names = {name.casefold() for name in NAME_OR_NUMBER.findall(request)}
    return 100.0 * (found_in(other_answer) <= found_in(answer))


def is_prose(answer: str, metrics: Collection[str]) -> bool:
    """Whether many wordings would do for this answer, in a task that has these metrics."""
    return "exact_match" not in metrics and not _calls(answer)


def has_reasoning(answer: str) -> bool:
    return bool(answer.removesuffix(_said(answer)).replace(OPENER, "").replace(CLOSER, "").strip())


def _is_label(answer: str) -> bool:
    said = _said(answer)
    return len(said.split()) <= MAX_LABEL_WORDS and len(said) <= 10 * MAX_LABEL_WORDS


def _call_counts(answer: str) -> Counter[str]:
    return Counter(json.dumps(call, sort_keys=True) for call in _calls(answer))


def _f1(given: Counter[Any], wanted: Counter[Any]) -> float:
    size = given.total() + wanted.total()
    return 200.0 * (given & wanted).total() / size if size else 100.0


def _said(answer: str) -> str:
    """Reasoning is priced, but only what follows it is scored."""
    if CLOSER not in answer or json_span(answer) == (0, len(answer)):
        return answer
    return answer.partition(CLOSER)[2].lstrip()


def _calls(answer: str) -> list[Call]:
    return calls_in(_said(answer))


def _as_data(answer: str) -> str:
    calls = [] if json_span(answer) else _calls(answer)
    return json.dumps([call._asdict() for call in calls]) if calls else _said(answer)


def _canonical(answer: str) -> str:
    text = _as_data(answer)
    span = json_span(text)
    return json.dumps(json.loads(text[slice(*span)]), sort_keys=True) if span else code.normal_form(text)


def _fields(answer: str) -> Counter[tuple[object, str]]:
    """A plain list is a set of labels; in a list of objects, the position says which object is meant."""
    return Counter(
        (value.path[:-1] if value.path and isinstance(value.path[-1], int) else value.path, value.text)
        for value in values_of(_as_data(answer))
    )
