"""Sub-workflows run inside their parent's worker and take no slot, so they can pin one worker."""

from collections import Counter
from statistics import median

from advisor.analysis.diagnosis.causes import CauseResult, RuledOut, register_cause
from advisor.analysis.diagnosis.context import DiagnosisContext
from advisor.analysis.engine.finding import AlternativeCause, Finding
from advisor.analysis.engine.inconclusive import InconclusiveError
from advisor.analysis.fleet import list_queues
from advisor.analysis.limits.capacity import EVENT_LOOP_LAG_S, is_hot_worker
from advisor.common.formatting import format_count, format_duration
from advisor.models.database import Execution
from advisor.models.metric_sample import compute_cpu_usage
from advisor.models.unavailable import get_or_none

_MIN_CHILDREN_PER_PARENT = 3
_MIN_CHILDREN = 10
_FAST_LOOP_RATE = 15
"""Sub-workflows per second."""
_METRICS_HINT = "give --worker for each worker, with N8N_METRICS=true"


@register_cause("hot-worker", "Sub-workflows pin no worker", rank=150)
def diagnose_hot_worker(context: DiagnosisContext) -> CauseResult:
    executions = get_or_none(context.snapshot.executions)
    children = _list_subworkflows(context) if executions else []
    if executions and len(children) < _MIN_CHILDREN:
        return RuledOut("few or no sub-workflows are running")
    cores = compute_cpu_usage(context.recent[0], context.snapshot, "worker")
    hottest, *others = sorted(cores, key=lambda url: -cores[url]) or [""]
    typical = median(cores[url] for url in others) if others else None
    pinned = is_hot_worker(cores.get(hottest), typical)
    # A parent that waits for its sub-workflow has only one at a time.
    detached = executions and all(
        sample.running_subworkflows >= max(_MIN_CHILDREN, _MIN_CHILDREN_PER_PARENT * sample.running)
        for sample in context.recent_executions
    )
    # Without CPU metrics: a single parent that completes children this fast saturates its worker.
    is_fast = len(children) >= _FAST_LOOP_RATE * context.span_s
    is_fast_loop = is_fast and typical is None and executions and executions.running == 1
    if not (pinned or detached or (is_fast_loop and context.worker_count != 1)):
        if typical is not None:
            return RuledOut("no worker uses far more CPU than the others")
        if context.worker_count == 1:
            return RuledOut("there is only one worker")
        raise InconclusiveError(_METRICS_HINT)

    evidence, alternative = [], None
    if pinned:
        evidence.append(f"{hottest} uses {cores[hottest]:.0%} of a core, the others {typical:.0%}")
        worker = next(process for process in context.snapshot.processes if process.url == hottest)
        metrics = get_or_none(worker.metrics)
        if metrics and (lag_s := metrics.event_loop_lag_p99_s or 0) > EVENT_LOOP_LAG_S:
            lag = format_duration(lag_s)
            evidence.append(f"Its other runs wait up to {lag} for the event loop")
    if not executions:
        if not any(queue.waiting for queue in list_queues(context.snapshot)):
            reason = "one worker is busy; give --postgres to see if sub-workflows do it"
            raise InconclusiveError(reason)
        alternative = AlternativeCause("one run that computes a lot", "give --postgres")
    elif detached:
        running = format_count(executions.running_subworkflows, "sub-workflow")
        evidence.append(f"{running} running outside any slot, beside {executions.running} in slots")
        if not pinned:
            test = _METRICS_HINT if typical is None else "compare the workers' memory"
            alternative = AlternativeCause("many parents, spread over the workers", test)
    elif not pinned:
        alternative = AlternativeCause("a loop that its worker can afford", _METRICS_HINT)
    names = Counter(row.workflow_name or row.workflow_id for row in children)
    for name, count in names.most_common(3):
        evidence.append(f"“{name}” ran {format_count(count, 'time')} as a sub-workflow")
    return Finding(
        message="Sub-workflows pile up on their parent's worker",
        evidence=tuple(evidence),
        fix="Let it finish: stopping the parent does not end its loop. Then have the parent call "
        "the child's webhook with “Respond immediately”, so that any worker can take each call.",
        avoid="Do not add workers or lower the concurrency: neither limits a sub-workflow.",
        alternative=alternative,
    )


def _list_subworkflows(context: DiagnosisContext) -> list[Execution]:
    """Sub-workflows that are running, or ended after the first recent sample."""
    last = context.executions
    rows = [row for row in (*last.running_rows, *last.finished_rows) if row.mode == "integrated"]
    if len(rows) < _MIN_CHILDREN:
        return rows
    earlier = {row.id for row in context.recent_executions[0].finished_rows}
    return [row for row in rows if row.id not in earlier]
