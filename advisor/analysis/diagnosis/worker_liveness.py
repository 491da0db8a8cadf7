"""Worker liveness, inferred from Redis connections, heartbeats and job locks."""

from collections.abc import Iterable
from functools import cached_property
from itertools import pairwise

from advisor.analysis.diagnosis.context import DiagnosisContext, is_timeout
from advisor.analysis.diagnosis.orphans import filter_unfinished
from advisor.analysis.engine.inconclusive import require_value
from advisor.analysis.fleet import count_workers, list_consumers, list_instances
from advisor.common.formatting import format_count, format_duration
from advisor.models.redis import Consumer, Job
from advisor.models.unavailable import get_or_none

_LOCK_S, _RENEWAL_S = 60, 10
_OVERDUE_S = 3
# An idle worker polls for a job every 5 s, and registers every 30 s.
_POLL_TIMEOUT_S = 8
_MAX_SILENCE_S = 35


def has_unstarted_job(active: Iterable[Job]) -> bool:
    """Whether a job was moved to the active list, and no worker has started it."""
    return any(job.queued_at and not job.taken_at for job in active)


class WorkerLiveness:
    def __init__(self, context: DiagnosisContext) -> None:
        self.context, snapshot = context, context.snapshot
        self.connected = require_value(count_workers(snapshot)) if context.queues else 0
        samples = context.list_recent(lambda sample: sample.queues)
        self.job_samples = [
            {(queue.name, job.id): job for queue in queues for job in queue.active_jobs}
            for queues in samples
        ]
        backlogs = ([queue.waiting for queue in queues if not queue.paused] for queues in samples)
        self._has_backlog = all(map(any, backlogs))
        first, last = self.job_samples[0], self.job_samples[-1]
        keys = {key for key, job in first.items() if job.lock_s is None}
        self._lockless = [job for key, job in last.items() if job.lock_s is None and key in keys]
        self.unlocked = filter_unfinished(context, self._lockless)
        self.holders: dict[str, list[Job]] = {}
        for job in last.values():
            if job.holder:
                self.holders.setdefault(job.holder, []).append(job)
        self.registered = workers = list_instances(context.redis, "worker")
        self.silent = [worker for worker in workers if worker.heartbeat_age_s > _MAX_SILENCE_S]
        self.max_silent_s = max((worker.heartbeat_age_s for worker in workers), default=0)
        processes = snapshot.list_processes("worker")
        self.hung = [worker for worker in processes if is_timeout(worker.health)]
        self._consumers = get_or_none(list_consumers(snapshot))
        self.has_client_list = self._consumers is not None

    @cached_property
    def active_holders(self) -> set[str | None]:
        """Holders that took a job or renewed a lock between two recent samples."""
        return {
            job.holder
            for before, after in pairwise(self.job_samples)
            for key, job in after.items()
            if job.lock_s and (key not in before or job.lock_s > (before[key].lock_s or 0))
        }

    @cached_property
    def overdue(self) -> dict[str, float]:
        """The seconds by which each holder's lock renewal is late."""
        due = self._estimate_min_lock_s()
        # When a job's data is gone, its lock outlives the run and is not renewed.
        late = {
            holder: due - min((job.lock_s or 0 for job in jobs if job.execution_id), default=due)
            for holder, jobs in self.holders.items()
            if holder not in self.active_holders
        }
        # If every worker has sent a heartbeat since, none hangs: their locks are just shorter.
        all_registered = 0 < len(self.registered) == self.connected >= len(self.holders)
        max_s = self.max_silent_s + 1 if all_registered else float("inf")
        return {holder: late_s for holder, late_s in late.items() if _OVERDUE_S < late_s <= max_s}

    def _estimate_min_lock_s(self) -> float:
        """The minimum TTL that a live worker leaves on a lock."""
        for worker in self.context.builder.deployment.workers[:1]:
            duration_ms = worker.get_value("QUEUE_WORKER_LOCK_DURATION")
            renewal_ms = worker.get_value("QUEUE_WORKER_LOCK_RENEW_TIME")
            if isinstance(duration_ms, int) and isinstance(renewal_ms, int):
                return (duration_ms - renewal_ms) / 1000
        now = self.context.redis.now
        held = [job for jobs in self.holders.values() for job in jobs]
        granted = [(now - j.taken_at).total_seconds() + (j.lock_s or 0) for j in held if j.taken_at]
        if granted and min(granted) < 0.8 * _LOCK_S:
            return min(granted) / 2
        return _LOCK_S - _RENEWAL_S

    @property
    def abandoned(self) -> list[Job]:
        return [*self.unlocked, *(job for holder in self.overdue for job in self.holders[holder])]

    @property
    def unrenewed(self) -> list[Job]:
        inactive = (holder for holder in self.holders if holder not in self.active_holders)
        return [job for holder in inactive for job in self.holders[holder]]

    @cached_property
    def idle_consumers(self) -> list[Consumer]:
        """Connections that have not polled for a job. A worker with no free slot has one too."""
        samples = (get_or_none(list_consumers(sample)) or () for sample in self.context.recent)
        polling_ids = {consumer.id for sample in samples for consumer in sample if consumer.blocked}
        min_idle_s = 2 if self._has_backlog or self.unlocked or self.hung else _POLL_TIMEOUT_S
        idle = (consumer for consumer in self._consumers or () if consumer.idle_s >= min_idle_s)
        return [consumer for consumer in idle if consumer.id not in polling_ids]

    @cached_property
    def working_count(self) -> int:
        """An upper bound on the workers that run jobs."""
        samples = [sample.values() for sample in self.job_samples]
        holders = {job.holder for jobs in samples for job in jobs if job.holder}
        # A short job can end between the probe's two reads of it, and then has no holder.
        stuck = {job.id for job in self._lockless}
        unheld = (sum(not job.holder and job.id not in stuck for job in jobs) for jobs in samples)
        return len(holders - self.overdue.keys()) + max(unheld)

    @property
    def frozen_count(self) -> int:
        queues = self.context.queues
        # Without CLIENT LIST, a persistent backlog shows that no worker polls.
        all_idle = not self.has_client_list and self._has_backlog and len(queues) == 1
        idle_count = self.connected if all_idle else len(self.idle_consumers)
        has_all_jobs = all(len(queue.active_jobs) >= queue.active for queue in queues)
        return max(0, idle_count - self.working_count) if has_all_jobs else 0

    @property
    def has_stale_entry(self) -> bool:
        """A worker leaves the registry on a graceful stop; a killed one stays in it for 60 s."""
        redis, times = self.context.redis, [worker.registered_at for worker in self.registered]
        registered = sum(not time or (redis.now - time).total_seconds() > 5 for time in times)
        if consumers := get_or_none(redis.consumers):
            return registered > sum(consumer.db == redis.db for consumer in consumers)
        return registered > self.connected

    @property
    def is_hung(self) -> bool:
        """A suspended process can have several polls pending. Its connection then appears healthy
        for a while, and receives jobs that are never locked."""
        is_silent = self.silent and not self.has_stale_entry
        return bool(self.hung or has_unstarted_job(self.unlocked) or is_silent)

    @property
    def is_dead(self) -> bool:
        if len(self.holders) > self.connected:
            return True
        if not self.abandoned or self.frozen_count:
            return False
        all_poll = self.has_client_list and not (self.idle_consumers or self.is_hung)
        return all_poll or self.connected <= len(self.holders.keys() - self.overdue.keys())

    @property
    def may_have_crashed(self) -> bool:
        """Whether a worker may have died too recently for its locks to be overdue."""
        jobs = self.unrenewed
        if not (jobs and self.has_stale_entry) or len(self.idle_consumers) >= len(self.holders):
            return False
        # Its last heartbeat would be at most one interval before the last renewal of those locks.
        renewed_s = _LOCK_S - min(job.lock_s or 0 for job in jobs)
        return not self.silent or self.max_silent_s <= renewed_s + _MAX_SILENCE_S

    @property
    def may_be_eviction(self) -> bool:
        """Whether missing locks are the only symptom, on a Redis that has evicted keys."""
        server = get_or_none(self.context.snapshot.redis_server)
        hangs = self.hung or self.silent or self.overdue or has_unstarted_job(self.unlocked)
        died = self.has_stale_entry or self.connected < max(1, len(self.holders))
        return bool(server and server.evicted_keys and self.unlocked and not (hangs or died))

    def format_connected(self) -> str:
        return f"{format_count(self.connected, 'worker')} connected"

    def list_evidence(self) -> list[str]:
        lines = [f"{worker.url} does not answer" for worker in self.hung]
        if self.unlocked:
            lines.append(f"{format_count(len(self.unlocked), 'active job')} with no lock")
        for holder, late in list(self.overdue.items())[:4]:
            jobs = format_count(len(self.holders[holder]), "job")
            lines.append(f"The locks on one worker's {jobs} are {format_duration(late)} overdue")
        for worker in self.silent[:4]:
            lines.append(f"{worker.host_id} silent for {format_duration(worker.heartbeat_age_s)}")
        return lines
