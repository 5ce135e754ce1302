"""What the benchmark and the calibration find, as their reports hold it. Dictionaries are by side, or by metric."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel

from vocabx.config.layout import ADAPTED, SIDES
from vocabx.config.sections.serving import Serve
from vocabx.config.sections.vocabulary import Prices
from vocabx.config.stored import Interval, Omitted, Rounded, Versioned
from vocabx.vocabulary.prediction import VocabularyReport

OWN_METRIC = "own"
ESTIMATE = "estimate"  # the name of `Benchmark.estimate` among metrics
RIVAL = "rival"  # the control, speculating
ROUNDED = {side: f"{side}, 8 bits" for side in SIDES}
# What is estimated: exact match, or the share of prose that is sound. At worst, any difference is a loss.
Basis = Literal["exact_match", "prose", "worst_case"]


class Cost(BaseModel):
    cut: Rounded
    interval: Interval
    per_million_requests: dict[str, Rounded]


class Timing(BaseModel):
    requests: int
    failed: int
    unfinished: int
    retries: int
    requests_per_second: float
    prefill_milliseconds: Rounded
    decode_milliseconds: Rounded
    p50_milliseconds: Rounded
    p90_milliseconds: Rounded
    p99_milliseconds: Rounded


class Tokens(BaseModel):
    prompt: Rounded
    answer: Rounded


class Scores(BaseModel):
    adapted: Rounded
    control: Rounded
    difference: Rounded
    interval: Interval


class Flips(BaseModel):
    """Answers that are right on one side only."""

    right_to_wrong: int
    wrong_to_right: int


class Estimate(BaseModel):
    """The change in quality, in points, as the baseline's probabilities and the user's labels tell it."""

    basis: Basis
    difference: Rounded
    interval: Interval
    differing: int  # answers
    near_ties: int  # of those, the ones that cost nothing
    labelled: int = 0  # and the ones that a label settled

    @property
    def scores(self) -> Scores:
        """With the control at 100, since only the change is known."""
        return Scores(adapted=100 + self.difference, control=100, difference=self.difference, interval=self.interval)


class Benchmark(BaseModel):
    timing: dict[str, Timing]
    cost: Cost
    tokens: dict[str, Tokens]
    quality: dict[str, Scores]  # against the logged answers, if there are any; the main metric is first
    requests: int  # that quality was taken on
    unfinished: dict[str, int]
    failed: dict[str, int]
    references: bool = True  # whether the logged answers are right ones, and not just some model's
    temperature: float = 0.0
    flips: Omitted[Flips] = None  # by the main metric, if it says right or wrong
    estimate: Omitted[Estimate] = None
    agreement: Omitted[Rounded] = None  # answers that are the control's very own
    # These need no references.
    stopping: Omitted[Scores] = None  # answers that end by themselves
    valid_json: Omitted[Scores] = None
    valid_code: Omitted[Scores] = None
    coverage: Omitted[Scores] = None  # of prose: the request's words that an answer uses
    names_kept: Omitted[Scores] = None  # of prose: answers that lack no name or number that the other side's has
    disk_bytes: dict[str, int] = {}  # of the weights
    vocab_size: dict[str, int] = {}
    head_share: float = 0.0  # of the control's cost of a written token
    # For scale, on the first `drift_requests`: likeness to the baseline's answers, where `control` is a rounded copy of
    # the baseline; and that copy's main metric, as `adapted`, beside the baseline's.
    drift: dict[str, Scores] = {}
    drift_requests: int = 0
    rounded_bits: int = 4  # what files without this key were made with
    rounded_quality: Omitted[Scores] = None

    @property
    def deciding_quality(self) -> dict[str, Scores]:
        """Without references, only the user's metric says what is right."""
        return {name: scores for name, scores in self.quality.items() if self.references or name == OWN_METRIC}

    @property
    def by_quality(self) -> bool:
        return bool(self.deciding_quality)

    @property
    def by_estimate(self) -> bool:
        """chrF gives a high score to prose whose meaning is reversed, so it cannot judge alone."""
        return list(self.deciding_quality) in ([], ["chrf"])

    @property
    def shown_quality(self) -> dict[str, Scores]:
        """Older files hold scores of 0 for logs of requests alone."""
        return {name: scores for name, scores in self.quality.items() if self.by_quality or scores.control}


class Answered(BaseModel):
    """A line of answers.jsonl. A request has several if the models sample."""

    request: str
    reference: str
    adapted: str
    control: str
    request_id: str = ""  # a hash of the whole prompt
    rounded: Omitted[str] = None
    change: Rounded = 0  # of the main metric
    # These are given if the two answers differ by more than their form.
    estimated_change: Omitted[Rounded] = None
    confidence: Omitted[float] = None  # the baseline's probability of the control's answer


class Outcome(NamedTuple):
    details: Benchmark
    answers: list[Answered]


def read_answers_file(file: Path) -> list[Answered]:
    return [Answered.model_validate_json(line) for line in file.read_bytes().splitlines()]


class ServingReport(Benchmark, Versioned):
    hardware: dict[str, str | int]
    serve: Serve
    vocabulary: VocabularyReport
    model: Omitted[dict[str, str]] = None  # digests of the adapted model
    key: Omitted[str] = None  # stands for the models, the requests, the settings and the machine


class Level(BaseModel):
    """One server at one concurrency."""

    concurrency: int
    requests: int
    failed: int
    requests_per_second: float  # that end by themselves
    cost_per_million: Rounded | None
    p50_milliseconds: Rounded
    p95_milliseconds: Rounded
    answer_tokens: Rounded
    client_share: Rounded  # of one core; near 1, the client is what is measured
    arguments: list[str]  # that turn speculation on


def fastest_rival(best: Mapping[str, Level]) -> str:
    """The plain control counts too, since nobody would keep a trick that slows it down."""
    rivals = [name for name in best if name != ADAPTED]
    return max(rivals, key=lambda name: best[name].requests_per_second)


class Gain(BaseModel):
    ratio: Rounded
    interval: Interval


class LoadReport(Versioned):
    throughput_gain: float
    throughput_interval: Interval
    gain_over_rival: float | None  # none on servers that the user runs
    rival_interval: Interval | None
    rival_wins_at: list[int]
    best: dict[str, Level]  # as timed again, in turns
    curves: dict[str, list[Level]]
    as_text: bool  # or else as ids
    serve: Serve
    hardware: dict[str, str | int]
    model: dict[str, str]


class Metrics(BaseModel):
    cost_cut: float
    predicted_cost_cut: float
    token_cut: float
    answer_tokens: float
    control_answer_tokens: float
    vocab_size: int
    quality: float | None  # if the logs hold no answers to score against
    control_quality: float | None
    requests: int
    agreement: Omitted[float]
    rounded_agreement: Omitted[float]
    recovery: Omitted[Rounded]
    estimated_change: Omitted[float]  # where the gate goes by it


@dataclass(frozen=True)
class Probe:
    system: float  # tokens a request
    user: float
    written: float
    rows: float  # as a share of the base's
    seconds: float


class Calibration(Versioned):
    serve: Serve
    prices: Prices
    milliseconds_per_user_token: float
    error: dict[str, float]  # the mean and the worst, in percent
    probes: list[Probe]


class Excess(BaseModel):
    """How many percent more bits the same records take."""

    percent: Rounded
    interval: Interval
