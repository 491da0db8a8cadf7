"""A process has too few database connections for the runs that share them."""

from advisor.analysis.diagnosis.causes import SERVER_OUTAGES, CauseResult, RuledOut, register_cause
from advisor.analysis.diagnosis.context import JOB_MODES, DiagnosisContext
from advisor.analysis.diagnosis.orphans import get_queues_and_rows
from advisor.analysis.engine.finding import AlternativeCause, Finding, RemediationCommand
from advisor.analysis.engine.inconclusive import InconclusiveError
from advisor.analysis.fleet import has_setting
from advisor.analysis.limits.connections import count_spare_connections
from advisor.common.formatting import format_count
from advisor.models.deployment import Role
from advisor.models.process import Pool
from advisor.models.snapshot import Snapshot
from advisor.models.unavailable import Unavailable, get_or_none

_METRICS = "N8N_METRICS_INCLUDE_DB_POOL_METRICS"
_SLOW_START_S = 1.4
"""From the second sample of `diagnose` to its last, less the sampling jitter."""
_MIN_SLOW_STARTS = 10


@register_cause(
    "pool-starved",
    "No process waits for its pool",
    rank=140,
    masked_by=(*SERVER_OUTAGES, "postgres-connections", "worker-frozen", "stalled-jobs"),
    component="postgres",
)
def diagnose_starved_pool(context: DiagnosisContext) -> CauseResult:
    pools: dict[tuple[Role, str], list[Pool]] = {}
    for sample in context.recent:
        for process in sample.processes:
            if (metrics := get_or_none(process.metrics)) and metrics.pool:
                pools.setdefault((process.role, process.url), []).append(metrics.pool)
    unstarted = _count_unstarted_jobs(context)
    has_symptom = unstarted or context.list_processes(ready=False)
    starved = {
        process: history[-1]
        for process, history in pools.items()
        if len(history) > 1
        and all(pool.pending >= (1 if has_symptom else 2 * pool.size) for pool in history)
    }
    alternative = None
    if not starved:
        if any(role == "worker" for role, _ in pools) or (pools and context.mode.name != "queue"):
            return RuledOut("no request keeps waiting for a pooled connection")
        hint = f"set {_METRICS}=true on the workers and give --worker"
        if not has_setting(context.snapshot, _METRICS):
            hint = "try a larger pool on one worker, since this n8n has no pool metrics"
        if not unstarted:
            raise InconclusiveError(hint)
        alternative = AlternativeCause("a slow Postgres, or a worker short of CPU", hint)
    evidence = []
    for (role, url), pool in list(starved.items())[:4]:
        requests = format_count(pool.pending, "request")
        evidence.append(f"{role} at {url}: {requests} waiting for a pool of {pool.size}")
    if unstarted:
        jobs = format_count(unstarted, "job")
        evidence.append(f"{jobs} taken by a worker, and still not started")
    size = max((pool.size for pool in starved.values()), default=context.builder.plan.pool_size)
    new_size, database = max(10, 2 * size), get_or_none(context.snapshot.database)
    if database and (usages := database.connection_usages):
        # One more process is connected during a rolling restart.
        processes = max(len(pools), (context.session_count or 0) // max(1, size)) + 1
        new_size = min(new_size, size + count_spare_connections(usages) // processes)
    roles = [role for role, _ in starved]
    role = roles[0] if roles and "worker" not in roles else "worker"
    return Finding(
        message="n8n waits for connections of its own database pool",
        evidence=tuple(evidence),
        fix="Raise the pool's size, or lower the concurrency. A slow or distant Postgres keeps "
        "each connection busy for longer, so look at that too."
        if new_size > size
        else "Lower the concurrency, or raise max_connections first: a larger pool would not fit.",
        steps=tuple(_suggest_size(context, role, new_size)) if new_size > size else (),
        avoid="Do not restart a worker that holds jobs: it abandons those that it has not started. "
        "Do not pause the queue: n8n's periodic recovery marks paused executions as crashed.",
        alternative=alternative,
    )


def _suggest_size(context: DiagnosisContext, role: Role, size: int) -> list[RemediationCommand]:
    setting = RemediationCommand(f"Set on each {role}", f"DB_POSTGRESDB_POOL_SIZE={size}")
    if role != "worker" or not context.has_queue or len(context.queues) > 1:
        return [setting]
    builder, key = context.builder, f"{context.redis.prefix}:{context.queues[0].name}:active"
    label = "Hold callers back, and repeat until this gives 0"
    drain = RemediationCommand(label, builder.run_redis("LLEN", key))
    return [setting, drain, builder.suggest_worker_restart()]


def _count_unstarted_jobs(context: DiagnosisContext) -> int:
    """Locked jobs with a queued row: any since the first sample, or many since the second."""
    if not (context.has_queue and context.has_rows):
        return 0
    samples = context.list_recent(_find_unstarted_rows)
    earlier = [ids for sample, ids in samples if context.get_age_s(sample) >= _SLOW_START_S][-1]
    first, last = samples[0][1], samples[-1][1]
    min_count = max(_MIN_SLOW_STARTS, sum(queue.active for queue in context.queues) / 2)
    return len(earlier & last) if len(earlier & last) >= min_count else len(first & last)


def _find_unstarted_rows(sample: Snapshot) -> tuple[Snapshot, set[int]] | Unavailable:
    if isinstance(state := get_queues_and_rows(sample), Unavailable):
        return state
    queues, executions = state
    locked = {job.row_id for queue in queues for job in queue.active_jobs if job.lock_s}
    rows = [row for row in executions.queued_rows if row.mode in JOB_MODES]
    return sample, {row.id for row in rows if row.id in locked}
