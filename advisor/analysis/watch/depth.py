"""The recent trend of the queue depth, and the alarm for a sustained backlog."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import sqrt
from typing import Literal, NamedTuple

from advisor.common.formatting import format_duration
from advisor.models.metric_sample import MetricSample

ALARM_TIMEOUT_S = 900
_WINDOW_S = 120
_MIN_SPAN_S = 5
_MIN_GROWTH = 5
_CHECKS_PER_TIMEOUT = 30


class DepthSample(NamedTuple):
    at: float
    waiting: int
    dequeued: int | None


@dataclass(frozen=True, slots=True)
class DepthTrend:
    shape: Literal["empty", "filling", "draining", "climbing", "stuck", "level"]
    waiting: int
    change: int = 0
    seconds: float = 0
    """The time that `change` took."""

    @property
    def seconds_left(self) -> float:
        """Until a draining queue is empty."""
        return self.waiting * self.seconds / -self.change


@dataclass(frozen=True, slots=True)
class BacklogAlert:
    start: float
    end: float
    low: int
    high: int
    is_stuck: bool
    """No job was dequeued."""


def compute_depth_trend(samples: Sequence[MetricSample]) -> DepthTrend | None:
    """None when the latest sample has no queue depth."""
    if not samples or samples[-1].waiting is None:
        return None
    busy: deque[DepthSample] = deque()
    for sample in reversed(samples):
        if sample.waiting == 0 or sample.at < samples[-1].at - _WINDOW_S:
            break
        if sample.waiting is not None:
            busy.appendleft(DepthSample(sample.at, sample.waiting, sample.dequeued))
    if not busy:
        return DepthTrend("empty", 0)
    first, now = busy[0], busy[-1]
    seconds = now.at - first.at
    if seconds < _MIN_SPAN_S:
        return DepthTrend("filling", now.waiting)
    peak = max(reversed(busy), key=lambda depth: depth.waiting)
    drop, since_peak_s = peak.waiting - now.waiting, now.at - peak.at
    if since_peak_s >= _MIN_SPAN_S / 2 and drop >= _estimate_noise(busy, peak):
        return DepthTrend("draining", now.waiting, -drop, since_peak_s)
    change = now.waiting - first.waiting
    if _is_stuck(list(busy)):
        return DepthTrend("stuck", now.waiting, change, seconds)
    rises = change >= _estimate_noise(busy, first)
    return DepthTrend("climbing" if rises else "level", now.waiting, change, seconds)


def format_trend(trend: DepthTrend) -> str:
    waiting, span = f"{trend.waiting:,} waiting", format_duration(trend.seconds)
    match trend.shape:
        case "empty":
            return "nothing waits"
        case "filling":
            return f"{waiting}, too briefly to show a trend"
        case "draining":
            left = format_duration(max(1, round(trend.seconds_left)))
            return f"{waiting}, {-trend.change:,} fewer than {span} ago: empty in about {left}"
        case "stuck":
            return f"{waiting}, and no job was taken for {span}"
        case "climbing":
            return f"{waiting}, {trend.change:,} more than {span} ago"
        case "level":
            return f"{waiting}, about as many as {span} ago"


def _estimate_noise(depths: Sequence[DepthSample], since: DepthSample) -> float:
    """A stable queue's depth fluctuates by about the square root of the dequeued job count."""
    return max(2, 2 * sqrt(sum(depth.dequeued or 0 for depth in depths if depth.at > since.at)))


def _is_stuck(depths: Sequence[DepthSample]) -> bool:
    counted = [depth.dequeued for depth in depths[1:] if depth.dequeued is not None]
    return bool(counted) and not any(counted)


class BacklogAlarm:
    """Fires when the queue was non-empty for `timeout_s`, and kept growing or dequeued nothing."""

    def __init__(self, timeout_s: float = ALARM_TIMEOUT_S) -> None:
        self.timeout_s = timeout_s
        self.firing: BacklogAlert | None = None
        self.longest: BacklogAlert | None = None
        self._depths: deque[DepthSample] = deque()
        self._evaluated_at = 0.0

    def add_sample(self, sample: MetricSample) -> None:
        if sample.waiting is None:
            return
        depths = self._depths
        if sample.waiting == 0:
            depths.clear()
            self.firing = None
            return
        depths.append(DepthSample(sample.at, sample.waiting, sample.dequeued))
        while len(depths) > 1 and depths[1].at <= sample.at - self.timeout_s:
            depths.popleft()
        due = sample.at - self._evaluated_at >= self.timeout_s / _CHECKS_PER_TIMEOUT
        if due and sample.at - depths[0].at >= self.timeout_s:
            self._evaluated_at = sample.at
            self._evaluate_window(list(depths))

    def _evaluate_window(self, depths: list[DepthSample]) -> None:
        # Across a long gap the queue may have drained and filled again.
        is_continuous = all(b.at - a.at <= self.timeout_s / 3 for a, b in pairwise(depths))
        stuck = _is_stuck(depths)
        if not (is_continuous and (stuck or _is_growing(depths))):
            self.firing = None
            return
        start, low = (self.firing.start, self.firing.low) if self.firing else depths[0][:2]
        alert = self.firing = BacklogAlert(start, depths[-1].at, low, depths[-1].waiting, stuck)
        if not self.longest or alert.end - alert.start >= self.longest.end - self.longest.start:
            self.longest = alert


def _is_growing(depths: Sequence[DepthSample]) -> bool:
    """Compares minima, so that scheduled bursts which drain in between do not count."""
    waiting = [depth.waiting for depth in depths]
    if not (sixth := len(waiting) // 6):
        return False
    third = 2 * sixth
    early, middle, late = waiting[:third], waiting[third:-third], waiting[-third:]
    # One burst in mid-window raises the later minima too, but the depth is falling by the end.
    falling = min(late[sixth:]) < min(late[:sixth])
    grown = min(late) >= max(min(early) + _MIN_GROWTH, _estimate_noise(depths, depths[0]))
    return min(early) < min(middle) < min(late) and grown and not falling
