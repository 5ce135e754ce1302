"""Score answers against the logged ones, from 0 to 100."""

import json
import statistics
from collections import Counter
from collections.abc import Callable, Sequence

from sacrebleu.metrics import CHRF

from vocabx.corpus.fields import json_span, values_of

STRUCTURED_SHARE = 0.8
MAX_LABEL_WORDS = 4

Metric = Callable[[str, str], float]
_CHRF = CHRF()


def metrics_for(references: Sequence[str]) -> dict[str, Metric]:
    """The metrics that suit these answers. The first is the one reported as `quality`."""

    def mostly(test: Callable[[str], object]) -> bool:
        return statistics.fmean(bool(test(reference)) for reference in references) >= STRUCTURED_SHARE

    if mostly(json_span):
        return {"exact_match": exact_match, "field_f1": field_f1, "valid_json": valid_json}
    if mostly(lambda answer: any(value.path for value in values_of(answer))):
        return {"exact_match": exact_match, "field_f1": field_f1}
    if mostly(lambda answer: len(answer.split()) <= MAX_LABEL_WORDS and len(answer) <= 10 * MAX_LABEL_WORDS):
        return {"exact_match": exact_match, "chrf": chrf}
    return {"chrf": chrf}


def agreement(answer: str, reference: str) -> float:
    return 100.0 * (answer == reference)


def exact_match(answer: str, reference: str) -> float:
    """JSON is compared as data: spacing and the order of keys do not count."""
    return 100.0 * (_canonical(answer) == _canonical(reference))


def field_f1(answer: str, reference: str) -> float:
    given, wanted = _fields(answer), _fields(reference)
    size = given.total() + wanted.total()
    return 200.0 * (given & wanted).total() / size if size else 100.0


def valid_json(answer: str, _reference: str) -> float:
    return 100.0 * (json_span(answer) is not None)


def chrf(answer: str, reference: str) -> float:
    return float(_CHRF.sentence_score(answer, [reference]).score)


def _canonical(answer: str) -> str:
    span = json_span(answer)
    return json.dumps(json.loads(answer[slice(*span)]), sort_keys=True) if span else answer.strip()


def _fields(answer: str) -> Counter[tuple[object, str]]:
    """A plain list is a set of labels; in a list of objects, the position says which object is meant."""
    return Counter(
        (value.path[:-1] if value.path and isinstance(value.path[-1], int) else value.path, value.text)
        for value in values_of(answer)
    )
