"""Checks for the rollback to regular mode."""

from advisor.analysis.commands.builder import CommandBuilder
from advisor.analysis.engine.check_result import CheckResult
from advisor.analysis.engine.checks import check
from advisor.analysis.engine.context import Context
from advisor.analysis.engine.inconclusive import require_value
from advisor.analysis.fleet import count_workers, list_instances, list_queues
from advisor.analysis.mode import detect_mode, is_main_stopped
from advisor.analysis.rules.checks.cutover import format_execution
from advisor.analysis.rules.checks.servers import build_unreachable_result
from advisor.common.formatting import format_count
from advisor.models.unavailable import Unavailable, get_or_none

_QUEUE_KEYS = ("wait", "active", "paused", "priority", "stalled", "meta-paused")
_MAX_LISTED = 100


@check("drained", "The queue has drained", persistent=False)
def check_drained(context: Context) -> CheckResult:
    """A queue that can still drain is `warn`: the operator decides how long to wait."""
    queues = require_value(context.snapshot.queues)
    waiting, active = sum(queue.waiting for queue in queues), sum(queue.active for queue in queues)
    summary = f"{waiting:,} waiting, {active:,} active"
    if not (waiting or active):
        return CheckResult("pass", summary)
    if get_or_none(count_workers(context.snapshot)) == 0:
        return CheckResult("fail", f"{summary}, and no worker is connected")
    if not active and all(queue.paused for queue in queues if queue.waiting):
        return CheckResult("fail", f"{summary}, and the queue is paused")
    first = list_queues(context.samples[0])
    fewer = sum(queue.waiting + queue.active for queue in first) - waiting - active
    trend = (f"{fewer:,} fewer than minutes ago",) if fewer > 0 else ()
    return CheckResult("warn", summary, trend, "Wait: this step moves on by itself at zero.")


@check("nothing-stranded", "No execution is left behind", persistent=False)
def check_nothing_stranded(context: Context) -> CheckResult:
    executions = require_value(context.snapshot.executions)
    if not (executions.queued or executions.running):
        return CheckResult("pass", "none is queued or running")
    partly_run = [row for row in executions.running_rows if row.mode != "integrated"]
    details = []
    for row in partly_run[:_MAX_LISTED]:
        details.append(f"Ran in part, will not finish: {format_execution(row)}")
    for row in executions.queued_rows[:_MAX_LISTED]:
        details.append(f"Never started, will run: {format_execution(row)}")
    summary = f"{executions.queued:,} never started, {executions.running:,} ran in part"
    if unlisted := executions.queued + executions.running - len(details):
        details.append(f"and {unlisted:,} more, which the query below lists")
    fix = "See what each one that ran in part has already done before anyone runs it again."
    return CheckResult("warn", summary, tuple(details), fix if executions.running else "")


@check("no-workers", "No worker is connected", persistent=False)
def check_no_workers(context: Context) -> CheckResult:
    connected = require_value(count_workers(context.snapshot))
    summary = f"{format_count(connected, 'worker')} on the queue"
    return CheckResult("fail" if connected else "pass", summary)


@check("no-leftover-jobs", "Redis holds no job of an earlier run", persistent=False)
def check_no_leftover_jobs(context: Context) -> CheckResult:
    redis = require_value(context.snapshot.redis)
    queues = [queue for queue in require_value(redis.queues) if queue.waiting or queue.active]
    if not queues:
        return CheckResult("pass", "the queue is empty")
    jobs = format_count(sum(queue.waiting + queue.active for queue in queues), "job")
    if get_or_none(count_workers(context.snapshot)) != 0 or list_instances(redis, "main"):
        fix = "Stop it first. If it is another install, give this one its own db or prefix."
        return CheckResult("fail", f"{jobs}, and an n8n in queue mode may be using them", fix=fix)
    keys = [f"{redis.prefix}:{queue.name}:{key}" for queue in queues for key in _QUEUE_KEYS]
    summary = f"{jobs}, which the next worker would take, even for executions that have ended"
    fix = "Delete them while no n8n runs in queue mode. The executions are in Postgres."
    command = CommandBuilder(context).run_redis("DEL", *keys)
    return CheckResult("fail", summary, fix=fix, commands=(command,))


@check("regular-mode", "Main runs in regular mode")
def check_regular_mode(context: Context) -> CheckResult:
    mode, main = detect_mode(context), get_or_none(context.snapshot.main)
    fix = "Put the old settings back, and restart it."
    if is_main_stopped(context):
        fix = "Start it on the old settings."
        return CheckResult("fail", "main's container is stopped", fix=fix)
    if mode.running == "queue":
        if mode.is_restart_pending:
            return CheckResult("fail", mode.summary, (mode.evidence,), "Restart main.")
        return CheckResult("fail", mode.evidence, fix=fix)
    if main and isinstance(main.health, Unavailable):
        return build_unreachable_result(main.health)
    if mode.is_restart_pending:
        fix = "Its next restart goes to queue mode: put the old settings back."
        return CheckResult("warn", mode.summary, (mode.evidence, mode.configured_evidence), fix)
    if mode.running == "regular":
        return CheckResult("pass", mode.evidence)
    if mode.name == "queue":
        return CheckResult("fail", mode.evidence, fix=fix)
    if mode.name == "unknown":
        return CheckResult("unknown", mode.evidence)
    summary = f"nothing shows the mode of a running main; {mode.evidence}"
    fix = "Give --docker, or --n8n with --postgres and --redis."
    return CheckResult("unknown", summary, fix=fix)
