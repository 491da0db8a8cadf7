"""Checks on main's mode and load, which runbooks branch on."""

from advisor.analysis.engine.check_result import CheckResult, Status
from advisor.analysis.engine.checks import check
from advisor.analysis.engine.context import Context
from advisor.analysis.engine.inconclusive import require_value
from advisor.analysis.fleet import format_webhook_metrics_hint, get_main_metrics, list_queues
from advisor.analysis.limits.capacity import BUSY_CORES, EVENT_LOOP_LAG_S
from advisor.analysis.mode import detect_mode
from advisor.analysis.watch.evaluation import WatchContext, evaluate_main_cpu
from advisor.analysis.watch.time_series import TimeSeries
from advisor.common.formatting import format_count, format_duration
from advisor.models.metric_sample import build_metric_samples
from advisor.models.settings import OFFLOAD
from advisor.models.unavailable import get_or_none

_WINDOW_S = 30
_MIN_SPAN_S = 10


@check("uses-a-queue", "Executions go through Redis", persistent=False)
def check_uses_queue(context: Context) -> CheckResult:
    statuses: dict[str, Status] = {"queue": "pass", "regular": "fail", "unknown": "unknown"}
    mode = detect_mode(context)
    if mode.is_only_configured:
        return CheckResult("unknown", f"{mode.summary}: {mode.evidence}")
    return CheckResult(statuses[mode.name], mode.evidence)


@check("main-has-room", "Main's CPU is not pegged", persistent=False)
def check_main_cpu(context: Context) -> CheckResult:
    series = TimeSeries(build_metric_samples(context.samples))
    cpu = evaluate_main_cpu(WatchContext(series, context.snapshot))
    status, summary = cpu.result.status, cpu.result.summary
    if cpu.shape == "pegged":
        return CheckResult("fail", summary)
    if status == "unknown" or (series.list_recent(_WINDOW_S)[-1].main_cpu or 0) < BUSY_CORES:
        span = context.snapshot.taken_at - context.samples[0].taken_at
        if status == "pass" and span.total_seconds() < _MIN_SPAN_S:
            return CheckResult("unknown", f"{summary} so far; watching for a few seconds more")
        return CheckResult(status, summary)
    # Under CPU contention, a saturated main gets less than one core.
    metrics = get_main_metrics(context.snapshot)
    if metrics and (lag_s := metrics.event_loop_lag_p99_s or 0) >= EVENT_LOOP_LAG_S:
        lag = format_duration(lag_s)
        return CheckResult("fail", f"{summary}, and calls wait up to {lag} for it")
    return CheckResult("warn", f"{summary}, which on a busy machine may be all that it gets")


@check("manual-runs-leave-main", "No manual run is loading main", persistent=False)
def check_manual_runs_offloaded(context: Context) -> CheckResult:
    deployment = get_or_none(context.deployment)
    mains = deployment.mains if deployment else ()
    if mains and all(main.get_value(OFFLOAD) in (True, "true") for main in mains):
        return CheckResult("pass", f"{OFFLOAD} is on ({mains[0].locate_setting(OFFLOAD)})")
    executions = require_value(context.snapshot.executions)
    jobs = {job.row_id for queue in list_queues(context.snapshot) for job in queue.jobs}
    manual = [row for row in executions.running_rows if row.mode == "manual" and row.id not in jobs]
    if not manual:
        return CheckResult("pass", "no manual run is under way outside the queue")
    names = tuple(dict.fromkeys(row.workflow_name or row.workflow_id or "?" for row in manual))
    status: Status = "fail" if list_queues(context.snapshot) else "warn"
    return CheckResult(status, f"{format_count(len(manual), 'manual run')} under way", names)


@check("webhooks-skip-main", "Webhook calls do not land on main", persistent=False)
def check_webhooks_skip_main(context: Context) -> CheckResult:
    latest = context.snapshot
    require_value(require_value(latest.main).metrics)
    counted = [
        (age, metrics.webhook_calls)
        for sample in context.samples
        if (age := (latest.taken_at - sample.taken_at).total_seconds()) <= _WINDOW_S
        if (metrics := get_main_metrics(sample)) and metrics.webhook_calls is not None
    ]
    if not counted:
        return CheckResult("unknown", format_webhook_metrics_hint(latest, "main"))
    (seconds, before), (_, after) = counted[0], counted[-1]
    if after > before:
        calls = format_count(after - before, "call")
        return CheckResult("fail", f"main took {calls} in {format_duration(seconds)}")
    if after < before or seconds < _MIN_SPAN_S:
        return CheckResult("unknown", "counting main's webhook calls for a few seconds more")
    return CheckResult("pass", f"main took none in {format_duration(seconds)}")
