"""Rules about runs that occupy a slot for long, or put all their work on one worker."""

from collections import Counter

from advisor.analysis.engine.finding import Finding, Severity
from advisor.analysis.workflows import traversal
from advisor.analysis.workflows.graph import LARGE_GRAPH, STARTS
from advisor.analysis.workflows.rule_context import WorkflowContext, rule
from advisor.common.formatting import format_duration
from advisor.models.workflow import Node

DEEP_TREE = 3
WIDE_TREE = 10
_VERY_LARGE_GRAPH = 150
_MAX_ITERATIONS = 20
_LONG_WAIT_S = 5
_MAX_NAMES = 6
_AS_JOBS = "start the heavy parts through a webhook that answers at once, so that each is a job"


@rule(
    "calls-own-webhook",
    "error",
    "A run calls a webhook of its own instance and waits for the answer. It holds one slot while "
    "it needs a second, so a burst that fills every slot stops the queue.",
    "calls-webhook",
)
def find_own_webhook_call(node: Node, context: WorkflowContext) -> Finding | None:
    impact = "Once callers hold every slot, none is left to answer them, until they time out."
    fix = "Use Execute Sub-workflow, or let the webhook respond immediately."
    is_own_host = "own-host" in node.traits
    if endpoint := context.index.webhooks.get(node.target):
        callee, webhook = endpoint
        if "caller-waits" not in webhook.traits:
            return None
        cause = f'it holds a slot while it waits for the webhook of "{callee.name}".'
        return Finding(f"{cause} {impact}", fix, "error" if is_own_host else "warning")
    cause = "it calls a webhook of its own instance, which may answer only when its run ends."
    return Finding(f"{cause} {impact}", fix, "warning") if is_own_host else None


@rule(
    "call-cycle",
    "error",
    "Sub-workflows call each other in a circle, all in one slot and one process's memory. "
    "An error when no condition can end it.",
    "call",
)
def find_call_cycle(node: Node, context: WorkflowContext) -> Finding | None:
    calls = context.index.calls
    if not calls.is_on_cycle(context.position, node):
        return None
    callee = calls.list_longest_chain(context.position, node, 1)[0]
    is_recursive = calls.find_callee(node.target, context.position) == context.position
    target = "its own workflow" if is_recursive else f'"{callee}", which leads back here'
    impact = f"it calls {target}"
    fix = "Use a loop, or pass a depth and stop at a limit."
    if node.name not in context.compute_once(_reach_unconditionally):
        impact += "; only a condition ends that, and every level stays in one worker's memory."
        return Finding(impact, fix, "note" if is_recursive else "warning")
    if is_recursive:
        return Finding(f"{impact} every time, until the worker runs out of memory.", fix, "error")
    return Finding(f"{impact}; every level stays in one worker's memory.", fix, "warning")


def _reach_unconditionally(context: WorkflowContext) -> dict[str, str]:
    conditions = {
        name
        for name, node in context.nodes.items()
        if node.yields in ("fewer", "many", "all") or "agent" in node.traits
    }
    starts = context.list_nodes("called") or context.list_nodes("by-hand")
    return traversal.find_reachable([node.name for node in starts], context.forward, conditions)


@rule(
    "deep-call-tree",
    "warning",
    f"Sub-workflows nest {DEEP_TREE} or more levels deep. They all run in the parent's slot, on "
    "its worker, however many workers there are.",
    "call",
)
def find_deep_call_tree(node: Node, context: WorkflowContext) -> Finding | None:
    calls = context.index.calls
    depth = calls.get_tree(context.position, node).depth
    if depth < DEEP_TREE or not _is_root(node, context):
        return None
    chain = " › ".join(calls.list_longest_chain(context.position, node, _MAX_NAMES))
    impact = f"its sub-workflows nest {depth} deep ({chain}), and all run on the parent's worker."
    return Finding(impact, f"Flatten the tree, or {_AS_JOBS}.", "warning")


def _is_root(node: Node, context: WorkflowContext) -> bool:
    """A call tree is reported at its root only, not at each level."""
    is_called = context.position in context.index.calls.called
    return not is_called or node.name in context.get_downstream("trigger")


@rule(
    "wide-call-tree",
    "warning",
    f"One run calls {WIDE_TREE} or more sub-workflows, or one for each row of a data set, "
    "all on its own worker.",
    "call",
)
def find_wide_call_tree(node: Node, context: WorkflowContext) -> Finding | None:
    fix = f"Merge small sub-workflows, or {_AS_JOBS}."
    if "per-item" in node.traits and "detached" not in node.traits:
        flow = context.flows.get_input(node)
        if flow.size != "one" and "once" not in node.traits:
            impact = f'it runs a sub-workflow for each item of "{flow.source}", all in one slot.'
            return Finding(impact, fix, "warning" if flow.size == "all" else "note")
    first, total = context.compute_once(_count_calls)
    if total < WIDE_TREE or node is not first:
        return None
    impact = f"one run can make {total:,} sub-workflow calls, all on the parent's worker."
    is_conditional = node.name in context.get_downstream("branches")
    return Finding(impact, fix, "note" if is_conditional else "warning")


def _count_calls(context: WorkflowContext) -> tuple[Node | None, int]:
    """The first root call, and the total number of calls that one run can make."""
    # An agent's tools have no input edge. They are alternatives, so they do not add up.
    calls = [node for node in context.list_nodes("call") if node.name in context.in_edges]
    roots = [node for node in calls if context.is_reachable(node) and _is_root(node, context)]
    total = sum(context.index.calls.get_tree(context.position, node).call_count for node in roots)
    return next(iter(roots), None), total


