"""Checks that main or the webhook processors can handle the webhook calls."""

from advisor.analysis.engine.check_result import CheckResult
from advisor.analysis.engine.checks import check
from advisor.analysis.engine.context import Context
from advisor.analysis.engine.inconclusive import require_value
from advisor.analysis.fleet import list_instances
from advisor.common.formatting import format_count
from advisor.models.unavailable import get_or_none


def _count_processors(context: Context) -> int:
    snapshot = context.snapshot
    registered = len(list_instances(snapshot.redis, "webhook"))
    healths = (get_or_none(process.health) for process in snapshot.list_processes("webhook"))
    return max(registered, sum(bool(health and health.ready) for health in healths))


@check("ingress-handled", "Webhook calls have a process that can take them", requires=("history",))
def check_ingress_handled(context: Context) -> CheckResult:
    from advisor.analysis.sizing.summary import summarize_history
    from advisor.analysis.worksheet.from_history import MAIN_CALLS_PER_MINUTE

    if running := _count_processors(context):
        return CheckResult("pass", f"{format_count(running, 'webhook processor')} running")
    fix = 'Watch main\'s CPU after the switch. If it stays high, walk "Webhook routing".'
    if context.answers.get("ingress"):
        return CheckResult("warn", "the worksheet says that intake must scale by itself", fix=fix)
    summary = summarize_history(require_value(context.history))
    peak = f"at most {format_count(summary.peak_webhooks_per_minute, 'call')} a minute"
    if summary.peak_webhooks_per_minute >= MAIN_CALLS_PER_MINUTE:
        return CheckResult("warn", f"{peak}, all on main", fix=fix)
    if summary.insufficiency:
        return CheckResult("unknown", f"{peak}, but {summary.insufficiency}")
    return CheckResult("pass", f"{peak}, which main can take")


@check("processors-running", "Webhook processors are running")
def check_processors_running(context: Context) -> CheckResult:
    if running := _count_processors(context):
        return CheckResult("pass", format_count(running, "processor"))
    is_configured = bool(context.snapshot.list_processes("webhook"))
    if is_configured or len(require_value(require_value(context.snapshot.redis).instances)):
        fix = "Start one, and read its log."
        return CheckResult("fail", "none is registered or ready", fix=fix)
    return CheckResult("unknown", "not configured: give --webhook for each processor")
