"""Checks an isolation plan against its fleet, and for completeness."""

from collections.abc import Iterator, Sequence

from advisor.analysis.engine.check_result import CheckResult
from advisor.analysis.isolation.plan import CLASSES, RESOURCES, IsolationPlan
from advisor.common.formatting import format_count, format_list
from advisor.models.plan import Plan

_MAX_NAMES = 3


def get_total_slots(plan: IsolationPlan, fleet: Plan | None) -> int | None:
    return fleet.slots if fleet else plan.fleet_slots


def format_slot_sum(plan: IsolationPlan) -> str:
    return " + ".join(str(plan.get_slots(name)) for name in CLASSES)


def describe_overflow(plan: IsolationPlan, fleet: Plan | None) -> str | None:
    """Such as "2 + 1 + 6 = 9 > 8 slots". None if the plan fits or the total is unknown."""
    total = get_total_slots(plan, fleet)
    if total is None or plan.reserved <= total:
        return None
    return f"{format_slot_sum(plan)} = {plan.reserved} > {format_count(total, 'slot')}"


def validate_plan(
    plan: IsolationPlan, fleet: Plan | None, unclassified: Sequence[str] = ()
) -> CheckResult:
    """`unclassified` names the workflows that have run and have no class."""
    total = get_total_slots(plan, fleet)
    if excess := describe_overflow(plan, fleet):
        return CheckResult("fail", f"refused: {excess}", fix="reserve fewer slots, or add a worker")
    if total is None:
        fix = "accept a fleet on the Size screen, or give its slots with the plan"
        return CheckResult("unknown", "the fleet's slots are not known", fix=fix)
    if not plan.reserved:
        return CheckResult("unknown", "no slot is reserved yet", fix="give each class its slots")
    summary = f"{format_slot_sum(plan)} = {plan.reserved} of {format_count(total, 'slot')}"
    starved = [name for name in CLASSES if plan.workflows.get(name) and not plan.get_slots(name)]
    if starved:
        summary += f", but {' and '.join(starved)} work has none and would never run"
        return CheckResult("fail", summary, fix="give every class that has workflows a slot")
    omissions = tuple(_list_omissions(plan, unclassified))
    return CheckResult("warn" if omissions else "pass", summary, omissions)


def _list_omissions(plan: IsolationPlan, unclassified: Sequence[str]) -> Iterator[str]:
    if unclassified:
        subject = format_count(len(unclassified), "workflow is", "workflows are")
        yield f"{subject} unclassified, and so held: {format_list(unclassified, _MAX_NAMES)}"
    elif not plan.workflows:
        yield "No workflow has a class"
    if plan.enforced_by is None:
        yield "Nothing is named that would enforce it, and n8n does not"
    complete = {key for key, entry in plan.resources.items() if entry.limit and entry.owner}
    if missing := [title.lower() for key, title in RESOURCES.items() if key not in complete]:
        yield f"No limit or no owner yet: {', '.join(missing)}"
