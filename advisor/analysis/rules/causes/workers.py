"""No worker consumes the queue, or the queue is paused."""

from advisor.analysis.diagnosis.causes import REDIS_OUTAGES, CauseResult, RuledOut, register_cause
from advisor.analysis.diagnosis.context import DiagnosisContext
from advisor.analysis.diagnosis.remediation import build_resume_command
from advisor.analysis.engine.finding import AlternativeCause, Finding, RemediationCommand
from advisor.analysis.engine.inconclusive import InconclusiveError, require_value
from advisor.analysis.fleet import count_workers, list_consumers, list_instances
from advisor.common.formatting import format_count, format_duration
from advisor.models.redis import Consumer, Queue, Redis
from advisor.models.unavailable import Unavailable, get_or_none

_STARTUP_RULES = {
    *("no-worker", "wrong-command", "worker-is-main", "redis-differs"),
    *("key-missing", "key-differs", "health-port-clash"),
}
"""Deployment rules whose findings keep a worker from connecting."""


def _format_backlog(queue: Queue) -> str:
    location = "" if queue.name == "jobs" else f" in {queue.name}"
    if not queue.waiting:
        return f"No job is waiting{location} yet"
    oldest = f", the oldest for {format_duration(age)}" if (age := queue.oldest_waiting_s) else ""
    return f"{format_count(queue.waiting, 'job')} waiting{location}{oldest}"


@register_cause("queue-paused", "The queue is not paused", rank=70)
def diagnose_paused(context: DiagnosisContext) -> CauseResult:
    paused = [queue for queue in context.queues if queue.paused]
    if not paused:
        return RuledOut("the queue is not paused")
    return Finding(
        message="The queue is paused, so no worker is given a job",
        evidence=(
            *(f"{context.redis.prefix}:{queue.name}:meta-paused exists" for queue in paused),
            *map(_format_backlog, paused),
        ),
        fix="Resume the queue now: even with no restart, n8n's periodic recovery (every 3 hours by "
        "default) marks its waiting executions as crashed. A pause survives restarts.",
        steps=tuple(
            RemediationCommand("Resume it", build_resume_command(context.builder, queue.name))
            for queue in paused
        ),
        avoid="Do not restart main while it is paused: that crashes every waiting execution.",
    )


def _find_unserved_queue(context: DiagnosisContext) -> Queue | None:
    """The first queue that needs a worker and has none."""
    queues, consumers = context.queues, list_consumers(context.snapshot)
    if isinstance(consumers, Unavailable):
        return None if require_value(count_workers(context.snapshot)) else queues[0]
    for queue in queues:
        needed = queue.waiting or (queue.name == "jobs" and not consumers)
        if needed and not list_consumers(context.snapshot, queue.name):
            return queue
    return None


def _has_producer(redis: Redis, consumer: Consumer) -> bool:
    """Whether a main enqueues to the queue of `consumer`, as that of another install does."""
    if consumer.db != redis.db and consumer.prefix == redis.prefix:
        return (redis.mains_listening or 0) > 1
    counts = {(count.prefix, count.queue): count.producers for count in redis.subscriber_counts}
    return bool(counts.get((consumer.prefix, consumer.queue)))


@register_cause(
    "worker-elsewhere", "The workers are on main's queue", rank=80, masked_by=REDIS_OUTAGES
)
def diagnose_misrouted(context: DiagnosisContext) -> CauseResult:
    redis, unserved = context.redis, _find_unserved_queue(context)
    queue = unserved or context.queues[0]
    if isinstance(redis.consumers, Unavailable):
        return _diagnose_channels(context, unserved, redis.consumers.detail)
    misrouted = [
        worker
        for worker in redis.consumers
        # Workers of an idle pool count only while a queue is unserved.
        if (worker.db, worker.prefix) != (redis.db, redis.prefix)
        or (unserved and worker.queue != queue.name)
        if not _has_producer(redis, worker)
    ]
    if not (misrouted and (unserved or queue.waiting)):
        return RuledOut("no worker is missing from this queue for another db, prefix or pool")
    first = misrouted[0]
    if first.db != redis.db:
        location, setting = f"db {first.db}, not {redis.db}", f"QUEUE_BULL_REDIS_DB={redis.db}"
    elif first.prefix != redis.prefix:
        location = f"prefix {first.prefix}, not {redis.prefix}"
        setting = f"QUEUE_BULL_PREFIX={redis.prefix}"
    else:
        location = f"queue {first.queue}, not {queue.name}"
        setting = f"N8N_WORKER_POOL_NAME={queue.name.removeprefix('jobs').removeprefix('-')}"
    evidence = [_format_backlog(queue)]
    for worker in misrouted[:4]:
        evidence.append(f"{worker.address} waits on db {worker.db}, {worker.prefix}:{worker.queue}")
    message = f"{format_count(len(misrouted), 'worker')} listening on {location}"
    return _build_misrouted(context, message, setting, *evidence)


