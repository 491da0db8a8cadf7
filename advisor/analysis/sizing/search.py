"""The smallest fleet that meets the target, also with one worker down."""

from bisect import bisect_left
from typing import TYPE_CHECKING, NamedTuple

from advisor.analysis.limits.capacity import MIN_WORKERS
from advisor.analysis.sizing.inputs import MAX_WORKERS

if TYPE_CHECKING:
    from advisor.analysis.sizing.forecast import Forecast

_MAX_LINEAR_STEPS = 3
WORKER_RANGE = range(MIN_WORKERS, MAX_WORKERS + 1)


class Fleet(NamedTuple):
    workers: int
    concurrency: int

    def __str__(self) -> str:
        return f"{self.workers} × {self.concurrency}"


def find_smallest_fleet(
    forecast: Forecast, target_s: float, choices: tuple[int, ...], workers: range = WORKER_RANGE
) -> Fleet | None:
    """Minimizes the count in `workers`, then the concurrency in `choices`. None if all fail."""

    def meets_target(total: int, concurrency: int) -> bool:
        return forecast.predict(max(total - 1, 1), concurrency).delays.p95 <= target_s

    workers = workers[: max(forecast.count_sufficient_workers(choices[-1]) + 2 - workers.start, 1)]
    sample = forecast.sample
    estimate = find_smallest_fleet(sample, target_s, choices[-1:], workers) if sample else None
    low, high, highest = 0, len(workers), choices[-1]
    if estimate:  # An exact estimate needs only two replays.
        index = workers.index(estimate.workers)
        for _ in range(_MAX_LINEAR_STEPS):
            if not low <= index < high:
                break
            if meets_target(workers[index], highest):
                high, index = index, index - 1
            else:
                low = index = index + 1
    index = bisect_left(workers, True, low, high, key=lambda total: meets_target(total, highest))
    if index == len(workers):
        return None
    total = workers[index]
    lowest = bisect_left(choices[:-1], True, key=lambda choice: meets_target(total, choice))
    return Fleet(total, choices[lowest])
