"""Simulates a FIFO queue: the waits of the recorded arrivals on another fleet."""

from dataclasses import dataclass
from heapq import heappop, heappush, heapreplace
from math import inf
from typing import Any

import numpy as np
from numpy.typing import NDArray

from advisor.analysis.sizing.timeline import count_overlaps, sort_times
from advisor.models.history import Runs

type Milliseconds = NDArray[np.float32]

_MAX_MERGED_BLOCKS = 64
_BLOCK = 128
"""Runs are replayed in blocks of this many, and a block that cannot queue is skipped."""


@dataclass(frozen=True, slots=True, eq=False)
class ReplayResult:
    """For each run, in the order of `Runs`."""

    waits: Milliseconds
    """From arrival to start."""
    delays: Milliseconds
    """The wait plus the slowdown from CPU contention."""


class Replay:
    """Precomputes the demand of `runs`, so that each slot count is fast to simulate."""

    def __init__(self, runs: Runs) -> None:
        self.runs = runs
        self._ends = runs.arrived + runs.ran
        levels = count_overlaps(runs.arrived, sort_times(self._ends))
        self._block_demand = np.maximum.reduceat(levels, np.arange(0, len(runs), _BLOCK))
        self.demand = int(self._block_demand.max(initial=0))
        """The slot count at which no run waits."""

    def compute_waits(self, slots: int) -> Milliseconds:
        """With the recorded run times, ignoring CPU contention."""
        arrived, ran = self.runs.arrived, self.runs.ran
        waits = np.zeros(len(arrived), np.float32)
        if slots >= self.demand:
            return waits
        free_at = [0.0] * slots
        done, delayed_until = 0, -inf
        for first, last, saturated in self._list_segments(slots):
            if not saturated and arrived[first] >= delayed_until:
                continue
            if done < first:
                # Sorted, so it is still a heap. The skipped runs did not wait.
                ends = np.concatenate((free_at, self._ends[done:first]))
                free_at = np.sort(ends)[-slots:].tolist()
            done = last
            block = slice(first, done)
            arrivals, lengths = arrived[block].astype(float), ran[block].astype(float)
            freed = [
                heapreplace(free_at, (at if at > free_at[0] else free_at[0]) + length)
                for at, length in zip(arrivals.tolist(), lengths.tolist(), strict=True)
            ]
            late = np.array(freed) - arrivals
            if (delayed := late > 0).any():
                waits[block] = np.maximum(late, 0)
                delayed_until = max(delayed_until, (self._ends[block] + late)[delayed].max())
        return waits

    def simulate(self, slots: int, cpu_capacity: float = inf) -> ReplayResult:
        """When more than `cpu_capacity` runs are active, they share the CPU and slow down."""
        if min(slots, self.demand) <= cpu_capacity:
            waits = self.compute_waits(slots)
            return ReplayResult(waits, waits)
        size = len(self.runs)
        result = ReplayResult(np.zeros(size, np.float32), np.zeros(size, np.float32))
        fleet = _SharedCpu(slots, cpu_capacity, result)
        done = 0
        for first, last, saturated in self._list_segments(cpu_capacity):
            if saturated or fleet.is_delayed:
                if done < first:
                    fleet.skip_to(int(self.runs.arrived[first]), self._ends, done, first)
                done = last
                fleet.add_runs(self.runs.arrived[first:done], self.runs.ran[first:done], first)
        fleet.drain()
        return result

    def simulate_serial(self, slots: int, cores: int) -> ReplayResult:
        """For CPU-bound runs: Node.js keeps each on its core until it ends."""
        delays = self.compute_waits(min(cores, slots))
        # A run gets its slot when all but `slots - 1` of those before it have ended.
        freed = np.sort(self._ends + delays)[:-slots]
        waits = np.zeros_like(delays)
        waits[slots:] = np.maximum(freed - self.runs.arrived[slots:], 0)
        return ReplayResult(waits, delays)

    def _list_segments(self, capacity: float) -> list[tuple[int, int, bool]]:
        """Each segment's bounds, and whether its demand exceeds `capacity`. Those that do merge."""
        saturated = self._block_demand > capacity
        begins = np.ones(len(saturated), bool)
        begins[1:] = ~(saturated[1:] & saturated[:-1])
        begins[::_MAX_MERGED_BLOCKS] = True
        edges = [*(np.flatnonzero(begins) * _BLOCK).tolist(), len(self.runs)]
        return list(zip(edges[:-1], edges[1:], saturated[begins].tolist(), strict=True))


class _SharedCpu:
    """Simulates processor sharing: all active runs slow down by the same factor.

    `work` is a virtual clock that advances at the speed of the runs, so each run ends at a fixed
    value of it, regardless of later arrivals.
    """

    def __init__(self, slots: int, cpu_capacity: float, result: ReplayResult) -> None:
        self._slowdown = [max(1.0, active / cpu_capacity) for active in range(slots + 1)]
        self._slots, self._result = slots, result
        self._active: list[tuple[float, int, float]] = []
        """A heap of: the `work` at which a run ends, its index, and its uncontended end time."""
        self._now = self._work = self._delayed_until = 0.0

    @property
    def is_delayed(self) -> bool:
        """Whether a delayed run may still be active."""
        return self._work < self._delayed_until or self._slowdown[len(self._active)] > 1

    def skip_to(self, now: int, ends: NDArray[np.int64], first: int, last: int) -> None:
        """Skips the runs from `first` to `last`, which neither waited nor slowed down."""
        active = [(end, index, end) for _, index, end in self._active if end > now]
        for index in (first + np.flatnonzero(ends[first:last] > now)).tolist():
            active.append((float(ends[index]), index, float(ends[index])))
        self._active = sorted(active)
        self._now = self._work = self._delayed_until = float(now)

    def add_runs(self, arrived: NDArray[Any], ran: NDArray[Any], first: int) -> None:
        active, slowdown, slots = self._active, self._slowdown, self._slots
        delays, now, work = self._result.delays, self._now, self._work
        lag, count = now - work, len(active)
        starts = []
        arrivals, lengths = arrived.astype(float).tolist(), ran.astype(float).tolist()
        for index, (at, length) in enumerate(zip(arrivals, lengths, strict=True), first):
            while count:
                ends_at = now + (active[0][0] - work) * slowdown[count]
                if ends_at > at and count < slots:
                    break
                work, ended, solo_end = heappop(active)
                now, count = ends_at, count - 1
                if now > solo_end:
                    delays[ended] = now - solo_end
            if at > now:
                work += (at - now) / slowdown[count]
                now = at
            starts.append(now)
            heappush(active, (work + length, index, at + length))
            count += 1
        waits = np.array(starts) - arrived
        self._result.waits[first : first + len(starts)] = waits
        if now - work > lag + 1e-3 or waits.any():
            self._delayed_until = max(active)[0]
        self._now, self._work = now, work

    def drain(self) -> None:
        """Runs the active runs to completion, and records their delays if any is delayed."""
        if not self.is_delayed:
            return
        while self._active:
            slowdown = self._slowdown[len(self._active)]
            work, ended, solo_end = heappop(self._active)
            self._now += (work - self._work) * slowdown
            self._work = work
            self._result.delays[ended] = max(self._now - solo_end, 0)
