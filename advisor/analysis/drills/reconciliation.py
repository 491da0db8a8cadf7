"""Reconciles the calls of a load with n8n's executions."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from advisor.analysis.drills.findings import format_names
from advisor.analysis.engine.check_result import CheckResult
from advisor.common.formatting import format_count
from advisor.models.load import FAILED, UNFINISHED, DrillRun, LoadResult

_LOGS_FIX = "The workers' logs say why; `n8n-advisor diagnose` on staging looks for the cause."
_TOO_LARGE_FIX = (
    "A response travels through Redis. Over N8N_WEBHOOK_RESPONSE_RELAY_SIZE_MAX (64 MiB) n8n "
    "refuses it; over Redis's client-output-buffer-limit for pubsub (32 MiB) it is dropped "
    "silently. Raise both, or offload responses."
)


@dataclass(frozen=True, slots=True)
class CallCounts:
    planned: int
    sent: int
    accepted: int
    rejected: int
    unanswered: int
    executions: int
    finished: int
    """Succeeded, or waiting in a long Wait node."""
    failed: int
    unfinished: int
    missing: int
    """Accepted calls that have no execution."""
    lost: int
    """Accepted calls that are known not to have completed."""
    duplicated: int
    """Execution starts in excess of one per call."""


def list_measured_runs(result: LoadResult) -> list[DrillRun]:
    return [run for run in result.runs if run.group != "trial"]


def count_calls(result: LoadResult) -> CallCounts:
    calls, runs = result.load.calls, list_measured_runs(result)
    responses = {i: reply for i, reply in result.responses.items() if calls[i].group != "trial"}
    accepted = {index for index, response in responses.items() if response and not response.error}
    unfinished = [run for run in runs if run.status in UNFINISHED]
    finished = [run for run in runs if run.status not in FAILED + UNFINISHED]
    missing = _count_unmatched(accepted, runs)
    # Only a probe has a known run time, and is known to have its executions saved.
    if _has_only_probes(result) and not result.polling_error:
        lost = _count_unmatched(accepted, finished)
    else:
        lost = _count_unmatched(accepted, finished + unfinished) - missing
    tagged = Counter(run.call for run in runs if run.call is not None)
    return CallCounts(
        planned=sum(call.group != "trial" for call in calls),
        sent=len(responses),
        accepted=len(accepted),
        rejected=sum(bool(response and response.error) for response in responses.values()),
        unanswered=sum(response is None for response in responses.values()),
        executions=len(runs),
        finished=len(finished),
        failed=sum(run.status in FAILED for run in runs),
        unfinished=len(unfinished),
        missing=missing,
        lost=lost,
        duplicated=sum(run.starts - 1 for run in runs)
        + max(tagged.total() - len(tagged), len(runs) - len(responses), 0),
    )


def _count_unmatched(calls: set[int], runs: Sequence[DrillRun]) -> int:
    """The `calls` without a run. A run whose `call` is None matches any one call."""
    untagged = sum(run.call is None for run in runs)
    return max(len(calls - {run.call for run in runs}) - untagged, 0)


def _has_only_probes(result: LoadResult) -> bool:
    return all(call.webhook.is_probe for call in result.load.calls)


def find_delivery_problems(result: LoadResult, counts: CallCounts) -> Iterator[CheckResult]:
    """The problems that apply to every load drill, the most severe first."""
    usage, stop_reason, polling_error = result.usage, result.stop_reason, result.polling_error
    has_many_responses = len(result.responses) > 1
    if polling_error:
        yield CheckResult("unknown", f"the drill did not see its end: {polling_error}")
    elif stop_reason and len(result.responses) == 1 and not counts.unanswered:
        yield CheckResult("fail", f"it stopped at once: {stop_reason}", fix=_suggest_fix(result))
    if counts.lost:
        statuses = Counter(run.status for run in list_measured_runs(result))
        parts = [
            f"{total} {'still ' * (status in UNFINISHED)}{status}"
            for status, total in statuses.most_common()
            if status in FAILED + UNFINISHED
        ] + [f"{counts.missing} with no execution"] * bool(counts.missing)
        lost = f"{counts.lost:,} of {format_count(counts.accepted, 'accepted call')} lost"
        yield CheckResult("fail", f"{lost} ({', '.join(parts)})", fix=_LOGS_FIX)
    if counts.duplicated:
        summary = f"{format_count(counts.duplicated, 'execution')} doubled"
        fix = "Make writes idempotent: a proxy's retry, and on 1.x a dead worker, repeats a run."
        yield CheckResult("fail", summary, fix=fix)
    if counts.rejected and has_many_responses:
        errors = (response.error for response in result.responses.values() if response)
        names = format_names(list(dict.fromkeys(filter(None, errors))))
        summary = f"{counts.rejected:,} of {format_count(counts.sent, 'call')} {names}"
        yield CheckResult("fail", summary, fix=_suggest_fix(result))
    if counts.unanswered and not polling_error:
        summary = f"{format_count(counts.unanswered, 'caller')} never got an answer"
        yield CheckResult("fail", summary, fix=_LOGS_FIX if counts.unfinished else _TOO_LARGE_FIX)
    if usage.workers and usage.min_workers is not None and usage.min_workers < usage.workers:
        workers = format_count(usage.workers, "worker")
        summary = f"{usage.workers - usage.min_workers} of {workers} disconnected"
        yield CheckResult("fail" if counts.unfinished else "warn", summary, fix=_LOGS_FIX)
    if not (_has_only_probes(result) or polling_error):
        if counts.unfinished:
            summary = f"{format_count(counts.unfinished, 'execution')} had not ended"
            yield CheckResult("unknown", summary, fix="Give it longer with --patience.")
        if counts.missing:
            summary = f"n8n kept no execution for {format_count(counts.missing, 'accepted call')}"
            fix = "On staging, let the workflow save every execution."
            yield CheckResult("unknown", summary, fix=fix)
    if stop_reason and counts.sent < counts.planned and has_many_responses:
        summary = f"sending stopped after {counts.sent:,} of {counts.planned:,}: {stop_reason}"
        yield CheckResult("unknown", summary, fix=_LOGS_FIX)


def _suggest_fix(result: LoadResult) -> str:
    statuses = {response.status for response in result.responses.values() if response}
    if 404 in statuses:
        return "Restart main after publishing; if it serves no webhooks, give the stack `webhooks`."
    if statuses & {401, 403}:
        return "Give the webhook's credentials with --header."
    if 500 in statuses:
        is_large = any(call.response_bytes > 1 for call in result.load.calls)
        return _TOO_LARGE_FIX if is_large else _LOGS_FIX
    return "Check that the stack's URL leads straight to its n8n, and read that n8n's log."
