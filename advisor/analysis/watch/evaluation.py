"""Classifies each metric by its current and its earlier values."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise
from statistics import fmean

from advisor.analysis.engine.check_result import CheckResult, Status
from advisor.analysis.fleet import format_webhook_metrics_hint, list_queues
from advisor.analysis.limits.capacity import SATURATED_CORES, is_hot_worker
from advisor.analysis.limits.connections import find_tightest_limit, get_usage_status
from advisor.analysis.limits.redis import get_memory_status
from advisor.analysis.limits.utilization import is_near_limit
from advisor.analysis.watch import metrics
from advisor.analysis.watch.depth import BacklogAlert, compute_depth_trend, format_trend
from advisor.analysis.watch.metrics import MetricResult, Series, WatchMetric
from advisor.analysis.watch.time_series import DurationHistogram, TimeSeries
from advisor.common.formatting import (
    MIB,
    format_bytes,
    format_count,
    format_duration,
    format_timestamp,
)
from advisor.models.metric_sample import MetricSample
from advisor.models.process import ProcessStatus
from advisor.models.snapshot import Snapshot
from advisor.models.unavailable import ConnectionLimitReached, Unavailable, get_or_none, has_failed

_CPU_WINDOW_S = 30
_SUSTAINED_S = 300
_MIN_RUNS = 20
_LONG_WAIT_S = 5
_DIAGNOSE = "Diagnose it before you add a worker."


@dataclass(frozen=True, slots=True)
class WatchContext:
    series: TimeSeries
    snapshot: Snapshot
    """The latest."""
    baseline: TimeSeries | None = None


def format_epoch(seconds: float) -> str:
    return format_timestamp(datetime.fromtimestamp(seconds, UTC))


def format_alert(alert: BacklogAlert) -> str:
    event = "no job was taken" if alert.is_stuck else "the queue climbed"
    span = f"{format_duration(alert.end - alert.start)} from {format_epoch(alert.start)}"
    return f"{event} for {span}: {alert.low:,} waiting, then {alert.high:,}"


def _build_result(shape: str, now: str, status: Status, text: str, fix: str = "") -> MetricResult:
    return MetricResult(shape, now, CheckResult(status, text, fix="" if status == "pass" else fix))


def _build_unknown(reason: object) -> MetricResult:
    if isinstance(reason, Unavailable):
        if reason.unseen not in ("not configured", "missing"):
            return _build_result("not seen", "", "unknown", str(reason))
        reason = reason.detail
    return _build_result("no source", "", "unknown", str(reason))


def _list_values(samples: Sequence[MetricSample], get_value: Series) -> list[float]:
    return [value for sample in samples if (value := get_value(sample)) is not None]


def _get_peak(series: TimeSeries, metric: WatchMetric) -> float:
    return max(_list_values(series.points, next(iter(metric.series.values()))), default=0)


def _sum_seconds(series: TimeSeries, predicate: Callable[[MetricSample], bool]) -> float:
    longest = max(series.step_s, 30)
    return sum(min(b.at - a.at, longest) for a, b in pairwise(series.points) if predicate(b))


def _evaluate_queue(context: WatchContext) -> MetricResult:
    series, snapshot = context.series, context.snapshot
    trend = compute_depth_trend(series.recent)
    figure = f"{trend.waiting:,} waiting" if trend else ""
    if alert := series.alarm.firing:
        shape = "stuck" if alert.is_stuck else "climbing"
        return _build_result(shape, figure, "fail", format_alert(alert), _DIAGNOSE)
    if alert := series.alarm.longest:
        recent = format_trend(trend) if trend else "it is not seen"
        return _build_result("climbed", figure, "fail", f"{format_alert(alert)}; now {recent}")
    if trend is None:
        for part in (snapshot.queues, snapshot.executions):
            if has_failed(part):
                return _build_unknown(part)
        return _build_unknown("give --redis, or --postgres in regular mode")
    if trend.shape == "empty" and (peak := _get_peak(series, metrics.QUEUE)):
        summary = f"nothing waits now; {peak:,.0f} did at most"
        return _build_result("drained", figure, "pass", summary)
    status: Status = "warn" if trend.shape in ("climbing", "stuck", "level") else "pass"
    return _build_result(trend.shape, figure, status, format_trend(trend), _DIAGNOSE)


def _build_no_metrics(processes: Sequence[ProcessStatus], hint: str) -> MetricResult:
    if not processes:
        return _build_unknown(hint)
    if any(get_or_none(process.metrics) for process in processes):
        return _build_result("measuring", "", "unknown", "a rate takes two looks")
    return _build_unknown(processes[0].metrics)


def _evaluate_worker_cpu(context: WatchContext) -> MetricResult:
    series, recent = context.series, context.series.list_recent(_CPU_WINDOW_S)
    if recent[-1].max_worker_cpu is None:
        hint = (
            "give --worker for each worker, with QUEUE_HEALTH_CHECK_ACTIVE=true and "
            "N8N_METRICS=true set on it, or give --docker"
        )
        return _build_no_metrics(context.snapshot.list_processes("worker"), hint)
    hottest = fmean(_list_values(recent, lambda sample: sample.max_worker_cpu))
    rest = _list_values(recent, lambda sample: sample.other_workers_cpu)
    others = fmean(rest) if rest else None
    figure, summary = f"{hottest:.0%}", f"the one worker in sight uses {hottest:.0%} of a core"
    if others is not None:
        figure += f" / {others:.0%}"
        summary = f"the busiest uses {hottest:.0%} of a core, the others {others:.0%}"
    pinned_fix = 'Sub-workflows stay on one worker. Follow the runbook "One hot worker".'
    if is_hot_worker(hottest, others):
        return _build_result("pinned", figure, "warn", summary, pinned_fix)
    if (hottest if others is None else others) >= SATURATED_CORES:
        fix = "Add a worker and lower the concurrency: more slots would slow every run."
        return _build_result("saturated", figure, "warn", summary, fix)
    earlier = _sum_seconds(
        series, lambda sample: is_hot_worker(sample.max_worker_cpu, sample.other_workers_cpu)
    )
    if earlier >= _SUSTAINED_S:
        summary += f"; one was pinned for about {format_duration(earlier)}"
        return _build_result("was pinned", figure, "warn", summary, pinned_fix)
    return _build_result("one worker" if others is None else "spread", figure, "pass", summary)


def evaluate_main_cpu(context: WatchContext) -> MetricResult:
    series, recent = context.series, context.series.list_recent(_CPU_WINDOW_S)
    if recent[-1].main_cpu is None:
        hint = "give --n8n, with N8N_METRICS=true set on main, or give --docker"
        return _build_no_metrics(context.snapshot.list_processes("main"), hint)
    cores = fmean(_list_values(recent, lambda sample: sample.main_cpu))
    figure, summary = f"{cores:.0%}", f"main uses {cores:.0%} of a core"
    if before := context.baseline and _list_values(context.baseline.points, lambda p: p.main_cpu):
        mean = fmean(_list_values(series.points, lambda sample: sample.main_cpu))
        summary += f"; {mean:.0%} on average, against {fmean(before):.0%} before"
    fix = 'If workers run the executions, follow the runbook "Main still pegged".'
    if cores >= SATURATED_CORES:
        return _build_result("pegged", figure, "warn", summary, fix)
    earlier = _sum_seconds(series, lambda sample: (sample.main_cpu or 0) >= SATURATED_CORES)
    if earlier >= _SUSTAINED_S:
        summary += f"; it was pegged for about {format_duration(earlier)}"
        return _build_result("was pegged", figure, "warn", summary, fix)
    return _build_result("has room", figure, "pass", summary)


def _format_quantiles(times: DurationHistogram) -> str:
    median, p95 = (format_duration(times.get_quantile(fraction)) for fraction in (0.5, 0.95))
    return f"{median} (p95 {p95})"


def _is_slower(now: DurationHistogram, before: DurationHistogram) -> bool:
    return now.get_quantile(0.95) > 1.5 * before.get_quantile(0.95) + 1


def _evaluate_times(context: WatchContext) -> MetricResult:
    series, baseline = context.series, context.baseline
    if isinstance(executions := context.snapshot.executions, Unavailable):
        return _build_unknown(executions)
    # Only finished runs have durations, and none finishes during an outage.
    wait_s = max([0, *(queue.oldest_waiting_s or 0 for queue in list_queues(context.snapshot))])
    is_pending = wait_s >= 3 * _LONG_WAIT_S
    pending = f"a job has waited {format_duration(wait_s)} so far"
    if not series.runs.count:
        if is_pending:
            return _build_result("long waits", "", "warn", pending)
        summary = "no saved execution has ended during the watch"
        return _build_result("no runs", "", "unknown", summary)
    now, before, reference = series, baseline, "in the baseline"
    if baseline is None:
        windows = (TimeSeries(series.list_recent(seconds)) for seconds in (60, _SUSTAINED_S))
        now = next((recent for recent in windows if recent.runs.count >= _MIN_RUNS), series)
        if series.seconds >= 2 * _SUSTAINED_S and now is not series:
            before, reference = series, f"over all {format_duration(series.seconds)}"
    figure = " + ".join(format_duration(times.get_quantile(0.5)) for times in (now.waits, now.runs))
    summary = f"waits {_format_quantiles(now.waits)}, runs {_format_quantiles(now.runs)}"
    more_slots = "There are too few free slots: size the fleet."
    is_compared = before is not None and min(now.runs.count, before.runs.count) >= _MIN_RUNS
    if before and is_compared:
        p95 = [format_duration(times.get_quantile(0.95)) for times in (before.waits, before.runs)]
        summary += f"; {reference}, p95 was {p95[0]} and {p95[1]}"
        if _is_slower(now.runs, before.runs):
            fix = "Look at the workers' CPU and at what the workflows call: slots cure only waits."
            return _build_result("runs longer", figure, "warn", summary, fix)
        if _is_slower(now.waits, before.waits):
            return _build_result("waits longer", figure, "warn", summary, more_slots)
    if now.waits.get_quantile(0.5) >= _LONG_WAIT_S:
        return _build_result("long waits", figure, "warn", summary, more_slots)
    if is_pending:
        return _build_result("long waits", figure, "warn", f"{pending}; before that, {summary}")
    return _build_result("stable" if is_compared else "short waits", figure, "pass", summary)


def _evaluate_connections(context: WatchContext) -> MetricResult:
    database = context.snapshot.database
    if isinstance(database, ConnectionLimitReached):
        return _build_result("full", "", "fail", database.detail, _DIAGNOSE)
    if isinstance(database, Unavailable) or not (usages := database.connection_usages):
        return _build_unknown(context.snapshot.postgres)
    server, tightest = usages[0], find_tightest_limit(usages)
    peak = _get_peak(context.series, metrics.CONNECTIONS)
    figure = f"{tightest.used} of {tightest.limit}"
    summary = f"{server.used} of {server.limit} are in use, and {peak:.0f} were at most"
    if tightest is not server:
        summary = f"{figure} are in use under {tightest.name}; on the server, {summary}"
    status = get_usage_status(tightest)
    if status == "fail":
        return _build_result("full", figure, status, summary, _DIAGNOSE)
    points = context.series.points
    percents = _list_values(points, lambda sample: sample.limited_connections_percent)
    if status == "warn":
        name = tightest.name
    elif is_near_limit(peak, server.limit):
        name = server.name
    elif is_near_limit(max(percents, default=0), 100):
        name = "the CONNECTION LIMIT of n8n's role or database"
        summary += f"; earlier, {max(percents):.0f}% of {name} was in use"
    else:
        return _build_result("has room", figure, "pass", summary)
    fix = f"Raise {name} or lower DB_POSTGRESDB_POOL_SIZE. Add no worker before that."
    return _build_result("near limit", figure, "warn", summary, fix)


def _evaluate_redis_memory(context: WatchContext) -> MetricResult:
    server = context.snapshot.redis_server
    if isinstance(server, Unavailable):
        return _build_unknown(server)
    if server.used_memory is None:
        return _build_unknown("this Redis does not report it")
    points = context.series.points
    used = _list_values(points, lambda sample: sample.redis_memory) or [server.used_memory]
    figure, limit = format_bytes(server.used_memory), server.max_memory
    summary = f"{figure} in use, {format_bytes(max(used))} at most"
    summary += f", of {format_bytes(limit)}" if limit else ""
    fix = "A backlog, or large webhook responses, which Redis copies to every n8n process."
    third = max(1, len(used) // 3)
    start = min(used[:third])
    if (status := get_memory_status(server, max(used))) != "pass":
        shape = "full" if status == "fail" else "near limit"
    elif min(used[-third:]) > 1.5 * start + 16 * MIB:
        shape, status, summary = "climbing", "warn", f"{summary}; it was {format_bytes(start)}"
    else:
        shape = "spiky" if max(used) > 2 * start + 16 * MIB else "flat"
    return _build_result(shape, figure, status, summary, fix)


def _evaluate_stalled(context: WatchContext) -> MetricResult:
    series = context.series
    now, peak = series.recent[-1].stalled, _get_peak(series, metrics.STALLED)
    crashed = sum(point.crashed for point in series.points)
    fix = 'A worker died, froze or was cut off. Follow the runbook "Stalled or crashed jobs".'
    if now:
        summary = f"no worker holds {format_count(now, 'job')}"
        return _build_result("stalling", str(now), "fail", summary, fix)
    if peak or crashed:
        parts = [f"up to {format_count(peak, 'job')} stalled"] if peak else []
        parts += [f"at least {format_count(crashed, 'execution')} crashed"] if crashed else []
        figure = "" if now is None else "0"
        return _build_result("earlier", figure, "warn", " and ".join(parts), fix)
    if now is None:
        return _build_unknown(context.snapshot.queues)
    return _build_result("none", "0", "pass", "every active job has a worker that holds its lock")


def _count_calls(series: TimeSeries) -> tuple[int, int]:
    points = series.points
    return sum(p.webhook_calls or 0 for p in points), sum(p.webhook_failures or 0 for p in points)


def _evaluate_webhooks(context: WatchContext) -> MetricResult:
    series = context.series
    if not _list_values(series.points, lambda sample: sample.webhook_calls):
        processes = "main and each processor, and give --n8n and --webhook"
        return _build_unknown(format_webhook_metrics_hint(context.snapshot, processes))
    calls, failures = _count_calls(series)
    figure = f"{failures:,} of {calls:,}"
    summary, baseline_rate = f"{figure} calls were answered with 429 or 5xx", 0.0
    if context.baseline and (before := _count_calls(context.baseline))[0]:
        baseline_rate = before[1] / before[0]
        summary += f", against {baseline_rate:.1%} before"
    recent = _count_calls(TimeSeries(series.list_recent(_SUSTAINED_S)))
    max_rate = 0.01 + 2 * baseline_rate
    if any(failed > max(1, max_rate * total) for total, failed in ((calls, failures), recent)):
        fix = "Senders will deliver again. Look at main's CPU, then at the failed executions."
        return _build_result("failing", figure, "warn", summary, fix)
    if series.recent[-1].webhook_calls is None:
        return _build_result("not seen", "", "unknown", f"no count now; until then, {summary}")
    return _build_result("few" if failures else "none", figure, "pass", summary)


_EVALUATORS = (
    (metrics.QUEUE, _evaluate_queue),
    (metrics.WORKER_CPU, _evaluate_worker_cpu),
    (metrics.MAIN_CPU, evaluate_main_cpu),
    (metrics.TIMES, _evaluate_times),
    (metrics.CONNECTIONS, _evaluate_connections),
    (metrics.REDIS_MEMORY, _evaluate_redis_memory),
    (metrics.STALLED, _evaluate_stalled),
    (metrics.WEBHOOKS, _evaluate_webhooks),
)


def evaluate_metrics(context: WatchContext) -> list[tuple[WatchMetric, MetricResult]]:
    return [(metric, evaluate(context)) for metric, evaluate in _EVALUATORS]
