"""Each workflow's slot usage, and the workflow that blocks it."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from advisor.analysis.sizing.timeline import sum_overlap_time
from advisor.models.history import SECOND, History, NamedWorkflow, Runs

_QUEUED_MS = SECOND
"""Any run takes some time to start. A longer wait is time in the queue."""
_SAMPLE_SIZE = 20_000
_MAX_BLOCKERS = 12


@dataclass(frozen=True, slots=True, eq=False)
class WorkflowLoad:
    workflow: NamedWorkflow
    share: float
    """Of all slot time."""
    runs: int
    run_p50_s: float
    run_p95_s: float
    wait_p95_s: float
    failures: int
    mean_bytes: int
    """0 where n8n does not store sizes."""
    blocker: NamedWorkflow | None
    """The workflow that held the most slots while this one waited."""


@lru_cache(maxsize=1)
def compute_workflow_loads(history: History) -> tuple[WorkflowLoad, ...]:
    """In descending order of slot time."""
    runs, total = history.runs, len(history.workflows)
    if not len(runs):
        return ()
    counts = np.bincount(runs.workflow, minlength=total)
    columns = runs.ran, runs.failed, runs.size
    slot_time, failures, size = (np.bincount(runs.workflow, column, total) for column in columns)
    run_p50, run_p95 = _compute_workflow_percentiles(runs, runs.ran, counts, 0.5, 0.95)
    (wait_p95,) = _compute_workflow_percentiles(runs, runs.waited, counts, 0.95)
    blockers, shares = _find_blockers(runs, total), slot_time / slot_time.sum()
    return tuple(
        WorkflowLoad(
            workflow=history.workflows[index],
            share=float(shares[index]),
            runs=int(counts[index]),
            run_p50_s=run_p50[index],
            run_p95_s=run_p95[index],
            wait_p95_s=wait_p95[index],
            failures=int(failures[index]),
            mean_bytes=round(size[index] / counts[index]),
            blocker=history.workflows[blockers[index]] if index in blockers else None,
        )
        for index in np.argsort(-slot_time, kind="stable").tolist()
        if counts[index]
    )


def _compute_workflow_percentiles(
    runs: Runs, times: NDArray[np.int32], counts: NDArray[Any], *shares: float
) -> list[list[float]]:
    """For each of `shares`, each workflow's percentile of `times` in seconds."""
    keyed = runs.workflow.astype(np.int64)
    keyed <<= 32
    keyed |= times
    keyed.sort()
    before = counts.cumsum() - counts - 1
    ranks = (before + np.ceil(share * counts).astype(int) for share in shares)
    return [(keyed[rank].astype(np.int32) / SECOND).tolist() for rank in ranks]


def _find_blockers(runs: Runs, total: int) -> dict[int, int]:
    waiters = np.flatnonzero(runs.waited >= _QUEUED_MS)
    if not len(waiters):
        return {}
    # A uniform sample, plus one queued run of each workflow.
    _, firsts = np.unique(runs.workflow[waiters], return_index=True)
    sample = runs[np.union1d(waiters[:: len(waiters) // _SAMPLE_SIZE + 1], waiters[firsts])]
    since, until = sample.arrived, sample.started
    started = runs.started
    stopped = started + runs.ran
    # The candidates are the workflows whose runs overlap the most waiting time.
    blocking_time = np.zeros(total)
    for first in range(0, len(runs), 500_000):
        part = slice(first, first + 500_000)
        overlapped = sum_overlap_time(since, until, started[part], stopped[part])
        blocking_time += np.bincount(runs.workflow[part], overlapped, total)
    candidates = np.argsort(-blocking_time)[:_MAX_BLOCKERS]
    overlaps = np.zeros((len(candidates), total))
    for row, candidate in enumerate(candidates):
        mask = runs.workflow == candidate
        times = sum_overlap_time(started[mask], stopped[mask], since, until)
        overlaps[row] = np.bincount(sample.workflow, times, total)
    blocked = overlaps.any(axis=0).nonzero()[0]
    return {int(index): int(candidates[overlaps[:, index].argmax()]) for index in blocked}
