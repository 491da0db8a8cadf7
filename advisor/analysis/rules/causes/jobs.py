"""Redis's jobs and the database's executions do not match."""

from collections.abc import Sequence
from datetime import timedelta

from advisor.analysis.diagnosis.causes import SERVER_OUTAGES, CauseResult, RuledOut, register_cause
from advisor.analysis.diagnosis.context import JOB_MODES, DiagnosisContext
from advisor.analysis.diagnosis.orphans import find_orphans
from advisor.analysis.engine.finding import AlternativeCause, Finding, RemediationCommand
from advisor.analysis.engine.inconclusive import InconclusiveError, require_value
from advisor.analysis.fleet import list_queues
from advisor.common.formatting import format_count, format_duration, format_list
from advisor.models.database import Execution
from advisor.models.redis import Job
from advisor.models.snapshot import Snapshot
from advisor.models.unavailable import Unavailable, get_or_none

_DATABASE_SETTINGS = ("DB_TYPE", "DB_POSTGRESDB_HOST", "DB_POSTGRESDB_DATABASE")
_RECENT_WINDOW = timedelta(minutes=2)


def _format_ids(rows: Sequence[Execution]) -> str:
    return format_list([row.id for row in rows])


@register_cause(
    "lost-jobs", "Every queued execution has a job", rank=200, masked_by=("concurrency-cap",)
)
def diagnose_lost_jobs(context: DiagnosisContext) -> CauseResult:
    executions = context.executions
    if not executions.queued:
        return RuledOut("no execution is queued")
    if isinstance(context.n8n_redis, Unavailable):
        return _diagnose_skipped_rows(context, context.n8n_redis)
    orphans = find_orphans(context)
    if not orphans.min_count:
        if all(queue.is_fully_listed for queue in context.queues):
            return RuledOut("every queued execution has its job")
        raise InconclusiveError("the queue is too long to compare; look again when it has drained")
    evidence, alternative = [], None
    if rows := orphans.never_started:
        age = format_duration(context.get_row_age_s(rows[0]))
        evidence += [f"Never started: {_format_ids(rows)}", f"The oldest was queued {age} ago"]
    if partly_run := _format_ids(orphans.partly_run):
        evidence.append(f"Running with no job, so perhaps only in part: {partly_run}")
    server = get_or_none(context.snapshot.redis_server)
    if server and server.uptime_s and rows and server.uptime_s < context.get_row_age_s(rows[0]):
        evidence.append(f"Redis restarted {format_duration(server.uptime_s)} ago")
    jobs = format_count(sum(queue.waiting + queue.active for queue in context.queues), "job")
    evidence.append(f"{executions.queued:,} queued in the database, {jobs} in Redis")
    if context.mode.name != "queue":
        test = "give --n8n, or read EXECUTIONS_MODE on main"
        alternative = AlternativeCause("a cap in regular mode", test)
    prefix = "" if orphans.is_complete else "At least "
    number = format_count(orphans.min_count, "queued execution")
    message = f"{prefix}{number} with no job in Redis, which will never start"
    return _build_finding(context, message, evidence, alternative)


def _diagnose_skipped_rows(context: DiagnosisContext, unavailable: Unavailable) -> CauseResult:
    """With a slot free, no later execution finishes ahead of one that still has its job."""
    executions, stuck = context.executions, context.list_still_queued()
    successes = executions.last_success.values()
    last_id = max((row.id for row in successes if row.mode in JOB_MODES), default=0)
    if executions.running or not stuck or any(row.id >= last_id for row in stuck):
        raise InconclusiveError(unavailable.detail)
    message = f"{format_count(len(stuck), 'queued execution')} passed over by later ones"
    evidence = [f"Never started: {_format_ids(stuck)}"]
    evidence.append(f"Execution {last_id} succeeded, and nothing runs now")
    alternative = AlternativeCause("a worker that froze or has just stopped", "give --redis")
    return _build_finding(context, message, evidence, alternative)


def _build_finding(
    context: DiagnosisContext, message: str, evidence: list[str], other: AlternativeCause | None
) -> Finding:
    builder = context.builder
    listing = (
        f'SELECT id, "workflowId", "createdAt" FROM {builder.get_table("execution_entity")} '
        'WHERE status = $$new$$ AND "deletedAt" IS NULL ORDER BY id'
    )
    steps = [RemediationCommand("Keep the list of what is queued", builder.run_psql(listing))]
    paused = other is None and any(queue.paused for queue in context.queues)
    if other is None and not paused:
        restart = builder.control("restart", "main")
        steps.append(RemediationCommand("Have n8n mark them crashed, 100 a time", restart))
    return Finding(
        message=message,
        evidence=tuple(evidence),
        fix=("Settle that first: if they are only delayed, they would run twice. " if other else "")
        + "Send these again from their source; those that never started did nothing yet. "
        + ("Once the queue is resumed, a" if paused else "A")
        + " restart of main marks them crashed. Turn on appendonly in Redis.",
        steps=tuple(steps),
        avoid="Do not add workers or wait: nothing puts these back in the queue.",
        alternative=other,
    )


