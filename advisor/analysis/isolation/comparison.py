"""Each class's wait when history is replayed on shared slots, and on reserved ones."""

from bisect import bisect_left
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from advisor.analysis.isolation.plan import CLASSES, UNCLASSIFIED, IsolationPlan
from advisor.analysis.isolation.usage import compute_usage
from advisor.analysis.sizing.replay import Milliseconds, Replay
from advisor.analysis.sizing.timeline import Percentiles, compute_percentiles
from advisor.models.history import History

TARGET_WAIT_S = 5
_NAMES = (*CLASSES, UNCLASSIFIED)

type _Members = tuple[bool, ...]
"""For each of the history's workflows, whether it is in the class."""


@dataclass(frozen=True, slots=True)
class ClassWaits:
    name: str
    runs: int
    shared: Percentiles
    reserved: Percentiles | None
    """None for a class with no slots, whose runs are held."""


def compare_waits(plan: IsolationPlan, history: History, total: int) -> list[ClassWaits]:
    """For each class that has runs. Without reservations, all classes share `total` slots."""
    shared, results = _replay_shared(history, total), []
    for name, members in _group_by_class(plan, history).items():
        runs, slots = _get_run_mask(history, members), plan.get_slots(name)
        reserved = _replay_reserved(history, members, slots) if slots else None
        results += [ClassWaits(name, int(runs.sum()), compute_percentiles(shared[runs]), reserved)]
    return results


def compute_required_slots(plan: IsolationPlan, history: History) -> dict[str, int]:
    """The minimum slot count at which each class's p95 wait meets `TARGET_WAIT_S`."""
    classes = _group_by_class(plan, history)
    return {name: _find_min_slots(history, classes[name]) for name in CLASSES if name in classes}


def _group_by_class(plan: IsolationPlan, history: History) -> dict[str, _Members]:
    names = [plan.get_class(workflow.id) for workflow in history.workflows]
    used = {plan.get_class(usage.id) for usage in compute_usage(history)}
    return {name: tuple(other == name for other in names) for name in _NAMES if name in used}


def _get_run_mask(history: History, members: _Members) -> NDArray[np.bool_]:
    return np.array(members, np.bool_)[history.runs.workflow]


# Moving a workflow changes one or two classes. The others are not replayed again.
@lru_cache(maxsize=len(_NAMES))
def _replay_reserved(history: History, members: _Members, slots: int) -> Percentiles:
    replay = Replay(history.runs[_get_run_mask(history, members)])
    return compute_percentiles(replay.compute_waits(slots))


@lru_cache(maxsize=len(_NAMES))
def _find_min_slots(history: History, members: _Members) -> int:
    replay = Replay(history.runs[_get_run_mask(history, members)])

    def meets_target(slots: int) -> bool:
        return compute_percentiles(replay.compute_waits(slots)).p95 <= TARGET_WAIT_S

    return 1 + bisect_left(range(1, replay.demand), True, key=meets_target)


@lru_cache(maxsize=1)
def _replay_shared(history: History, total: int) -> Milliseconds:
    return Replay(history.runs).compute_waits(total)
