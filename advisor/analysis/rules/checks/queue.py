"""Checks that the queue drains, and that no execution was lost."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from itertools import groupby

from advisor.analysis.commands.builder import CommandBuilder
from advisor.analysis.diagnosis.context import DiagnosisContext
from advisor.analysis.diagnosis.orphans import find_orphans
from advisor.analysis.engine.check_result import CheckResult
from advisor.analysis.engine.checks import check
from advisor.analysis.engine.context import Context
from advisor.analysis.engine.inconclusive import InconclusiveError, require_value
from advisor.analysis.fleet import list_queues
from advisor.analysis.mode import detect_mode
from advisor.analysis.watch.depth import compute_depth_trend, format_trend
from advisor.common.formatting import format_count
from advisor.models.database import Execution, Executions
from advisor.models.metric_sample import build_metric_samples
from advisor.models.unavailable import get_or_none

_MAX_WAIT_S = 2
_RECENT_S = 86_400
# Dollar quotes need no escaping inside a shell's single quotes.
_NEVER_STARTED = 'status IN ($$new$$, $$crashed$$, $$error$$) AND "startedAt" IS NULL'
_PARTLY_RUN = 'status IN ($$new$$, $$running$$, $$crashed$$) AND "startedAt" IS NOT NULL'
_LISTINGS = (
    ("never_started", _NEVER_STARTED, "All that never started"),
    ("ran_in_part", _PARTLY_RUN, "All that crashed or still show as running"),
)


@check("queue-drains", "The backlog is gone", persistent=False)
def check_queue_drains(context: Context) -> CheckResult:
    snapshot, samples = context.snapshot, build_metric_samples(context.samples)
    if (trend := compute_depth_trend(samples)) is None:
        require_value(snapshot.executions if get_or_none(snapshot.queues) else snapshot.queues)
        return CheckResult("unknown", "the queue cannot be seen")
    queues = list_queues(snapshot)
    if any(queue.paused for queue in queues):
        return CheckResult("fail", f"the queue is paused, with {trend.waiting:,} waiting")
    # A frozen worker empties the list too: it dequeues jobs and never locks them.
    if stalled := samples[-1].stalled:
        jobs = format_count(stalled, "job")
        return CheckResult("fail", f"{jobs} left the queue, but no worker runs them")
    if not trend.waiting:
        return CheckResult("pass", f"nothing waits, and {samples[-1].active or 0:,} run")
    ages = [queue.oldest_waiting_s or 0 for queue in queues if queue.waiting]
    if ages and max(ages) < _MAX_WAIT_S and samples[-1].dequeued:
        return CheckResult("pass", f"jobs are being taken, and none has waited {_MAX_WAIT_S} s")
    fix = "Wait, and change nothing." if trend.shape in ("draining", "filling") else ""
    return CheckResult("fail", format_trend(trend), fix=fix)


@check("queue-empty", "No job is waiting or active", persistent=False)
def check_queue_empty(context: Context) -> CheckResult:
    queues = require_value(context.snapshot.queues)
    waiting, active = sum(queue.waiting for queue in queues), sum(queue.active for queue in queues)
    summary = f"{waiting:,} waiting, {active:,} active"
    return CheckResult("fail" if waiting or active else "pass", summary)


@check("no-stranded-executions", "No execution was lost", persistent=False)
def check_no_stranded_executions(context: Context) -> CheckResult:
    """`fail` while rows wait for a job that is gone, `warn` once n8n has closed them."""
    database = require_value(context.snapshot.database)
    closed, maybe_stalled = _find_interrupted(require_value(database.executions), database.now)
    try:
        lost = find_orphans(DiagnosisContext(context))
    except InconclusiveError as error:
        if not closed and detect_mode(context).name != "regular":
            return CheckResult("unknown", f"missing: {error.reason}")
        lost = None
    rows = [*closed, *((*lost.never_started, *lost.partly_run) if lost else ())]
    open_rows = max(len(rows) - len(closed), lost.min_count if lost else 0)
    uncertain = _format_rows("May have stalled", maybe_stalled)
    if not (rows or open_rows):
        if lost and not all(queue.is_fully_listed for queue in list_queues(context.snapshot)):
            return CheckResult("unknown", "none in the part of the backlog that was read")
        if maybe_stalled:
            summary = f"{format_count(len(maybe_stalled), 'late failure')} may have stalled"
            return CheckResult("unknown", f"{summary}: the errors cannot be read", uncertain)
        return CheckResult("pass", "none of the newest has lost its job, stalled or crashed")
    # A row that waits again after a Wait node or a retry has run in part, whatever its status.
    partly_run = [row for row in rows if row.started_at or row.status == "running"]
    unstarted = [row for row in rows if not (row.started_at or row.status == "running")]
    summary = f"at least {len(unstarted):,} never started and {len(partly_run):,} ran in part"
    if unlisted := len(closed) + open_rows - len(rows):
        summary += f"; {unlisted:,} more have no job"
    queries = {}
    if database.engine == "postgres":
        builder = CommandBuilder(context)
        table = builder.get_table("execution_entity")
        for alias, condition, label in _LISTINGS:
            sql = f'SELECT id AS {alias}, "workflowId", status, "createdAt" FROM {table} '
            sql += f'WHERE {condition} AND mode <> $$integrated$$ AND "deletedAt" IS NULL'
            queries[builder.run_psql(f"{sql} ORDER BY id")] = label
    evidence = _format_rows("Ran in part", partly_run) + uncertain
    return CheckResult(
        "fail" if open_rows else "warn",
        summary,
        evidence + _format_rows("Never started", unstarted),
        "Those that never started are safe to run again. Those that ran in part are not: "
        "a second run repeats what the first one did, and can charge a customer twice.",
        tuple(queries),
        queries,
    )


def _find_interrupted(executions: Executions, now: datetime) -> tuple[list[Execution], ...]:
    """The last day's interrupted runs, and the failed runs that may have been interrupted."""
    late = {row.id for row in executions.interrupted_rows}
    ended = {row.id: row for row in (*executions.finished_rows, *executions.interrupted_rows)}
    closed, unread = [], []
    for row in ended.values():
        recent = row.stopped_at and (now - row.stopped_at).total_seconds() < _RECENT_S
        if not recent or row.mode == "integrated" or row.status not in ("crashed", "error"):
            continue
        if row.status == "crashed" or row.started_at is None or executions.stalled.get(row.id):
            closed.append(row)
        elif row.id in late and row.id not in executions.stalled:
            unread.append(row)
    return closed, unread


def _format_rows(label: str, rows: Sequence[Execution]) -> tuple[str, ...]:
    ids: defaultdict[str, list[int]] = defaultdict(list)
    for row in sorted(rows, key=lambda row: row.id):
        state = " (it may still be running)" * (row.status == "running")
        ids[f"{label}, {row.workflow_name or row.workflow_id}{state}"].append(row.id)
    return tuple(f"{group}: {_format_ranges(numbers)}" for group, numbers in ids.items())


def _format_ranges(ascending: Sequence[int]) -> str:
    """Such as "3, 7-12"."""
    runs = groupby(enumerate(ascending), lambda pair: pair[1] - pair[0])
    ends = ([number for _, number in run] for _, run in runs)
    return ", ".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in ends)
