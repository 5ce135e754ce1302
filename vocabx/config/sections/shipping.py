"""The params of the gate and the schedule."""

from vocabx.config.sections.base import Section, param


class Schedule(Section):
    source: str | None = param(None, "where your server writes its logs; new records are copied to corpus.path")
    margin: float = param(5.0, "rebuild only if that is predicted to cut today's cost by this percentage", ge=0, le=100)


class Promote(Section):
    tolerance: float = param(2.0, "points of quality that may be lost, at the interval's low end", ge=0, le=100)
    min_requests: int = param(30, "fewest held-out requests to judge drift or a candidate on", ge=2)
