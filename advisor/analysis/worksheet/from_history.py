"""Worksheet answers from the execution history.

A symptom counts in a history of any length. Its absence counts only in a history that is long
and complete enough to have shown it.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

import numpy as np

from advisor.analysis.engine.context import AnswerValue
from advisor.analysis.sizing import timeline
from advisor.analysis.sizing.replay import Replay
from advisor.analysis.sizing.summary import (
    MIN_RUNS,
    MIN_SAVED_SHARE,
    get_running_spans,
    summarize_history,
)
from advisor.analysis.worksheet.answer import SourcedAnswer, SourcedAnswers
from advisor.common.formatting import format_count, format_duration
from advisor.models.history import DAY, HOUR, MODES, SECOND, History, Runs, to_milliseconds

MIN_DAYS = 13
"""n8n retains 14 days by default, and the oldest retained run can be some hours newer."""
_WEEK = 7 * DAY
_WAIT_S = 2
MAIN_CALLS_PER_MINUTE = 600
_MIN_PEAK_DAYS = 3
_DOMINANT_SHARE = 0.8
_SLOWDOWN_RATIO = 10
_CAP_SAMPLE_SIZES = range(3, 201)
_WAIT_FRACTIONS = (0.15, 0.3, 0.45, 0.6, 0.8)
_CAPPED_MODES = [MODES.index(mode) for mode in ("webhook", "trigger", "chat")]

type _Evidence = tuple[AnswerValue | None, str]


@lru_cache(maxsize=1)
def measure_history(history: History) -> SourcedAnswers:
    limitation = describe_limitation(history)
    if not summarize_history(history).executions:
        return {"peak": SourcedAnswer(None, limitation or "", history.read_at)}
    evidence = _iter_evidence(history, limitation)
    answers = {name: SourcedAnswer(*item, history.read_at) for name, item in evidence}
    return _measure_load(history, limitation) | answers


def describe_limitation(history: History) -> str | None:
    """Why `history` cannot rule out a symptom; None if it can."""
    summary, arrived = summarize_history(history), history.runs.arrived
    if not summary.executions:
        return "no production execution is saved"
    if summary.saved_share < MIN_SAVED_SHARE:
        return f"only {summary.saved_share:.0%} of the runs were saved"
    span = int(arrived[-1] - arrived[0])
    if summary.days >= MIN_DAYS and span >= _WEEK:
        return None
    length = format_duration(span / SECOND)
    return f"pruning left {length} of history" if history.pruned else f"the history spans {length}"


@lru_cache(maxsize=8)
def replay_peak_waits(history: History, cap: int) -> timeline.Percentiles | None:
    """The waits that the hour around the peak would have had under `cap`."""
    if (peak_at := summarize_history(history).peak_at) is None:
        return None
    runs, start = history.runs, to_milliseconds(peak_at) - HOUR // 2
    longest = int(runs.waited.max()) + int(runs.ran.max())
    nearby = runs[runs.find_range(start - longest, start + HOUR)]
    return timeline.compute_percentiles(Replay(nearby[nearby.stopped > start]).compute_waits(cap))


def _iter_evidence(history: History, limitation: str | None) -> Iterator[tuple[str, _Evidence]]:
    def qualify(value: AnswerValue, source: str) -> _Evidence:
        return (None, f"{source}, but {limitation}") if limitation else (value, source)

    summary = summarize_history(history)
    waited = summary.busiest_hour_waits.p95
    source = f"p95 wait of {format_duration(waited)} in the busiest hour"
    if waited < _WAIT_S:
        yield "waits", qualify(False, source)
    elif _has_gained_slots(_get_started_runs(history), _get_busiest_hour(history)):
        yield "waits", (None, f"{source}, but more have run at once since")
    else:
        yield "waits", (True, source)

    calls = summary.peak_webhooks_per_minute
    source = f"at most {format_count(calls, 'webhook call')} a minute"
    yield "ingress", qualify(False, source) if calls < MAIN_CALLS_PER_MINUTE else (None, source)

    is_heavy, source = _detect_heavy_workflow(history)
    yield "one-workflow", qualify(False, source) if is_heavy is False else (is_heavy, source)

    yield "real-traffic", _detect_recurring_peak(history)
    yield "restarts", (None, f"the longest run took {format_duration(summary.run_times.max)}")
    if cap := _detect_cap(_get_started_runs(history)):
        saved = summary.saved_share >= _DOMINANT_SHARE
        yield "cap", (cap if saved else None, f"runs waited whenever {cap} were running")
    elif summary.waits.max < _WAIT_S:
        yield "cap", (None, f"nothing waited with {summary.peak_concurrency:,} running")


def _measure_load(history: History, limitation: str | None) -> dict[str, SourcedAnswer]:
    """With a `limitation`, the peak is a lower bound. So is the volume, unless from Insights."""
    summary = summarize_history(history)
    count, span = format_count(summary.executions, "execution"), summary.days * 86_400
    source = f"a lower bound: {limitation}" if limitation else f"{count} in {format_duration(span)}"
    peak_load = SourcedAnswer(summary.peak_concurrency, source, history.read_at, limitation)
    insights = history.insights
    insight_days = insights and summary.truncations and (history.read_at - insights.since).days
    if limitation is None or (insight_days or 0) >= MIN_DAYS:
        volume = SourcedAnswer(round(summary.per_day), summary.per_day_source, history.read_at)
    else:
        volume = replace(peak_load, value=round(summary.executions / max(summary.days, 1)))
    return {"peak": peak_load, "volume": volume}


def _get_started_runs(history: History) -> Runs:
    """Excludes queued runs, which `history` records as starting at `read_at`."""
    is_started = history.runs.started < to_milliseconds(history.read_at)
    return history.runs if is_started.all() else history.runs[is_started]


def _get_busiest_hour(history: History) -> Runs:
    began = summarize_history(history).busiest_hour
    start = to_milliseconds(began) if began else 0
    return history.runs[history.runs.find_range(start, start + HOUR)]


def _detect_heavy_workflow(history: History) -> tuple[bool | None, str]:
    """A large share of the slot time is not enough: a workflow may be light but frequent."""
    runs, summary = _get_started_runs(history), summarize_history(history)
    selected, period = _get_busiest_hour(history), "in the busiest hour"
    if summary.busiest_hour_waits.p95 >= _WAIT_S:
        selected, period = history.runs[history.runs.waited >= SECOND], "of the runs that waited"
    slot_time = np.bincount(selected.workflow, selected.ran)
    top = int(slot_time.argmax())
    share = float(slot_time[top] / slot_time.sum())
    name, usage = history.workflows[top].name, f"took {share:.0%} of the slot time {period}"
    if max(share, summary.top_workflow_share) < 0.5:
        return False, f'the heaviest, "{name}", {usage}'
    if not (is_top := runs.workflow == top).any():
        return None, f'"{name}" has most of the queue'
    typical = float(np.median(runs.ran[is_top]))
    source = f'"{name}" {usage}, at {format_duration(typical / SECOND)} a run'
    if share < _DOMINANT_SHARE or (~is_top).sum() < MIN_RUNS:
        return None, source
    fills_peak = _count_peak(runs[is_top]) >= _DOMINANT_SHARE * summary.peak_concurrency
    slow = typical >= _SLOWDOWN_RATIO * max(float(np.median(runs.ran[~is_top])), SECOND)
    return (fills_peak and slow) or None, source


def _detect_recurring_peak(history: History) -> _Evidence:
    summary = summarize_history(history)
    first, day_count = int(history.runs.arrived[0]), int(summary.days) + 1
    daily = timeline.compute_step_peaks(*get_running_spans(history), first, DAY, day_count)
    days = sum(2 * level >= summary.peak_concurrency for level in daily)
    source = f"half the peak or more on {days} of {format_count(len(daily), 'day')}"
    if summary.manual_share_at_peak > 0.5:
        return None, f"{summary.manual_share_at_peak:.0%} of the busiest hour's runs were manual"
    return days >= _MIN_PEAK_DAYS or None, source


def _has_gained_slots(runs: Runs, hour: Runs) -> bool:
    capped = runs[(runs.stopped > hour.arrived[0]) & np.isin(runs.mode, _CAPPED_MODES)]
    return _count_peak(capped) > _count_peak(capped[capped.arrived <= hour.arrived[-1]])


def _count_peak(runs: Runs) -> int:
    return timeline.find_peak(runs.started, runs.stopped)[0]


def _detect_cap(runs: Runs) -> int | None:
    """The concurrency at which recent runs waited, if it has not been exceeded since."""
    waiters = runs[np.flatnonzero(runs.waited >= SECOND)[-_CAP_SAMPLE_SIZES[-1] :]]
    if len(waiters) not in _CAP_SAMPLE_SIZES:
        return None
    since = runs[(runs.stopped > waiters.arrived[0]) & np.isin(runs.mode, _CAPPED_MODES)]
    starts, stops = np.sort(since.started), np.sort(since.stopped)
    # A freed slot is briefly idle, so one sample per wait could miss the cap.
    times = waiters.arrived + np.outer(_WAIT_FRACTIONS, waiters.waited).astype(np.int64)
    running = np.searchsorted(starts, times, "right") - np.searchsorted(stops, times, "right")
    highest = timeline.find_peak(starts, stops)[0]
    return highest if np.mean(running.max(axis=0) == highest) >= _DOMINANT_SHARE else None
