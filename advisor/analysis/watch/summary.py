"""The overall verdict of a watch, and the measurement that it records after a cutover."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from advisor.analysis.engine.check_result import CheckResult, Status
from advisor.analysis.engine.context import Context
from advisor.analysis.engine.finding import Finding
from advisor.analysis.isolation.quota import QuotaOverrun
from advisor.analysis.mode import detect_mode
from advisor.analysis.watch.evaluation import WatchContext, evaluate_metrics, format_epoch
from advisor.analysis.watch.metrics import MetricResult, WatchMetric
from advisor.analysis.watch.time_series import SampleGap
from advisor.common.formatting import format_count, format_duration

MEASUREMENT_ID = "watch-after-cutover"
_DAY_S = 86_400
_REQUIRED_COVERAGE = 0.95
_MIN_COVERAGE = 0.5
_OUTAGES = {
    *("no-worker", "worker-elsewhere", "worker-frozen", "queue-paused"),
    *("redis-memory", "redis-readonly", "redis-unreachable"),
    *("postgres-blocked", "postgres-unreachable"),
}


@dataclass(frozen=True, slots=True)
class WatchSummary:
    context: WatchContext
    results: Sequence[tuple[WatchMetric, MetricResult]]
    overruns: Sequence[QuotaOverrun]
    verdict: CheckResult


def summarize_watch(
    context: WatchContext, overruns: Sequence[QuotaOverrun] = (), causes: Sequence[Finding] = ()
) -> WatchSummary:
    """`causes` are from the diagnosis: all metrics can pass despite a lock or a missing worker."""
    results = evaluate_metrics(context)
    verdict = next(_iter_verdicts(context, results, overruns, causes))
    return WatchSummary(context, results, overruns, verdict)


def format_gap(gap: SampleGap) -> str:
    return f"{gap.cause} for {format_duration(gap.seconds)} from {format_epoch(gap.start)}"


def _iter_verdicts(
    context: WatchContext,
    results: Sequence[tuple[WatchMetric, MetricResult]],
    overruns: Sequence[QuotaOverrun],
    causes: Sequence[Finding],
) -> Iterator[CheckResult]:
    """The most severe first."""
    by_status: defaultdict[Status, list[CheckResult]] = defaultdict(list)
    for metric, evaluated in results:
        result = replace(evaluated.result, summary=f"{metric.title}: {evaluated.result.summary}")
        by_status[result.status].append(result)
    series, unknown = context.series, by_status["unknown"]
    yield from by_status["fail"]
    for cause in causes:
        if cause.rule in _OUTAGES:
            yield CheckResult("fail", cause.message, fix=cause.fix)
    if series.recent[-1].waiting is None:
        yield unknown[0]
    if series.observed_s < _MIN_COVERAGE * series.seconds:
        coverage = f"{format_duration(series.observed_s)} of {format_duration(series.seconds)}"
        yield CheckResult("unknown", f"The queue was in sight for only {coverage}")
    for cause in causes:
        if cause.rule != "burst":
            yield CheckResult("warn", cause.message, fix=cause.fix)
    yield from by_status["warn"]
    yield from (CheckResult("warn", f"Isolation: {overrun}") for overrun in overruns)
    if silent := series.recent[-1].unavailable:
        yield CheckResult("warn", f"No answer from {' or '.join(silent)}")
    if not unknown:
        yield CheckResult("pass", "All eight measures have a healthy shape")
    known = format_count(len(results) - len(unknown), "measure")
    status: Status = "pass" if 2 * len(unknown) < len(results) else "warn"
    yield CheckResult(status, f"No trouble in {known}, and {len(unknown)} cannot be read")


def build_measurement(summary: WatchSummary) -> CheckResult:
    series, verdict = summary.context.series, summary.verdict
    status, gaps = verdict.status, series.gap_counts.total()
    span = f"watched for {format_duration(series.seconds)} from {format_epoch(series.start)}"
    missed = format_duration(max(0, round(series.seconds - series.observed_s)))
    coverage = f"{format_count(gaps, 'gap')}, with the queue out of sight for {missed}"
    parts = [verdict.summary, span, coverage if gaps else "no gap"]
    if series.observed_s < _REQUIRED_COVERAGE * max(_DAY_S, series.seconds):
        status = "warn" if status == "pass" else status
        parts.append("it takes 24 h with the queue in sight for 95% of the time")
    if detect_mode(Context((summary.context.snapshot,))).name == "regular":
        status, parts[0] = "unknown", "The stack is in regular mode, so this shows no cutover"
    details = []
    for metric, evaluated in summary.results:
        details.append(f"{metric.title}, {evaluated.shape}: {evaluated.result.summary}")
    details += [f"Isolation: {overrun}" for overrun in summary.overruns]
    details += [f"Gap: {format_gap(gap)}" for gap in series.gaps]
    if summary.context.baseline is None:
        details.append("No baseline from before the cutover was given")
    return CheckResult(status, "; ".join(parts), tuple(details), verdict.fix)
