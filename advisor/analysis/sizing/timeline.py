"""Percentiles and overlap counts of time intervals."""

from bisect import bisect_left
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from advisor.models.history import SECOND

type TimeArray = NDArray[np.int64]

_BLOCK = 1 << 20


@dataclass(frozen=True, slots=True)
class Percentiles:
    """In seconds."""

    p50: float
    p95: float
    max: float


def compute_percentiles(milliseconds: NDArray[Any]) -> Percentiles:
    if not len(milliseconds):
        return Percentiles(0, 0, 0)
    # numpy sorts with vector instructions; selecting is slower when most values are equal.
    ordered = np.sort(milliseconds)
    ranks = np.ceil(np.array([0.5, 0.95, 1]) * len(ordered)).astype(int) - 1
    return Percentiles(*(round(value / SECOND, 3) for value in ordered[ranks].tolist()))


def sort_times(times: TimeArray) -> TimeArray:
    """`times` are nearly sorted, for which the stable sort is many times faster."""
    return np.sort(times, kind="stable")


def count_overlaps(starts: TimeArray, ends: TimeArray) -> NDArray[np.int32]:
    """The number of open intervals at each start, including its own. Both inputs are sorted.

    An interval that ends at the instant when another starts does not overlap it.
    """
    levels = np.arange(1, len(starts) + 1, dtype=np.int32)
    for first in range(0, len(starts), _BLOCK):
        block = slice(first, first + _BLOCK)
        levels[block] -= np.searchsorted(ends, starts[block], side="right")
    return levels


def find_peak(starts: TimeArray, ends: TimeArray) -> tuple[int, int]:
    """The maximum number of open intervals, and the first time at which it is reached."""
    if not len(starts):
        return 0, 0
    starts, ends = sort_times(starts), sort_times(ends)

    def exceeds_level(level: int) -> NDArray[np.bool_]:
        return starts[level:] < ends[: len(ends) - level]

    levels = range(len(starts))
    maximum = bisect_left(levels, True, key=lambda level: not exceeds_level(level).any())
    reached = max(maximum - 1, 0)
    return maximum, int(starts[reached + exceeds_level(reached).argmax()])


def compute_step_peaks(
    starts: TimeArray, ends: TimeArray, first: int, step: int, steps: int
) -> list[int]:
    """The maximum number of open intervals in each of `steps` periods of `step` from `first`."""
    edges = first + step * np.arange(steps)
    inside = (ends > first) & (starts < first + step * steps) & (ends > starts)
    starts, ends = sort_times(starts[inside]), sort_times(ends[inside])
    peaks = np.searchsorted(starts, edges, "right") - np.searchsorted(ends, edges, "right")
    later = starts >= first
    np.maximum.at(peaks, (starts[later] - first) // step, count_overlaps(starts, ends)[later])
    return list(peaks.tolist())


def sum_overlap_time(
    starts: TimeArray, ends: TimeArray, since: TimeArray, until: TimeArray
) -> NDArray[np.int64]:
    """For each span from `since` to `until`, its total overlap with the intervals."""

    def sum_elapsed(times: TimeArray) -> NDArray[np.int64]:
        times = sort_times(times)
        totals = np.concatenate(([0], times.cumsum()))
        first, last = np.searchsorted(times, since), np.searchsorted(times, until)
        # The sums can overflow; their difference is still correct.
        return np.asarray((last * until - totals[last]) - (first * since - totals[first]))

    return sum_elapsed(starts) - sum_elapsed(ends)
