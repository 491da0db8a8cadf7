"""Redis is unreachable, full or read-only. The last two have the symptoms of a frozen worker."""

from contextlib import suppress

from advisor.analysis.diagnosis.causes import (
    POSTGRES_OUTAGES,
    CauseResult,
    RuledOut,
    register_cause,
)
from advisor.analysis.diagnosis.context import DiagnosisContext, is_timeout
from advisor.analysis.diagnosis.orphans import find_orphans
from advisor.analysis.engine.finding import AlternativeCause, Finding, RemediationCommand
from advisor.analysis.engine.inconclusive import InconclusiveError, require_value
from advisor.analysis.fleet import get_n8n_version
from advisor.analysis.limits.capacity import compute_inner_limit_mib
from advisor.analysis.limits.redis import NO_EVICTION, get_memory_status
from advisor.common.formatting import MIB, format_bytes, format_count
from advisor.models.redis import RedisServer
from advisor.models.unavailable import Unavailable, get_or_none


@register_cause(
    "redis-unreachable",
    "n8n reaches Redis",
    rank=60,
    masked_by=("redis-readonly", "postgres-connections", *POSTGRES_OUTAGES),
)
def diagnose_unreachable(context: DiagnosisContext) -> CauseResult:
    if isinstance(outage := _detect_outage(context), RuledOut):
        return outage
    (message, evidence, alternative), builder = outage, context.builder
    steps = builder.suggest_start(builder.redis_client.endpoint, "Start Redis")
    steps.append(RemediationCommand("Repeat until it says PONG", builder.run_redis("PING")))
    if builder.form != "kubectl":  # Kubernetes restarts exited processes itself.
        command = builder.control("resume", "main")
        steps.append(RemediationCommand("Start main if it has exited", command))
        steps.append(builder.suggest_worker_start())
        if builder.deployment.webhooks:
            command = builder.control("resume", "webhook")
            steps.append(RemediationCommand("Start the webhook processors", command))
    return Finding(
        message=message,
        evidence=tuple(evidence),
        fix="Bring Redis back, or the network to it. Then start the processes that have exited.",
        steps=tuple(steps),
        avoid="Do not point n8n at a new, empty Redis: every waiting job would be lost.",
        alternative=alternative,
    )


def _detect_outage(
    context: DiagnosisContext,
) -> tuple[str, list[str], AlternativeCause | None] | RuledOut:
    """The finding's message, evidence and alternative cause."""
    redis, unready = context.snapshot.redis, context.list_processes("worker", ready=False)
    is_database_up = bool(context.list_processes("main", "webhook", ready=True))
    if not isinstance(redis, Unavailable):
        connected, expected = context.worker_count, len(context.snapshot.list_processes("worker"))
        if unready and is_database_up and connected is not None and connected < expected:
            workers = format_count(len(unready), "worker")
            evidence = [f"{worker.url} is not ready, while main is" for worker in unready]
            cause = "a worker that is still starting, or lost Postgres"
            other = AlternativeCause(cause, "read its log")
            return f"Redis answers here, but {workers} cannot reach it", evidence, other
        require_value(context.n8n_redis)
        return RuledOut("Redis answers, and n8n uses it")

    is_down = redis.unseen in ("refused", "timed out")
    if unready and (is_database_up or (is_down and context.has_rows)):
        evidence = [f"{worker.url} is not ready, though Postgres works" for worker in unready]
        if is_down:
            return "n8n cannot reach Redis", [redis.detail, *evidence], None
        other = AlternativeCause("a read-only Redis, or a worker that is starting", "give --redis")
        return "The workers seem to have lost Redis", evidence, other
    if not is_down:
        raise InconclusiveError(redis.detail)
    if context.session_count == 0 and not context.is_main_up:
        exited = "No n8n process is connected to Postgres: each exits after 10 s without Redis"
        test = "read the end of main's log"
        other = AlternativeCause("a stopped n8n and a broken way to Redis", test)
        return "Redis is away, and n8n has exited", [redis.detail, exited], other
    ready = context.list_processes("worker", ready=True)
    # A ready process reaches its database, so hung metrics are waiting for the cache in Redis.
    hung = [
        f"{process.url} answers its health check, but its metrics, which read from Redis, hang"
        for process in context.list_processes(ready=True)
        if is_timeout(process.metrics)
    ]
    if ready and redis.unseen == "refused":
        # n8n 1 detects a lost Redis after one idle second, which its own retries can postpone.
        # Its version is then unavailable, since only its metrics expose it.
        if hung and (get_n8n_version(context.snapshot) or "1.").startswith("1."):
            cause = "a dropped tunnel, beside a slow process"
            other = AlternativeCause(cause, "look again in 10 s")
            return "n8n cannot reach Redis", [redis.detail, hung[0]], other
        return RuledOut("the workers are ready, so only the way from here to Redis is broken")
    # A worker stays ready while Redis hangs, since its connection is still open.
    if redis.unseen == "timed out" and hung:
        return "Redis hangs, for n8n too", [redis.detail, hung[0]], None
    if ready and context.has_rows:
        first, *_, last = context.recent_executions
        before = {row.id for row in (*first.running_rows, *first.finished_rows)}
        started = {row.id for row in (*last.running_rows, *last.finished_rows) if row.started_at}
        if started <= before and not last.running and (stuck := context.list_still_queued()):
            queued = f"{format_count(len(stuck), 'execution')} queued, and none starts"
            test = "PING Redis from a worker's host"
            other = AlternativeCause("a hung tunnel, beside another fault", test)
            return "Redis hangs, and nothing runs", [redis.detail, queued], other
    raise InconclusiveError("nothing shows that n8n has lost Redis too: it may be only your tunnel")


