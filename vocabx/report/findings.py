"""What a load test found, in words."""

from collections.abc import Iterator

from vocabx.config.layout import CONTROL
from vocabx.evaluation.results import RIVAL, LoadReport

BUSY_CLIENT = 0.5  # of a core


def load_findings(report: LoadReport) -> Iterator[str]:
    gain = _times(report.throughput_gain, report.throughput_interval)
    yield f"The adapted model serves {gain} the control's requests a second."
    if report.gain_over_rival is not None and report.rival_interval:
        helps = report.best[RIVAL].requests_per_second > report.best[CONTROL].requests_per_second
        if helps:
            yield f"It serves {_times(report.gain_over_rival, report.rival_interval)} the rival's."
        else:
            yield "Speculation makes the control no faster at its best level, so the gain over the rival is the same."
    if report.rival_wins_at:
        yield f"The rival is the faster with {', '.join(map(str, report.rival_wins_at))} at once."
    limit = report.serve.latency_ms
    if limit and (late := [name for name, level in report.best.items() if level.p95_milliseconds > limit]):
        yield f"Over serve.latency_ms, {limit:g}, even at the level shown: {', '.join(late)}."
    if failed := [f"{name} {level.failed}" for name, level in report.best.items() if level.failed]:
        yield f"Requests failed, and do not count as served: {', '.join(failed)}."
    if (share := max(level.client_share for level in report.best.values())) > BUSY_CLIENT:
        yield f"The client took {share:.0%} of a core, so the servers may be faster than this."


def _times(ratio: float, interval: tuple[float, float]) -> str:
    doubt = ", which shows no gain," if interval[0] <= 1 else ""
    return f"{ratio:.2f} times ({interval[0]:.2f} to {interval[1]:.2f}){doubt}"
