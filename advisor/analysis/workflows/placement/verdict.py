"""The verdict on one workflow, with the nodes that would move and what their new job needs."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Literal

from advisor.analysis.workflows import traversal
from advisor.analysis.workflows.graph import STARTS, WorkflowGraph
from advisor.analysis.workflows.placement.questions import (
    QUESTIONS,
    Observation,
    list_integration_nodes,
    list_writes,
)
from advisor.models.workflow import Activity, Workflow

type PlacementVerdict = Literal["keep", "hybrid", "move"]
type _Values = Mapping[str, bool | None]

VERDICTS: Mapping[PlacementVerdict, str] = {
    "keep": "Keep it in n8n",
    "hybrid": "Split it: the core moves into your application, n8n keeps the edges",
    "move": "Move it into your application's own queue",
}
_NO_REASON = "Nothing in it needs the application's state, transactions or release process."


@dataclass(frozen=True, slots=True)
class Placement:
    workflow: Workflow
    observations: Mapping[str, Observation]
    user_answers: Mapping[str, bool]
    verdict: PlacementVerdict
    """With every open question taken as a no."""
    open_questions: list[str]
    """The ids of the questions that could still change the verdict."""
    reasons: list[str]
    fixes: list[str]
    """The problems to fix wherever the workflow runs."""
    nodes: list[str]
    job_needs: list[str]

    @property
    def decision(self) -> PlacementVerdict | Literal["undecided"]:
        return "undecided" if self.open_questions else self.verdict

    def get_value(self, question: str) -> bool | None:
        return self.user_answers.get(question, self.observations[question].value)


def evaluate_placement(
    workflow: Workflow, activity: Activity | None, user_answers: Mapping[str, bool]
) -> Placement:
    graph = WorkflowGraph(workflow)
    observations = {name: question.measure(graph, activity) for name, question in QUESTIONS.items()}
    values = {name: user_answers.get(name, observations[name].value) for name in QUESTIONS}
    verdict = _choose_verdict(values)
    reasons = _list_consequences(values, "move") or [_NO_REASON]
    reasons += _list_consequences(values, "keep") if verdict != "move" else []
    open_questions, fixes = _list_open_questions(values), _list_consequences(values, "fix")
    nodes = [] if verdict == "keep" else _list_nodes_to_move(graph, verdict == "move", values)
    needs = [] if verdict == "keep" else _list_job_needs(graph, values)
    return Placement(
        workflow, observations, user_answers, verdict, open_questions, reasons, fixes, nodes, needs
    )


def _list_consequences(values: _Values, favors: str) -> list[str]:
    affirmed = (question for name, question in QUESTIONS.items() if values[name])
    return [question.consequence for question in affirmed if question.favors == favors]


def _choose_verdict(values: _Values) -> PlacementVerdict:
    if not _list_consequences(values, "move"):
        return "keep"
    return "hybrid" if _list_consequences(values, "keep") else "move"


def _list_open_questions(values: _Values) -> list[str]:
    unanswered = [name for name, value in values.items() if value is None]
    relevant = set()
    # The verdict is monotonic, so the questions that favor one side need only be all yes or all no.
    for move, keep in product((True, False), repeat=2):
        extreme = {name: move if QUESTIONS[name].favors == "move" else keep for name in unanswered}
        assumed = {**values, **extreme}
        for name in unanswered:
            if _choose_verdict(assumed | {name: True}) != _choose_verdict(assumed | {name: False}):
                relevant.add(name)
    return [name for name in unanswered if name in relevant]


def _list_nodes_to_move(graph: WorkflowGraph, moves_all: bool, values: _Values) -> list[str]:
    nodes = [graph.nodes[name] for name in graph.order]
    enabled = [node for node in nodes if not node.disabled and "by-hand" not in node.traits]
    movable = [node.name for node in enabled if graph.is_reachable(node)]
    if moves_all:
        return movable
    core = (graph.list_nodes("payment") or graph.list_nodes("post")) if values["money"] else []
    core += graph.list_nodes("database-write") if values["database"] else []
    core += list_writes(graph) + graph.list_nodes("post") if values["transaction"] else []
    core += graph.list_nodes("model") if values["budget"] else []
    periphery = list_integration_nodes(graph) + graph.list_nodes(*STARTS, "responds")
    staying = {node.name for node in periphery}
    if not core or values["customers"] or values["reviewed"] or values["large"]:
        staying -= {node.name for node in core}
        return [name for name in movable if name not in staying]
    names = [node.name for node in core]
    # Nodes between two core nodes move too, or the job would have to call back into n8n.
    downstream = traversal.find_reachable(names, graph.forward).keys()
    upstream = traversal.find_reachable(names, graph.backward).keys()
    moving = {*names, *((downstream & upstream) - staying)}
    moving.update(traversal.find_reachable(moving, graph.sub_nodes))
    return [name for name in movable if name in moving]


def _list_job_needs(graph: WorkflowGraph, values: _Values) -> list[str]:
    repeatable = graph.list_nodes("payment", "record", "message", "post", "database-write")
    needs = {
        "A status resource: save a run record, answer 202 with its URL, then dispatch": True,
        "An idempotency key, held by a unique index and passed on to each provider": (
            values["money"] or values["retries"] or repeatable
        ),
        "A transaction around its writes, with n8n told only after the commit": (
            values["transaction"] or values["database"] or values["money"]
        ),
        "A budget: tries, a timeout, and a spending check before each model call": (
            values["budget"] or values["agents"] or graph.list_nodes("model")
        ),
        "A rate limit that all workers share, with back-off": (
            values["budget"] or graph.list_nodes("model", "payment", "unpaced")
        ),
    }
    return [need for need, applies in needs.items() if applies]