@register_cause(
    "foreign-jobs",
    "Jobs and workers belong to this database",
    rank=120,
    masked_by=(*SERVER_OUTAGES, "postgres-connections", "stalled-jobs"),
)
def diagnose_foreign_jobs(context: DiagnosisContext) -> CauseResult:
    executions, builder, alternative = context.executions, context.builder, None
    if rejected := _list_rejected_rows(context):
        if not any(row.id in executions.rejected for row in rejected):
            alternative = AlternativeCause(
                "a fault of Redis or Postgres just now, or a workflow that fails before it starts",
                f"open execution {rejected[0].id} and read its error",
            )
        return Finding(
            message="A worker on another database fails jobs without starting them",
            evidence=(f"Executions {_format_ids(rejected)} ended as errors with no start time",),
            fix="Give every worker main's DB_* settings. If the worker belongs to another "
            "install, give that install its own QUEUE_BULL_PREFIX. Then retry what failed.",
            steps=(
                builder.suggest_logs("worker", "Look for “failed to find data for execution”"),
                builder.suggest_settings("main", *_DATABASE_SETTINGS),
                builder.suggest_settings("worker", *_DATABASE_SETTINGS),
            ),
            avoid="Do not add workers with the same settings: they would fail more jobs.",
            alternative=alternative,
        )
    require_value(context.n8n_redis)
    context.require_primary()
    if foreign := _list_foreign_jobs(context.snapshot):
        earlier = {job.id for job in context.list_recent(_list_foreign_jobs)[0]}
        foreign = [job for job in foreign if job.id in earlier]
    if not foreign:
        return RuledOut("each job that was read names an execution of this database")
    rows, row_ids = executions.job_rows, [job.row_id or 0 for job in foreign]
    if len(foreign) >= len(rows) and (context.redis.mains_listening or 0) < 2:
        cause = "that --postgres names another install's"
        alternative = AlternativeCause(cause, "read DB_* on main")
    elif all(row_id <= executions.last_id and not rows.get(row_id) for row_id in row_ids):
        cause = "executions that were deleted while queued"
        alternative = AlternativeCause(cause, "count the mains on this Redis")
    total = f"{len(foreign)} of the {format_count(len(rows), 'job')} read match no execution here"
    examples = [
        f"Job {job.id} names execution {job.execution_id} of workflow {job.workflow_id}"
        for job in foreign[:3]
    ]
    command = builder.run_redis("CLIENT", "LIST")
    return Finding(
        message="The queue holds jobs that are not this database's: two installs share it",
        evidence=(total, *examples),
        fix="Stop the other install. Give all its processes their own QUEUE_BULL_PREFIX and "
        "N8N_REDIS_KEY_PREFIX, or their own Redis, before it starts again.",
        steps=(RemediationCommand("See which addresses are connected", command),),
        avoid="Do not start more workers first: a worker runs whichever of its own executions has "
        "the job's number.",
        alternative=alternative,
    )


def _list_foreign_jobs(snapshot: Snapshot) -> list[Job]:
    executions = get_or_none(snapshot.executions)
    rows = executions.job_rows if executions else {}
    return [
        job
        for queue in list_queues(snapshot)
        for job in queue.jobs
        if job.row_id in rows
        and ((row := rows[job.row_id]) is None or job.workflow_id not in (None, row.workflow_id))
    ]


def _list_rejected_rows(context: DiagnosisContext) -> list[Execution]:
    """Workers dequeue in rotation, so a misconfigured one fails one of the last few executions."""
    row_limit = max(5, 2 * (context.worker_count or 0))
    since = require_value(context.snapshot.database).now - _RECENT_WINDOW
    finished = [row for row in context.executions.finished_rows if row.mode in JOB_MODES]
    started = {row.workflow_id for row in finished if row.started_at}
    # If the error is unreadable, exclude a workflow that never starts while others do.
    return [
        row
        for row in finished[:row_limit]
        if row.status == "error" and not row.started_at
        if row.stopped_at and row.stopped_at > since
        if context.executions.rejected.get(row.id, row.workflow_id in started or not started)
    ]
