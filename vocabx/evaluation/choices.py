"""Multiple choice by likelihood, which needs no generation."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.stats import binomtest

from vocabx.common.arrays import Floats
from vocabx.common.progress import tracked
from vocabx.corpus.conversation import Conversation
from vocabx.corpus.readers.questions import Question


class Accuracy(NamedTuple):
    accuracy: float
    interval: tuple[float, float]
    at_chance: bool


def guessing(questions: Sequence[Question]) -> dict[str, float]:
    """The accuracy of a random choice, and of always giving the commonest answer or the commonest place."""
    answers = Counter(question.answer for question in questions)
    places = Counter(question.choices.index(question.answer) for question in questions)
    return {
        "chance": round(100 * float(np.mean([1 / len(question.choices) for question in questions])), 2),
        "commonest": round(100 * max(*answers.values(), *places.values()) / len(questions), 2),
    }


def accuracy(bits_of: Callable[[Sequence[Conversation]], Floats], questions: Sequence[Question]) -> Accuracy:
    """A model picks the choice that takes the fewest bits as the whole answer."""
    right = 0
    for context, choices, answer in tracked(questions, "choosing", len(questions)):
        bits = bits_of([Conversation(context, choice) for choice in choices])
        right += choices[int(bits.argmin())] == answer
    interval = binomtest(right, len(questions)).proportion_ci(method="wilson")
    low, high = (round(100 * float(bound), 2) for bound in interval)
    return Accuracy(round(100 * right / len(questions), 2), (low, high), low <= max(guessing(questions).values()))
