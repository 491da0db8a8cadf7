"""Summary statistics of a history."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from itertools import batched

import numpy as np

from advisor.analysis.sizing.timeline import Percentiles, TimeArray, compute_percentiles, find_peak
from advisor.common.formatting import format_count, format_duration
from advisor.models.history import (
    DAY,
    HOUR,
    IN_PROCESS_WAIT_LIMIT,
    MINUTE,
    MODES,
    SECOND,
    WINDOW_DAYS,
    History,
    NamedWorkflow,
    Runs,
    to_datetime,
    to_milliseconds,
)

MIN_RUNS = 100
MIN_SPAN = DAY * 0.9
MIN_SAVED_SHARE = 0.8
"""With a smaller share of the runs saved, the history is not representative."""
_UNSAVED_TOLERANCE = 0.05
_HOURS_FROM_MONDAY_TO_1970 = 3 * 24
_INSIGHTS_MODES = [MODES.index(mode) for mode in MODES[:6] if mode != "chat"]


@dataclass(frozen=True, slots=True)
class HistorySummary:
    days: float
    """From the first saved run until the history was read."""
    executions: int
    """Saved runs that take a slot."""
    per_day: float
    """From n8n's insights if the history is truncated. A partial day counts as a day."""
    per_day_source: str
    peak_concurrency: int
    peak_at: datetime | None
    waits: Percentiles
    run_times: Percentiles
    busiest_hour: datetime | None
    """The start of the 60 minutes whose arrivals took the most slot time."""
    busiest_hour_executions: int
    busiest_hour_waits: Percentiles
    share_by_mode: Mapping[str, float]
    peak_webhooks_per_minute: int
    manual_share_at_peak: float
    """Of the runs that arrived in the busiest hour."""
    sub_workflow_runs: int
    sub_workflow_share: float
    """Of all runs, sub-workflows included."""
    largest_json_bytes: int | None
    largest_binary_bytes: int | None
    top_workflow: NamedWorkflow | None
    top_workflow_share: float
    """Of all slot time."""
    saved_share: float
    truncations: tuple[str, ...]
    """Sentences on what pruning or unsaved runs have removed from the history."""
    caveats: tuple[str, ...]
    """Sentences on what was estimated or excluded."""
    insufficiency: str | None
    """The reason why it is insufficient for sizing a fleet, or None."""


