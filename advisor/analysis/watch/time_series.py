"""Stores any number of samples in bounded memory."""

from bisect import bisect_left
from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain
from operator import attrgetter
from statistics import fmean
from typing import Any

from msgspec.structs import replace

from advisor.analysis.watch.depth import ALARM_TIMEOUT_S, BacklogAlarm
from advisor.models.metric_sample import MAX_INTERVAL_S, MetricSample, compute_quantiles

RECENT_S = 900
NOT_WATCHING = "the watch was not running"
_MAX_POINTS = 400
_MAX_PENDING = 200
_MAX_GAPS = 20
_EXACT_BITS = 7
_REDUCED_FIELDS: dict[Callable[..., Any], list[str]] = {
    max: [
        "waiting",
        "active",
        "connections",
        "limited_connections_percent",
        "redis_memory",
        "stalled",
    ],
    fmean: ["max_worker_cpu", "other_workers_cpu", "main_cpu"],
    sum: ["webhook_calls", "webhook_failures", "crashed", "finished", "failed"],
}


@dataclass(slots=True)
class SampleGap:
    cause: str
    start: float
    end: float

    @property
    def seconds(self) -> float:
        return self.end - self.start


class DurationHistogram:
    """Accurate to 1%."""

    def __init__(self) -> None:
        self.count = 0
        self._weights: dict[int, float] = {}

    def add(self, milliseconds: Sequence[int], count: int) -> None:
        """`milliseconds` are quantiles that represent `count` executions."""
        self.count += count
        weights, weight = self._weights, count / len(milliseconds)
        for value in milliseconds:
            if (shift := value.bit_length() - _EXACT_BITS) > 0:
                value = (value >> shift << shift) + (1 << shift - 1)
            weights[value] = weights.get(value, 0) + weight

    def get_quantile(self, fraction: float) -> float:
        """In seconds."""
        values = sorted(self._weights)
        totals = list(accumulate(self._weights[value] for value in values))
        # `hi` selects the last value if rounding leaves every total below the target.
        return values[bisect_left(totals, fraction * self.count, hi=len(values) - 1)] / 1000


class TimeSeries:
    """Every sample of the last `RECENT_S`, and the full span as progressively merged `points`."""

    def __init__(
        self, samples: Iterable[MetricSample] = (), timeout_s: float = ALARM_TIMEOUT_S
    ) -> None:
        self.recent: deque[MetricSample] = deque()
        self.alarm = BacklogAlarm(timeout_s)
        self.waits, self.runs = DurationHistogram(), DurationHistogram()
        self.start = self.end = 0.0
        self.observed_s = 0.0
        """The time for which the queue depth was available."""
        self.gaps: list[SampleGap] = []
        """The longest `_MAX_GAPS`."""
        self.gap_counts: Counter[str] = Counter()
        self.step_s = 1.0
        self._points: list[MetricSample] = []
        self._pending: list[MetricSample] = []
        self._open_gaps: dict[str, SampleGap] = {}
        for sample in samples:
            self.add(sample)

    @property
    def seconds(self) -> float:
        return self.end - self.start

    @property
    def points(self) -> list[MetricSample]:
        return [*self._points, _merge_samples(self._pending)] if self._pending else self._points

    def list_recent(self, seconds: float) -> list[MetricSample]:
        return [sample for sample in self.recent if sample.at >= self.end - seconds]

    def add(self, sample: MetricSample) -> None:
        recent = self.recent
        if not recent:
            self.start = self.end = sample.at
        elif sample.at == self.end:
            return
        elif sample.at < self.end:
            # After the clock is set back, keep the samples in order instead of dropping them.
            sample = replace(sample, at=self.end + 0.001)
        self._track_gaps(sample)
        self.end = sample.at
        recent.append(sample)
        while recent[0].at < sample.at - RECENT_S:
            recent.popleft()
        self.alarm.add_sample(sample)
        if sample.waits_ms and sample.runs_ms:
            self.waits.add(sample.waits_ms, sample.finished)
            self.runs.add(sample.runs_ms, sample.finished)
        self._add_point(sample)

    def _track_gaps(self, sample: MetricSample) -> None:
        before = self.recent[-1] if self.recent else sample
        if self.recent and (sample.is_first or sample.at - before.at > MAX_INTERVAL_S):
            self._open_gaps = {NOT_WATCHING: self._open_gap(NOT_WATCHING, before, sample)}
            return
        if sample.waiting is not None and before.waiting is not None:
            self.observed_s += sample.at - before.at
        if not (sample.unavailable or self._open_gaps):
            return
        for gap in self._open_gaps.values():
            if gap.cause != NOT_WATCHING:
                gap.end = sample.at
        self._open_gaps = {
            cause: self._open_gaps.get(cause) or self._open_gap(cause, before, sample)
            for cause in (f"{name} did not answer" for name in sample.unavailable)
        }

    def _open_gap(self, cause: str, before: MetricSample, sample: MetricSample) -> SampleGap:
        self.gap_counts[cause] += 1
        if len(self.gaps) >= _MAX_GAPS:
            self.gaps.remove(min(self.gaps, key=lambda gap: gap.seconds))
        self.gaps.append(SampleGap(cause, before.at, sample.at))
        return self.gaps[-1]

    def _add_point(self, sample: MetricSample) -> None:
        pending = self._pending
        if pending and self._get_bucket(sample) != self._get_bucket(pending[0]):
            self._points.append(_merge_samples(pending))
            pending.clear()
        elif len(pending) >= _MAX_PENDING:
            pending[:] = [_merge_samples(pending)]
        pending.append(sample)
        while len(self._points) > _MAX_POINTS:
            self.step_s *= 2
            buckets: dict[float, list[MetricSample]] = {}
            for point in self._points:
                buckets.setdefault(self._get_bucket(point), []).append(point)
            self._points = [_merge_samples(points) for points in buckets.values()]

    def _get_bucket(self, sample: MetricSample) -> float:
        return (sample.at - self.start) // self.step_s


def _merge_samples(samples: Sequence[MetricSample]) -> MetricSample:
    """Gauges keep their maximum, so that no spike is lost. CPU keeps its mean."""
    if len(samples) == 1:
        return samples[0]
    fields = {}
    for reduce, names in _REDUCED_FIELDS.items():
        for name in names:
            if known := [value for value in map(attrgetter(name), samples) if value is not None]:
                fields[name] = reduce(known)
    return MetricSample(
        at=samples[-1].at,
        waits_ms=compute_quantiles(chain.from_iterable(sample.waits_ms for sample in samples)),
        runs_ms=compute_quantiles(chain.from_iterable(sample.runs_ms for sample in samples)),
        **fields,
    )
