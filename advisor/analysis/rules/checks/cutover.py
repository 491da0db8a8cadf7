"""Checks for the cutover to queue mode."""

from dataclasses import replace
from datetime import timedelta

from advisor.analysis.commands.builder import CommandBuilder
from advisor.analysis.engine.check_result import CheckResult
from advisor.analysis.engine.checks import check
from advisor.analysis.engine.context import NO_DEPLOYMENT, Context
from advisor.analysis.engine.inconclusive import require_value
from advisor.analysis.fleet import count_workers, group_by_version
from advisor.analysis.mode import detect_mode, is_main_stopped
from advisor.analysis.rules.checks.servers import build_unreachable_result
from advisor.common.formatting import format_count, format_duration, format_timestamp
from advisor.models.database import Execution
from advisor.models.unavailable import Unavailable, get_or_none

_MAX_LISTED = 10


def format_execution(run: Execution) -> str:
    return f"execution {run.id} ({run.workflow_name or f'workflow {run.workflow_id}'})"


@check("queue-mode", "Main runs in queue mode")
def check_queue_mode(context: Context) -> CheckResult:
    """The files describe only the next start, so they alone can never make this pass."""
    mode = detect_mode(context)
    fix = "Set EXECUTIONS_MODE=queue and the Redis settings, then restart main."
    if is_main_stopped(context):
        return CheckResult("fail", "main's container is stopped", fix="Start it.")
    if mode.name == "regular":
        if mode.is_restart_pending:
            return CheckResult("fail", mode.summary, (mode.evidence,), "Restart main.")
        return CheckResult("fail", mode.evidence, fix=fix)
    # A container's environment does not show that main has reached this Redis.
    on_servers = detect_mode(replace(context, deployment=NO_DEPLOYMENT))
    if on_servers.running == "queue":
        if mode.is_restart_pending:
            fix = "Its next restart goes to regular mode: set EXECUTIONS_MODE=queue in the files."
            return CheckResult("warn", mode.summary, (mode.configured_evidence,), fix)
        return CheckResult("pass", on_servers.evidence)
    if on_servers.name == "regular":
        return CheckResult("fail", on_servers.evidence, fix=fix)
    require_value(require_value(context.snapshot.redis).instances)
    return CheckResult("fail", "no main shows itself on this Redis, db and prefix", fix=fix)


@check("main-ready", "Main is ready")
def check_main_ready(context: Context) -> CheckResult:
    result = CheckResult("fail", "main's container is stopped")
    if not is_main_stopped(context):
        main = require_value(context.snapshot.main)
        if isinstance(main.health, Unavailable):
            result = build_unreachable_result(main.health)
        elif not main.health.ready:
            result = CheckResult("fail", "it is up, but still starting or without its database")
        else:
            latency = format_duration(main.health.latency_s)
            return CheckResult("pass", f"{main.url} answers in {latency}")
    command = CommandBuilder(context).read_logs("main")
    return replace(result, commands=(command,), labels={command: "Main's log"})


@check("workers-connected", "The workers are on the queue")
def check_workers_connected(context: Context) -> CheckResult:
    connected = require_value(count_workers(context.snapshot))
    planned = context.plan.workers if context.plan and context.production is None else 1
    summary = f"{format_count(connected, 'worker')} connected, {planned} needed"
    if connected >= planned:
        return CheckResult("pass", summary)
    fix = "A worker that exits at start usually has another encryption key: read its log."
    logs = CommandBuilder(context).read_logs("worker")
    return CheckResult("fail", summary, fix=fix, commands=(logs,))


@check("workers-ready", "Every worker reaches Redis and Postgres")
def check_workers_ready(context: Context) -> CheckResult:
    workers = context.snapshot.list_processes("worker")
    if not workers:
        return CheckResult("unknown", "not configured: give --worker for each worker's health port")
    failures = [
        f"{worker.url}: {worker.health if isinstance(worker.health, Unavailable) else 'not ready'}"
        for worker in workers
        if not ((health := get_or_none(worker.health)) and health.ready)
    ]
    summary = f"{len(workers) - len(failures)} of {len(workers)} pass /healthz/readiness"
    fix = "Set QUEUE_HEALTH_CHECK_ACTIVE=true, and read the log of a worker that is not ready."
    return CheckResult("fail" if failures else "pass", summary, tuple(failures[:_MAX_LISTED]), fix)


