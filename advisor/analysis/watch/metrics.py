"""The eight metrics to watch in queue mode, and the series that chart each."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import floor
from operator import attrgetter
from statistics import median

from advisor.analysis.engine.check_result import CheckResult
from advisor.common.formatting import MIB, format_bytes, format_duration
from advisor.models.metric_sample import MetricSample

_MIN_GAP_S = 10

type Series = Callable[[MetricSample], float | None]


@dataclass(frozen=True, slots=True)
class WatchMetric:
    id: str
    title: str
    format_value: Callable[[float], str]
    series: Mapping[str, Series]
    """The primary series first."""
    source: str
    min_scale: float = 1
    """A chart reaches at least this high, so that noise near zero does not fill it."""


@dataclass(frozen=True, slots=True)
class MetricResult:
    shape: str
    """A word, such as "draining"."""
    current: str
    result: CheckResult


def format_integer(number: float) -> str:
    return f"{number:,.0f}"


def format_percent(cores: float) -> str:
    return f"{cores:.0%}"


def _get_median_s(milliseconds: Sequence[int]) -> float | None:
    return milliseconds[len(milliseconds) // 2] / 1000 if milliseconds else None


def _get_failure_rate(sample: MetricSample) -> float | None:
    if sample.webhook_calls is None:
        return None
    return (sample.webhook_failures or 0) / max(1, sample.webhook_calls)


_DEPTHS = {"waiting": attrgetter("waiting"), "running": attrgetter("active")}
_WORKERS = {"busiest": attrgetter("max_worker_cpu"), "the others": attrgetter("other_workers_cpu")}
_TIMES: dict[str, Series] = {
    "wait": lambda sample: _get_median_s(sample.waits_ms),
    "run": lambda sample: _get_median_s(sample.runs_ms),
}
_CPU_SOURCE = "metrics, else Docker"

QUEUE = WatchMetric(
    "queue-depth", "Queue depth", format_integer, _DEPTHS, "Redis, else the database", 5
)
WORKER_CPU = WatchMetric("worker-cpu", "Worker CPU", format_percent, _WORKERS, _CPU_SOURCE)
MAIN_CPU = WatchMetric(
    "main-cpu", "Main CPU", format_percent, {"main": attrgetter("main_cpu")}, _CPU_SOURCE
)
TIMES = WatchMetric("execution-time", "Wait + run time", format_duration, _TIMES, "the database")
CONNECTIONS = WatchMetric(
    "connections",
    "DB connections",
    format_integer,
    {"in use": attrgetter("connections")},
    "Postgres",
    20,
)
REDIS_MEMORY = WatchMetric(
    "redis-memory",
    "Redis memory",
    format_bytes,
    {"used": attrgetter("redis_memory")},
    "Redis",
    16 * MIB,
)
STALLED = WatchMetric(
    "stalled-jobs", "Stalled jobs", format_integer, {"stalled": attrgetter("stalled")}, "Redis"
)
WEBHOOKS = WatchMetric(
    "webhook-errors",
    "Webhook errors",
    format_percent,
    {"429 or 5xx": _get_failure_rate},
    "metrics",
    0.05,
)


def resample_series(
    samples: Sequence[MetricSample], get_value: Series, cells: int, start: float, end: float
) -> list[float | None]:
    """The maximum in each of `cells` equal intervals. None for an interval with no sample."""
    values: list[float | None] = [None] * cells
    steps = [later.at - earlier.at for earlier, later in pairwise(samples)]
    longest = max(_MIN_GAP_S, 4 * median(steps or [0]))
    per_second = cells / max(end - start, 1)
    for sample, step in zip(samples, [longest, *steps], strict=False):
        if (value := get_value(sample)) is None:
            continue
        last = min(cells - 1, int((sample.at - start) * per_second))
        # A sample covers the time since the previous one, unless a gap separates them.
        covered = step if step <= longest and not sample.is_first else 0
        first = min(last, floor((sample.at - covered - start) * per_second) + 1)
        for cell in range(max(0, first), last + 1):
            values[cell] = max(value, values[cell] or 0)
    return values
