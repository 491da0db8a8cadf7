"""Estimates the times that are wrong or still missing in n8n's rows."""

import numpy as np
from numpy.typing import NDArray

from advisor.models.history import HOUR, IN_PROCESS_WAIT_LIMIT, SECOND, Runs
from advisor.sources.history.pages import RowState
from advisor.sources.history.wait_detection import WaitDetector

_ORPHANED_MS = 3 * HOUR
"""The interval at which n8n cleans up `running` rows that have no job."""
_SAMPLE_SIZE = 100_000
_SAMPLED_WORKFLOWS, _SAMPLED_RUNS = 12, 5


def estimate_times(
    runs: Runs, state: NDArray[np.uint8], waits: WaitDetector, resets_started_at: bool
) -> dict[str, int]:
    """Modifies `runs` in place, and returns the number of estimated runs by reason.

    With `resets_started_at`, resuming rewrites `startedAt`, so a Wait appears as queue time.
    """
    long = runs.ran >= IN_PROCESS_WAIT_LIMIT
    late = (runs.waited >= IN_PROCESS_WAIT_LIMIT) & (state != RowState.QUEUED) & resets_started_at
    candidates = np.flatnonzero(long | late)
    can_wait = set(np.unique(runs.workflow[state == RowState.WAITING]).tolist())
    can_wait |= waits.find_suspending(set(np.unique(runs.workflow[candidates]).tolist()) - can_wait)
    suspended = candidates[np.isin(runs.workflow[candidates], list(can_wait))]
    runs.waited[suspended[late[suspended]]] = 0

    uncertain = np.flatnonzero(state >= RowState.CRASHED)
    running = uncertain[state[uncertain] == RowState.RUNNING]
    reasons = {
        "parked in a Wait": suspended,
        "crashed": np.setdiff1d(uncertain[state[uncertain] == RowState.CRASHED], suspended),
        "still running": np.setdiff1d(running, suspended),
        "still queued": uncertain[state[uncertain] == RowState.QUEUED],
    }
    long_waits, orphaned = suspended[long[suspended]], running[runs.ran[running] > _ORPHANED_MS]
    too_long = np.concatenate((long_waits, reasons["crashed"], orphaned))
    too_short = np.concatenate((reasons["still queued"], np.setdiff1d(running, too_long)))
    if len(too_long) + len(too_short):
        medians = _compute_medians(runs, np.concatenate((too_long, too_short)))
        stop_times = _sample_stop_times(runs[long_waits])
        for workflow, node_ms in waits.read_node_times(stop_times).items():
            medians[workflow] = node_ms
        runs.ran[too_long] = np.minimum(runs.ran[too_long], medians[runs.workflow[too_long]])
        runs.ran[too_short] = np.maximum(runs.ran[too_short], medians[runs.workflow[too_short]])
    return {reason: len(indexes) for reason, indexes in reasons.items() if len(indexes)}


def _sample_stop_times(suspended: Runs) -> list[int]:
    """A few stop times for each of the workflows with the most suspended runs."""
    stops: list[int] = []
    for workflow in np.argsort(-np.bincount(suspended.workflow))[:_SAMPLED_WORKFLOWS]:
        stop_times = suspended.stopped[suspended.workflow == workflow]
        stops += stop_times[:: len(stop_times) // _SAMPLED_RUNS + 1].tolist()
    return stops


def _compute_medians(runs: Runs, uncertain: NDArray[np.intp]) -> NDArray[np.int32]:
    """Each workflow's median over its other runs, or else the median of all workflows."""
    is_reliable = np.ones(len(runs), bool)
    is_reliable[uncertain] = False
    # A large workflow's median needs only a sample of its runs.
    totals = np.bincount(runs.workflow)
    stride = len(runs) // _SAMPLE_SIZE + 1
    sampled = (totals < 100 * stride)[runs.workflow]
    sampled[::stride] = True
    sample = runs[is_reliable & sampled]
    medians = np.full(len(totals), np.median(sample.ran) if len(sample) else SECOND, np.int32)
    ordered = sample.ran[np.lexsort((sample.ran, sample.workflow))]
    counts = np.bincount(sample.workflow, minlength=len(totals))
    middles = counts.cumsum() - counts + counts // 2
    medians[counts > 0] = ordered[middles[counts > 0]]
    return medians
