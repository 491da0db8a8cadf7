"""Checks that pruning runs, and that the freed space is reclaimed."""

from advisor.analysis.engine.check_result import CheckResult
from advisor.analysis.engine.context import Context
from advisor.analysis.retention.assessment import READ_LIMITS_FIX
from advisor.analysis.retention.limits import PRUNE, count_overdue, get_effective_limits
from advisor.analysis.retention.volume import DAY_S, get_history_days, was_pruned
from advisor.common.formatting import MIB, format_bytes, format_count, format_duration
from advisor.models.storage import Storage
from advisor.models.unavailable import get_or_none

_MIN_VACUUM_BYTES = 16 * MIB


def check_pruning(context: Context) -> CheckResult:
    storage = get_or_none(context.storage)
    effective = get_effective_limits(context.deployment, storage)
    limits, source = effective.limits, effective.source
    if effective.basis == "read" and limits:
        if not limits.prune:
            return CheckResult("fail", f"it is off ({source})", fix=f"set {PRUNE}=true on main")
        summary = f"on, at {limits} ({source})"
        if overdue_count := storage and count_overdue(limits, storage):
            summary += f", yet {format_count(overdue_count, 'execution')} outlive that"
            fix = "restart main if it still runs with other settings; it prunes an hour after"
            return CheckResult("warn", summary, fix=fix)
        return CheckResult("pass", summary)
    if storage is None:
        return CheckResult("unknown", str(context.storage), fix=READ_LIMITS_FIX)
    if effective.basis == "borne out":
        return CheckResult("pass", "old executions are gone, as n8n's default limits would have it")
    if storage.pruning_now:
        return CheckResult("pass", "the oldest executions are being deleted now")
    span = format_duration(get_history_days(storage) * DAY_S)
    contents = f"{format_count(storage.saved, 'execution')} from {span}"
    if was_pruned(storage):
        summary = f"older executions than these {contents} are gone, but not by the default limits"
        return CheckResult("unknown", summary, fix=READ_LIMITS_FIX)
    if limits is None:
        summary = f"none of {contents} was ever pruned: it is off, or its limits were raised"
        return CheckResult("warn", summary, fix=READ_LIMITS_FIX)
    return CheckResult("unknown", "nothing is old enough to be pruned yet", fix=READ_LIMITS_FIX)


def check_free_pages(storage: Storage) -> CheckResult | None:
    """SQLite only: Postgres also reuses freed space, but does not report its size."""
    if storage.engine != "sqlite":
        return None
    free, total = storage.free_bytes, storage.free_bytes + storage.used_bytes
    summary = f"{format_bytes(free)} of the file's {format_bytes(total)} is free pages"
    if free < max(_MIN_VACUUM_BYTES, total / 4):
        return CheckResult("pass", summary)
    summary += ", which SQLite reuses but does not give back"
    fix = "start n8n once with this setting. It serves nothing until the file is rewritten, "
    fix += f"and needs up to {format_bytes(2 * storage.used_bytes)} of free disk meanwhile"
    return CheckResult("warn", summary, fix=fix, commands=("DB_SQLITE_VACUUM_ON_STARTUP=true",))
