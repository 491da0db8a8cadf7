"""The loads that a drill can send. Each is bounded, and begins with one trial call."""

from dataclasses import replace
from typing import TYPE_CHECKING

from advisor.common.errors import InputError
from advisor.common.formatting import format_bytes, format_count, format_duration, format_timestamp
from advisor.models.load import MAX_HOLD_S, Call, Load

if TYPE_CHECKING:
    from advisor.models.history import History

MAX_CALLS = 5000
_MAX_BYTES = 1024**3
_INTERACTIVE_INTERVAL_S = 0.25
_BULK_LEAD_TIME_S = 1
_BULK_CALLS_PER_S = 50


def build_burst_load(call: Call, call_count: int, trial: Call) -> Load:
    return _build_load(f"{format_count(call_count, 'call')} at once", trial, [call] * call_count)


def build_peak_load(
    history: History, seconds: float, factor: float, call: Call, trial: Call
) -> Load:
    """Replays the arrivals of the busiest `seconds`. A probe call also copies each run time."""
    from advisor.analysis.sizing.summary import find_busiest_window
    from advisor.models import history as past

    runs = find_busiest_window(history, seconds)
    total = round(len(runs) * factor)
    if not total:
        raise InputError("production's history has no executions to copy; send a burst instead")
    _validate_call_count(total, "lower --factor or --minutes")
    arrived, ran = runs.arrived.tolist(), runs.ran.tolist()
    hold_times = [min(length / past.SECOND, MAX_HOLD_S) * call.webhook.is_probe for length in ran]
    calls = [
        replace(call, at_s=(arrived[index] - arrived[0]) / past.SECOND, hold_s=hold_times[index])
        for index in (number * len(runs) // total for number in range(total))
    ]
    start = format_timestamp(past.to_datetime(arrived[0]))
    window = f"production's busiest {format_duration(seconds)}, from {start}"
    description = f"{format_count(total, 'call')}: {window}, × {factor:g}"
    if capped_count := hold_times.count(MAX_HOLD_S):
        description += f"; {format_count(capped_count, 'run')} cut to {MAX_HOLD_S} s"
    return Load(description, ((trial,), tuple(calls)))


def build_isolation_load(
    interactive: Call, call_count: int, bulk: Call, bulk_count: int, trial: Call
) -> Load:
    offsets = [index * _INTERACTIVE_INTERVAL_S for index in range(call_count)]
    lead_time = _BULK_LEAD_TIME_S + bulk_count / _BULK_CALLS_PER_S
    alone = [replace(interactive, group="alone", at_s=offset) for offset in offsets]
    calls = [replace(bulk, group="bulk")] * bulk_count
    calls += [replace(interactive, group="beside", at_s=lead_time + offset) for offset in offsets]
    subject = format_count(call_count, "interactive call")
    description = f"{subject} alone, then again beside {format_count(bulk_count, 'bulk call')}"
    return _build_load(description, trial, alone, calls)


def _build_load(description: str, trial: Call, first: list[Call], *others: list[Call]) -> Load:
    """A probe's first call replaces `trial`, so that n8n runs exactly the requested number."""
    calls = [call for calls in (first, *others) for call in calls]
    _validate_call_count(len(calls), "send fewer")
    if (size := sum(call.response_bytes for call in calls)) > _MAX_BYTES:
        cause = f"{format_bytes(size)} of responses is over the limit of {format_bytes(_MAX_BYTES)}"
        raise InputError(f"{cause}: lower --mib or --calls")
    if first[0].webhook.is_probe:
        trial, first = replace(first[0], hold_s=0), first[1:]
    return Load(description, tuple(map(tuple, filter(None, ([trial], first, *others)))))


def _validate_call_count(call_count: int, fix: str) -> None:
    if call_count > MAX_CALLS:
        raise InputError(f"{call_count:,} calls is over the limit of {MAX_CALLS:,}: {fix}")
