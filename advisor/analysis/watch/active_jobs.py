"""The running executions, by worker and by duration."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from advisor.analysis.fleet import list_queues
from advisor.models.snapshot import Snapshot
from advisor.models.unavailable import get_or_none


@dataclass(frozen=True, slots=True)
class WorkerJobs:
    worker: str | None
    """The holder of the jobs' locks. None for jobs that have no lock."""
    jobs: int
    workflow: str
    """The one with the most jobs."""


@dataclass(frozen=True, slots=True)
class RunningExecution:
    execution: str
    workflow: str
    seconds: float
    waited_s: float | None


def list_worker_jobs(snapshot: Snapshot) -> list[WorkerJobs]:
    names = _get_workflow_names(snapshot)
    held: defaultdict[str | None, Counter[str]] = defaultdict(Counter)
    for queue in list_queues(snapshot):
        for job in queue.active_jobs:
            held[job.holder][names.get(job.workflow_id) or job.workflow_id or "?"] += 1
    rows = [WorkerJobs(key, jobs.total(), jobs.most_common(1)[0][0]) for key, jobs in held.items()]
    return sorted(rows, key=lambda row: (-row.jobs, row.worker or ""))


def list_longest_running(snapshot: Snapshot) -> list[RunningExecution]:
    """From Redis if it has had jobs, since a row stays `running` after its worker dies."""
    redis, database = get_or_none(snapshot.redis), get_or_none(snapshot.database)
    queues, names = list_queues(snapshot), _get_workflow_names(snapshot)
    if redis and any(queue.last_job_id for queue in queues):
        now = redis.now
        spans = [
            (job.execution_id or "?", job.workflow_id, job.queued_at, job.taken_at)
            for queue in queues
            for job in queue.active_jobs
        ]
    elif database and (executions := get_or_none(database.executions)):
        now = database.now
        spans = [
            (str(row.id), row.workflow_id, row.created_at, row.started_at)
            for row in executions.running_rows
            if row.mode != "integrated"
        ]
    else:
        return []
    rows = [
        RunningExecution(
            execution,
            names.get(workflow) or workflow or "?",
            max(0, (now - started).total_seconds()),
            max(0, (started - arrived).total_seconds()) if arrived else None,
        )
        for execution, workflow, arrived, started in spans
        if started
    ]
    return sorted(rows, key=lambda running: -running.seconds)


def _get_workflow_names(snapshot: Snapshot) -> dict[str | None, str | None]:
    if (executions := get_or_none(snapshot.executions)) is None:
        return {}
    rows = (*executions.running_rows, *executions.queued_rows, *executions.job_rows.values())
    return {row.workflow_id: row.workflow_name for row in rows if row}
