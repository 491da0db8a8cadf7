"""Symptoms that no cause explains, and the notes that accompany any verdict."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta

from advisor.analysis.diagnosis.context import DiagnosisContext
from advisor.analysis.diagnosis.orphans import count_stale_jobs, find_orphans
from advisor.analysis.diagnosis.queue_stats import get_queue_stats
from advisor.analysis.engine.inconclusive import InconclusiveError, require_value
from advisor.analysis.fleet import format_version_warning, has_no_producer, list_queues
from advisor.common.formatting import format_count, format_duration
from advisor.models.metric_sample import get_backlog
from advisor.models.snapshot import NO_REDIS
from advisor.models.unavailable import Unavailable, get_or_none

_RECENT_WINDOW = timedelta(minutes=15)


def list_unreadable_sources(context: DiagnosisContext) -> list[str]:
    snapshot = context.snapshot
    redis = context.n8n_redis if context.mode.name != "regular" else None
    parts = (redis, snapshot.executions, *(process.health for process in snapshot.processes))
    failures = [part for part in parts if isinstance(part, Unavailable)]
    details = [failure.detail for failure in failures if failure.unseen != "not configured"]
    if not (details or (redis and context.has_queue) or context.has_rows):
        flags = "--postgres or --sqlite" if redis is None else "--redis, --postgres or --sqlite"
        return [f"Nothing shows the queue: give {flags}"]
    return list(dict.fromkeys(details))


def iter_unexplained(context: DiagnosisContext) -> Iterator[str]:
    with suppress(InconclusiveError):
        if stats := get_queue_stats(context):
            number = format_count(stats.last.waiting, "execution")
            symptom = f"{number} queued for up to {format_duration(stats.oldest_s)}"
            symptom += "" if stats.last.active else ", and none is running"
            if context.has_queue:
                yield f"{symptom}, for no cause that shows: read the workers' logs"
            elif context.mode.name == "regular":
                yield f"{symptom}: read main's log"
            else:
                hint = ": give --redis" if context.snapshot.redis == NO_REDIS else ""
                causes = "No worker, a paused queue and lost jobs all look like this"
                yield f"{symptom}. {causes}; Redis would tell them apart{hint}"
    for process in context.list_processes(ready=False):
        yield f"{process.role} at {process.url} is not ready: read its log"
    if has_no_producer(context.n8n_redis):
        yield "No main is connected to the queue, so nothing is being queued: see if main runs"
    elif context.session_count == 0 and not (context.has_queue or context.is_main_up):
        yield "Nothing is queued, but no n8n seems connected to this database: give --n8n"


def format_healthy_summary(context: DiagnosisContext) -> str:
    waiting, active = get_backlog(context.snapshot) or (0, 0)
    with suppress(InconclusiveError):
        if count_stale_jobs(context):
            active = context.executions.running
    running = f"{format_count(active, 'execution')} running" if active else "idle"
    running += f", {waiting:,} about to start" if waiting else ""
    workers = context.worker_count if context.has_queue else None
    running += f", {format_count(workers, 'worker')}" if workers else ""
    if context.has_rows and (context.has_queue or context.mode.name == "regular"):
        return f"Nothing is stuck: {running}"
    source = "Redis" if context.has_queue else "the database"
    return f"Nothing is stuck, as far as {source} shows: {running}"


def iter_notes(context: DiagnosisContext) -> Iterator[str]:
    if executions := get_or_none(context.snapshot.executions):
        since = require_value(context.snapshot.database).now - _RECENT_WINDOW
        finished, interrupted = (
            [row for row in rows if row.stopped_at and row.stopped_at > since]
            for rows in (executions.finished_rows, executions.interrupted_rows)
        )
        if crashed := sum(row.status == "crashed" for row in finished):
            yield f"{format_count(crashed, 'execution')} marked crashed in the last 15 minutes."
        if stalled := sum(executions.stalled.get(row.id, False) for row in interrupted):
            number = format_count(stalled, "execution")
            yield f"{number} stalled in the last 15 minutes, and ran in part."
    if context.mode.name == "queue":
        with suppress(InconclusiveError):
            if rows := find_orphans(context).partly_run:
                running = format_count(len(rows), "execution")
                yield f"{running} shown as running with no job in Redis, such as {rows[0].id}."
            if ended := count_stale_jobs(context):
                jobs = format_count(ended, "job")
                yield f"Redis still shows {jobs} as active whose run has ended."
    leftover_count = sum(queue.waiting for queue in list_queues(context.snapshot))
    if leftover_count and context.mode.name == "regular":
        yield f"Redis still holds {format_count(leftover_count, 'job')} from queue mode."
    if warning := format_version_warning(context.snapshot):
        yield warning
