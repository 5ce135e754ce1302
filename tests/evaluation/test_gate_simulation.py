"""Seeded simulations of the verdict on 1,000 requests, from the answers' texts and a made-up baseline's readings."""

import json
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest

from tests.evaluation.test_intervals import yes_or_no
from vocabx.config.settings import make_params
from vocabx.corpus.conversation import Conversation, Message
from vocabx.evaluation.departures import Reading, estimated_change, expected_loss
from vocabx.evaluation.intervals import difference_interval
from vocabx.evaluation.results import Benchmark
from vocabx.evaluation.scoring import Comparison
from vocabx.evaluation.verdict import SAMPLES, quality_holds, requests_needed
from vocabx.serving.exchange import Reply

REQUESTS = 1000
TRIALS = 20
TOLERANCE = 2
CONTEXTS = [(Message("user", f"Request {number} about Oslo"),) for number in range(REQUESTS)]


class Task(NamedTuple):
    spell: Callable[[str], str]
    beta: tuple[float, float]  # the distribution of the baseline's probability of its answer
    prose: bool = False


TASKS = {
    "json": Task(lambda word: json.dumps({"city": "Oslo", "day": word}), (1.8, 1.2)),
    "sql": Task(lambda word: f"SELECT {word} FROM forecast WHERE city = 'Oslo'", (0.3, 2.2)),  # right one time in eight
    "prose": Task(lambda word: f"The weather in Oslo will stay {word} for the rest of the week.", (1, 9000), True),
}


class Answers(NamedTuple):
    words: np.ndarray
    probabilities: np.ndarray
    regrets: np.ndarray


def baseline_of(task, rng):
    """It is calibrated, and gives the references too."""
    probabilities = rng.beta(*task.beta, REQUESTS).clip(1e-9)
    draws = rng.random(REQUESTS)
    # Its runner-up is as often right as it is, where there is room for that.
    references = np.select([draws < probabilities, draws < 2 * probabilities], ["mild", "calm"], "cool")
    return Answers(np.full(REQUESTS, "mild"), probabilities, np.zeros(REQUESTS)), references


def departed(baseline, where, word, regrets):
    regrets = np.where(where, regrets, 0)
    return Answers(np.where(where, word, baseline.words), baseline.probabilities * np.exp(-regrets), regrets)


def at_near_ties(baseline, share, scale, rng):
    can_tie = baseline.probabilities < 0.5
    return departed(baseline, can_tie & (rng.random(REQUESTS) < share), "calm", rng.exponential(scale, REQUESTS))


def with_planted_loss(task, baseline, references, rng):
    """The hardest kind to see without labels: only right answers are spoiled."""
    eligible = np.arange(REQUESTS) if task.prose else np.flatnonzero(references == "mild")
    spoiled = np.isin(np.arange(REQUESTS), rng.choice(eligible, REQUESTS // 20, replace=False))
    return departed(baseline, spoiled, "wild", 4 + rng.exponential(5, REQUESTS))


def benchmark(task, adapted, control, references, contexts=CONTEXTS):
    texts = {word: task.spell(word) for word in ("mild", "calm", "cool", "wild")}
    conversations = [Conversation(context, texts[word]) for context, word in zip(contexts, references, strict=True)]
    numbers = {id(conversation): number for number, conversation in enumerate(conversations)}

    def reading(written):
        number = numbers[id(written.conversation)]
        side = control if written.text == texts[control.words[number]] else adapted
        return Reading(math.log(side.probabilities[number]), side.regrets[number])

    replies = {word: Reply(text, ended=True) for word, text in texts.items()}
    comparison = Comparison(conversations, *([replies[word] for word in side.words] for side in (adapted, control)))
    details = Benchmark.model_construct(requests=comparison.requests)
    comparison.add_quality(details)
    details.estimate = comparison.estimate(lambda answers: list(map(reading, answers)))
    return details


def pass_rates(task, candidate):
    """With references, and without."""
    rng = np.random.default_rng(0)
    passes = []
    for _ in range(TRIALS):
        baseline, references = baseline_of(task, rng)
        details = benchmark(task, candidate(baseline, references, rng), baseline, references)
        passes.append(
            [quality_holds(details.model_copy(update={"references": has}), TOLERANCE) for has in (True, False)]
        )
    return np.mean(passes, axis=0)


@pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)
def test_a_planted_loss_of_five_points_is_refused(task):
    assert max(pass_rates(task, lambda *world: with_planted_loss(task, *world))) <= 0.05


@pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)
def test_an_8_bit_copy_passes(task):
    assert min(pass_rates(task, lambda baseline, _, rng: at_near_ties(baseline, 0.06, 0.1, rng))) >= 0.95


@pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)
def test_a_student_that_often_departs_at_near_ties_passes_without_references(task):
    rng = np.random.default_rng(1)
    baseline, references = baseline_of(task, rng)
    details = benchmark(task, at_near_ties(baseline, 0.5, 0.9, rng), baseline, references)
    assert details.agreement < 85
    assert quality_holds(details.model_copy(update={"references": False}), TOLERANCE)


def test_where_exact_answers_are_improbable_each_difference_counts_as_a_loss():
    rng = np.random.default_rng(2)
    task = TASKS["json"]._replace(beta=(1, 9000))
    baseline, references = baseline_of(task, rng)
    details = benchmark(task, at_near_ties(baseline, 0.3, 0.1, rng), baseline, references)
    assert details.estimate.basis == "worst_case"
    assert details.estimate.difference == pytest.approx(details.agreement - 100)


def test_a_result_that_follows_reasoning_counts_as_lost_if_it_differs():
    rng = np.random.default_rng(3)
    task = TASKS["json"]._replace(spell=lambda word: f'<think>It is {word}.</think>{{"day": "{word}"}}')
    baseline, references = baseline_of(task, rng)
    details = benchmark(task, at_near_ties(baseline, 0.3, 0.1, rng), baseline, references)
    assert details.estimate.difference == pytest.approx(details.agreement - 100) != 0


@pytest.mark.parametrize("name", ["json", "prose"])
@pytest.mark.parametrize(("more_spoiled", "holds"), [(0, True), (0.05, False)])
def test_models_that_sample_are_judged_on_the_mean_of_their_samples(name, more_spoiled, holds):
    rng = np.random.default_rng(4)
    size = SAMPLES * REQUESTS

    def sampled(spoiled_share):
        spoiled = rng.random(size) < spoiled_share
        return Answers(np.where(spoiled, "wild", "mild"), np.where(spoiled, 1e-4, 0.8), np.where(spoiled, 9.0, 0))

    details = benchmark(TASKS[name], sampled(0.03 + more_spoiled), sampled(0.03), ["mild"] * size, CONTEXTS * SAMPLES)
    assert details.requests == REQUESTS
    assert details.estimate.interval[0] < -100 * more_spoiled < details.estimate.interval[1]
    assert quality_holds(details.model_copy(update={"references": False}), TOLERANCE) == holds


def test_the_loss_of_single_answers_worked_by_hand():
    log_probs = np.log([0.9, 0.9, 0.9, 0.1])
    assert expected_loss(log_probs, [0, 1, 3, 9]) == pytest.approx([0, 0, 50, 20])
    assert expected_loss(log_probs, [0, 3, 4.5, 9], prose=True) == pytest.approx([0, 0, 50, 100])
    sure, stray = Reading(-0.1, 0), Reading(-9, 8)
    assert estimated_change(stray, sure, prose=False) == -estimated_change(sure, stray, prose=False) == -100


def test_the_requests_that_are_said_to_be_needed_pass_a_level_student():
    needed = requests_needed(make_params({}))
    rng = np.random.default_rng(5)
    passes = [difference_interval(*yes_or_no(rng, needed, 0.05, 0.05))[0] >= -TOLERANCE for _ in range(300)]
    assert 0.75 < np.mean(passes) < 0.92
    assert requests_needed(make_params({"model.served": True})) < needed < requests_needed(make_params({}), 0.7)
