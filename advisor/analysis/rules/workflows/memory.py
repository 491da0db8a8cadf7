"""Rules about data sets in memory. n8n retains every node's output until the run ends."""

from advisor.analysis.engine.finding import Finding
from advisor.analysis.workflows.rule_context import WorkflowContext, rule
from advisor.common.formatting import format_count
from advisor.models.workflow import Node

_LARGE_ITEM_COUNT = 1000


@rule(
    "loads-everything",
    "warning",
    "A node loads a whole table or list with no limit, and the run keeps it in memory to the end. "
    f"A warning when runs hold {_LARGE_ITEM_COUNT:,} items or, with no runs to read, for a bulk "
    "job on a database table.",
    "loads-all",
)
def find_unbounded_load(node: Node, context: WorkflowContext) -> Finding | None:
    batched = node.name in context.get_upstream("batches")
    if batched and "whole-table" not in node.traits:
        return None
    medians = context.activity.medians if context.activity else None
    peak = medians.items_peak if medians else None
    message = "it loads every record at once, and the run keeps each node's output until it ends."
    if peak is not None:
        is_large = peak >= _LARGE_ITEM_COUNT
        message += f" A typical run holds {format_count(peak, 'item')} in one node."
    else:
        # A table that is read in full for every request is usually small: settings or prices.
        is_bulk = node.name not in context.get_downstream("inbound")
        is_large = "whole-table" in node.traits and is_bulk and not batched
    fix = "Load a page at a time, and handle each page in a sub-workflow, which frees its memory."
    return Finding(message, fix, "warning" if is_large else "note")
