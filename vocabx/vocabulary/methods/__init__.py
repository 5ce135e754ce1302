"""The values of `select.method`."""

from collections.abc import Callable

from vocabx.vocabulary.draft import Draft
from vocabx.vocabulary.methods import search
from vocabx.vocabulary.methods.problem import Problem

METHODS: dict[str, Callable[[Problem], Draft]] = {
    "vocabx": search.select,
}
