"""The workflow rules, as checks for checklists."""

from collections.abc import Sequence
from functools import partial

from advisor.analysis.engine.check_result import CheckResult
from advisor.analysis.engine.checks import check
from advisor.analysis.engine.context import Context
from advisor.analysis.engine.finding import Finding
from advisor.analysis.engine.inconclusive import require_value
from advisor.analysis.workflows.coverage import list_coverage_notes
from advisor.analysis.workflows.runner import CALL_TREE_RULES, format_finding, get_workflow_findings
from advisor.common.formatting import format_count

_MAX_LISTED = 8


def _evaluate_rules(context: Context, rules: Sequence[str], notes_warn: bool) -> CheckResult:
    """Errors and warnings fail. With `notes_warn`, a note gives `warn` instead of `pass`."""
    workflows, findings = require_value(context.workflows), get_workflow_findings(context, *rules)
    unwaived = [finding for finding in findings if not finding.waived]
    evidence = tuple(
        format_finding(finding) + (f" Waived: {finding.waived}" if finding.waived else "")
        for finding in findings[:_MAX_LISTED]
    )
    if len(findings) > _MAX_LISTED:
        evidence += (f"and {len(findings) - _MAX_LISTED:,} more, which `n8n-advisor check` lists",)
    if serious := [finding for finding in unwaived if finding.severity != "note"]:
        return CheckResult("fail", _format_totals(serious, "fault"), evidence, serious[0].fix)
    if workflows.unreadable:
        unread = format_count(len(workflows.unreadable), "workflow")
        notes = tuple(list_coverage_notes(workflows)[:_MAX_LISTED])
        return CheckResult("unknown", f"{unread} could not be read", notes)
    if not workflows.workflows:
        return CheckResult("unknown", "no workflow is published, so there is nothing to judge")
    if unwaived and notes_warn:
        summary = f"{_format_totals(unwaived, 'place')} to look at"
        return CheckResult("warn", summary, evidence, unwaived[0].fix)
    summary = f"no fault in {format_count(len(workflows.workflows), 'workflow')}"
    return CheckResult("pass", summary, evidence)


def _format_totals(findings: Sequence[Finding], noun: str) -> str:
    workflows = len({finding.workflow_index for finding in findings})
    return f"{format_count(len(findings), noun)} in {format_count(workflows, 'workflow')}"


def _register_check(name: str, title: str, *rules: str, notes_warn: bool = False) -> None:
    evaluate = partial(_evaluate_rules, rules=rules, notes_warn=notes_warn)
    check(name, title, requires=("workflows",))(evaluate)


_register_check(
    "sub-workflows-shallow",
    "No sub-workflow tree pins one worker",
    *CALL_TREE_RULES,
    "calls-own-webhook",
)
_register_check(
    "writes-idempotent",
    "Writes are safe to repeat",
    *("retry-repeats-write", "redelivery-repeats-write"),
    notes_warn=True,
)
_register_check(
    "retries-bounded",
    "Retries, agents and polling loops are bounded",
    *("agent-retries", "agent-iterations", "wait-in-loop"),
)
_register_check(
    "error-workflow-set",
    "Someone hears of every failed run",
    *("error-workflow-broken", "no-error-workflow", "error-swallowed"),
    notes_warn=True,
)
_register_check(
    "fan-out-bounded",
    "Fan-out is batched or paced",
    *("detached-fan-out", "unpaced-requests", "loads-everything"),
    notes_warn=True,
)
_register_check(
    "workflows-worker-safe",
    "No workflow keeps state in one process or on one host",
    *("chat-memory-in-process", "vectors-in-process", "local-file", "static-data-race"),
    notes_warn=True,
)
_register_check("responses-small", "Webhook responses are small", "large-response", notes_warn=True)


@check("merges-keep-items", "No Merge drops items", requires=("workflows",))
def check_merges_keep_items(context: Context) -> CheckResult:
    workflows = require_value(context.workflows)
    result = _evaluate_rules(context, ["merge-drops-items"], notes_warn=True)
    activities = workflows.executions.by_workflow.values() if workflows.executions else ()
    merges = [merge for activity in activities for merge in activity.merges]
    summary = result.summary
    if merges:
        items = format_count(sum(merge.lost_items for merge in merges), "item")
        runs = format_count(sum(merge.runs for merge in merges), "recent run")
        summary += f"; {items} dropped in {runs} of a Merge"
    evidence = dict.fromkeys((*result.evidence, *list_coverage_notes(workflows)[:_MAX_LISTED]))
    return CheckResult(result.status, summary, tuple(evidence), result.fix)
