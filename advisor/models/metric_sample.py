"""A snapshot reduced to the few numbers that are charted, so that long recordings stay small."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from statistics import fmean
from types import MappingProxyType

import msgspec

from advisor.models.database import Execution
from advisor.models.deployment import Role
from advisor.models.process import Metrics
from advisor.models.snapshot import Snapshot
from advisor.models.unavailable import get_or_none, has_failed

MAX_INTERVAL_S = 60
"""A longer interval between two samples is a gap."""
_MAX_QUANTILES = 20
_CPU_ROLES: tuple[Role, Role] = ("worker", "main")
_ROLE_LABELS = {"main": "main", "worker": "a worker", "webhook": "a webhook processor"}


class MetricSample(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """None means unavailable. Recordings store the fields by position: add new ones at the end."""

    at: float
    """Seconds since 1970."""
    waiting: int | None = None
    active: int | None = None
    dequeued: int | None = None
    """Jobs that left the queue since the previous sample."""
    max_worker_cpu: float | None = None
    """In cores, like the next two."""
    other_workers_cpu: float | None = None
    """The mean of the other workers."""
    main_cpu: float | None = None
    connections: int | None = None
    redis_memory: int | None = None
    stalled: int | None = None
    """Active jobs that had no lock in both this sample and the previous one."""
    webhook_calls: int | None = None
    webhook_failures: int | None = None
    crashed: int = 0
    finished: int = 0
    """Executions that ran and ended since the previous sample, if the snapshot lists them."""
    failed: int = 0
    waits_ms: tuple[int, ...] = ()
    """Of those executions: all, or evenly spaced quantiles."""
    runs_ms: tuple[int, ...] = ()
    unavailable: tuple[str, ...] = ()
    """The configured sources that did not respond."""
    is_first: bool = False
    """Whether this is the first sample since a watch started."""
    limited_connections_percent: float | None = None
    """The highest use of a CONNECTION LIMIT of n8n's role or database."""


def build_sample(
    previous: Snapshot | None,
    snapshot: Snapshot,
    containers: Mapping[Role, Sequence[float]] = MappingProxyType({}),
) -> MetricSample:
    """`containers` has the cores that Docker reports, used where metrics are missing."""
    earlier = previous or snapshot
    waiting, active = get_backlog(snapshot) or (None, None)
    workers, mains = (
        sorted(compute_cpu_usage(earlier, snapshot, role).values() or containers.get(role, ()))
        for role in _CPU_ROLES
    )
    postgres, server = get_or_none(snapshot.postgres), get_or_none(snapshot.redis_server)
    ended = _list_newly_finished(earlier, snapshot)
    # A crashed row stops when n8n detects the crash, and a sub-workflow never waits.
    started = (row for row in ended if row.started_at and row.status != "crashed")
    finished = [row for row in started if row.mode not in ("integrated", "manual")]
    stalled = _find_unlocked_jobs(previous) & _find_unlocked_jobs(snapshot)
    database = get_or_none(snapshot.database)
    usages = database.connection_usages[1:] if database else []
    percents = (100 * usage.used / usage.limit for usage in usages if usage.limit)
    calls, failures = _count_webhook_calls(earlier, snapshot)
    return MetricSample(
        at=snapshot.taken_at.timestamp(),
        waiting=waiting,
        active=active,
        dequeued=_count_dequeued(earlier, snapshot),
        max_worker_cpu=workers[-1] if workers else None,
        other_workers_cpu=fmean(workers[:-1]) if workers[:-1] else None,
        main_cpu=mains[-1] if mains else None,
        connections=postgres.used if postgres else None,
        redis_memory=server.used_memory if server else None,
        stalled=len(stalled) if get_or_none(snapshot.queues) else None,
        webhook_calls=calls,
        webhook_failures=failures,
        crashed=sum(row.status == "crashed" for row in ended),
        finished=len(finished),
        failed=sum(row.status == "error" for row in finished),
        waits_ms=compute_quantiles(
            _subtract_ms(row.started_at, row.created_at) for row in finished
        ),
        runs_ms=compute_quantiles(_subtract_ms(row.stopped_at, row.started_at) for row in finished),
        unavailable=_list_unavailable_sources(snapshot),
        is_first=previous is None,
        limited_connections_percent=max(percents, default=None),
    )


def build_metric_samples(snapshots: Sequence[Snapshot]) -> list[MetricSample]:
    return [build_sample(*pair) for pair in zip((None, *snapshots), snapshots, strict=False)]