@register_cause("redis-memory", "Redis has memory left", rank=20)
def diagnose_memory(context: DiagnosisContext) -> CauseResult:
    queues, server = context.queues, require_value(context.snapshot.redis_server)
    used, limit = server.used_memory, server.max_memory
    if used is None or limit is None:
        raise InconclusiveError("this Redis does not report its memory limit")
    earliest = next(filter(None, (get_or_none(sample.redis_server) for sample in context.recent)))
    refused, evicted = server.errors.get("OOM", 0), server.evicted_keys or 0
    worsening = refused > earliest.errors.get("OOM", 0) or evicted > (earliest.evicted_keys or 0)
    dataless = sum(job.execution_id is None for queue in queues for job in queue.waiting_jobs)
    full = get_memory_status(server) == "fail"
    evicts = server.eviction_policy != NO_EVICTION
    lost = 0
    if evicted and evicts:
        # Eviction frees memory, so a Redis that has dropped the queue may no longer be full.
        with suppress(InconclusiveError):
            lost = find_orphans(context).min_count
    usage, limit_text = f"{format_bytes(used)} used", format_bytes(limit) if limit else "off"
    if not (limit and (full or worsening or (evicted and dataless) or lost)):
        return RuledOut(f"{usage}; the limit is {limit_text}")

    required_mib = -(-2 * max(used, limit, server.peak_memory or 0) // (64 * MIB)) * 64
    if required_mib <= compute_inner_limit_mib(server.system_memory or 0):
        fix = "Raise maxmemory with policy noeviction, then put both in its configuration."
        command = context.builder.run_redis("CONFIG", "SET", "maxmemory", f"{required_mib}mb")
        steps = [RemediationCommand("Raise the limit", command)]
        steps += context.builder.suggest_no_eviction(server)
    else:
        size, steps = format_bytes(required_mib * MIB), []
        fix = f"Move Redis to a machine or plan that can give it {size}, with policy noeviction."
    return Finding(
        message=f"Redis is full, and {'evicts keys' if evicts and evicted else 'refuses writes'}",
        evidence=(
            f"{usage} of {limit_text}, with policy {server.eviction_policy}",
            *([f"{format_count(refused, 'write')} refused since it started"] if refused else []),
            *([f"{format_count(evicted, 'key')} evicted since it started"] if evicted else []),
            *([f"{format_count(dataless, 'waiting job')} with no data left"] if dataless else []),
            *([f"{format_count(lost, 'queued execution')} with no job left"] if lost else []),
        ),
        fix=fix,
        steps=tuple(steps),
        avoid="Do not flush Redis, which loses every waiting job. "
        "Do not restart workers: they only look frozen.",
    )


@register_cause("redis-readonly", "Redis accepts writes", rank=10)
def diagnose_read_only(context: DiagnosisContext) -> CauseResult:
    server, builder = require_value(context.redis.server), context.builder
    if server.replica:
        return _build_replica_finding(context, server)
    earliest = next(filter(None, (get_or_none(sample.redis_server) for sample in context.recent)))
    if server.errors.get("NOREPLICAS", 0) > earliest.errors.get("NOREPLICAS", 0):
        message = "Redis refuses writes: it has fewer replicas than min-replicas-to-write"
        fix = "Bring its replicas back."
        step = RemediationCommand("See them", builder.run_redis("ROLE"))
    elif server.last_save_failed and server.errors.get("MISCONF"):
        message = "Redis refuses writes, because it cannot save to disk"
        fix = "Free its disk, or repair its folder's permissions. One good save lifts the stop."
        step = RemediationCommand("Then save", builder.run_redis("BGSAVE"))
    else:
        return RuledOut("it is a primary, and refuses no write")
    errors = server.errors.items()
    evidence = tuple(f"{format_count(count, f'{code} error')} so far" for code, count in errors)
    avoid = "Do not restart Redis or the workers: jobs that are not on disk would be lost."
    return Finding(message, fix, evidence=evidence, steps=(step,), avoid=avoid)


def _build_replica_finding(context: DiagnosisContext, server: RedisServer) -> Finding:
    builder = context.builder
    if server.primary_up:
        fix = f"Point n8n at the primary, {server.primary}, or at a name that follows it."
        host, _, port = (server.primary or "").rpartition(":")
        settings = f"QUEUE_BULL_REDIS_HOST={host}\nQUEUE_BULL_REDIS_PORT={port}"
        steps = [RemediationCommand("Set on every n8n process", settings)]
        steps += [builder.suggest_worker_restart(), *builder.suggest_webhook_restart()]
        if not any(queue.paused for queue in context.queues):
            steps.append(RemediationCommand("Restart main", builder.control("restart", "main")))
        avoid = "Do not promote this replica while its primary lives: the queue would split."
    else:
        fix = f"If {server.primary} is gone for good, promote this replica. The backlog then runs."
        steps = [RemediationCommand("Promote it", builder.run_redis("REPLICAOF", "NO", "ONE"))]
        avoid = "Do not restart workers: they only look frozen."
    evidence = [f"Its link to {server.primary} is {'up' if server.primary_up else 'down'}"]
    if refused := server.errors.get("READONLY"):
        evidence.append(f"{format_count(refused, 'write')} refused as READONLY")
    message = "n8n is connected to a read-only Redis replica"
    return Finding(message, fix, evidence=tuple(evidence), steps=tuple(steps), avoid=avoid)
