"""The call graph between workflows."""

from collections.abc import Callable, Sequence
from functools import cached_property

import msgspec

from advisor.analysis.workflows import traversal
from advisor.analysis.workflows.graph import WorkflowGraph
from advisor.models.workflow import OWN_ID, Node, Workflow


class CallTree(msgspec.Struct, frozen=True, gc=False):
    """The sub-workflows that one call runs, directly or indirectly."""

    depth: int
    call_count: int
    deepest_callee: int | None
    """The index of the next workflow on the longest chain."""


_LEAF = CallTree(1, 1, None)
_MAX_CALLS = 1_000_000


class CallGraph:
    """Workflows are identified by index, since ids in files can be missing or duplicated."""

    def __init__(
        self, workflows: Sequence[Workflow], get_graph: Callable[[int], WorkflowGraph]
    ) -> None:
        self._workflows, self._get_graph = workflows, get_graph
        self._by_id = {workflow.id: index for index, workflow in enumerate(workflows)}
        names = {(workflow.id, workflow.name) for workflow in workflows}
        if sum(key is not None for key, _ in names) > len(self._by_id.keys() - {None}):
            # The workflows come from several instances, whose legacy numeric ids can collide.
            self._by_id = {key: n for key, n in self._by_id.items() if key and not key.isdigit()}

    def find_callee(self, workflow_id: str | None, caller: int) -> int | None:
        if workflow_id is None:
            return None
        is_recursive = workflow_id in (OWN_ID, self._workflows[caller].id)
        return caller if is_recursive else self._by_id.get(workflow_id)

    def is_on_cycle(self, caller: int, call: Node) -> bool:
        callee, cycles = self.find_callee(call.target, caller), self._cycles
        on_cycle = caller in cycles and callee is not None and cycles.get(callee) == cycles[caller]
        return on_cycle and _is_reached_when_called(self._get_graph(caller), call)

    def sort_callees(self) -> list[int]:
        """The indexes of the called workflows, callees before their callers."""
        called = sorted(index for index in self.called if index is not None)
        return traversal.sort_vertices(called, self._edges)[::-1]

    def get_tree(self, caller: int, call: Node) -> CallTree:
        callee = self.find_callee(call.target, caller)
        return _LEAF if callee is None else self._trees.get(callee, _LEAF)

    def list_longest_chain(self, caller: int, call: Node, max_length: int) -> list[str]:
        """The first `max_length` workflow names on the longest chain from `call`."""
        names: list[str] = []
        index = self.find_callee(call.target, caller)
        while index is not None and len(names) < max_length:
            names.append(self._workflows[index].name)
            index = self._trees.get(index, _LEAF).deepest_callee
        return names

    @cached_property
    def _calls(self) -> list[tuple[int, Node]]:
        return [
            (index, node)
            for index, workflow in enumerate(self._workflows)
            for node in workflow.nodes
            if "call" in node.traits
        ]

    @cached_property
    def called(self) -> set[int | None]:
        return {self.find_callee(call.target, index) for index, call in self._calls}

    @cached_property
    def _callees(self) -> dict[int, list[int | None]]:
        """Each workflow's callees when it is itself called. None is a workflow not read."""
        callees: dict[int, list[int | None]] = {}
        for index, call in self._calls:
            if index in self.called and _is_reached_when_called(self._get_graph(index), call):
                callees.setdefault(index, []).append(self.find_callee(call.target, index))
        return callees

    @cached_property
    def _edges(self) -> dict[int, list[int]]:
        return {
            index: [callee for callee in calls if callee is not None]
            for index, calls in self._callees.items()
        }

    @cached_property
    def _order(self) -> list[int]:
        return traversal.sort_vertices(self._edges, self._edges)

    @cached_property
    def _cycles(self) -> dict[int, int]:
        return traversal.find_loops(self._order, traversal.reverse_edges(self._edges))

    @cached_property
    def _trees(self) -> dict[int, CallTree]:
        trees: dict[int, CallTree] = {}
        for index in reversed(self._order):
            subtrees = [
                (_LEAF if callee is None else trees[callee], callee)
                for callee in self._callees.get(index, ())
                if callee is None or callee in trees  # Any other callee closes a cycle.
            ]
            trees[index] = _LEAF
            if subtrees:
                tree, deepest = max(subtrees, key=lambda pair: pair[0].depth)
                call_count = min(_MAX_CALLS, 1 + sum(tree.call_count for tree, _ in subtrees))
                trees[index] = CallTree(tree.depth + 1, call_count, deepest)
        return trees


def _is_reached_when_called(graph: WorkflowGraph, call: Node) -> bool:
    # Many workflows contain both an agent and the tools that it calls, behind separate triggers.
    return call.name in graph.get_downstream("called" if graph.list_nodes("called") else "by-hand")