def get_backlog(snapshot: Snapshot) -> tuple[int, int] | None:
    """The waiting and active counts: from Redis, else the database, else main's metrics."""
    queues = get_or_none(snapshot.queues)
    by_redis = queues and (sum(q.waiting for q in queues), sum(q.active for q in queues))
    if by_redis and any(queue.last_job_id for queue in queues or ()):
        return by_redis
    if has_failed(snapshot.redis):
        # Switching source during an outage would chart a spurious step.
        return None
    if executions := get_or_none(snapshot.executions):
        return executions.queued, executions.running
    if by_redis:
        return by_redis
    metrics = (main := get_or_none(snapshot.main)) and get_or_none(main.metrics)
    if metrics and metrics.queue_waiting is not None:
        return metrics.queue_waiting, metrics.queue_active or 0
    return None


def _count_dequeued(earlier: Snapshot, later: Snapshot) -> int | None:
    before, after = get_or_none(earlier.queues), get_or_none(later.queues)
    if not (before and after):
        return None
    arrived = sum(q.last_job_id for q in after) - sum(q.last_job_id for q in before)
    growth = sum(q.waiting for q in after) - sum(q.waiting for q in before)
    # A counter that fell means that Redis lost its data.
    return max(0, arrived - growth) if arrived >= 0 else None


def compute_cpu_usage(earlier: Snapshot, later: Snapshot, role: Role) -> dict[str, float]:
    """By URL. A process that restarted in between is omitted."""
    seconds = (later.taken_at - earlier.taken_at).total_seconds()
    return {
        url: (after.cpu_s - before.cpu_s) / seconds
        for url, before, after in _pair_metrics(earlier, later, role)
        if seconds > 0 and None is not before.cpu_s and None is not after.cpu_s
        if after.cpu_s >= before.cpu_s
    }


def compute_quantiles(times: Iterable[int]) -> tuple[int, ...]:
    ascending = sorted(times)
    count = min(len(ascending), _MAX_QUANTILES)
    return tuple(ascending[int((rank + 0.5) * len(ascending) / count)] for rank in range(count))


def _subtract_ms(end: datetime | None, start: datetime | None) -> int:
    return max(0, round((end - start).total_seconds() * 1000)) if start and end else 0


def _list_unavailable_sources(snapshot: Snapshot) -> tuple[str, ...]:
    parts = [("Redis", snapshot.queues), ("the database", snapshot.executions)]
    processes = [(_ROLE_LABELS[process.role], process.health) for process in snapshot.processes]
    return tuple(dict.fromkeys(name for name, part in (*parts, *processes) if has_failed(part)))


def _list_newly_finished(earlier: Snapshot, later: Snapshot) -> list[Execution]:
    before, after = get_or_none(earlier.executions), get_or_none(later.executions)
    if not (before and after):
        return []
    known = {row.id for row in before.finished_rows}
    # After pruning, an old row can re-enter the list.
    oldest = min((row.stopped_at for row in before.finished_rows if row.stopped_at), default=None)
    rows = (row for row in after.finished_rows if row.id not in known)
    return [row for row in rows if not (oldest and row.stopped_at and row.stopped_at < oldest)]


def _find_unlocked_jobs(snapshot: Snapshot | None) -> set[tuple[str, str]]:
    queues = (snapshot and get_or_none(snapshot.queues)) or ()
    return {(q.name, job.id) for q in queues for job in q.active_jobs if job.lock_s is None}


def _count_webhook_calls(earlier: Snapshot, later: Snapshot) -> tuple[int | None, int | None]:
    calls, failures = [], []
    for _, before, after in _pair_metrics(earlier, later, "main", "webhook"):
        if before.webhook_calls is None or after.webhook_calls is None:
            continue
        # A counter that fell belongs to a process that restarted.
        calls.append(max(0, after.webhook_calls - before.webhook_calls))
        failures.append(max(0, (after.webhook_failures or 0) - (before.webhook_failures or 0)))
    return (sum(calls), sum(failures)) if calls else (None, None)


def _pair_metrics(
    earlier: Snapshot, later: Snapshot, *roles: Role
) -> list[tuple[str, Metrics, Metrics]]:
    known = {process.url: get_or_none(process.metrics) for process in earlier.processes}
    return [
        (process.url, before, after)
        for process in later.processes
        if process.role in roles
        and (before := known.get(process.url))
        and (after := get_or_none(process.metrics))
    ]
