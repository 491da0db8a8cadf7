"""The report of `watch`: its metrics, and the jobs that are running."""

from collections.abc import Sequence
from datetime import UTC, datetime

from advisor.analysis.fleet import count_workers
from advisor.analysis.watch import metrics
from advisor.analysis.watch.active_jobs import list_longest_running, list_worker_jobs
from advisor.analysis.watch.evaluation import format_epoch
from advisor.analysis.watch.metrics import MetricResult, WatchMetric
from advisor.analysis.watch.summary import WatchSummary, format_gap
from advisor.analysis.watch.time_series import TimeSeries
from advisor.common.formatting import format_bytes, format_count, format_duration
from advisor.models.deployment import ContainerUsage
from advisor.models.snapshot import Snapshot
from advisor.models.unavailable import Unavailable, get_or_none, has_failed
from advisor.reports.builders import add_heading, select_fields
from advisor.reports.document import Block, Heading, Item, Report, Table, Text
from advisor.reports.lines import render_bars

type _Usage = Sequence[ContainerUsage] | Unavailable

_CELLS = 60
_MAX_ROWS = 8


def build_watch_report(summary: WatchSummary, usage: _Usage) -> Report:
    series, snapshot, verdict = summary.context.series, summary.context.snapshot, summary.verdict
    period = f"{format_duration(round(series.seconds))} from {format_epoch(series.start)}"
    blocks: list[Block] = [
        Item(verdict.summary, verdict.status, [verdict.fix] if verdict.fix else [], strong=True),
        Text(f"{snapshot.stack}, {period}", "dim"),
        Heading("Measures"),
        *(_build_metric_item(metric, result, series) for metric, result in summary.results),
        *build_overrun_blocks(summary),
        *build_gap_blocks(series),
        *build_running_blocks(snapshot, usage),
    ]
    data = _serialize_summary(summary, usage)
    return Report(f"Watch of {snapshot.stack}", blocks, data, verdict.status)


def render_sparse_sparkline(values: Sequence[float | None], min_scale: float) -> str:
    # The 20% margin above the highest bar separates adjacent rows.
    return render_bars(values, 1.2 * max(min_scale, *(value or 0 for value in values)))


def _build_metric_item(metric: WatchMetric, result: MetricResult, series: TimeSeries) -> Item:
    charts = []
    for label, line in metric.series.items():
        values = metrics.resample_series(series.points, line, _CELLS, series.start, series.end)
        if maximum := max(value or 0 for value in values):
            sparkline = render_sparse_sparkline(values, metric.min_scale).replace(" ", "·")
            charts.append(f"{sparkline} {label}, up to {metric.format_value(maximum)}")
    check = result.result
    return Item(f"{metric.title}, {result.shape}: {check.summary}", check.status, charts)


def build_overrun_blocks(summary: WatchSummary) -> list[Block]:
    items = (Item(str(overrun), "warn") for overrun in summary.overruns)
    return add_heading("Over the isolation plan's allowance", items)


def build_gap_blocks(series: TimeSeries) -> list[Block]:
    items = [Item(format_gap(gap)) for gap in series.gaps]
    if items and (unlisted := series.gap_counts.total() - len(items)):
        items.append(Item(f"and {format_count(unlisted, 'shorter gap')}"))
    return add_heading("Gaps", items)


def build_running_blocks(snapshot: Snapshot, usage: _Usage) -> list[Block]:
    return [*_build_workers(snapshot), *_build_longest_running(snapshot), *_build_containers(usage)]


def _build_workers(snapshot: Snapshot) -> list[Block]:
    queues, connected = get_or_none(snapshot.queues), get_or_none(count_workers(snapshot))
    if queues is None:
        return []
    holders = list_worker_jobs(snapshot)
    busy = sum(row.worker is not None for row in holders)
    notes = [] if connected is None else [f"{format_count(connected, 'worker')} connected"]
    listed, active = sum(row.jobs for row in holders), sum(queue.active for queue in queues)
    notes.append(f"{busy} with jobs" if listed >= active else f"{listed} of {active:,} jobs read")
    rows = [(row.worker or "none", str(row.jobs), row.workflow) for row in holders[:_MAX_ROWS]]
    table = [Table(("Lock holder", "Jobs", "Mostly"), rows, (1,))] if rows else []
    return [Heading(f"Jobs by worker ({', '.join(notes)})"), *table]


def _build_longest_running(snapshot: Snapshot) -> list[Block]:
    rows = []
    for job in list_longest_running(snapshot)[:_MAX_ROWS]:
        waited = "" if job.waited_s is None else format_duration(job.waited_s)
        rows.append((job.execution, format_duration(job.seconds), waited, job.workflow))
    columns = ("Execution", "Running", "Waited", "Workflow")
    return [Heading("Longest running"), Table(columns, rows, (0, 1, 2))] if rows else []


def _build_containers(usage: _Usage) -> list[Block]:
    if isinstance(usage, Unavailable):
        return [Heading("Containers"), Item(str(usage), "unknown")] if has_failed(usage) else []
    rows = []
    for stats in sorted(usage, key=lambda stats: -stats.cpu_percent):
        memory = f"{format_bytes(stats.memory_bytes)} of {format_bytes(stats.memory_limit)}"
        rows.append((stats.container, metrics.format_percent(stats.cpu_percent / 100), memory))
    return [Heading("Containers"), Table(("Container", "CPU", "Memory"), rows, (1, 2))]


def _serialize_summary(summary: WatchSummary, usage: _Usage) -> dict[str, object]:
    series, snapshot = summary.context.series, summary.context.snapshot
    baseline = summary.context.baseline
    return {
        **select_fields(summary.verdict, "status", "summary"),
        "stack": snapshot.stack,
        "start": _to_datetime(series.start),
        "end": _to_datetime(series.end),
        "seen_s": round(series.observed_s, 1),
        "measures": [
            {"id": m.id, "status": r.result.status, "shape": r.shape, "summary": r.result.summary}
            for m, r in summary.results
        ],
        **_serialize_timings(series),
        "baseline": baseline and _serialize_timings(baseline),
        "gaps": [
            {"cause": gap.cause, "start": _to_datetime(gap.start), "end": _to_datetime(gap.end)}
            for gap in series.gaps
        ],
        "over_allowance": summary.overruns,
        "workers": list_worker_jobs(snapshot),
        "longest_running": list_longest_running(snapshot)[:_MAX_ROWS],
        "containers": get_or_none(usage),
    }


def _serialize_timings(series: TimeSeries) -> dict[str, object]:
    return {
        key: {"p50": times.get_quantile(0.5), "p95": times.get_quantile(0.95)}
        if times.count
        else None
        for key, times in (("wait_s", series.waits), ("run_s", series.runs))
    }


def _to_datetime(seconds: float) -> datetime:
    return datetime.fromtimestamp(round(seconds), UTC)
