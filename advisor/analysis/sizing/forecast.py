"""Predicts the waits of a history's runs on any fleet."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from math import ceil, inf

import numpy as np

from advisor.analysis.sizing.cpu import remove_contention
from advisor.analysis.sizing.replay import Milliseconds, Replay
from advisor.analysis.sizing.summary import find_busiest_start
from advisor.analysis.sizing.timeline import Percentiles, compute_percentiles, find_peak
from advisor.models.history import HOUR, MINUTE, SECOND, History, Runs

MAX_RUNS = 3_000_000
"""The limit on the result of `scale_runs`."""
_MIN_RUNS_TO_SAMPLE = 20_000
_SAMPLE_STRIDE_HOURS = 17
"""A prime, so that the sample has every hour of the day."""
_UNQUEUED_MS = 100
_MAX_LOAD_TIME_MS = 20


@dataclass(frozen=True, slots=True)
class Prediction:
    waits: Percentiles
    delays: Percentiles
    """The wait plus the slowdown from CPU contention. The target applies to this."""
    worst_hour_s: float
    """The p95 delay in the clock hour where it is highest."""
    peak_queue: int


class Forecast:
    def __init__(self, runs: Runs, cpu_share: float = 0, window_s: float | None = None) -> None:
        self.runs, self.cpu_share = runs, cpu_share
        self.window_s = window_s
        """Set when only the busiest window of the history is replayed."""
        self.replay = Replay(runs)
        hours = np.arange(runs.arrived[0] // HOUR, runs.arrived[-1] // HOUR + 1) * HOUR
        self._hours = np.unique(np.append(runs.arrived.searchsorted(hours), len(runs)))
        """The index of the first run of each non-empty hour, then `len(runs)`."""
        self._cache: dict[tuple[int, float], Prediction] = {}

    def predict(self, workers: int, concurrency: int, vcpus: int | None = None) -> Prediction:
        slots = workers * concurrency
        cpu_capacity = min(workers, vcpus or workers) / self.cpu_share if self.cpu_share else inf
        if min(slots, self.replay.demand) <= cpu_capacity:
            slots, cpu_capacity = min(slots, self.replay.demand), inf
        if (slots, cpu_capacity) not in self._cache:
            self._cache[slots, cpu_capacity] = self._predict(slots, cpu_capacity)
        return self._cache[slots, cpu_capacity]

    @cached_property
    def sample(self) -> Forecast | None:
        """A subset of the hours of a long history, for a fast initial estimate."""
        if len(self.runs) < _MIN_RUNS_TO_SAMPLE or len(self._hours) < 4 * _SAMPLE_STRIDE_HOURS:
            return None
        chosen = np.arange(len(self._hours) - 1) % _SAMPLE_STRIDE_HOURS == 0
        return Forecast(self.runs[np.repeat(chosen, np.diff(self._hours))], self.cpu_share)

    def count_sufficient_workers(self, concurrency: int) -> int:
        """The worker count at which no run waits or slows down."""
        return ceil(self.replay.demand * max(1 / concurrency, self.cpu_share))

    def _predict(self, slots: int, cpu_capacity: float) -> Prediction:
        if self.cpu_share == 1 and cpu_capacity < slots:
            replayed = self.replay.simulate_serial(slots, int(cpu_capacity))
        else:
            replayed = self.replay.simulate(slots, cpu_capacity)
        waits = compute_percentiles(replayed.waits)
        queued = np.flatnonzero(replayed.waits >= 1)
        arrived = self.runs.arrived[queued]
        return Prediction(
            waits,
            waits if replayed.delays is replayed.waits else compute_percentiles(replayed.delays),
            self._find_worst_hour(replayed.delays),
            find_peak(arrived, arrived + replayed.waits[queued].astype(np.int64))[0],
        )

    def _find_worst_hour(self, delays: Milliseconds) -> float:
        maximums = np.maximum.reduceat(delays, self._hours[:-1]) / SECOND
        worst = 0.0
        for hour in np.argsort(-maximums):
            if maximums[hour] <= worst:
                break
            first, last = self._hours[hour : hour + 2]
            worst = max(worst, compute_percentiles(delays[first:last]).p95)
        return worst


@lru_cache(maxsize=2)
def build_forecast(
    history: History, growth: float, cpu_share: float, past_workers: int | None
) -> Forecast:
    """`history` must have at least one run."""
    runs = history.runs
    if cpu_share and past_workers:
        runs = remove_contention(runs, past_workers, cpu_share)
    # Loading a run is database I/O, so it adds no CPU time.
    runs = runs.replace_columns(ran=runs.ran + round(_estimate_load_time(runs) * (1 - cpu_share)))
    part = _select_scalable_runs(runs, growth)
    window_s = int(part.arrived[-1] - part.arrived[0]) / SECOND if part is not runs else None
    return Forecast(scale_runs(part, growth), cpu_share, window_s)


def _estimate_load_time(runs: Runs) -> int:
    """A worker holds the slot while it loads a run; that time is an unqueued run's wait."""
    sample = runs.waited[:: len(runs) // 10_000 + 1]
    unqueued = sample[sample < _UNQUEUED_MS]
    return min(int(np.median(unqueued)), _MAX_LOAD_TIME_MS) if len(unqueued) else 0


def scale_runs(runs: Runs, growth: float) -> Runs:
    """Copies each run `growth` times. A copy arrives before the next run, to preserve bursts."""
    if growth == 1:
        return runs
    random = np.random.default_rng(0)
    copies = np.floor(growth + random.random(len(runs))).astype(np.int32)
    copies[0] = copies[0] or 1
    originals = np.repeat(np.arange(len(runs)), copies)
    intervals = np.minimum(np.diff(runs.arrived, append=runs.arrived[-1]), MINUTE)
    offsets = (intervals[originals] * random.random(len(originals))).astype(np.int64)
    offsets[np.diff(originals, prepend=-1) > 0] = 0
    scaled = runs[originals]
    return scaled.replace_columns(arrived=scaled.arrived + offsets)


def _select_scalable_runs(runs: Runs, growth: float) -> Runs:
    """All of `runs`, or their busiest window that stays within `MAX_RUNS` when scaled."""
    limit = int(MAX_RUNS / max(growth, 1))
    if growth == 1 or len(runs) <= limit:
        return runs
    length = max(int(runs.arrived[-1] - runs.arrived[0]), 1) * limit // len(runs)
    while True:
        start = find_busiest_start(runs, length)
        window = runs[runs.find_range(start, start + max(length, 1000))]
        if len(window) <= limit or length <= MINUTE:
            return window[:limit]
        length = length * 3 // 4
