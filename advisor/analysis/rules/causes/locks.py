"""Workers that hang, and workers that died."""

from advisor.analysis.diagnosis.causes import REDIS_OUTAGES, CauseResult, RuledOut, register_cause
from advisor.analysis.diagnosis.context import DiagnosisContext
from advisor.analysis.diagnosis.worker_liveness import WorkerLiveness, has_unstarted_job
from advisor.analysis.engine.finding import AlternativeCause, Finding, RemediationCommand
from advisor.analysis.engine.inconclusive import InconclusiveError, require_value
from advisor.common.formatting import format_count, format_duration, format_list
from advisor.models.redis import Job

_AFTER_STALL = "n8n 2 then fails them; n8n 1 runs them again from the start."


@register_cause("worker-frozen", "No worker is frozen", rank=100, masked_by=REDIS_OUTAGES)
def diagnose_frozen_worker(context: DiagnosisContext) -> CauseResult:
    liveness, builder, alternative = WorkerLiveness(context), context.builder, None
    if not liveness.connected:
        return RuledOut("no worker is connected")
    if liveness.may_be_eviction:
        raise InconclusiveError("a busy worker looks frozen once Redis has evicted its locks")
    waiting = sum(queue.waiting for queue in context.queues if not queue.paused)
    is_reported = liveness.hung or liveness.registered
    may_be_frozen = liveness.abandoned and not liveness.is_dead
    is_idle = liveness.idle_consumers or not liveness.has_client_list
    if liveness.frozen_count:
        if not (is_reported or liveness.has_client_list):
            test = "compare QUEUE_BULL_* on main and a worker"
            alternative = AlternativeCause("a worker on another db", test)
        elif liveness.overdue and not (is_reported or builder.deployment.workers):
            test = "give --worker, or --from"
            alternative = AlternativeCause("locks set shorter than 60 s", test)
    elif may_be_frozen and liveness.is_hung:
        if not liveness.hung and (liveness.has_stale_entry or not liveness.registered):
            alternative = AlternativeCause("a worker that died", "give --worker for each one")
    elif liveness.hung and is_idle and (waiting or liveness.unrenewed):
        test = "look again in 15 s, when its locks are overdue"
        alternative = AlternativeCause("a broken way to its port", test)
    elif liveness.hung and has_unstarted_job(liveness.job_samples[-1].values()):
        test = "look again, for a job that stays unlocked"
        alternative = AlternativeCause("a broken way to its port", test)
    elif liveness.hung:
        raise InconclusiveError("a worker does not answer: look again in 10 s", suspect=True)
    elif may_be_frozen:
        raise InconclusiveError("a worker hangs or died: give --worker for each one")
    else:
        return RuledOut("each worker asks for jobs, or renews its locks")

    evidence = liveness.list_evidence()
    if liveness.frozen_count and liveness.idle_consumers:
        idle = format_duration(min(consumer.idle_s for consumer in liveness.idle_consumers))
        addresses = ", ".join(consumer.address for consumer in liveness.idle_consumers[:4])
        evidence.insert(0, f"No job asked for in {idle} or more from {addresses}")
    if waiting:
        evidence.append(f"{format_count(waiting, 'job')} waiting")
    number = liveness.frozen_count or len(liveness.hung) or 1
    steps = [builder.suggest_logs("worker", "See what it did last")]
    fix = (
        "Thaw it if it is paused, or short of CPU or memory: its jobs then go on, though one "
        "may time out. Otherwise restart it, which fails the jobs that it holds."
    )
    if not (liveness.hung or liveness.abandoned):
        # There is no symptom of a hang, and a restart alone would keep a concurrency of 0.
        label = "If the log says “Concurrency: 0”, change its command to"
        steps.append(RemediationCommand(label, f"worker --concurrency={builder.plan.concurrency}"))
        no_slot = "A concurrency of 0 does this, by flag or by N8N_CONCURRENCY_PRODUCTION_LIMIT."
        all_ready = len(context.list_processes("worker", ready=True)) >= liveness.connected
        fix = f"It answers, so it does not hang. {no_slot}" if all_ready else f"{fix} {no_slot}"
    if liveness.working_count:
        command = builder.scale_workers(liveness.connected + number)
        steps.append(RemediationCommand("Add a worker meanwhile", command))
        avoid = "Do not restart the healthy workers with it: their running jobs get only 30 s."
    else:
        steps.append(builder.suggest_worker_restart())
        avoid = "Do not restart main or Redis: neither is at fault."
    return Finding(
        message=f"{number} of {liveness.format_connected()}, but taking nothing",
        evidence=tuple(evidence),
        fix=fix,
        steps=tuple(steps),
        avoid=avoid,
        alternative=alternative,
    )


