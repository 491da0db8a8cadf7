"""Lists what was not read, so that the absence of findings is not taken for a pass."""

from advisor.common.formatting import format_bytes, format_count
from advisor.models.workflow import WorkflowSet


def list_coverage_notes(workflows: WorkflowSet) -> list[str]:
    notes = [f"Not checked: {cause}" for cause in workflows.unreadable.values()]
    if workflows.executions_error:
        notes.append(f"No executions were read: {workflows.executions_error}")
    if (executions := workflows.executions) and executions.skipped:
        causes = "; ".join(f"{count:,} {cause}" for cause, count in executions.skipped.items())
        read, size = format_count(executions.read, "execution"), format_bytes(executions.bytes_read)
        notes.append(f"Counted the items of {read} ({size}). Skipped: {causes}.")
    return notes
