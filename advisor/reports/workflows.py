"""The findings in workflows, and the statistics of their executions."""

from collections import Counter
from collections.abc import Iterator, Sequence

from advisor.analysis.engine.check_result import Status
from advisor.analysis.engine.finding import Finding
from advisor.analysis.rules.workflows.data_loss import format_merge_loss
from advisor.analysis.workflows.coverage import list_coverage_notes
from advisor.analysis.workflows.runner import format_finding
from advisor.common.formatting import format_count, format_duration
from advisor.models.unavailable import Unavailable
from advisor.models.workflow import Activity, Workflow, WorkflowSet
from advisor.reports.document import Block, Command, Heading, Item, Mark, Report, Table, Text
from advisor.reports.findings import MARKS, format_severity_counts

COLUMNS = ("Runs", "Failed", "In", "Peak", "Out", "Wait", "Start", "Run")
_LEGEND = (
    "In, Peak and Out are the items of the first, the fullest and the last node. Wait is time in "
    "the queue, Start the time before the first node, Run the rest. All are medians."
)
_MAX_ROWS = 200


def build_workflows_headline(workflows: WorkflowSet, findings: Sequence[Finding]) -> Item:
    counts = Counter[str](finding.severity for finding in findings if not finding.waived)
    parts = format_severity_counts(counts)
    if waived := len(findings) - counts.total():
        parts.append(f"{waived:,} waived")
    read = format_count(len(workflows.workflows), "workflow")
    origin = "The published versions" if workflows.live else "From exported files"
    if executions := workflows.executions:
        origin += f", and {format_count(executions.read, 'execution')}"
    if list_coverage_notes(workflows):
        origin += "; g says what was not read"
    mark: Mark = "pass" if workflows.workflows and not workflows.unreadable else "unknown"
    mark = "fail" if counts["error"] else "warn" if counts["warning"] else mark
    return Item(f"{', '.join(parts) or 'Nothing found'} in {read}", mark, [origin], strong=True)


def build_finding_blocks(workflows: WorkflowSet, finding: Finding) -> list[Block]:
    workflow = workflows.workflows[finding.workflow_index]
    activity = workflows.get_activity(workflow)
    origin = f"{finding.rule} · {workflow.file}" if workflow.file else finding.rule
    if workflows.executions:
        origin += f" · {format_count(activity.runs if activity else 0, 'recent run')}"
    item = Item(format_finding(finding), MARKS[finding.severity], [origin], finding.severity)
    blocks: list[Block] = [item, Text(f"Fix: {finding.fix}")]
    if finding.waived:
        return [*blocks, Text(f"Waived in the node's notes: {finding.waived}", "strong")]
    waiver = f"n8n-advisor: ignore {finding.rule} YOUR REASON"
    return [*blocks, Command(waiver, "To live with it, put this in the node's Settings › Notes")]


def sort_by_run_count(workflows: WorkflowSet) -> list[Workflow]:
    def get_sort_key(workflow: Workflow) -> tuple[int, str]:
        activity = workflows.get_activity(workflow)
        return -activity.runs if activity else 0, workflow.name.casefold()

    return sorted(workflows.workflows, key=get_sort_key)


def format_activity_cells(activity: Activity | None) -> list[str]:
    """One cell for each of `COLUMNS`."""
    values = [f"{activity.runs:,}", f"{activity.failures:,}"] if activity else []
    if activity and (medians := activity.medians):
        values += [f"{n:,.0f}" for n in (medians.items_in, medians.items_peak, medians.items_out)]
        times = (medians.wait_s, medians.start_s, medians.run_s)
        values += ["–" if seconds is None else format_duration(seconds) for seconds in times]
    return values + ["–"] * (len(COLUMNS) - len(values))


def build_activity_blocks(workflow: Workflow, activity: Activity | None) -> list[Block]:
    if activity is None:
        return [Heading(workflow.name), Text("No saved production run of it was read.")]
    blocks: list[Block] = [Heading(workflow.name), *_build_merge_items(workflow, activity)]
    if medians := activity.medians:
        shrank = f"{medians.shrinking:,} of {format_count(medians.runs, 'successful run')} read"
        blocks.append(Item(f"{shrank} ended with fewer items than the first node gave."))
    return [*blocks, Text(_LEGEND, "dim")]


def _build_merge_items(workflow: Workflow, activity: Activity) -> Iterator[Item]:
    for merge in activity.merges:
        subject = f'"{workflow.name}": "{merge.node}"'
        if merge.losing_runs:
            yield Item(f"{subject} {format_merge_loss(merge)}.", "fail", label="lost")
        else:
            yield Item(f"{subject} dropped nothing in {format_count(merge.runs, 'run')}.", "pass")


def build_activity_report(workflows: WorkflowSet) -> Report:
    merges: list[Item] = []
    rows: list[tuple[str, ...]] = []
    entries = []
    for workflow in sort_by_run_count(workflows):
        if activity := workflows.get_activity(workflow):
            merges += _build_merge_items(workflow, activity)
            entries.append({"id": workflow.id, "name": workflow.name, "activity": activity})
            if len(rows) < _MAX_ROWS:
                rows.append((workflow.name, *format_activity_cells(activity)))
    merges.sort(key=lambda item: item.mark != "fail")
    read = workflows.executions.read if workflows.executions else 0
    losing = sum(item.mark == "fail" for item in merges)
    status: Status = "fail" if losing else "pass" if read else "unknown"
    subject = format_count(losing, "Merge") if losing else "No Merge"
    summary = f"{subject} dropped items in the {format_count(read, 'execution')} read"
    headline = Item(summary if read else _explain_no_executions(workflows), status, strong=True)
    blocks: list[Block] = [headline, *merges[:_MAX_ROWS]]
    if rows:
        blocks.append(Table(("Workflow", *COLUMNS), rows, range(1, len(COLUMNS) + 1)))
        blocks.append(Text(_LEGEND, "dim"))
    if len(entries) > _MAX_ROWS:
        blocks.append(Text(f"These are the {_MAX_ROWS} busiest; --format json has all.", "dim"))
    notes = list_coverage_notes(workflows)
    blocks += [Item(note, "note") for note in notes]
    data = {"workflows": entries, "executions_read": read, "gaps": notes}
    return Report("What the executions show", blocks, data, status)


def _explain_no_executions(workflows: WorkflowSet) -> str:
    executions = workflows.executions
    if executions is None or executions.by_workflow:
        return "No execution could be read"
    if executions.listed:
        listed = format_count(executions.listed, "execution")
        return f"None of the newest {listed} is of a published workflow"
    return "The database holds no finished production execution"


def build_unavailable_report(reason: Unavailable) -> Report:
    blocks = [Item(f"No workflow was read: {reason}", "unknown", strong=True)]
    return Report("Workflows", blocks, {"gaps": [str(reason)]}, "unknown")
