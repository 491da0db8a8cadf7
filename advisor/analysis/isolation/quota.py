"""Finds the classes that currently use more slots than the plan reserves for them."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from advisor.analysis.isolation.plan import CLASSES, UNCLASSIFIED, get_isolation_plan
from advisor.common.formatting import format_count
from advisor.models.snapshot import Snapshot
from advisor.models.unavailable import get_or_none

_MAX_NAMES = 3
_SLOTLESS_MODES = ("integrated", "manual")


@dataclass(frozen=True, slots=True)
class QuotaOverrun:
    name: str
    """A class, or "unclassified"."""
    running: int
    allowed: int
    workflows: tuple[str, ...]
    """Those with the most slots, by name if known, else by id."""

    def __str__(self) -> str:
        usage = f"{self.name} work holds {format_count(self.running, 'slot')}"
        return f"{usage}, and its allowance is {self.allowed}: {', '.join(self.workflows)}"


def find_quota_overruns(
    sections: Mapping[str, Mapping[str, object]], snapshot: Snapshot
) -> list[QuotaOverrun]:
    """Empty without a plan, or if the plan reserves no slot."""
    plan = get_or_none(get_isolation_plan(sections))
    if plan is None or not plan.reserved:
        return []
    queues, executions = get_or_none(snapshot.queues), get_or_none(snapshot.executions)
    rows = executions.running_rows if executions else ()
    active = [row.workflow_id for row in rows if row.mode not in _SLOTLESS_MODES]
    # Redis takes precedence: a row can remain `running` after its worker has died.
    if queues and any(queue.last_job_id or queue.active for queue in queues):
        active = [job.workflow_id for queue in queues for job in queue.active_jobs]
    names = {row.workflow_id: row.workflow_name for row in rows if row.workflow_name}
    overruns = []
    for name in (*CLASSES, UNCLASSIFIED):
        usage = Counter(key for key in active if key and plan.get_class(key) == name)
        if usage.total() > plan.get_slots(name):
            keys = (key for key, _ in usage.most_common(_MAX_NAMES))
            workflows = tuple(names.get(key) or plan.names.get(key, key) for key in keys)
            overruns.append(QuotaOverrun(name, usage.total(), plan.get_slots(name), workflows))
    return overruns
