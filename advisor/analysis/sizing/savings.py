"""Estimates the savings from moving a workflow or staggering schedules, instead of a new worker."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from advisor.analysis.limits.capacity import MIN_WORKERS
from advisor.analysis.sizing.forecast import Forecast
from advisor.analysis.sizing.proposal import Proposal
from advisor.analysis.sizing.search import Fleet, find_smallest_fleet
from advisor.models.history import HOUR, MINUTE, MODES, History, Runs
from advisor.models.unavailable import get_or_none

_DOMINANT_SHARE = 0.5
_MIN_SPEEDUP = 1.5
_SPIKE_FACTOR = 2
"""The ratio of scheduled runs in the hour's first minute to those in the mean minute."""
_MIN_SPIKE_WORKFLOWS = 3
_MAX_STAGGER = 30 * MINUTE


@dataclass(frozen=True, slots=True)
class ScenarioMetrics:
    p95_s: float
    worst_hour_s: float
    """Delays on the fleet with one worker down."""
    smallest: Fleet | None
    """The smallest fleet that meets the target."""


@dataclass(frozen=True, slots=True)
class Saving:
    finding: str
    change: str
    before: ScenarioMetrics
    after: ScenarioMetrics
    is_worthwhile: bool
    """Whether it saves slots, or shortens waits that exceed the target."""


def find_savings(proposal: Proposal) -> tuple[Saving, ...]:
    history, inputs = get_or_none(proposal.history), proposal.inputs
    if not (history and proposal.forecast):
        return ()
    target_s, choices = inputs["target_wait"], inputs.workload.choices
    return _compute_savings(history, proposal.forecast, proposal.fleet, target_s, choices)


@lru_cache(maxsize=1)
def _compute_savings(
    history: History, forecast: Forecast, fleet: Fleet, target_s: float, choices: tuple[int, ...]
) -> tuple[Saving, ...]:
    workers = max(fleet.workers - 1, 1)

    def measure_scenario(forecast: Forecast) -> ScenarioMetrics:
        prediction = forecast.predict(workers, fleet.concurrency)
        smallest = find_smallest_fleet(forecast, target_s, choices)
        return ScenarioMetrics(prediction.delays.p95, prediction.worst_hour_s, smallest)

    def build_saving(finding: str, change: str, runs: Runs) -> Saving:
        after = measure_scenario(Forecast(runs, forecast.cpu_share))
        smaller = after.smallest and (not before.smallest or after.smallest < before.smallest)
        faster = before.worst_hour_s > max(target_s, _MIN_SPEEDUP * after.worst_hour_s)
        return Saving(finding, change, before, after, bool(smaller or faster))

    before, runs, results = measure_scenario(forecast), forecast.runs, []
    queued = forecast.replay.compute_waits(workers * fleet.concurrency) > 0
    is_saturated = before.worst_hour_s > target_s and queued.any()
    relevant = runs[queued] if is_saturated else runs
    slot_time = np.bincount(relevant.workflow, relevant.ran)
    top = int(slot_time.argmax())
    share, others = slot_time[top] / slot_time.sum(), runs.workflow != top
    if share >= _DOMINANT_SHARE and others.any():
        name = f'"{history.workflows[top].name}"'
        takes = f"takes {share:.0%} of the slot time{' of the runs that queue' * int(is_saturated)}"
        moved = build_saving(f"{name} {takes}", "Moved to an instance of its own", runs[others])
        rest = moved.after
        solved = rest.smallest == (MIN_WORKERS, choices[0]) and rest.worst_hour_s <= target_s
        if moved.is_worthwhile and solved:
            moved = replace(moved, finding=f"{name} is the whole problem: it {takes}")
        results.append(moved)
    if workflows := _find_hourly_spike(runs):
        finding = f"{len(workflows):,} schedules pile up on the hour"
        staggered = _stagger_schedules(runs, workflows)
        results.append(build_saving(finding, "Given different minutes", staggered))
    return tuple(results)


def _find_hourly_spike(runs: Runs) -> list[int]:
    """The workflows scheduled in the first minute of the hour, if that minute has a spike."""
    scheduled = runs.mode == MODES.index("trigger")
    minutes = runs.arrived[scheduled] // MINUTE % 60
    by_minute = np.bincount(minutes, minlength=60)
    # In some time zones the hour begins at half past, by UTC.
    first = 0 if by_minute[0] >= by_minute[30] else 30
    if by_minute[first] <= _SPIKE_FACTOR * by_minute.mean():
        return []
    workflows: list[int] = np.unique(runs.workflow[scheduled][minutes == first]).tolist()
    return workflows if len(workflows) >= _MIN_SPIKE_WORKFLOWS else []


def _stagger_schedules(runs: Runs, workflows: list[int]) -> Runs:
    """Each of `workflows` keeps its interval, and is offset by a whole number of minutes."""
    scheduled = runs.mode == MODES.index("trigger")
    counts = np.bincount(runs.workflow[scheduled], minlength=runs.workflow.max() + 1)
    intervals = max(int(runs.arrived[-1] - runs.arrived[0]), HOUR) / counts[workflows]
    minutes = np.round(np.clip(intervals, MINUTE, _MAX_STAGGER) / MINUTE)
    offsets = np.zeros(len(counts), np.int64)
    offsets[workflows] = np.arange(len(workflows)) * minutes // len(workflows) * MINUTE
    return runs.replace_columns(arrived=runs.arrived + offsets[runs.workflow] * scheduled)
