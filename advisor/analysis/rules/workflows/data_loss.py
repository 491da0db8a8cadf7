"""Rules about items and errors that are lost while the run reports success."""

from advisor.analysis.engine.finding import Finding, Severity
from advisor.analysis.workflows import traversal
from advisor.analysis.workflows.flow import Flow
from advisor.analysis.workflows.rule_context import WorkflowContext, rule
from advisor.common.formatting import format_count
from advisor.models.workflow import MergeCounts, Node

_MERGE_FIX = (
    "Combine by a matching field, or turn on Options › Include Any Unpaired Items "
    "(Join › Outer Join in version 1 of the node)."
)
_PASSIVE = ("noOp", "splitInBatches", "wait")


def format_merge_loss(merge: MergeCounts) -> str:
    inputs = " and ".join(f"{items:,}" for items in merge.received)
    ids = ", ".join(map(str, merge.execution_ids))
    return (
        f"got {inputs} items and passed on {merge.passed:,}; it dropped "
        f"{format_count(merge.lost_items, 'item')} in {merge.losing_runs:,} of its last "
        f"{format_count(merge.runs, 'run')} (newest executions: {ids})"
    )


@rule(
    "merge-drops-items",
    "error",
    "A Merge by position drops the items that have no partner, and the run still succeeds. "
    "An error when executions prove it, a warning when its inputs can differ in length.",
    "drops-unpaired",
    applies_to_manual=True,
)
def find_dropped_items(node: Node, context: WorkflowContext) -> Finding | None:
    merges = activity.merges if (activity := context.activity) else ()
    counts = next((merge for merge in merges if merge.node == node.name), None) if merges else None
    if counts and counts.losing_runs:
        return Finding(f"this Merge {format_merge_loss(counts)}.", _MERGE_FIX, "error")
    impact = "this Merge pairs items by position and silently drops the rest"
    history = f" It dropped none in its last {format_count(counts.runs, 'run')}." if counts else ""
    if not context.is_traceable:
        return Finding(f"{impact}; its inputs could not be traced.{history}", _MERGE_FIX, "note")
    flows = context.flows.list_inputs(node)
    if "once" in node.traits or len(set(flows)) < 2:
        return None
    if _can_differ(flows, context) and not _is_branch_join(node, flows):
        origins = [*dict.fromkeys(f'"{flow.set_by[0]}"' for flow in flows if flow.set_by)][:2]
        cause = f"{' and '.join(origins)} can make its inputs differ in length"
        return Finding(f"{impact}; {cause}.{history}", _MERGE_FIX, "warning")
    return Finding(f"{impact}, should one input ever be longer.{history}", _MERGE_FIX, "note")


def _can_differ(flows: list[Flow], context: WorkflowContext) -> bool:
    """Whether `flows` are lists from different sources, or one list under different filters."""
    lists = [flow for flow in flows if _is_list(flow, context)]
    origins = {flow.set_by for flow in lists}
    nodes = [context.nodes[origin[0]] for origin in origins if origin]
    if len(origins) < 2 or any(_is_polling_condition(node, context) for node in nodes):
        return False
    # Two fields of one response are usually split in order to be paired.
    are_splits = all(node.kind in ("splitOut", "itemLists") for node in nodes)
    return not are_splits or len({context.flows.get_input(node) for node in nodes}) > 1


def _is_branch_join(merge: Node, flows: list[Flow]) -> bool:
    """Version 2 passes a lone input through, and is often used to join an If's two outputs."""
    origins = (flow.set_by and flow.set_by[0] for flow in flows)
    return "passes-lone-input" in merge.traits and len(set(origins)) == 1


def _is_list(flow: Flow, context: WorkflowContext) -> bool:
    """Excludes a lookup by key and a Merge: those usually match the other input's length."""
    source = context.nodes.get(flow.source or "")
    return source is not None and source.kind != "merge" and "by-key" not in source.traits


def _is_polling_condition(node: Node, context: WorkflowContext) -> bool:
    """A condition in a polling loop only delays items, and drops none."""
    loop = context.loops.get(node.name) if "branches" in node.traits else None
    return loop is not None and loop not in context.batch_loops