@rule(
    "detached-fan-out",
    "warning",
    "A sub-workflow is started for every item, and nobody waits for it. Such runs take no slot, so "
    "they escape every concurrency limit, and all land on one worker.",
    "detached",
)
def find_detached_fan_out(node: Node, context: WorkflowContext) -> Finding | None:
    if "once" in node.traits or "per-item" not in node.traits or node.name not in context.in_edges:
        return None
    flow = context.flows.get_input(node)
    if flow.size == "one" and flow.possible_source is None:
        return None
    return Finding(
        f'it starts a sub-workflow for each item of "{flow.source or flow.possible_source}" '
        "without waiting. They take no slot, so no limit holds them, and all land on one worker.",
        f"Turn on Wait For Sub-Workflow Completion, or {_AS_JOBS}.",
        "note" if flow.size == "one" else "warning",
    )


@rule(
    "unpaced-requests",
    "warning",
    "HTTP Request sends one request for every item at the same moment, with no batching or pacing. "
    "A warning when the items are a whole data set.",
    "unpaced",
)
def find_unpaced_requests(node: Node, context: WorkflowContext) -> Finding | None:
    # `context.flows` is costly, so a prefilter comes first, unless a Merge needs it anyway.
    has_merge = "drops-unpaired" in context.by_trait
    if "once" in node.traits or not (has_merge or node.name in context.compute_once(_trace_lists)):
        return None
    flow = context.flows.get_input(node)
    if flow.size == "one":
        return None
    return Finding(
        f'it sends a request for every item of "{flow.source}" at the same moment.',
        "Set Options › Batching on the node, or put it inside Loop Over Items.",
        "warning" if flow.size == "all" else "note",
    )


def _trace_lists(context: WorkflowContext) -> dict[str, str]:
    lists = [node.name for node in context.workflow.nodes if node.yields in ("list", "many", "all")]
    return traversal.find_reachable(lists, context.successors)


@rule(
    "wait-in-loop",
    "warning",
    "A Wait under 65 s keeps its worker's slot, and a loop repeats it. A warning when the loop "
    f"polls until a condition holds, or waits {_LONG_WAIT_S} s or more each time.",
    "short-wait",
)
def find_wait_in_loop(node: Node, context: WorkflowContext) -> Finding | None:
    if node.name not in context.in_edges or (loop := context.loops.get(node.name)) is None:
        return None
    polls = loop not in context.batch_loops
    frequency = "until a condition holds" if polls else "for every batch"
    wait = format_duration(node.amount)
    impact = f"it waits {wait} again and again, {frequency}, and keeps its slot throughout."
    fix = "Wait 65 s or more, which frees the slot, or resume on a webhook call."
    return Finding(impact, fix, "warning" if polls or node.amount >= _LONG_WAIT_S else "note")


@rule(
    "agent-iterations",
    "warning",
    f"An agent may take more than {_MAX_ITERATIONS} turns (the default is 10), each a paid model "
    "call in a held slot.",
    "agent",
)
def find_high_agent_iterations(node: Node, context: WorkflowContext) -> Finding | None:
    if node.amount <= _MAX_ITERATIONS:
        return None
    impact = f"one bad tool answer can keep it looping for {node.amount:,.0f} paid model calls."
    fix = "Lower Options › Max Iterations, and set a workflow timeout."
    return Finding(impact, fix, _get_agent_severity(node, context))


@rule(
    "agent-retries",
    "warning",
    "Retry On Fail starts an agent afresh, with a new budget of turns, and calls its tools again.",
    "agent",
)
def find_agent_retries(node: Node, context: WorkflowContext) -> Finding | None:
    if "retries" not in node.traits:
        return None
    return Finding(
        f"each of its {node.tries} tries starts the agent afresh, paying for every turn and "
        "calling every tool again.",
        "Turn Retry On Fail off, and set Max Retries on the model instead.",
        _get_agent_severity(node, context),
    )


def _get_agent_severity(agent: Node, context: WorkflowContext) -> Severity:
    """An agent with a model and no tool runs one iteration."""
    has_no_tool = agent.name in context.sub_nodes and agent.name not in context.with_tools
    return "note" if has_no_tool else "warning"


@rule(
    "large-graph",
    "warning",
    f"n8n validates every node before each run, on the worker's event loop. A note from "
    f"{LARGE_GRAPH} nodes, a warning from {_VERY_LARGE_GRAPH}.",
    *STARTS,
)
def find_large_graph(node: Node, context: WorkflowContext) -> Finding | None:
    if len(context.nodes) < LARGE_GRAPH:
        return None
    if (size := context.compute_once(_count_reachable_nodes)[node.name] + 1) < LARGE_GRAPH:
        return None
    return Finding(
        f"it starts {size:,} nodes, which n8n validates before every run while the worker's other "
        "runs stand still.",
        "Move branches that seldom run into sub-workflows, or the core into code.",
        "warning" if size >= _VERY_LARGE_GRAPH else "note",
    )


def _count_reachable_nodes(context: WorkflowContext) -> Counter[str]:
    """The number of enabled nodes downstream of each start node."""
    reached = context.get_downstream(*STARTS).items()
    return Counter(start for name, start in reached if not context.nodes[name].disabled)
