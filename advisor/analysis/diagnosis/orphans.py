"""Unfinished rows that have no job in Redis, and active jobs whose row has finished."""

from collections.abc import Sequence
from dataclasses import dataclass

from advisor.analysis.diagnosis.context import JOB_MODES, DiagnosisContext
from advisor.analysis.engine.inconclusive import require_value
from advisor.models.database import Execution, Executions
from advisor.models.redis import Job, Queue
from advisor.models.snapshot import Snapshot
from advisor.models.unavailable import Unavailable, get_or_none

# Rows are read after jobs, so a busy stack always shows a few more rows.
_SURPLUS_TOLERANCE = 0.02
# Only the worker's own run sets these while the job is active. Main sets canceled and crashed.
_ENDED = ("success", "error", "waiting")


@dataclass(frozen=True, slots=True)
class Orphans:
    never_started: tuple[Execution, ...]
    partly_run: tuple[Execution, ...]
    """A worker may still be running these: after Redis loses its data, they end as usual."""
    min_count: int
    """A lower bound from the totals. It can exceed `len(never_started)`."""
    is_complete: bool
    """False when the queue or the table was too long to compare row by row."""


def find_orphans(context: DiagnosisContext) -> Orphans:
    redis = context.snapshot.redis
    # A Redis that no n8n is connected to still holds no job for these rows.
    if isinstance(redis, Unavailable) or redis.clients_by_db:
        require_value(context.n8n_redis)
    context.require_primary()
    samples = context.list_recent(get_queues_and_rows)
    (_, first), (queues, last) = samples[0], samples[-1]
    before = {row.id for row in (*first.queued_rows, *first.running_rows)}
    with_job = {job.row_id for sample, _ in samples for queue in sample for job in queue.jobs}
    has_all_jobs = all(queue.is_fully_listed for sample, _ in samples for queue in sample)

    def filter_orphans(rows: tuple[Execution, ...]) -> tuple[Execution, ...]:
        persistent = (row for row in rows if row.id in before and row.mode in JOB_MODES)
        return tuple(row for row in persistent if has_all_jobs and row.id not in with_job)

    never_started = filter_orphans(last.queued_rows)
    surplus = min(_count_surplus_rows(*sample) for sample in samples)
    is_listed = has_all_jobs and len(last.queued_rows) >= last.queued
    min_count = max(len(never_started), 0 if is_listed else surplus)
    is_complete = is_listed and last.is_complete and bool(queues)
    return Orphans(never_started, filter_orphans(last.running_rows), min_count, is_complete)


def get_queues_and_rows(snapshot: Snapshot) -> tuple[tuple[Queue, ...], Executions] | Unavailable:
    queues, executions = snapshot.queues, snapshot.executions
    if isinstance(queues, Unavailable):
        return queues
    return executions if isinstance(executions, Unavailable) else (queues, executions)


def _count_surplus_rows(queues: tuple[Queue, ...], executions: Executions) -> int:
    jobs = sum(queue.waiting + queue.active for queue in queues)
    others = sum(row.mode not in JOB_MODES for row in executions.queued_rows)
    surplus = executions.queued - others - jobs
    return surplus if surplus > max(20, _SURPLUS_TOLERANCE * jobs) else 0


def filter_unfinished(context: DiagnosisContext, jobs: Sequence[Job]) -> list[Job]:
    """A worker cannot complete a job that has lost its lock or its data, as after an eviction."""
    if (executions := get_or_none(context.snapshot.executions)) is None:
        return list(jobs)
    running_ids = {row.id for row in executions.running_rows if row.mode in JOB_MODES}

    def has_ended(job: Job) -> bool:
        if job.row_id is None:
            # The job has lost its data, so any running row without a job may be its own.
            return running_ids <= executions.job_rows.keys()
        row = executions.job_rows.get(job.row_id)
        return bool(row and row.status in _ENDED and job.workflow_id in (None, row.workflow_id))

    return [job for job in jobs if not has_ended(job)]


def count_stale_jobs(context: DiagnosisContext) -> int:
    """Only those in the first sample too: any job stays active briefly after its run."""
    first, *_, last = context.list_recent(lambda sample: sample.queues)
    before = {(queue.name, job.id) for queue in first for job in queue.active_jobs}
    jobs = [job for queue in last for job in queue.active_jobs if (queue.name, job.id) in before]
    damaged = [job for job in jobs if not (job.lock_s and job.execution_id)]
    return len(damaged) - len(filter_unfinished(context, damaged))
