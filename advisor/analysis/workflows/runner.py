"""Runs every workflow rule on a set of workflows, and sorts the findings."""

from collections import defaultdict
from typing import TYPE_CHECKING

from advisor.analysis.engine.finding import SEVERITY_ORDER, Finding
from advisor.analysis.engine.inconclusive import require_value
from advisor.analysis.engine.rule import Rule
from advisor.analysis.workflows.rule_context import WORKFLOW_RULES, WorkflowContext, WorkflowIndex
from advisor.models.workflow import Node, Trait, WorkflowSet

if TYPE_CHECKING:
    from advisor.analysis.engine.context import Context

type _Rank = tuple[bool, int, int, int]
type _RulesByTrait = dict[Trait, list[tuple[int, Rule[[Node, WorkflowContext], Finding | None]]]]

CALL_TREE_RULES = ("call-cycle", "deep-call-tree", "wide-call-tree", "detached-fan-out")


def run_workflow_rules(workflows: WorkflowSet) -> list[Finding]:
    """Sorted by severity, then by the workflow's run count, then by rule order; waived last."""
    rules: _RulesByTrait = {}
    for rule_index, rule in enumerate(WORKFLOW_RULES.rules.values()):
        for trait in rule.traits:
            rules.setdefault(trait, []).append((rule_index, rule))
    ranks: defaultdict[_Rank, list[Finding]] = defaultdict(list)
    for context in WorkflowIndex(workflows):
        _evaluate_workflow(context, rules, ranks)
    return [finding for rank in sorted(ranks) for finding in ranks[rank]]


def get_workflow_findings(context: Context, *rule_ids: str) -> list[Finding]:
    findings = context.cache.get(run_workflow_rules, require_value(context.workflows))
    return [finding for finding in findings if finding.rule in rule_ids]


def list_heavy_call_trees(context: Context) -> list[str]:
    """Each node whose sub-workflows put much work on one worker, most severe first."""
    findings = get_workflow_findings(context, *CALL_TREE_RULES)
    serious = [item for item in findings if item.severity != "note" and not item.waived]
    return list(map(format_finding, serious))


def list_large_responses(context: Context) -> list[str]:
    """Each webhook that responds with a file or a full data set, most severe first."""
    findings = get_workflow_findings(context, "large-response")
    return [format_finding(item) for item in findings if not item.waived]


def format_finding(finding: Finding) -> str:
    return f'"{finding.workflow_name}", at "{finding.subject}": {finding.message}'


def _evaluate_workflow(
    context: WorkflowContext, rules: _RulesByTrait, ranks: defaultdict[_Rank, list[Finding]]
) -> None:
    workflow, activity = context.workflow, context.activity
    run_count = activity.runs if activity else 0
    file = workflow.file or f"workflow {workflow.id}"
    for trait, nodes in context.by_trait.items():
        for rule_index, rule in rules.get(trait, ()):
            for node in nodes:
                try:  # Not `rule.evaluate`: one more call for each node is measurably slower.
                    result = rule.function(node, context)
                except Exception as error:
                    rule.log_crash(error)
                    raise
                if result is None:
                    continue
                severity = result.severity
                if node.name not in context.automatic_nodes:
                    if not context.is_reachable(node):
                        continue
                    severity = severity if rule.applies_to_manual else "note"
                waived = dict(node.waivers).get(rule.id) if node.waivers else None
                if result.related_node and not waived:
                    waived = dict(context.nodes[result.related_node].waivers).get(rule.id)
                rank = bool(waived), SEVERITY_ORDER.index(severity), -run_count, rule_index
                # `_make` is several times faster than `_replace` or the constructor.
                location = node.name, file, None, waived, context.position, workflow.name
                fields = (result.message, result.fix, severity, rule.id, *location)
                ranks[rank].append(Finding._make(fields + result[len(fields) :]))
