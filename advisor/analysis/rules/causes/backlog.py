"""A backlog with no outage: a concurrency cap, slots held by long runs, a burst or an overload."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from statistics import median

from advisor.analysis.diagnosis.causes import SERVER_OUTAGES, CauseResult, RuledOut, register_cause
from advisor.analysis.diagnosis.context import DiagnosisContext
from advisor.analysis.diagnosis.queue_stats import ActiveRun, QueueStats, get_queue_stats
from advisor.analysis.engine.finding import AlternativeCause, Finding, RemediationCommand
from advisor.analysis.engine.inconclusive import InconclusiveError
from advisor.analysis.fleet import is_only_main_connected
from advisor.analysis.limits.connections import count_spare_connections
from advisor.common.formatting import format_count, format_duration
from advisor.models.redis import REALTIME_PRIORITY
from advisor.models.settings import CAP_SETTING
from advisor.models.unavailable import Unavailable, get_or_none

_NO_CONSUMERS = ("worker-elsewhere", "no-worker", "worker-frozen", "stalled-jobs")
_OUTAGES = (*SERVER_OUTAGES, *_NO_CONSUMERS, "pool-starved", "concurrency-cap")
_NO_BACKLOG = RuledOut("no execution is kept waiting")
_LONG_RUN_S = 60
_MIN_AGE_S = 30
"""A younger backlog or run may still be part of a burst."""
_TARGET_UTILIZATION = 0.8
_DEFAULT_POOL = 2


@dataclass(frozen=True, slots=True)
class _Throughput:
    stats: QueueStats
    held: Sequence[ActiveRun]
    """Runs that keep their slots far longer than the others, or all when none ends."""
    capacity: float = 0
    """In runs per second, as is `arrivals`."""
    arrivals: float = 0


def _measure_throughput(context: DiagnosisContext) -> _Throughput | None:
    if (stats := get_queue_stats(context)) is None:
        return None
    if not stats.last.active and not stats.finished:
        redis = context.n8n_redis
        reason = redis.detail if isinstance(redis, Unavailable) else "no job is active"
        raise InconclusiveError(reason)
    runs, run_s = stats.last.runs, stats.run_s
    if run_s is None:
        workflows = {run.workflow_id for run in runs}
        durations = [
            (row.stopped_at - row.started_at).total_seconds()
            for row in (context.executions.finished_rows if context.has_rows else ())
            if row.workflow_id in workflows and row.status == "success"
            if row.started_at and row.stopped_at
        ]
        run_s = median(durations or [0])
        on_time = sum(run.age_s <= 1.5 * run_s for run in runs)
        if not run_s or run_s > _LONG_RUN_S or 2 * on_time <= len(runs):
            return _Throughput(stats, runs)
    held = [run for run in runs if run.age_s > max(_LONG_RUN_S, 5 * run_s)]
    capacity = max(1, stats.last.active - len(held)) / run_s
    return _Throughput(stats, held, capacity, stats.compute_arrival_rate(capacity))


def _format_waiting(stats: QueueStats) -> str:
    number = format_count(stats.last.waiting, "execution")
    prefix = "At least " if stats.is_lower_bound else ""
    return f"{prefix}{number} waiting, the oldest for {format_duration(stats.oldest_s)}"


def _format_slots(stats: QueueStats) -> str:
    on = f" on {format_count(stats.workers, 'worker')}" if stats.workers else ""
    return f"{format_count(stats.last.active, 'slot')}{on}"


def _format_slot_holders(context: DiagnosisContext, runs: Sequence[ActiveRun]) -> list[str]:
    groups: dict[str | None, list[ActiveRun]] = {}
    for run in sorted(runs, key=lambda run: -run.age_s):
        groups.setdefault(run.workflow_id, []).append(run)
    return [
        f"{context.format_workflow(workflow)} holds {format_count(len(group), 'slot')}, "
        f"the longest for {format_duration(max(0, group[0].age_s))} "
        f"(execution {group[0].execution_id})"
        for workflow, group in sorted(groups.items(), key=lambda item: -len(item[1]))[:5]
    ]


def _get_alternative(context: DiagnosisContext, other: str = "") -> AlternativeCause | None:
    """The causes that cannot be excluded without Redis: `other`, and a cap."""
    if context.has_queue:
        return None
    if context.mode.name == "unknown":
        other = f"{other}, or a cap in regular mode" if other else "a cap in regular mode"
    return AlternativeCause(other, "give a --redis that answers") if other else None


def _suggest_workers(
    context: DiagnosisContext, stats: QueueStats, workers: int, label: str
) -> tuple[RemediationCommand, ...]:
    """Scales to `workers`, or to as many as every connection limit of Postgres allows."""
    if not stats.workers:
        return ()
    builder, database = context.builder, get_or_none(context.snapshot.database)
    if database and (usages := database.connection_usages):
        headroom = count_spare_connections(usages) // builder.plan.pool_size
        workers = min(workers, stats.workers + headroom)
    if workers <= stats.workers:
        return ()
    return (RemediationCommand(label, builder.scale_workers(workers)),)


@register_cause(
    "concurrency-cap",
    "No cap holds executions back",
    rank=160,
    masked_by=SERVER_OUTAGES,
    component="any",
)
def diagnose_cap(context: DiagnosisContext) -> CauseResult:
    if context.mode.name == "queue":
        return RuledOut("this is queue mode, where the workers' slots are the limit")
    if (stats := get_queue_stats(context)) is None:
        return _NO_BACKLOG
    running, sessions, alternative = stats.last.active, context.session_count, None
    if not running:
        raise InconclusiveError("executions are queued and none runs, which no cap explains")
    evidence = [_format_waiting(stats), *_format_slot_holders(context, stats.last.runs)]
    if not (stats.finished or sessions or context.is_main_up):
        # A killed main leaves its rows unchanged.
        if sessions == 0 or context.snapshot.list_processes("main"):
            raise InconclusiveError("main seems to be down, and its executions may only look alive")
        alternative = AlternativeCause("a main that has died", "give --n8n")
    if context.mode.name != "regular":
        is_only_main = is_only_main_connected(context.snapshot)
        if not (sessions and (sessions <= _DEFAULT_POOL or is_only_main)):
            raise InconclusiveError(context.mode.evidence)
        connections = format_count(sessions, "connection")
        evidence.append(f"n8n has {connections} to Postgres: one process's")
        cause = "queue mode with its workers gone"
        alternative = AlternativeCause(cause, "read EXECUTIONS_MODE on main")
    restart = context.builder.control("restart", "main")
    return Finding(
        message=f"Regular mode runs {running} at a time, by {CAP_SETTING}",
        evidence=tuple(evidence),
        fix="The queue drains by itself, in order. If main has CPU and memory to spare, raise "
        "the cap; if not, `n8n-advisor advise` says whether queue mode would help.",
        steps=(
            RemediationCommand("Set on main", f"{CAP_SETTING}={max(2 * running, 10)}"),
            RemediationCommand("Restart it at a quiet moment", restart),
        ),
        avoid="Do not add workers: regular mode sends them nothing. A restart gives running "
        "executions only 30 s; queued ones survive it.",
        alternative=alternative,
    )


@register_cause("slots-held", "Long runs do not hold the slots", rank=170, masked_by=_OUTAGES)
def diagnose_slots_held(context: DiagnosisContext) -> CauseResult:
    if (rates := _measure_throughput(context)) is None:
        return _NO_BACKLOG
    stats, held = rates.stats, rates.held
    if not held or 2 * len(held) < len(stats.last.runs):
        return RuledOut("runs keep ending, and free their slots")
    counts = Counter(run.workflow_id for run in held)
    top = context.format_workflow(max(counts, key=lambda key: (counts[key], key or "")))
    holder = top if len(counts) == 1 else f"long runs, most of them of {top}"
    share = "All" if len(held) == len(stats.last.runs) else f"{len(held)} of"
    evidence = [_format_waiting(stats), *_format_slot_holders(context, held)]
    fix = (
        "Stop those executions in the editor if they hang, or add a worker to get past them. "
        "Then give their slow node a timeout."
    )
    alternative = _get_alternative(context, "a frozen worker or a full Redis")
    if callees := _find_self_calls(context, stats):
        evidence.append(f"Just after these began, calls to {callees} were queued, and still wait")
        holder += ", which seems to wait on this n8n's own webhook"
        fix = (
            "Add a worker, or stop those executions: the calls that they wait for need a slot. "
            "Then replace the HTTP call with an Execute Workflow node, which needs none."
        )
        test = "open one of those executions at its running node"
        alternative = AlternativeCause("callers from outside", test)
    elif not (alternative or rates.capacity) and min(run.age_s for run in held) < _MIN_AGE_S:
        alternative = AlternativeCause("a burst of slow runs", "look again in 30 s")
    return Finding(
        message=f"{share} {_format_slots(stats)} held by {holder}",
        evidence=tuple(evidence),
        fix=fix,
        steps=_suggest_workers(context, stats, (stats.workers or 0) + 1, "Add a worker"),
        avoid="Do not restart the workers: that fails these runs half done, after 30 s.",
        alternative=alternative,
    )


def _find_self_calls(context: DiagnosisContext, stats: QueueStats) -> str | None:
    """The called workflows, if each active job has queued one job that awaits a response."""
    if stats.queue is None:
        return None
    start_times = [job.taken_at for job in stats.queue.active_jobs if job.taken_at]
    holding = {job.workflow_id for job in stats.queue.active_jobs}
    calls = [
        job
        for job in stats.queue.waiting_jobs
        if job.priority == REALTIME_PRIORITY and job.queued_at and job.workflow_id not in holding
        if any(0 <= (job.queued_at - start).total_seconds() <= 5 for start in start_times)
    ]
    if not start_times or not 0.8 * len(start_times) <= len(calls) <= 1.2 * len(start_times):
        return None
    return ", ".join(sorted({context.format_workflow(job.workflow_id) for job in calls})[:3])


def _require_rates(context: DiagnosisContext) -> _Throughput | None:
    rates = _measure_throughput(context)
    if rates and not rates.capacity:
        raise InconclusiveError("no run ended, so there is no rate to go by")
    return rates


def _format_rates(rates: _Throughput) -> tuple[str, ...]:
    arrive, finish = (f"{60 * rate:,.0f} a minute" for rate in (rates.arrivals, rates.capacity))
    throughput = f"Arriving: {arrive}. Finishing: {finish}, in {_format_slots(rates.stats)}"
    return _format_waiting(rates.stats), throughput


@register_cause("burst", "No burst is waiting", rank=190, masked_by=_OUTAGES)
def diagnose_burst(context: DiagnosisContext) -> CauseResult:
    if (rates := _require_rates(context)) is None:
        return _NO_BACKLOG
    if rates.arrivals >= rates.capacity:
        return RuledOut("work arrives faster than it is finished")
    stats = rates.stats
    drain_s = ceil(stats.last.waiting / (rates.capacity - rates.arrivals))
    alternative = _get_alternative(context)
    if not alternative and rates.arrivals > 0.85 * rates.capacity:
        alternative = AlternativeCause("an overload", "look again in a minute")
    steps = _suggest_workers(context, stats, 2 * (stats.workers or 0), "Only if that is too long")
    return Finding(
        message=f"A burst is draining, and should be gone in about {format_duration(drain_s)}",
        evidence=_format_rates(rates),
        fix="Wait. If it comes back, spread the schedules or callers that cause it.",
        steps=steps if drain_s > 2 * _LONG_RUN_S else (),
        avoid="Do not restart anything: nothing is broken.",
        alternative=alternative,
    )


@register_cause("overload", "The workers keep up", rank=180, masked_by=_OUTAGES)
def diagnose_overload(context: DiagnosisContext) -> CauseResult:
    if (rates := _require_rates(context)) is None:
        return _NO_BACKLOG
    if rates.arrivals < rates.capacity:
        return RuledOut("work is finished faster than it arrives")
    stats, factor = rates.stats, rates.arrivals / rates.capacity / _TARGET_UTILIZATION
    workers = ceil((stats.workers or 0) * factor)
    slots = ceil(stats.last.active * factor)
    needed = format_count(workers, "worker") if workers else format_count(slots, "slot")
    label = "Add workers, as far as Postgres has connections"
    alternative = _get_alternative(context)
    if not alternative and (stats.oldest_s < _MIN_AGE_S or rates.arrivals < 1.15 * rates.capacity):
        alternative = AlternativeCause("a burst that is still arriving", "look again in a minute")
    return Finding(
        message=f"Work arrives faster than it is finished: it takes {needed}",
        evidence=(*_format_rates(rates), *_format_slot_holders(context, stats.last.runs)[:2]),
        fix=f"Go to {needed}, which would be {_TARGET_UTILIZATION:.0%} busy, or cut the arrivals. "
        "If the workers have CPU to spare, a higher concurrency does the same.",
        steps=_suggest_workers(context, stats, workers, label),
        avoid="Do not wait for it to drain, or purge the queue: it would only fill again.",
        alternative=alternative,
    )
