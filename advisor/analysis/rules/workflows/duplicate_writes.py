"""Rules about writes that a retry or a redelivery repeats."""

from typing import NamedTuple

from advisor.analysis.engine.finding import Finding
from advisor.analysis.workflows import traversal
from advisor.analysis.workflows.rule_context import WorkflowContext, WorkflowIndex, rule
from advisor.models.workflow import Node, Trait

_IMPACTS: dict[Trait, str] = {
    "payment": "move the money twice",
    "message": "send the message twice",
    "record": "add the record twice",
    "post": "repeat whatever this POST changes",
}
_EFFECT_ORDER = tuple(_IMPACTS)


class _Write(NamedTuple):
    effect: Trait
    label: str
    node_name: str
    """The node that writes, or the call that leads to it."""


type _CalleeWrites = dict[int | None, _Write]
"""By workflow index."""


def _get_effect(node: Node) -> Trait | None:
    for effect in _IMPACTS:
        if effect in node.traits:
            return effect
    return None


@rule(
    "retry-repeats-write",
    "error",
    "Retry On Fail is on for a payment, message or new record with no idempotency key. A retry "
    "repeats the node for all its items, also those that went through. An error for payments.",
    "retries",
    applies_to_manual=True,
)
def find_retried_write(node: Node, context: WorkflowContext) -> Finding | None:
    effect = _get_effect(node)
    if effect is None or "keyed" in node.traits or "keyed-per-run" in node.traits:
        return None
    return Finding(
        f"it tries up to {node.tries} times with no idempotency key, so a lost answer or one "
        f"failing item can {_IMPACTS[effect]}.",
        "Send an Idempotency-Key made from the item's own id, or use an upsert; "
        "else turn Retry On Fail off and handle the error output.",
        "error" if effect == "payment" else "note" if effect == "post" else "warning",
    )


@rule(
    "redelivery-repeats-write",
    "error",
    "A webhook leads to a payment, message or new record with no check for a delivery seen before. "
    "An error for payments, a warning when the sender waits for the write and so may time out.",
    "redelivered",
)
def find_redelivered_write(node: Node, context: WorkflowContext) -> Finding | None:
    if (write := context.compute_once(_find_unguarded_writes).get(node.name)) is None:
        return None
    effect, label, name = write
    waits = (
        "caller-waits" in node.traits
        and name not in context.get_downstream("responds")
        and "detached" not in context.nodes[name].traits
    )
    cause = "Senders deliver again when an answer is lost"
    if waits:
        cause = "The sender waits for it, and may time out and send again"
    return Finding(
        f"each delivery reaches {label} unchecked. {cause}, which would {_IMPACTS[effect]}.",
        "Drop deliveries whose event id was seen before (a unique column, or Remove Duplicates "
        "across executions), or pass that id on as the idempotency key.",
        "error" if effect == "payment" else "warning" if waits else "note",
        related_node=name,
    )


def _find_unguarded_writes(context: WorkflowContext) -> dict[str, _Write]:
    index = context.index
    has_calls = "call" in context.by_trait
    return _find_writes(context, index.cache.get(_find_callee_writes, index) if has_calls else {})


def _find_callee_writes(index: WorkflowIndex) -> _CalleeWrites:
    """The most severe unguarded write of each sub-workflow, including those of its callees."""
    callee_writes: _CalleeWrites = {}
    for workflow_index in index.calls.sort_callees():
        context = index.get_context(workflow_index)
        reachable = _find_writes(context, callee_writes)
        for start in context.list_nodes("called"):
            if write := reachable.get(start.name):
                is_direct = "call" not in context.nodes[write.node_name].traits
                label = f'{write.label} in "{context.workflow.name}"' if is_direct else write.label
                callee_writes[workflow_index] = write._replace(label=label)
    return callee_writes


def _find_writes(context: WorkflowContext, callee_writes: _CalleeWrites) -> dict[str, _Write]:
    """For each start node, the most severe write that it reaches without passing a guard."""
    writes = {
        node.name: _Write(effect, f'"{node.name}"', node.name)
        for node in context.list_nodes("payment", "message", "record")
        if "keyed" not in node.traits and (effect := _get_effect(node))
    }
    for call in context.list_nodes("call"):
        callee = context.index.calls.find_callee(call.target, context.position)
        if write := callee_writes.get(callee):
            writes[call.name] = write._replace(node_name=call.name)
    starts = context.list_nodes("redelivered", "called")
    if not writes or not starts:
        return {}
    ordered = sorted(writes, key=lambda name: _EFFECT_ORDER.index(writes[name].effect))
    reached = traversal.find_reachable(ordered, context.backward, _find_guards(context))
    return {start.name: writes[reached[start.name]] for start in starts if start.name in reached}


def _find_guards(context: WorkflowContext) -> set[str]:
    """The nodes that can detect a duplicate delivery."""
    guards = {node.name for node in context.list_nodes("deduplicates", "static-write")}
    lookups: tuple[Trait, ...] = ("looks-up", "fetches", "static-write")
    for node in context.list_nodes("branches"):
        if "looks-up" in node.traits or node.name in context.get_downstream(*lookups):
            guards.add(node.name)
    return guards
