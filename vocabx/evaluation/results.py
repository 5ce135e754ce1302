"""What the benchmark and the calibration find, as their reports hold it. Dictionaries are by side, or by metric."""

from collections.abc import Iterable
from dataclasses import dataclass

from pydantic import BaseModel

from vocabx.config.sections.serving import Serve
from vocabx.config.sections.vocabulary import Prices
from vocabx.config.stored import Interval, Omitted, Rounded, Versioned
from vocabx.vocabulary.prediction import VocabularyReport

OWN_METRIC = "own"
RIVAL = "rival"  # the control, speculating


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


class Benchmark(BaseModel):
    timing: dict[str, Timing]
    cost: Cost
    tokens: dict[str, Tokens]
    quality: dict[str, Scores]  # the main metric is first
    requests: int  # that quality was taken on
    unfinished: dict[str, int]
    failed: dict[str, int]
    references: bool = True  # whether the logged answers are right ones, and not just the baseline's
    stopping: Omitted[Scores] = None  # answers that end by themselves
    coverage: Omitted[Scores] = None  # of prose: the request's words that an answer uses
    agreement: Omitted[Rounded] = None  # answers that are the control's very own
    # Against the baseline's answers, on the first `drift_requests`. Here `control` is the baseline rounded to 4 bits.
    drift: dict[str, Scores] = {}
    drift_requests: int = 0

    @property
    def by_quality(self) -> bool:
        return self.references or OWN_METRIC in self.quality

    @property
    def shown_quality(self) -> dict[str, Scores]:
        """Logs of requests alone leave nothing to score against."""
        return {name: own for name, own in self.quality.items() if self.by_quality or own.control}

    @property
    def by_drift(self) -> bool:
        return needs_drift(self.references, self.quality)


def needs_drift(references: bool, metrics: Iterable[str]) -> bool:
    """chrF gives a high score to prose whose meaning is reversed, so it cannot judge alone."""
    return not references or list(metrics) == ["chrf"]


class Answered(BaseModel):
    """A line of answers.jsonl."""

    request: str
    reference: str
    adapted: str
    control: str
    rounded: Omitted[str] = None
    change: Rounded = 0  # of the main metric
    confidence: Omitted[float] = None  # the chance that the control gives its answer, if the adapted one differs


class ServingReport(Benchmark, Versioned):
    hardware: dict[str, str | int]
    serve: Serve
    vocabulary: VocabularyReport
    model: Omitted[dict[str, str]] = None  # digests of the adapted model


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
    quality: float
    control_quality: float
    requests: int
    agreement: Omitted[float]
    rounded_agreement: Omitted[float]
    recovery: Omitted[Rounded]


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
