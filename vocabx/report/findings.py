"""What a benchmark or a load test found, in words."""

from collections.abc import Iterator

from vocabx.config.layout import CONTROL
from vocabx.evaluation.results import RIVAL, Benchmark, LoadReport, fastest_rival
from vocabx.evaluation.verdict import METRIC_NAMES

BUSY_CLIENT = 0.5  # of a core


def load_findings(report: LoadReport) -> Iterator[str]:
    gain = _times(report.throughput_gain, report.throughput_interval)
    yield f"The adapted model serves {gain} the control's requests a second."
    if report.gain_over_rival is not None and report.rival_interval:
        fastest = fastest_rival(report.best)
        if fastest == CONTROL:
            yield "No rival is faster than the plain control at its best level."
        else:
            trick = "speculating" if fastest == RIVAL else "at 8 bits"
            yield f"It serves {_times(report.gain_over_rival, report.rival_interval)} those of the control {trick}."
    if report.rival_wins_at:
        yield f"Speculation is the faster with {', '.join(map(str, report.rival_wins_at))} at once."
    limit = report.serve.latency_ms
    late = [name for name, level in report.best.items() if limit and level.p95_milliseconds > limit]
    if late:
        yield f"Over serve.latency_ms, {limit:g}, even at the level shown: {', '.join(late)}."
    failed = [f"{name} {level.failed}" for name, level in report.best.items() if level.failed]
    if failed:
        yield f"Requests failed, and do not count as served: {', '.join(failed)}."
    client_share = max(level.client_share for level in report.best.values())
    if client_share > BUSY_CLIENT:
        yield f"The client took {client_share:.0%} of a core, so the servers may be faster than this."


def rounded_finding(details: Benchmark) -> str:
    """What rounding the control's weights does to it, which gives the adapted model's changes a scale."""
    if not details.drift:
        return ""
    finding = (
        f"For scale, the control at {details.rounded_bits} bits keeps {details.drift['agreement'].control:.1f}% of its "
        f"answers to {details.drift_requests:,} requests"
    )
    if details.rounded_quality:
        metric = METRIC_NAMES[next(iter(details.quality))]
        finding += f", and its {metric} changes by {details.rounded_quality.difference:+.1f}"
    return f"{finding}."


def _times(ratio: float, interval: tuple[float, float]) -> str:
    doubt = ", which shows no gain," if interval[0] <= 1 else ""
    return f"{ratio:.2f} times ({interval[0]:.2f} to {interval[1]:.2f}){doubt}"
