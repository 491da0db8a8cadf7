"""Rules about a process's concurrency, memory limit and stop grace period."""

from advisor.analysis.deployment.rule_context import RuleContext, rule
from advisor.analysis.engine.finding import Severity
from advisor.analysis.limits.capacity import (
    MIN_CONCURRENCY,
    MIN_PROCESS_RAM,
    compute_inner_limit_mib,
)
from advisor.analysis.limits.shutdown import compute_grace_period, get_timeout_setting
from advisor.analysis.rules.deployment.topology import format_start_command
from advisor.common.formatting import format_bytes
from advisor.models.settings import CAP_SETTING


@rule(
    "concurrency-overridden",
    "warning",
    "`N8N_CONCURRENCY_PRODUCTION_LIMIT` silently overrides a worker's `--concurrency`.",
)
def _find_overridden_concurrency(context: RuleContext) -> None:
    for worker in context.install.workers:
        flag = worker.concurrency_flag
        if flag is None or (limit := context.get_value(worker, CAP_SETTING)) in (None, -1, 0):
            continue
        fix = f"{CAP_SETTING}=-1  # on the workers, so that the flag counts"
        if flag == "?":
            context.add_inconclusive(worker, f"the files do not show {worker.name}'s --concurrency")
        elif str(limit) == flag:
            message = f"and --concurrency both say {flag}; a change to the flag is ignored."
            context.add_finding(worker, CAP_SETTING, f"{CAP_SETTING} {message}", fix, "note")
        else:
            message = f"overrides --concurrency={flag}: it runs {limit} jobs at a time."
            context.add_finding(worker, CAP_SETTING, f"{CAP_SETTING} {message}", fix)


@rule(
    "concurrency-zero",
    "error",
    "A concurrency of 0: the flag leaves a worker that takes no job, the variable stops n8n.",
)
def _find_zero_concurrency(context: RuleContext) -> None:
    for process in context.install.processes:
        limit, flag = context.get_value(process, CAP_SETTING), process.concurrency_flag or ""
        if limit == 0:
            message = f"{CAP_SETTING} is 0, which does not mean unlimited: n8n refuses to start."
            context.add_finding(process, CAP_SETTING, message, f"{CAP_SETTING}=-1")
        elif process.role == "worker" and limit == -1 and flag.startswith(("0", "-")):
            message = f"With --concurrency={flag} it starts, looks healthy and takes no job."
            fix = format_start_command(context, "worker")
            context.add_finding(process, "command", message, fix)


@rule("concurrency-low", "note", "A worker has fewer than the five slots that n8n recommends.")
def _find_low_concurrency(context: RuleContext) -> None:
    for worker in context.install.workers:
        if 0 < (slots := worker.concurrency or 0) < MIN_CONCURRENCY:
            message = f"Its concurrency is {slots}; n8n recommends 5 or more, on fewer workers."
            fix = "Raise it, unless the jobs are bound by CPU or memory: n8n-advisor size"
            context.add_finding(worker, "command", message, fix)


@rule(
    "memory-limit",
    "warning",
    "A memory limit is below what n8n takes at rest, or below the heap that Node is allowed: the "
    "process is killed in the middle of its jobs.",
)
def _find_low_memory_limits(context: RuleContext) -> None:
    limit_fix = "memory: 1Gi" if context.platform == "kubernetes" else "memory: 1g"
    for process in context.install.processes:
        limit, heap = process.memory_limit, process.heap_limit
        if limit and limit < MIN_PROCESS_RAM:
            message = (
                f"Its memory limit is {format_bytes(limit)}, and n8n can take 600 MB at rest: "
                "expect it to be killed under load, with whatever it runs."
            )
            context.add_finding(process, "memory", message, f"{limit_fix}  # or more")
        elif limit and heap and heap >= limit:
            message = (
                f"--max-old-space-size lets the heap grow to {format_bytes(heap)} within a memory "
                f"limit of {format_bytes(limit)}, so it is killed before it collects garbage."
            )
            fix = f"NODE_OPTIONS=--max-old-space-size={compute_inner_limit_mib(limit)}"
            context.add_finding(process, "NODE_OPTIONS", message, fix)


@rule(
    "short-stop-grace",
    "warning",
    "The container is killed before n8n's shutdown timeout ends, so a deploy cuts jobs short. "
    "Compose's default is 10 s, n8n's 30 s, and a Kubernetes `preStop` hook takes its time first.",
)
def _find_short_grace_periods(context: RuleContext) -> None:

    for process in context.install.processes:
        name, grace = get_timeout_setting(process), process.stop_grace_s
        if grace is None and context.platform != "host":
            context.add_inconclusive(process, f"{process.name}'s stop grace period cannot be read")
        if grace is None or (timeout := context.get_number(process, name)) is None:
            continue
        delay = process.stop_delay_s or 0
        if grace - delay >= timeout:
            if process.stop_delay_s is None:
                reason = f"{process.name}'s preStop hook takes an unknown time"
                context.add_inconclusive(process, reason)
            continue
        required = compute_grace_period(delay + timeout)
        fix = {
            "kubernetes": f"terminationGracePeriodSeconds: {required}",
            "host": f"TimeoutStopSec={required}  # or your supervisor's equivalent",
        }.get(context.platform, f"stop_grace_period: {required}s")
        hook = f", and its preStop hook sleeps {delay:g} s before n8n is told" if delay else ""
        message = (
            f"It is killed {grace:g} s after a stop{hook}, though {name} gives it {timeout:g} s "
            "to finish. What still runs then fails."
        )
        runs_jobs = process.role == "worker" or not context.install.uses_queue
        severity: Severity | None = None if runs_jobs or name in process.settings else "note"
        context.add_finding(process, "grace", message, fix, severity)
