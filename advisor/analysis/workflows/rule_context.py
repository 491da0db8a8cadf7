"""The context that a workflow rule receives, and the decorator that registers a rule."""

from collections.abc import Callable, Iterator
from functools import cached_property

from advisor.analysis.engine.cache import ResultCache
from advisor.analysis.engine.finding import Finding, Severity
from advisor.analysis.engine.registry import RuleFamily
from advisor.analysis.workflows.calls import CallGraph
from advisor.analysis.workflows.flow import FlowAnalysis
from advisor.analysis.workflows.graph import WorkflowGraph
from advisor.models.workflow import Activity, Node, Trait, Workflow, WorkflowSet


class WorkflowIndex:
    """All the workflows that were read."""

    def __init__(self, source: WorkflowSet) -> None:
        self.source = source
        self._contexts: dict[int, WorkflowContext] = {}
        self.cache = ResultCache()
        self.calls = CallGraph(source.workflows, self.get_context)

    def get_context(self, position: int) -> WorkflowContext:
        """For a workflow that another's rule inspects. Only these contexts are retained."""
        if position not in self._contexts:
            self._contexts[position] = WorkflowContext(self, position)
        return self._contexts[position]

    def __iter__(self) -> Iterator[WorkflowContext]:
        for position in range(len(self.source.workflows)):
            yield self._contexts.get(position) or WorkflowContext(self, position)

    @cached_property
    def webhooks(self) -> dict[str | None, tuple[Workflow, Node]]:
        """Each webhook, by the checksum of its path."""
        return {
            node.target: (workflow, node)
            for workflow in self.source.workflows
            for node in workflow.nodes
            if node.target and "inbound" in node.traits
        }


class WorkflowContext(WorkflowGraph):
    """The graph of the workflow at `position` in `index`."""

    def __init__(self, index: WorkflowIndex, position: int) -> None:
        super().__init__(index.source.workflows[position])
        self.index, self.position = index, position
        self._cache: dict[object, object] = {}

    @cached_property
    def flows(self) -> FlowAnalysis:
        return FlowAnalysis(self)

    @property
    def activity(self) -> Activity | None:
        return self.index.source.get_activity(self.workflow)

    def compute_once[T](self, function: Callable[[WorkflowContext], T]) -> T:
        """Caches `function(self)`, for a result that a rule needs at each of its nodes."""
        if function not in self._cache:
            self._cache[function] = function(self)
        return self._cache[function]  # type: ignore[return-value]


type _Function = Callable[[Node, WorkflowContext], Finding | None]

WORKFLOW_RULES = RuleFamily[[Node, WorkflowContext], Finding | None]("workflows")


def rule(
    rule_id: str, severity: Severity, summary: str, *traits: Trait, applies_to_manual: bool = False
) -> Callable[[_Function], _Function]:
    options = {"severity": severity, "traits": traits, "applies_to_manual": applies_to_manual}
    return WORKFLOW_RULES.register(rule_id, summary, requires=("workflows",), **options)
