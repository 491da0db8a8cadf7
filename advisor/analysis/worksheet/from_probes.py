"""Worksheet answers from recent samples. A sample at low load is no evidence about the peak."""

from collections.abc import Iterator, Sequence
from statistics import median

from advisor.analysis.limits.capacity import SATURATED_CORES
from advisor.analysis.worksheet.answer import SourcedAnswer, SourcedAnswers
from advisor.analysis.worksheet.questions import LOW_PEAK
from advisor.common.formatting import format_bytes, format_count, format_duration
from advisor.models.metric_sample import compute_cpu_usage
from advisor.models.snapshot import Snapshot
from advisor.models.unavailable import get_or_none

MIN_SAMPLES = 3
_PLATEAU_S = 55
"""A minute of samples spans a little less."""
_SLOW_S = 1
_FAST_S = 0.25
_NEAR_PEAK = 0.8
_WAITED_S = 5
_ORPHANED_S = 3600

type _Evidence = Iterator[tuple[str, str | bool | None, str]]


def measure_probes(samples: Sequence[Snapshot], peak: int | None) -> SourcedAnswers:
    """`peak` is None unless the exact peak concurrency is known."""
    latest = samples[-1]
    evidence = [*_measure_editor(samples, peak), *_measure_cpu(samples), *_measure_latest(latest)]
    return {name: SourcedAnswer(value, source, latest.taken_at) for name, value, source in evidence}


def count_running(snapshot: Snapshot) -> int | None:
    executions = get_or_none(snapshot.executions)
    return executions.running if executions else None


def _measure_editor(samples: Sequence[Snapshot], peak: int | None) -> _Evidence:
    points = [
        (count_running(sample), health.latency_s)
        for sample in samples
        if (main := get_or_none(sample.main)) and (health := get_or_none(main.health))
    ]
    if not points:
        return
    loaded = [(load, latency) for load, latency in points if load]
    busy = max(_NEAR_PEAK * peak, LOW_PEAK) if peak else None
    at_peak = [(load, latency) for load, latency in loaded if busy and load >= busy]
    chosen = at_peak if len(at_peak) >= MIN_SAMPLES else loaded
    latency = median(seconds for _, seconds in chosen or points)
    source = f"main answers in {format_duration(latency)}"
    if points[-1][0] is not None:
        source += f" with {max((load for load, _ in chosen), default=0):,} running"
    if len(chosen) >= MIN_SAMPLES and latency >= _SLOW_S:
        yield "editor", "under-load", source
    elif len(at_peak) >= MIN_SAMPLES and latency < _FAST_S:
        yield "editor", "fine", source
    else:
        yield "editor", None, f"{source}, which may not be the peak"


def _measure_cpu(samples: Sequence[Snapshot]) -> _Evidence:
    """Never "none": main's metrics show neither its task runner nor the database."""
    first, last = samples[0], samples[-1]
    if cores := max(compute_cpu_usage(first, last, "main").values(), default=None):
        span = (last.taken_at - first.taken_at).total_seconds()
        is_saturated = cores >= SATURATED_CORES and span >= _PLATEAU_S
        source = f"main used {cores:.0%} for {format_duration(span)}"
        yield "cpu", "n8n" if is_saturated else None, source


def _measure_latest(snapshot: Snapshot) -> _Evidence:
    main = get_or_none(snapshot.main)
    if main and (metrics := get_or_none(main.metrics)) and metrics.memory:
        yield "memory", None, f"main holds {format_bytes(metrics.memory)} now"
    database, executions = get_or_none(snapshot.database), get_or_none(snapshot.executions)
    # With nothing running, queued rows are stuck or lost, and are no evidence of load.
    if not (database and executions and executions.running and executions.queued_rows):
        return
    created = [row.created_at for row in executions.queued_rows if row.created_at]
    ages = [(database.now - created_at).total_seconds() for created_at in created]
    if recent := [age for age in ages if _WAITED_S <= age < _ORPHANED_S]:
        queued = format_count(executions.queued, "execution")
        yield "waits", True, f"{queued} queued now, for up to {format_duration(max(recent))}"