def _diagnose_channels(context: DiagnosisContext, queue: Queue | None, error: str) -> CauseResult:
    """For a Redis whose CLIENT LIST failed with `error`. `queue` is the unserved one."""
    redis = context.redis
    if not (redis.subscriber_counts and (queue or list_instances(redis, "worker"))):
        raise InconclusiveError(error)
    if not queue:
        return RuledOut("workers are registered in this db, and listen on this prefix")
    backlog = _format_backlog(queue)
    for count in redis.subscriber_counts[1:]:
        if count.workers and not count.producers and count.prefix != redis.prefix:
            message = f"{format_count(count.workers, 'worker')} listening on prefix {count.prefix}"
            return _build_misrouted(context, message, f"QUEUE_BULL_PREFIX={redis.prefix}", backlog)
    if not redis.subscribers or (redis.mains_listening or 0) > 1:
        return RuledOut("no worker without a main listens on this Redis")
    workers = format_count(redis.subscribers, "worker")
    message = f"{workers} on this Redis, but none in db {redis.db}"
    return _build_misrouted(context, message, f"QUEUE_BULL_REDIS_DB={redis.db}", backlog)


def _build_misrouted(
    context: DiagnosisContext, message: str, setting: str, *evidence: str
) -> Finding:
    fix = "Give the workers main's queue settings. The waiting jobs then run."
    restart = context.builder.suggest_worker_restart()
    steps = (RemediationCommand("Set on the workers", setting), restart)
    avoid = "Do not change main to match the workers: the jobs that wait would be left behind."
    return Finding(message, fix, evidence=evidence, steps=steps, avoid=avoid)


@register_cause(
    "no-worker", "A worker is connected", rank=90, masked_by=(*REDIS_OUTAGES, "worker-elsewhere")
)
def diagnose_no_worker(context: DiagnosisContext) -> CauseResult:
    if (queue := _find_unserved_queue(context)) is None:
        return RuledOut(f"{format_count(context.worker_count or 0, 'worker')} connected")
    evidence, builder, alternative = [_format_backlog(queue)], context.builder, None
    if deployment := get_or_none(context.facts.deployment):
        from advisor.analysis.deployment.runner import run_deployment_rules

        for finding in context.facts.cache.get(run_deployment_rules, deployment).findings:
            if finding.rule in _STARTUP_RULES:
                evidence.append(f"{finding.file}:{finding.line or 1}: {finding.message}")
    for worker in context.list_processes("worker", ready=True):
        evidence.append(f"{worker.url} is ready, yet not on this queue")
    consumers = get_or_none(context.redis.consumers) or ()
    if others := sum(consumer.queue == queue.name for consumer in consumers):
        evidence.append(f"{format_count(others, 'worker')} on another db or prefix, with a main")
        test = "compare QUEUE_BULL_* on main and a worker"
        alternative = AlternativeCause("that those are this stack's", test)
    logs = builder.suggest_logs("worker", "See why they are gone")
    pool = "" if queue.name == "jobs" else f" of pool {queue.name.removeprefix('jobs-')}"
    return Finding(
        message=f"No worker{pool} is connected",
        evidence=tuple(evidence),
        fix="Start a worker. If workers exit as they start, their log says why: most often a "
        "missing or different N8N_ENCRYPTION_KEY, or a port that is taken.",
        steps=(logs, builder.suggest_worker_start()),
        avoid="Do not switch to regular mode or flush Redis: the waiting jobs run once a worker "
        "connects.",
        alternative=alternative,
    )
