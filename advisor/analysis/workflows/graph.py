"""One workflow's nodes and connections. Each query takes one pass and is cached."""

from collections.abc import Container
from functools import cached_property

import msgspec

from advisor.analysis.workflows import traversal
from advisor.analysis.workflows.traversal import find_reachable
from advisor.models.workflow import Node, Trait, Workflow

LARGE_GRAPH = 100
"""In nodes."""

STARTS: tuple[Trait, ...] = ("trigger", "called", "error-trigger", "by-hand")


class Edge(msgspec.Struct, frozen=True, gc=False):
    source: str
    output: int
    input: int


class WorkflowGraph:
    """Links to nodes that do not exist are dropped, as n8n drops them."""

    def __init__(self, workflow: Workflow) -> None:
        self.workflow = workflow
        self.nodes = nodes = {node.name: node for node in workflow.nodes}
        self.by_trait: dict[Trait, list[Node]] = {}
        for node in nodes.values():
            for trait in node.traits:
                self.by_trait.setdefault(trait, []).append(node)
        self.successors: dict[str, list[str]] = {}
        self.in_edges: dict[str, list[Edge]] = {}
        self.sub_nodes: dict[str, list[str]] = {}
        """The models, memories and tools that are attached to each node."""
        self.with_tools: set[str] = set()
        self._downstream: dict[tuple[Trait, ...], dict[str, str]] = {}
        self._upstream: dict[tuple[Trait, ...], dict[str, str]] = {}
        dangling = self._add_edges()
        self.is_traceable = len(self.successors) + len(self.sub_nodes) > dangling
        """False when most links dangle: a missing link is then no evidence."""

    def _add_edges(self) -> int:
        """Returns the number of dangling links."""
        nodes, successors, edges, dangling = self.nodes, self.successors, self.in_edges, 0
        for source, kinds in self.workflow.connections.items():
            if source not in nodes:
                dangling += 1
                continue
            for kind, outputs in (kinds or {}).items():
                for output, links in enumerate(outputs or ()):
                    for link in links or ():
                        if (target := link.node) is None or target not in nodes:
                            dangling += 1
                        elif kind == "main":
                            successors.setdefault(source, []).append(target)
                            edges.setdefault(target, []).append(Edge(source, output, link.index))
                        elif not nodes[source].disabled:
                            self.sub_nodes.setdefault(target, []).append(source)
                            if kind == "ai_tool":
                                self.with_tools.add(target)
        return dangling

    def list_nodes(self, *traits: Trait) -> list[Node]:
        return [node for trait in traits for node in self.by_trait.get(trait, ())]

    def get_downstream(self, *traits: Trait) -> dict[str, str]:
        """Maps each node downstream of a node with one of `traits` to that node's name."""
        if traits not in self._downstream:
            names = self._list_names(traits)
            self._downstream[traits] = find_reachable(names, self.forward) if names else {}
        return self._downstream[traits]

    def get_upstream(self, *traits: Trait) -> dict[str, str]:
        if traits not in self._upstream:
            names = self._list_names(traits)
            self._upstream[traits] = find_reachable(names, self.backward) if names else {}
        return self._upstream[traits]

    def is_reachable(self, node: Node) -> bool:
        # A workflow with no start node is a fragment, to be pasted into another workflow.
        name = node.name
        return name in self.automatic_nodes or name in self._manual_nodes or not self._has_start

    @cached_property
    def connected_outputs(self) -> set[tuple[str, int]]:
        return {(edge.source, edge.output) for edges in self.in_edges.values() for edge in edges}

    @cached_property
    def forward(self) -> dict[str, list[str]]:
        """Each node's sub-nodes and successors."""
        successors = self.successors
        merged = {name: nodes + successors.get(name, []) for name, nodes in self.sub_nodes.items()}
        return successors | merged if merged else successors

    @cached_property
    def backward(self) -> dict[str, list[str]]:
        return traversal.reverse_edges(self.forward)

    @cached_property
    def order(self) -> list[str]:
        # Start nodes first, so that a loop is entered where a run enters it.
        return traversal.sort_vertices([*self._list_names(STARTS), *self.nodes], self.forward)

    @cached_property
    def loops(self) -> dict[str, str]:
        indexes = {name: index for index, name in enumerate(self.order)}
        for name, targets in self.forward.items():
            for target in targets:
                if indexes[target] <= indexes[name]:
                    return traversal.find_loops(self.order, self.backward)
        return {}

    @cached_property
    def batch_loops(self) -> set[str]:
        """The heads of the `loops` that end when their items run out, not on a condition."""
        return {self.loops[name] for name in self._list_names(("batches",)) if name in self.loops}

    @property
    def node_count(self) -> int:
        return sum(not node.disabled for node in self.workflow.nodes)

    @cached_property
    def automatic_nodes(self) -> Container[str]:
        """The nodes that run in production, and not only in manual executions."""
        return self._reach_from(STARTS[:-1])

    @cached_property
    def _manual_nodes(self) -> Container[str]:
        return self._reach_from(STARTS[-1:])

    def _reach_from(self, starts: tuple[Trait, ...]) -> Container[str]:
        if not (names := self._list_names(starts)):
            return ()
        if not self.is_traceable:
            return self.nodes
        return self.get_downstream(*starts) | dict.fromkeys(names, "")

    @cached_property
    def _has_start(self) -> bool:
        return bool(self.list_nodes(*STARTS)) or any(node.disabled for node in self.workflow.nodes)

    def _list_names(self, traits: tuple[Trait, ...]) -> list[str]:
        return [node.name for trait in traits for node in self.by_trait.get(trait, ())]