@lru_cache(maxsize=2)
def summarize_history(history: History) -> HistorySummary:
    runs = history.runs
    days = (to_milliseconds(history.read_at) - int(runs.arrived[0])) / DAY if len(runs) else 0.0
    concurrency, peak_at = find_peak(*get_running_spans(history))
    hour = find_busiest_start(runs, HOUR)
    in_hour = runs[runs.find_range(hour, hour + HOUR)]
    on_main = len(history.manual[history.manual.find_range(hour, hour + HOUR)])
    manual = on_main + int((in_hour.mode == MODES.index("manual")).sum())
    webhooks = runs.arrived[runs.mode == MODES.index("webhook")]
    by_minute = np.bincount((webhooks - webhooks[:1]) // MINUTE)
    by_mode = zip(MODES, np.bincount(runs.mode).tolist(), strict=False)
    slot_time = np.bincount(runs.workflow, runs.ran)
    sub_workflows = sum(history.sub_workflows.values())
    saved_share = _estimate_saved_share(history)
    truncations = _list_truncations(history, days, saved_share)
    per_day, per_day_source = _estimate_daily_volume(history, days, saved_share, bool(truncations))
    return HistorySummary(
        days=days,
        executions=len(runs),
        per_day=per_day,
        per_day_source=per_day_source,
        peak_concurrency=concurrency,
        peak_at=to_datetime(peak_at) if len(runs) else None,
        waits=compute_percentiles(runs.waited),
        run_times=compute_percentiles(runs.ran),
        busiest_hour=to_datetime(hour) if len(runs) else None,
        busiest_hour_executions=len(in_hour),
        busiest_hour_waits=compute_percentiles(in_hour.waited),
        share_by_mode={mode: total / len(runs) for mode, total in by_mode if total},
        peak_webhooks_per_minute=int(by_minute.max(initial=0)),
        manual_share_at_peak=manual / max(len(in_hour) + on_main, 1),
        sub_workflow_runs=sub_workflows,
        sub_workflow_share=sub_workflows / max(len(runs) + sub_workflows, 1),
        largest_json_bytes=history.largest_json_bytes,
        largest_binary_bytes=history.largest_binary_bytes,
        top_workflow=history.workflows[slot_time.argmax()] if len(runs) else None,
        top_workflow_share=float(slot_time.max() / slot_time.sum()) if len(runs) else 0.0,
        saved_share=saved_share,
        truncations=truncations,
        caveats=_list_caveats(history),
        insufficiency=_explain_insufficiency(runs, saved_share),
    )


def get_running_spans(history: History) -> tuple[TimeArray, TimeArray]:
    """Each run's start and stop time. A run that is still queued has an empty span."""
    started = history.runs.started
    stopped = started + history.runs.ran
    queued = started == to_milliseconds(history.read_at)
    stopped[queued] = started[queued]
    return started, stopped


def find_busiest_start(runs: Runs, length: int) -> int:
    """The start of the window of `length` ms whose arrivals used the most slot time."""
    if not len(runs):
        return 0
    step = max(length // 60, SECOND)
    first = int(runs.arrived[0]) // step * step
    edges = np.searchsorted(runs.arrived, np.arange(first, runs.arrived[-1] + step + 1, step))
    before = np.zeros(len(runs) + 1, np.int64)
    np.cumsum(runs.ran, out=before[1:])
    before = before[edges]
    ahead = before[np.minimum(np.arange(len(before)) + max(length // step, 1), len(before) - 1)]
    totals = np.where(np.diff(before) > 0, (ahead - before)[:-1], 0)
    return first + int(totals.argmax()) * step


def find_busiest_window(history: History, seconds: float) -> Runs:
    """The runs that arrived in the busiest window of `seconds`."""
    length = round(seconds * SECOND)
    start = find_busiest_start(history.runs, length)
    return history.runs[history.runs.find_range(start, start + length)]


def compute_weekly_profile(history: History) -> list[list[float | None]]:
    """The mean number of runs by weekday, from Monday, and UTC hour. None where never covered."""
    runs = history.runs
    last = max(to_milliseconds(history.read_at), int(runs.arrived[-1]))
    hours = np.arange(runs.arrived[0] // HOUR, last // HOUR + 2)
    cells = (hours[:-1] + _HOURS_FROM_MONDAY_TO_1970) % (7 * 24)
    totals = np.bincount(cells, np.diff(np.searchsorted(runs.arrived, hours * HOUR)), 7 * 24)
    covered = np.bincount(cells, minlength=7 * 24)
    means = [t / c if c else None for t, c in zip(totals.tolist(), covered.tolist(), strict=True)]
    return [list(day) for day in batched(means, 24, strict=True)]


def _estimate_saved_share(history: History) -> float:
    """By insights where they cover the saved runs, and otherwise by the gaps between ids."""
    runs, insights = history.runs, history.insights
    if insights and not len(runs):
        return 0.0
    by_ids = 1 - history.missing_ids / max(history.saved_rows + history.missing_ids, 1)
    if not insights:
        return by_ids
    # The first hour is partly pruned, so insights count more runs in it than remain.
    first_hour = int(runs.arrived[0]) // HOUR + 1 if history.pruned else 0
    first_hour = max(first_hour, min(insights.by_hour, default=0))
    counted = sum(total for hour, total in insights.by_hour.items() if hour >= first_hour)
    if not counted:
        return by_ids
    modes = runs.mode[np.searchsorted(runs.arrived, first_hour * HOUR) :]
    return min(int(np.bincount(modes, minlength=len(MODES))[_INSIGHTS_MODES].sum()) / counted, 1)


def _list_truncations(history: History, days: float, saved_share: float) -> tuple[str, ...]:
    reasons = []
    if history.pruned:
        retained = f"{format_duration(days * 86_400)} of {WINDOW_DAYS} days"
        reasons.append(f"Pruning has cut the history short: {retained} are left.")
    if saved_share < 1 - _UNSAVED_TOLERANCE:
        unsaved = f"About {1 - saved_share:.0%} of the runs were not saved"
        cause = '"do not save successful executions", or deleted'
        reasons.append(f"{unsaved} ({cause}), so they cannot be replayed.")
    return tuple(reasons)


def _list_caveats(history: History) -> tuple[str, ...]:
    sentences = [
        f"{title}: {'; '.join(f'{total:,} {reason}' for reason, total in counts.items())}."
        for title, counts in (("Estimated", history.estimated), ("Left out", history.left_out))
        if counts
    ]
    if not history.waits_told_apart and (history.runs.ran >= IN_PROCESS_WAIT_LIMIT).any():
        cause = "This role cannot read the workflows' nodes"
        sentences.append(f"{cause}, so time in a Wait may count as running.")
    return tuple(sentences)


def _estimate_daily_volume(
    history: History, days: float, saved: float, is_truncated: bool
) -> tuple[float, str]:
    # Pruning by count can leave only hours of a busy day.
    per_day = len(history.runs) / max(days, 1 / 24 if history.pruned and days > 0 else 1)
    if is_truncated and (insights := history.insights):
        counted_days = (history.read_at - insights.since).total_seconds() / 86_400
        # Insights that started recently have counted fewer runs than are saved.
        if (counted := insights.executions / max(counted_days, 1)) >= per_day:
            return counted, "n8n's insights"
    if 0 < saved < 1 - _UNSAVED_TOLERANCE:
        return per_day / saved, "saved executions and the share of the unsaved"
    return per_day, "saved executions"


def _explain_insufficiency(runs: Runs, saved_share: float) -> str | None:
    if not len(runs):
        return f"no execution was saved in the last {WINDOW_DAYS} days"
    if saved_share < MIN_SAVED_SHARE:
        return f"only {saved_share:.0%} of the runs were saved"
    if len(runs) < MIN_RUNS:
        return f"it has only {format_count(len(runs), 'execution')}"
    if (span := int(runs.arrived[-1] - runs.arrived[0])) < MIN_SPAN:
        return f"it spans only {format_duration(span / SECOND)}, less than a day"
    return None
