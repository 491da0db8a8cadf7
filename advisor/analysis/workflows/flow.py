"""Estimates from the graph alone how many items each connection carries."""

from collections.abc import Iterable
from typing import Literal

import msgspec

from advisor.analysis.workflows.graph import Edge, WorkflowGraph
from advisor.models.workflow import Node

type FlowSize = Literal["one", "many", "all"]

_RANKS = {"one": 0, "many": 1, "all": 2}


class Flow(msgspec.Struct, frozen=True, gc=False):
    size: FlowSize = "one"
    source: str | None = None
    """The node that determined `size`."""
    set_by: tuple[str, int] | None = None
    """The node and output that last changed the item count. Equal values mean equal counts."""
    possible_source: str | None = None
    """The last node after `set_by` that outputs several items if its response is a list."""


_SINGLE_ITEM = Flow()


class FlowAnalysis:
    def __init__(self, graph: WorkflowGraph) -> None:
        # `graph` references this object, so storing it would create a reference cycle.
        self._nodes, self._in_edges = nodes, edges = graph.nodes, graph.in_edges
        batched = "batches" in graph.by_trait
        self._loops = graph.loops if batched else {}
        self._connected = graph.connected_outputs if batched else set()
        inputs: dict[str, Flow] = {}
        self._inputs = inputs
        self._final_inputs: dict[str, list[Flow]] = {}  # For nodes with no unvisited source.
        for name in graph.order:
            incoming = edges.get(name, ())
            if not batched and len(incoming) == 1 and (edge := incoming[0]).source in inputs:
                inputs[name] = self.get_output(nodes[edge.source], edge.output)  # The fast path.
            elif "drops-unpaired" in nodes[name].traits and incoming:
                flows = self.list_inputs(nodes[name])
                inputs[name] = min(flows, key=lambda flow: _RANKS[flow.size])
            else:
                inputs[name] = self._get_largest(nodes[name], incoming)

    def get_input(self, node: Node) -> Flow:
        return self._inputs[node.name]

    def list_inputs(self, node: Node) -> list[Flow]:
        if (flows := self._final_inputs.get(node.name)) is None:
            edges: dict[int, list[Edge]] = {}
            is_final = True
            for edge in self._in_edges.get(node.name, ()):
                edges.setdefault(edge.input, []).append(edge)
                is_final &= edge.source in self._inputs
            flows = [self._get_largest(node, edges[index]) for index in sorted(edges)]
            if is_final:
                self._final_inputs[node.name] = flows
        return flows

    def get_output(self, node: Node, output: int = 0) -> Flow:
        name, traits, yields = node.name, node.traits, node.yields
        flow = _SINGLE_ITEM if "once" in traits else self._inputs[name]
        if "error-output" in traits and yields in ("same", "likely"):
            return Flow(flow.size, flow.source, (name, output))
        if yields == "same":
            return flow
        if yields == "likely" or (yields == "list" and flow.size != "one"):
            return Flow(flow.size, flow.source, flow.set_by, name)
        if yields == "one":
            return _SINGLE_ITEM
        if yields == "fewer":
            return Flow("one" if flow.size == "one" else "many", flow.source, (name, output))
        return Flow("all" if yields == "all" else "many", name, (name, output))

    def _get_largest(self, node: Node, edges: Iterable[Edge]) -> Flow:
        largest = None
        for edge in edges:
            if edge.source in self._inputs:  # Otherwise it is the back edge of a loop.
                flow = self._follow_edge(edge, node)
                if largest is None or _RANKS[flow.size] > _RANKS[largest.size]:
                    largest = flow
        return largest or _SINGLE_ITEM

    def _follow_edge(self, edge: Edge, target: Node) -> Flow:
        source = self._nodes[edge.source]
        if "batches" not in source.traits:
            return self.get_output(source, edge.output)
        # Output 0 of Loop Over Items is "done" in the versions that have two outputs.
        is_done = edge.output == 0 and (edge.source, 1) in self._connected
        loop = self._loops.get(edge.source)
        if is_done and loop is not None and self._loops.get(target.name) != loop:
            return self._inputs[edge.source]
        return Flow("one", None, None if source.amount == 1 else (edge.source, edge.output))
