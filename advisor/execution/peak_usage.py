"""Tracks the minimum and peak values in the snapshots of a load drill."""

from collections.abc import Callable
from dataclasses import replace

from advisor.models.load import PeakUsage
from advisor.models.snapshot import Snapshot
from advisor.models.unavailable import get_or_none

type _Counter = Callable[[Snapshot], int | None]


class UsageTracker:
    def __init__(self, first: Snapshot, count_workers: _Counter, count_sessions: _Counter) -> None:
        self._first = first
        self._count_workers, self._count_sessions = count_workers, count_sessions
        self.holders: dict[str, str] = {}
        """The last observed lock holder, by execution id."""
        self.jobs_added = False
        redis, server = get_or_none(first.redis), get_or_none(first.redis_server)
        kinds = [instance.kind for instance in (redis and get_or_none(redis.instances)) or ()]
        metrics = filter(None, (get_or_none(process.metrics) for process in first.processes))
        self.usage = PeakUsage(
            workers=count_workers(first),
            mains=(redis and redis.mains) or 1,
            webhook_processors=max(kinds.count("webhook"), len(first.list_processes("webhook"))),
            pool_size=max((item.pool.size for item in metrics if item.pool), default=None),
            redis_before=server.used_memory if server else None,
            redis_limit=server.memory_limit if server else None,
        )
        self.add_snapshot(first)

    def add_snapshot(self, snapshot: Snapshot) -> None:
        for queue in get_or_none(snapshot.queues) or ():
            for job in queue.active_jobs:
                if job.execution_id and job.holder:
                    self.holders[job.execution_id] = job.holder
        self.jobs_added |= _count_total_jobs(snapshot) > _count_total_jobs(self._first)
        before, after = _get_cpu_seconds(self._first), _get_cpu_seconds(snapshot)
        cpu_s = {**self.usage.worker_cpu_s}
        cpu_s |= {url: after[url] - before[url] for url in before if url in after}
        workers = _pick_one(min, self.usage.min_workers, self._count_workers(snapshot))
        usage = replace(self.usage, min_workers=workers, worker_cpu_s=cpu_s)
        if (database := get_or_none(snapshot.database)) and database.postgres:
            sessions = _pick_one(max, usage.n8n_connections, self._count_sessions(snapshot))
            ascending = sorted((*usage.connection_peaks, *database.connection_usages))
            peaks = tuple({peak.name: peak for peak in ascending}.values())
            usage = replace(usage, n8n_connections=sessions, connection_peaks=peaks)
        first, server = get_or_none(self._first.redis_server), get_or_none(snapshot.redis_server)
        if first and server:
            # A response can pass through Redis between two samples: only `peak_memory` shows it.
            has_new_peak = (server.peak_memory or 0) > (first.peak_memory or 0)
            memory = server.peak_memory if has_new_peak else server.used_memory
            peak = _pick_one(max, usage.redis_peak, memory)
            usage = replace(usage, redis_peak=peak, redis_ceiling=server.peak_memory)
        self.usage = usage


def _pick_one(pick: Callable[[int, int], int], old: int | None, new: int | None) -> int | None:
    return new if old is None else old if new is None else pick(old, new)


def _count_total_jobs(snapshot: Snapshot) -> int:
    return sum(queue.last_job_id for queue in get_or_none(snapshot.queues) or ())


def _get_cpu_seconds(snapshot: Snapshot) -> dict[str, float]:
    return {
        worker.url: metrics.cpu_s
        for worker in snapshot.list_processes("worker")
        if (metrics := get_or_none(worker.metrics)) and metrics.cpu_s is not None
    }