@check("same-version", "Every process runs one n8n version")
def check_same_version(context: Context) -> CheckResult:
    by_version = group_by_version(context.snapshot)
    if len(by_version) > 1:
        details = tuple(f"{version}: {', '.join(names)}" for version, names in by_version.items())
        fix = "Pin one tag, and restart the processes that run another."
        return CheckResult("fail", f"{len(by_version)} versions run side by side", details, fix)
    processes = sum(map(len, by_version.values()))
    if processes < 2:
        return CheckResult("unknown", "under two processes show a version: give --n8n and --worker")
    return CheckResult("pass", f"{processes} processes run {next(iter(by_version))}")


@check("runs-finished", "No execution is under way", persistent=False)
def check_runs_finished(context: Context) -> CheckResult:
    executions = require_value(context.snapshot.executions)
    if not (executions.running or executions.queued):
        return CheckResult("pass", "none is running or queued")
    evidence = []
    for row in (*executions.running_rows, *executions.queued_rows)[:_MAX_LISTED]:
        since = f", from {format_timestamp(row.created_at)}" if row.created_at else ""
        evidence.append(format_execution(row) + since)
    summary = f"{executions.running:,} running, {executions.queued:,} queued"
    fix = "Hold callers back and wait. A row that is days old is left from a crash: waive it."
    return CheckResult("fail", summary, tuple(evidence), fix)


def _check_recent_success(context: Context, mode: str, noun: str, fix: str) -> CheckResult:
    executions = require_value(context.snapshot.executions)
    if context.since is None:
        return CheckResult("unknown", "only a run after the step before this one counts")
    run = executions.last_success.get(mode)
    if run is None or run.created_at is None:
        summary = f"the newest executions hold no successful {noun} run"
        return CheckResult("unknown", summary, fix=fix)
    # `created_at` is by the servers' clock, and `since` by this machine's.
    skew = require_value(context.snapshot.database).now - context.snapshot.taken_at
    since = context.since + (skew if abs(skew) > timedelta(seconds=5) else timedelta())
    if run.created_at < since:
        summary = f"none has succeeded since {format_timestamp(context.since)}"
        return CheckResult("fail", summary, fix=fix)
    summary = f"{format_execution(run)} succeeded at {format_timestamp(run.created_at)}"
    return CheckResult("pass", summary)


@check("webhook-ran", "A production webhook has run", persistent=False)
def check_webhook_ran(context: Context) -> CheckResult:
    fix = "Call a harmless production webhook, of a workflow that saves its successful runs."
    return _check_recent_success(context, "webhook", "webhook", fix)


@check("schedule-ran", "A schedule has fired", persistent=False)
def check_schedule_ran(context: Context) -> CheckResult:
    fix = "Wait for the next one, or publish a workflow that does nothing every minute."
    return _check_recent_success(context, "trigger", "schedule or trigger", fix)


@check("one-leader", "Exactly one main leads")
def check_one_leader(context: Context) -> CheckResult:
    redis = require_value(context.snapshot.redis)
    mains = [instance for instance in require_value(redis.instances) if instance.kind == "main"]
    if not mains:
        return CheckResult("unknown", "no main is registered in Redis; n8n 1.x keeps no registry")
    if redis.mains < len(mains):
        return CheckResult("unknown", "a registered main has just stopped: look again in a minute")
    leaders = sum(main.role == "leader" for main in mains)
    summary = f"{format_count(len(mains), 'main')}, {format_count(leaders, 'leader')}"
    if leaders == 1 and len(mains) > 1:
        return CheckResult("pass", summary)
    fix = "Run two or more, each with N8N_MULTI_MAIN_SETUP_ENABLED=true and the licence."
    return CheckResult("fail", summary, fix=fix)
