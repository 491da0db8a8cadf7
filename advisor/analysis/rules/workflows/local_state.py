"""Rules about state that is local to one process or one host."""

from advisor.analysis.engine.finding import Finding
from advisor.analysis.workflows import traversal
from advisor.analysis.workflows.flow import Flow
from advisor.analysis.workflows.graph import STARTS
from advisor.analysis.workflows.rule_context import WorkflowContext, rule
from advisor.models.workflow import Node


@rule(
    "chat-memory-in-process",
    "warning",
    "Simple Memory keeps a conversation in one process, so another worker answers without it.",
    "chat-memory",
)
def find_local_chat_memory(node: Node, context: WorkflowContext) -> Finding | None:
    is_chat = not context.is_traceable or node.name in context.get_downstream("inbound", "called")
    return Finding(
        "it keeps the conversation in one worker's memory; the next message may go to another "
        "worker, which knows nothing of it.",
        "Use Postgres Chat Memory or Redis Chat Memory.",
        "warning" if is_chat and "by-key" in node.traits else "note",
    )


@rule(
    "vectors-in-process",
    "warning",
    "Simple Vector Store is filled in one run and searched in another, which may be on a worker "
    "whose store is empty.",
    "reads-vectors",
)
def find_local_vectors(node: Node, context: WorkflowContext) -> Finding | None:
    has_insert = "fills-vectors" in context.by_trait
    if has_insert and node.name not in context.compute_once(_reach_without_insert):
        return None
    return Finding(
        "it searches vectors that another run left in one worker's memory; on any other worker, "
        "and after a restart, it finds nothing.",
        "Use a shared store, such as PGVector or Qdrant.",
        "warning",
    )


def _reach_without_insert(context: WorkflowContext) -> dict[str, str]:
    before_insert = context.get_upstream("fills-vectors")
    starts = [node.name for node in context.list_nodes(*STARTS) if node.name not in before_insert]
    return traversal.find_reachable(starts, context.forward)


@rule(
    "local-file",
    "warning",
    "A file on the local disk outlives its run, or the node needs its host. Each worker has a "
    "disk of its own, unless they share a volume.",
    "reads-disk",
    "writes-disk",
    "uses-host",
)
def find_local_file(node: Node, context: WorkflowContext) -> Finding | None:
    fix = "Keep the file in S3 or a database, or mount one volume on main and every worker."
    if "trigger" in node.traits:
        cause = "it watches main's disk, but the run goes to a worker, which has a disk of its own."
        return Finding(cause, fix, "warning")
    if "uses-host" in node.traits:
        impact = "it runs on whichever worker takes the job, with that host's programs and files."
        return Finding(impact, "Give every worker the same image and volumes.", "note")
    if "reads-disk" in node.traits:
        if node.name in context.get_downstream("writes-disk", "uses-host", "reads-disk"):
            return None
        impact = "it reads a file that this run did not write; another worker will not have it."
        return Finding(impact, fix, "warning")
    if node.name in context.get_upstream("reads-disk", "uses-host"):
        return None
    return Finding("it leaves a file on whichever worker takes the job.", fix, "warning")


@rule(
    "static-data-race",
    "warning",
    "Static data serves as a lock or counter. Each run loads its own copy and saves it whole when "
    "it ends, so runs that overlap do not see each other and the last one wins.",
    "static-write",
)
def find_static_data_race(node: Node, context: WorkflowContext) -> Finding | None:
    fix = "Keep it in Redis (INCR, SET NX) or in a database row."
    # In a loop, a counter usually counts only that loop's iterations.
    if "static-lock" in node.traits and node.name not in context.loops:
        message = (
            "it uses static data as a lock or counter, but runs that overlap each have their own "
            "copy, and the last to end overwrites the others."
        )
        return Finding(message, fix, "warning")
    if node.name in context.get_downstream("inbound"):
        cause = "it writes static data in runs that may overlap"
        return Finding(f"{cause}; the last to end overwrites the rest.", fix, "note")
    return None


@rule(
    "large-response",
    "warning",
    "A webhook answers with a whole data set or a file. A worker's answer travels through Redis "
    "where 32 MiB can be too much; a file needs binary storage that main and workers share.",
    "answers-binary",
    "answers-all",
)
def find_large_response(node: Node, context: WorkflowContext) -> Finding | None:
    if "answers-binary" in node.traits:
        return Finding(
            "it answers with a file, which goes whole through Redis unless binary data is stored "
            "where main and workers both reach it.",
            "Set N8N_DEFAULT_BINARY_DATA_MODE to database or s3, or answer with a link.",
            "note",
        )
    if "responds" in node.traits:
        flow: Flow | None = context.flows.get_input(node)
    else:
        flow = context.compute_once(_find_final_flows).get(node.name)
    if flow is None or not _is_data_set(flow, context):
        return None
    return Finding(
        f'it answers with all that "{flow.source}" loads. The answer goes through Redis to every '
        "n8n process, and a default Redis drops it from 32 MiB.",
        "Answer one page at a time, or with a link to a stored file.",
        "warning" if flow.size == "all" else "note",
    )


def _is_data_set(flow: Flow, context: WorkflowContext) -> bool:
    return flow.source is not None and "loads-all" in context.nodes[flow.source].traits


def _find_final_flows(context: WorkflowContext) -> dict[str, Flow]:
    """For each node, a full data set that a terminal node downstream of it outputs."""
    terminals = (node for name, node in context.nodes.items() if name not in context.successors)
    outputs = {node.name: context.flows.get_output(node) for node in terminals}
    ends = [name for name, flow in outputs.items() if _is_data_set(flow, context)]
    reached = traversal.find_reachable(ends, context.backward)
    return {name: outputs[end] for name, end in reached.items()}
