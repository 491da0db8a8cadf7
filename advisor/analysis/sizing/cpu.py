"""Estimates the CPU share of a run. History has no CPU time, and a worker uses one core."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from advisor.analysis.sizing.summary import summarize_history
from advisor.analysis.sizing.timeline import TimeArray, sort_times
from advisor.models.history import DAY, MINUTE, SECOND, WINDOW_DAYS, History, Runs, to_milliseconds
from advisor.models.process import Metrics

_STARTUP_CPU_S = 10
_IDLE_CORES = 0.005
_MIN_SLOT_TIME = 10 * MINUTE
_MIN_BUSY_SLOTS = 0.2
"""With fewer busy slots per process on average, idle CPU time would dominate the estimate."""
_SHARES = np.linspace(1, 0, 101)
"""Descending: if the cores were always saturated, all high shares fit equally well."""
_CHUNK = 500_000


def estimate_cpu_share(history: History, metrics: Sequence[Metrics], cores: int) -> float | None:
    """The share that best fits the CPU time in `metrics` since each process started."""
    now, runs = to_milliseconds(history.read_at), history.runs
    samples = ((process.started_at, process.cpu_s) for process in metrics)
    usage = [(to_milliseconds(at), cpu_s) for at, cpu_s in samples if at and cpu_s is not None]
    usage = [(started, cpu_s) for started, cpu_s in usage if started < now]
    if not (usage and len(runs)):
        return None
    since = min(started for started, _ in usage)
    if history.pruned or now - since > WINDOW_DAYS * DAY:
        since = max(since, int(runs.arrived[0]))
    # Rounded to minutes, so that consecutive samples hit the cache.
    time_at_level = _compute_time_at_level(history, since // MINUTE * MINUTE, cores)
    levels = np.arange(len(time_at_level))
    span = now - since
    if levels @ time_at_level < max(_MIN_SLOT_TIME, _MIN_BUSY_SLOTS * cores * span):
        return None
    rates = [(cpu_s - _STARTUP_CPU_S) * SECOND / (now - started) for started, cpu_s in usage]
    # Unsaved runs used their part of the CPU too.
    saved = summarize_history(history).saved_share
    used = max(float(np.mean(rates)) - _IDLE_CORES, 0) * cores * span * saved
    # A worker with n active runs uses n × share of its core, up to 1.
    predicted = np.minimum(np.outer(_SHARES, levels), 1) @ time_at_level
    return round(float(_SHARES[np.abs(predicted - used).argmin()]), 2)


def remove_contention(runs: Runs, workers: int, share: float) -> Runs:
    """`runs` with the time that each would have taken alone on its worker's core."""
    ran = np.empty_like(runs.ran)
    for part in _split_by_worker(len(runs), workers):
        ran[part] = _compute_solo_times(runs[part], share)
    return runs.replace_columns(ran=ran)


def _compute_solo_times(runs: Runs, share: float) -> NDArray[np.int32]:
    times, levels = _compute_levels(runs)
    speeds = 1 / np.maximum(levels * share, 1)
    if speeds.min() == 1:
        return runs.ran
    work = np.concatenate(([0], np.cumsum(np.diff(times) * speeds[:-1])))
    starts = times.searchsorted(runs.started, "right") - 1
    solo = work[times.searchsorted(runs.stopped)] - work[starts]
    # That assumes fair scheduling. A Code node blocks the core until it ends, so early contended
    # runs appear short and late ones long. Only their sum is reliable, so it is averaged.
    contended = np.flatnonzero(speeds[starts] < 1)
    period = np.cumsum(speeds == 1)[starts[contended]]
    _, group = np.unique(period << 32 | runs.workflow[contended], return_inverse=True)
    means = np.bincount(group, solo[contended]) / np.bincount(group)
    solo[contended] += share * (means[group] - solo[contended])
    return np.asarray(np.maximum(solo.round(), 1), np.int32)


@lru_cache(maxsize=1)
def _compute_time_at_level(history: History, since: int, workers: int) -> NDArray[np.float64]:
    """For each n, the total time for which a worker had n active runs."""
    total, runs = np.zeros(1), history.runs[history.runs.find_range(since, 2**62)]
    for part in _split_by_worker(len(runs), workers):
        times, levels = _compute_levels(runs[part])
        spent = np.bincount(levels[:-1], np.diff(times), len(total))
        total = spent + np.pad(total, (0, len(spent) - len(total)))
    return total


def _split_by_worker(run_count: int, workers: int) -> Iterator[slice]:
    """Rows name no worker, but Redis serves the waiting workers round-robin.

    Chunks bound the memory. Contention is slightly underestimated at a chunk boundary.
    """
    for first in range(0, run_count, _CHUNK):
        last = min(first + _CHUNK, run_count)
        yield from (slice(start, last, workers) for start in range(first, last)[:workers])


def _compute_levels(runs: Runs) -> tuple[TimeArray, NDArray[np.int32]]:
    """All start and end times in order, and the number of active runs after each."""
    events = sort_times(np.concatenate((runs.started * 2, runs.stopped * 2 + 1)))
    return events >> 1, (1 - 2 * (events & 1)).cumsum(dtype=np.int32)
