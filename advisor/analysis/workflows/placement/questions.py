"""The placement questions, and their answers from a workflow's graph and history."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from advisor.analysis.workflows.graph import LARGE_GRAPH, WorkflowGraph
from advisor.common.formatting import format_count, format_duration
from advisor.models.workflow import Activity, Node

_SLOW_START_S = 1
_CALLER_TIMEOUT_S = 10
_MAX_NAMES = 4


class Observation(NamedTuple):
    value: bool | None
    """None when only the user can answer."""
    evidence: str = ""


class PlacementQuestion(NamedTuple):
    text: str
    favors: Literal["move", "keep", "fix"]
    """The verdict that a yes supports. "fix" is a problem that needs no move."""
    consequence: str
    measure: Callable[[WorkflowGraph, Activity | None], Observation] = lambda *_: Observation(None)


def list_writes(graph: WorkflowGraph) -> list[Node]:
    return _filter_reachable(graph, graph.list_nodes("payment", "database-write", "record"))


def list_integration_nodes(graph: WorkflowGraph) -> list[Node]:
    """Nodes that suit n8n: notifications, approvals and syncing with other tools."""
    nodes = graph.list_nodes("message", "waits-for-person", "record")
    return [node for node in _filter_reachable(graph, nodes) if "database-write" not in node.traits]


def _filter_reachable(graph: WorkflowGraph, nodes: Sequence[Node]) -> list[Node]:
    return [node for node in dict.fromkeys(nodes) if graph.is_reachable(node)]


def _format_names(nodes: Sequence[Node]) -> str:
    suffix = f" and {len(nodes) - _MAX_NAMES} more" if len(nodes) > _MAX_NAMES else ""
    return ", ".join(f'"{node.name}"' for node in nodes[:_MAX_NAMES]) + suffix


def _observe_nodes(graph: WorkflowGraph, nodes: Sequence[Node], fallback: str) -> Observation:
    reachable = _filter_reachable(graph, nodes)
    return Observation(bool(reachable), _format_names(reachable) or fallback)


def _detect_payments(graph: WorkflowGraph, _: Activity | None) -> Observation:
    observation = _observe_nodes(graph, graph.list_nodes("payment"), "no node makes a payment")
    unclear = _filter_reachable(graph, graph.list_nodes("post"))
    if unclear and not observation.value:
        evidence = f"no known payment, but a POST of unknown effect in {_format_names(unclear)}"
        return Observation(None, evidence)
    return observation


def _detect_db_writes(graph: WorkflowGraph, _: Activity | None) -> Observation:
    return _observe_nodes(graph, graph.list_nodes("database-write"), "no node writes to a database")


def _detect_multiple_writes(graph: WorkflowGraph, _: Activity | None) -> Observation:
    nodes = [*list_writes(graph), *_filter_reachable(graph, graph.list_nodes("post"))]
    if len(nodes) < 2:
        return Observation(False, format_count(len(nodes), "write"))
    return Observation(None, f"{format_count(len(nodes), 'write')}: {_format_names(nodes)}")


def _detect_slow_start(graph: WorkflowGraph, activity: Activity | None) -> Observation:
    start = activity.medians.start_s if activity and activity.medians else None
    size = format_count(graph.node_count, "node")
    if start is None:
        return Observation(graph.node_count >= LARGE_GRAPH, size)
    evidence = f"{size}; {format_duration(start)} before the first one runs"
    return Observation(start >= _SLOW_START_S, evidence)


def _detect_model_calls(graph: WorkflowGraph, _: Activity | None) -> Observation:
    models = _filter_reachable(graph, graph.list_nodes("model"))
    return Observation(None, f"calls a model in {_format_names(models)}" if models else "")


def _detect_unsafe_retries(graph: WorkflowGraph, _: Activity | None) -> Observation:
    effects = graph.list_nodes("payment", "message", "record", "agent")
    unkeyed = [node for node in effects if {"keyed", "keyed-per-run"}.isdisjoint(node.traits)]
    unsafe = [node for node in unkeyed if "retries" in node.traits]
    return _observe_nodes(graph, unsafe, "no unkeyed write or agent retries")


def _detect_slow_response(graph: WorkflowGraph, activity: Activity | None) -> Observation:
    triggers = graph.list_nodes("caller-waits")
    if not triggers:
        return Observation(False, "no caller waits")
    medians = activity.medians if activity else None
    if medians and medians.run_s is not None and not graph.list_nodes("responds"):
        total = (medians.wait_s or 0) + (medians.start_s or 0) + medians.run_s
        evidence = f"{_format_names(triggers)} answers after {format_duration(total)}"
        return Observation(total >= _CALLER_TIMEOUT_S, evidence)
    waiting, answered = graph.get_downstream("caller-waits"), graph.get_downstream("responds")
    slow = graph.list_nodes("model", "short-wait", "retries")
    before = [node for node in slow if node.name in waiting and node.name not in answered]
    return _observe_nodes(graph, before, "no model, wait or retry comes before the answer")


def _detect_queue_wait(_: WorkflowGraph, activity: Activity | None) -> Observation:
    medians = activity.medians if activity else None
    if medians is None or medians.wait_s is None or medians.run_s is None:
        return Observation(None, "no run was read")
    times = f"waits {format_duration(medians.wait_s)} and runs {format_duration(medians.run_s)}"
    evidence = f"{times}, in the median of its newest {format_count(medians.runs, 'run')}"
    return Observation(medians.wait_s > max(medians.run_s, 1), evidence)


def _detect_integrations(graph: WorkflowGraph, _: Activity | None) -> Observation:
    nodes = list_integration_nodes(graph)
    return _observe_nodes(graph, nodes, "no message, approval or record in another tool")


QUESTIONS = {
    "money": PlacementQuestion(
        "Does it move money?",
        "move",
        "It moves money, and n8n cannot promise that a step runs only once.",
        _detect_payments,
    ),
    "database": PlacementQuestion(
        "Does it write to your application's own database?",
        "move",
        "It writes the application's state, past the application's own rules.",
        _detect_db_writes,
    ),
    "transaction": PlacementQuestion(
        "Must several writes succeed or fail together?",
        "move",
        "It needs a transaction, and n8n cannot undo a write when a later node fails.",
        _detect_multiple_writes,
    ),
    "customers": PlacementQuestion(
        "Do customers rely on it, as part of the product?",
        "move",
        "It is a product feature, so it belongs with the product's releases and on-call.",
    ),
    "budget": PlacementQuestion(
        "Does it need a spending cap or a shared rate limit?",
        "move",
        "It needs a limit across runs, and n8n's retries and batching know only their own run.",
        _detect_model_calls,
    ),
    "reviewed": PlacementQuestion(
        "Must its logic be reviewed and tested like code?",
        "move",
        "Its logic needs review and tests, which a graph edited in place does not get.",
    ),
    "large": PlacementQuestion(
        "Is it so large that it starts slowly?",
        "move",
        "Validating its graph delays every run, and blocks the worker meanwhile.",
        _detect_slow_start,
    ),
    "edge": PlacementQuestion(
        "Does it notify, ask for approval or sync other tools?",
        "keep",
        "Notices, approvals and syncing with other tools are what n8n does best.",
        _detect_integrations,
    ),
    "non-engineers": PlacementQuestion(
        "Do people outside engineering edit it?",
        "keep",
        "People outside engineering must still be able to change it.",
    ),
    "agents": PlacementQuestion(
        "Does it run an agent?",
        "fix",
        "Its agent can loop: bound its turns and set a timeout.",
        lambda graph, _: _observe_nodes(graph, graph.list_nodes("agent"), "no agent"),
    ),
    "retries": PlacementQuestion(
        "Can a retry repeat a write or an agent?",
        "fix",
        "A retry can do its work twice: it needs an idempotency key wherever it runs.",
        _detect_unsafe_retries,
    ),
    "caller-waits": PlacementQuestion(
        "Does a caller wait for slow work?",
        "fix",
        "A caller waits for slow work: answer at once, with a status to poll.",
        _detect_slow_response,
    ),
    "queued": PlacementQuestion(
        "Does it wait in the queue longer than it runs?",
        "fix",
        "Its newest runs waited longer than they ran: a lack of slots, and no reason to move it.",
        _detect_queue_wait,
    ),
}