@register_cause("stalled-jobs", "No job has lost its worker", rank=110, masked_by=REDIS_OUTAGES)
def diagnose_stalled_jobs(context: DiagnosisContext) -> CauseResult:
    if not any(queue.active for queue in context.queues):
        return RuledOut("no job is active")
    liveness, builder, alternative = WorkerLiveness(context), context.builder, None
    if liveness.may_be_eviction:
        return _build_eviction_finding(context, liveness)
    if not liveness.is_dead:
        if not liveness.abandoned:
            if liveness.may_have_crashed:
                reason = "a worker has just died: look again in 15 s, when its locks are overdue"
                raise InconclusiveError(reason, suspect=True)
            return RuledOut("every running job has a live lock")
        if liveness.frozen_count or liveness.is_hung:
            raise InconclusiveError("the frozen worker's jobs stall unless it thaws")
        alternative = AlternativeCause("a frozen worker", "give --worker for each one")
    elif not liveness.abandoned and context.redis.prefix.startswith("{"):
        # On a cluster, a worker that is shutting down no longer shows on the queue's node.
        alternative = AlternativeCause("a worker that is shutting down", "look again in 15 s")
    jobs = liveness.abandoned or liveness.unrenewed
    exact = liveness.abandoned or not liveness.connected
    logs = builder.suggest_logs("worker", "See why it died; out of memory is the usual cause")
    return Finding(
        message=f"A worker died while it ran {format_count(len(jobs), 'job') if exact else 'jobs'}",
        evidence=(
            f"{liveness.format_connected()}, {len(liveness.holders)} holding locks",
            *liveness.list_evidence(),
            f"{'Executions' if exact else 'They are among executions'} {_format_ids(jobs)}",
        ),
        fix=f"Keep a worker running: it clears these jobs within two minutes. {_AFTER_STALL}",
        steps=(logs, builder.suggest_worker_start(liveness.connected + 1)),
        avoid="Do not retry them unread: they ran in part, and could charge or send twice.",
        alternative=alternative,
    )


def _format_ids(jobs: list[Job]) -> str:
    return format_list([job.execution_id or "?" for job in jobs])


def _build_eviction_finding(context: DiagnosisContext, liveness: WorkerLiveness) -> Finding:
    server, jobs = require_value(context.snapshot.redis_server), liveness.unlocked
    logs = context.builder.suggest_logs("worker", "See whether a worker restarted")
    test = "see whether each worker's log goes on"
    return Finding(
        message=f"{format_count(len(jobs), 'active job')} with no lock, "
        "on a Redis that has evicted keys",
        evidence=(
            f"{format_count(server.evicted_keys or 0, 'key')} evicted since it started",
            f"{liveness.format_connected()}, with no other sign of a fault",
            f"Executions {_format_ids(jobs)}",
        ),
        fix="Leave the workers running. Within a minute, runs that have not ended count as "
        f"stalled: {_AFTER_STALL}",
        steps=(logs, *context.builder.suggest_no_eviction(server)),
        avoid="Do not restart the workers or retry these: they may still be running, and could "
        "charge or send twice.",
        alternative=AlternativeCause("a worker that died or hangs", test),
    )
