"""Each workflow's share of the load, and the class that its runs suggest."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from advisor.analysis.isolation.plan import UNCLASSIFIED, ClassName, IsolationPlan
from advisor.models.history import MODES, SECOND, History

_MAX_INTERACTIVE_S = 10
_REQUEST_MODES = [MODES.index(mode) for mode in ("webhook", "chat")]
_RECOVERY_MODES = [MODES.index(mode) for mode in ("error", "retry")]


@dataclass(frozen=True, slots=True)
class WorkflowUsage:
    id: str
    name: str
    runs: int = 0
    mean_s: float = 0
    share: float = 0
    """Of all slot time."""
    suggested: ClassName | None = None


@lru_cache(maxsize=2)
def compute_usage(history: History) -> tuple[WorkflowUsage, ...]:
    """The workflows that use slots, in descending order of slot time."""
    runs, size = history.runs, len(history.workflows)
    slot_time = np.bincount(runs.workflow, runs.ran, size) / SECOND
    pairs = np.bincount(runs.workflow * len(MODES) + runs.mode, minlength=size * len(MODES))
    by_mode = pairs.reshape(size, len(MODES))
    totals, total_time = by_mode.sum(axis=1), slot_time.sum()
    requests = by_mode[:, _REQUEST_MODES].sum(axis=1)
    recoveries = by_mode[:, _RECOVERY_MODES].sum(axis=1)
    usages = []
    for index in np.argsort(-slot_time, kind="stable").tolist():
        if total := int(totals[index]):
            mean_s = float(slot_time[index]) / total
            suggested: ClassName = "bulk"
            if recoveries[index] > total / 2:
                suggested = "recovery"
            elif requests[index] > total / 2 and mean_s <= _MAX_INTERACTIVE_S:
                suggested = "interactive"
            workflow, share = history.workflows[index], float(slot_time[index] / total_time)
            usages += [WorkflowUsage(workflow.id, workflow.name, total, mean_s, share, suggested)]
    return tuple(usages)


def list_unclassified(plan: IsolationPlan, history: History) -> list[str]:
    usages = compute_usage(history)
    return [usage.name for usage in usages if plan.get_class(usage.id) == UNCLASSIFIED]