@rule(
    "error-swallowed",
    "warning",
    "A node continues on error and nothing looks at the error, so a failed run counts as a "
    "success and no error workflow starts.",
    "continues",
    "error-output",
    applies_to_manual=True,
)
def find_swallowed_error(node: Node, context: WorkflowContext) -> Finding | None:
    if not context.is_traceable or node.name not in context.in_edges or "branches" in node.traits:
        return None
    if "error-output" in node.traits:
        if (node.name, 1) in context.connected_outputs:
            return None
        impact = "failed items go to an error output that leads nowhere, and the run succeeds."
        fix = "Connect the error output, or set On Error to Stop Workflow."
        return Finding(impact, fix, "warning")
    if node.name in context.compute_once(_find_consumed_nodes):
        return None
    return Finding(
        "it continues on error and nothing after it can notice, so a failure counts as a success.",
        "Set On Error to Stop Workflow, or use the error output and record the failed items.",
        "warning",
    )


def _find_consumed_nodes(context: WorkflowContext) -> set[str]:
    """The nodes whose output reaches a node that processes it, or a waiting caller."""
    responders = context.get_downstream("called", "answers-last").keys() - context.successors
    loops = {node.name for node in context.list_nodes("batches")}
    # Loop Over Items passes everything that returned, errors included, to its "done" output.
    with_done = {name for name in loops if {(name, 0), (name, 1)} <= context.connected_outputs}
    nodes = context.nodes.values()
    active = [node.name for node in nodes if not (node.disabled or node.kind in _PASSIVE)]
    # Continuing to the next batch does not consume the output of the previous one.
    predecessors = {
        name: [edge.source for edge in edges]
        for name, edges in context.in_edges.items()
        if name not in loops or name in with_done
    }
    consumers = [*active, *with_done, *responders]
    return responders.union(traversal.find_reachable(consumers, predecessors))


@rule(
    "error-workflow-broken",
    "error",
    "The error workflow cannot run: it is deleted, unpublished, has no Error Trigger or refuses "
    "this caller. Failures then go unreported while everyone believes that they are covered.",
    "trigger",
)
def find_broken_error_workflow(node: Node, context: WorkflowContext) -> Finding | None:
    workflow, source = context.workflow, context.index.source
    if not workflow.error_workflow or node is not context.by_trait["trigger"][0]:
        return None
    handler_index = context.index.calls.find_callee(workflow.error_workflow, context.position)
    if handler_index is None:
        if name := source.inactive.get(workflow.error_workflow):
            return _build_finding(name, "is unpublished or archived", "Publish it")
        if source.live and workflow.error_workflow not in source.unreadable:
            return _build_finding(workflow.error_workflow, "does not exist", "Create one")
        return None
    handler = context.index.get_context(handler_index)
    name, callers = handler.workflow.name, handler.workflow.callers
    if not handler.list_nodes("error-trigger"):
        return _build_finding(name, "has no enabled Error Trigger", "Add one to it")
    if callers is not None and workflow.id not in callers and handler_index != context.position:
        cause = "may not be called by this workflow"
        return _build_finding(name, cause, "Allow it in its settings")
    if workflow.published and not handler.workflow.published and not source.live:
        level: Severity = "note" if handler.workflow.published is None else "warning"
        return _build_finding(name, "is not published, which n8n 2 requires", "Publish it", level)
    return None


def _build_finding(name: str, cause: str, fix: str, severity: Severity = "error") -> Finding:
    impact = f'its error workflow "{name}" {cause}, so nobody hears of a failed run.'
    return Finding(impact, f"{fix}, or choose another under Settings › Error Workflow.", severity)


@rule(
    "no-error-workflow",
    "warning",
    "A workflow that starts by itself has no error workflow, so nobody hears of a failed run. "
    "A warning once runs have failed.",
    "trigger",
)
def find_missing_error_workflow(node: Node, context: WorkflowContext) -> Finding | None:
    has_handler = context.workflow.error_workflow or "error-trigger" in context.by_trait
    if has_handler or node is not context.by_trait["trigger"][0]:
        return None
    fix = "Publish a workflow with an Error Trigger, and choose it under Settings › Error Workflow."
    if (activity := context.activity) and activity.failures:
        failed = f"{activity.failures:,} of its last {format_count(activity.runs, 'run')} failed"
        return Finding(f"{failed}, and it has no error workflow to tell anyone.", fix, "warning")
    return Finding("it has no error workflow, so nobody hears of a failed run.", fix, "note")
