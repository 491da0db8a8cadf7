"""The measured and the predicted metrics of a load drill, and their evidence lines."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from advisor.analysis.drills.reconciliation import CallCounts, count_calls, list_measured_runs
from advisor.analysis.limits.connections import build_budget
from advisor.analysis.sizing.replay import Replay
from advisor.analysis.sizing.timeline import Percentiles, compute_percentiles, find_peak
from advisor.common.formatting import MIB, format_bytes, format_count, format_duration
from advisor.models.history import SECOND, Runs
from advisor.models.load import CallGroup, DrillRun, LoadResult, PeakUsage
from advisor.models.plan import Plan


@dataclass(frozen=True, slots=True)
class LoadExpectations:
    concurrency: int | None = None
    """Of each staging worker."""
    plan: Plan | None = None
    target_wait_s: float | None = None
    bulk_slots: int | None = None


@dataclass(frozen=True, slots=True)
class LoadMetrics:
    counts: CallCounts
    peak_concurrency: int
    slots: int
    """Assumed by the prediction: staging's slot count if known, else `peak_concurrency`."""
    has_known_slots: bool
    waits: Percentiles | None
    predicted_waits: Percentiles | None
    planned_waits: Percentiles | None
    predicted_connections: int | None
    """The maximum that staging's processes can open."""
    planned_connections: int | None
    runs_by_worker: list[int]
    """In descending order, with a zero for each idle worker."""


def compute_metrics(result: LoadResult, expected: LoadExpectations) -> LoadMetrics:
    runs, usage, plan = list_measured_runs(result), result.usage, expected.plan
    timed = [(run.created, run.started, run.stopped) for run in runs if run.started and run.stopped]
    counts, concurrency = count_calls(result), compute_peak_concurrency(runs)
    known_slots = (usage.workers or 0) * (expected.concurrency or 0)

    def predict_waits(slots: int) -> Percentiles | None:
        # A lost or duplicated run has no run time to replay.
        if not (timed and slots) or counts.finished < counts.executions or counts.duplicated:
            return None
        arrivals = [created for created, _, _ in timed]
        return predict_wait(arrivals, [stopped - started for _, started, stopped in timed], slots)

    fleet = usage.workers and Plan(
        workers=usage.workers,
        concurrency=expected.concurrency or 1,
        pool_size=usage.pool_size or (plan or Plan(workers=0, concurrency=1)).pool_size,
        mains=usage.mains,
        webhook_processors=usage.webhook_processors,
    )
    run_counts = sorted(Counter(run.worker for run in runs if run.worker).values(), reverse=True)
    idle_count = (usage.workers or 0) - len(run_counts) if run_counts else 0
    return LoadMetrics(
        counts=counts,
        peak_concurrency=concurrency,
        slots=known_slots or concurrency,
        has_known_slots=bool(known_slots),
        waits=_summarize_seconds([started - created for created, started, _ in timed]),
        predicted_waits=predict_waits(known_slots or concurrency),
        planned_waits=predict_waits(plan.slots) if plan else None,
        predicted_connections=build_budget(fleet).n8n if fleet else None,
        planned_connections=build_budget(plan).n8n if plan else None,
        runs_by_worker=run_counts + [0] * idle_count,
    )


def compute_peak_concurrency(runs: Sequence[DrillRun]) -> int:
    """Of successful runs only: n8n sets a lost run's stop time when it detects the loss."""
    spans = [(run.started, run.stopped) for run in runs if run.status == "success"]
    starts, ends = np.round(np.array(spans, float).reshape(-1, 2).T * SECOND).astype(np.int64)
    return find_peak(starts, ends)[0]


def get_max_response_size(result: LoadResult) -> int:
    responses = filter(None, result.responses.values())
    return max((response.size for response in responses if not response.error), default=0)


def compute_latencies(result: LoadResult, group: CallGroup) -> Percentiles | None:
    """From a call's arrival to the end of its execution."""
    runs = [run for run in result.runs if run.group == group]
    return _summarize_seconds([run.stopped - run.created for run in runs if run.stopped])


def _summarize_seconds(seconds: Sequence[float]) -> Percentiles | None:
    return compute_percentiles(np.maximum(seconds, 0) * SECOND) if seconds else None


def predict_wait(arrivals: Sequence[float], run_times: Sequence[float], slots: int) -> Percentiles:
    """`arrivals` and `run_times` are in seconds."""
    arrived, ran = (np.round(np.array(times) * SECOND) for times in (arrivals, run_times))
    return compute_percentiles(Replay(Runs.from_columns(arrived, ran)).compute_waits(slots))


def iter_evidence(result: LoadResult, metrics: LoadMetrics, plan: Plan | None) -> Iterator[str]:
    counts, usage = metrics.counts, result.usage
    calls = (call for call in result.load.calls if call.group != "trial")
    names = " and ".join(dict.fromkeys(f'"{call.webhook.workflow_name}"' for call in calls))
    yield f"Load: {result.load.description}, to {names}"
    yield f"Calls: {counts.sent:,} sent, {counts.accepted:,} accepted"
    executions = f"{counts.finished:,} finished, {counts.lost:,} lost"
    yield f"Executions: {executions}, {counts.duplicated:,} doubled"
    yield from _format_waits(metrics, plan)
    if usage.n8n_connections is not None:
        connections = {
            "at the peak": usage.n8n_connections,
            "predicted for staging": metrics.predicted_connections,
            "in the plan": metrics.planned_connections,
        }
        parts = (f"{number} {label}" for label, number in connections.items() if number is not None)
        yield f"Postgres connections: {', '.join(parts)}"
    if metrics.runs_by_worker:
        yield f"Runs seen on each worker: {' / '.join(map(str, metrics.runs_by_worker))}"
    if usage.worker_cpu_s:
        cpu_times = sorted(usage.worker_cpu_s.values(), reverse=True)
        yield f"CPU time of each worker: {' / '.join(map(format_duration, cpu_times))}"
    yield from _format_redis_memory(usage, get_max_response_size(result))


def _format_waits(metrics: LoadMetrics, plan: Plan | None) -> Iterator[str]:
    slots = format_count(metrics.slots, "slot")
    basis = f"staging's {slots}" if metrics.has_known_slots else f"the {slots} seen in use"
    lines = {"Waits": metrics.waits, f"Predicted on {basis}": metrics.predicted_waits}
    if plan and plan.slots != metrics.slots:
        lines[f"Predicted on the plan's {format_count(plan.slots, 'slot')}"] = metrics.planned_waits
    for label, waits in lines.items():
        if waits:
            p50, p95, maximum = map(format_duration, (waits.p50, waits.p95, waits.max))
            yield f"{label}: p50 {p50}, p95 {p95}, max {maximum}"


def _format_redis_memory(usage: PeakUsage, response_bytes: int) -> Iterator[str]:
    before, peak, ceiling = usage.redis_before, usage.redis_peak, usage.redis_ceiling
    if before is None or peak is None:
        return
    text = f"Redis memory: {format_bytes(before)} before"
    if peak != ceiling:
        bound = f"; the peak was at most an earlier one, {format_bytes(ceiling)}" if ceiling else ""
        yield f"{text}, {format_bytes(peak)} in the highest sample{bound}"
    elif response_bytes >= MIB:
        growth = (peak - before) / response_bytes
        yield f"{text}, {format_bytes(peak)} at the peak: {growth:.1f} × a response"
    else:
        yield f"{text}, {format_bytes(peak)} at the peak"
