"""What the optional stages and the frontier find, as their reports hold it."""

from pydantic import BaseModel

from vocabx.config.stored import Interval, Omitted, Rounded, Versioned
from vocabx.evaluation.results import Excess, Scores


class InitScores(BaseModel):
    start: float
    trained: Omitted[float] = None
    seconds: Omitted[float] = None


class Likelihood(BaseModel):
    bits_per_byte: float
    summed_bits_per_byte: Omitted[float] = None  # over all splits
    tokens: int
    accuracy: Omitted[float] = None
    interval: Omitted[Interval] = None
    at_chance: Omitted[bool] = None


class Evaluation(Versioned):
    bytes: int
    adapted: Likelihood
    control: Likelihood
    base: Likelihood
    excess_bits: Excess
    summed_excess_bits: Omitted[Excess] = None
    questions: Omitted[int] = None
    chance: Omitted[float] = None
    commonest: Omitted[float] = None


class Point(BaseModel):
    budget: int
    risk_weight: Omitted[float] = None
    experiment: str
    cost_cut: float
    cost_interval: Interval
    quality: Scores

    @property
    def label(self) -> str:
        return f"{self.budget:,}" + ("" if self.risk_weight is None else f", risk at {self.risk_weight:g}")


class Frontier(Versioned):
    metric: str
    requests: int
    tolerance: float
    chosen: int | None
    chosen_risk_weight: Omitted[float] = None
    points: list[Point]

    def is_chosen(self, point: Point) -> bool:
        return (point.budget, point.risk_weight) == (self.chosen, self.chosen_risk_weight)


class Variation(BaseModel):
    agreement: Rounded
    quality: Omitted[Scores] = None  # by `Fidelity.metric`, against the logged answers


class Fidelity(Versioned):
    requests: int  # of each kind
    metric: str
    variations: dict[str, Variation]
    divergence_bits_per_byte: float | None
