"""An isolation plan, and the waits from replaying history under it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from advisor.analysis.isolation import plan as isolation
from advisor.analysis.isolation.plan import CLASSES, UNCLASSIFIED, IsolationPlan
from advisor.analysis.isolation.validation import validate_plan
from advisor.common.formatting import format_duration
from advisor.models.plan import Plan
from advisor.reports.builders import build_result_blocks
from advisor.reports.document import Block, Item, Table, Text

if TYPE_CHECKING:
    from advisor.analysis.isolation.comparison import ClassWaits
    from advisor.analysis.sizing.timeline import Percentiles


def build_plan_blocks(plan: IsolationPlan, fleet: Plan | None) -> Iterator[Block]:
    yield from build_result_blocks("Interactive + recovery + bulk", validate_plan(plan, fleet))
    for name in CLASSES:
        members = ", ".join(sorted(plan.workflows.get(name, {}).values())) or "no workflow"
        yield Item(f"{name.capitalize()}, {plan.get_slots(name)} reserved: {members}")
    yield Item("Any other workflow is held until its owner gives it a class.")
    yield Text(describe_enforcement(plan))
    if plan.resources:
        rows = [
            (isolation.RESOURCES.get(key, key), resource.limit, resource.kind, resource.owner)
            for key, resource in plan.resources.items()
        ]
        yield Table(("Shared resource", "Limit", "Which is a", "Owner"), rows)


def describe_enforcement(plan: IsolationPlan) -> str:
    if plan.enforced_by:
        mechanism = isolation.ENFORCEMENTS[plan.enforced_by][0].lower()
        return f"n8n does not enforce this; it relies on {mechanism}."
    mechanisms = "A second instance, licensed worker pools or a gate in the caller"
    return f"n8n does not enforce this. {mechanisms} would."


def build_waits_table(waits: Sequence[ClassWaits], slots: Mapping[str, int], stale: bool) -> Table:
    """`slots` has the slots that each class needs. It may be incomplete: it takes many replays."""
    rows = []
    for row in waits:
        reserved = _format_waits(row.reserved) if row.reserved else "held"
        needed = "" if row.name == UNCLASSIFIED else str(slots.get(row.name, "…"))
        rows.append((row.name, f"{row.runs:,}", _format_waits(row.shared), reserved, needed))
    header = "Replaying…    " if stale else "Wait: p95, max"
    return Table((header, "Runs", "Slots shared", "Slots reserved", "Needs"), rows, range(1, 5))


def _format_waits(percentiles: Percentiles) -> str:
    return f"{format_duration(percentiles.p95)}, {format_duration(percentiles.max)}"
