"""What the benchmark and the calibration find, as their reports hold it. Dictionaries are by side, or by metric."""

from dataclasses import dataclass

from pydantic import BaseModel

from vocabx.config.params import Prices, Serve
from vocabx.config.stored import Interval, Rounded, Versioned
from vocabx.vocabulary.prediction import VocabularyReport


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


class ServingReport(Benchmark, Versioned):
    hardware: dict[str, str | int]
    serve: Serve
    vocabulary: VocabularyReport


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
