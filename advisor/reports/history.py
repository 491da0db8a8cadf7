"""The report of `history`: volume, peaks and waits over time."""

from collections.abc import Iterator
from datetime import timedelta
from functools import lru_cache
from math import ceil

from advisor.analysis.sizing import summary as sizing_summary
from advisor.analysis.sizing.load import compute_workflow_loads
from advisor.analysis.sizing.proposal import Proposal
from advisor.analysis.sizing.savings import find_savings
from advisor.analysis.sizing.summary import HistorySummary, summarize_history
from advisor.analysis.sizing.timeline import compute_step_peaks
from advisor.common.formatting import format_count, format_duration, format_timestamp
from advisor.models.history import HOUR, SECOND, WINDOW_DAYS, History, to_milliseconds
from advisor.models.unavailable import Unavailable
from advisor.reports.builders import serialize_fields
from advisor.reports.document import Block, Chart, Heading, Item, Preformatted, Report, Table, Text
from advisor.reports.load import LEGEND, build_load_table, build_saving_blocks, sort_loads

_DAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_SHADES = "·░▒▓█"
_STEP = 30 * SECOND


def build_no_history_item(reason: Unavailable) -> Item:
    if reason.unseen == "not yet":
        return Item("Reading the history", "note", label="wait")
    return Item(f"No history: {reason.detail}", "unknown")


@lru_cache(maxsize=1)
def build_history_report(history: History | Unavailable) -> Report:
    if isinstance(history, Unavailable):
        item = build_no_history_item(history)
        return Report("History", [item], {"unseen": str(history)}, "unknown")
    summary = summarize_history(history)
    data = serialize_fields(summary, truncations="cut_short", insufficiency="too_little")
    data |= {"estimated": history.estimated, "left_out": history.left_out}
    if not summary.executions:
        empty = Text(f"No production execution was saved in the last {WINDOW_DAYS} days.", "strong")
        return Report("History", [empty, *_build_caveats(history, summary)], data)
    week = sizing_summary.compute_weekly_profile(history)
    blocks = [*_build_statistics(summary), *_build_caveats(history, summary)]
    blocks += [Heading("Runs by weekday and hour, UTC"), Preformatted(_render_heat_map(week))]
    blocks += _build_busiest_hour(history, summary)
    return Report("History", blocks, data | {"runs_by_weekday_and_hour": week})


def build_history_load_report(proposal: Proposal, sort_key: str, top: int) -> Report:
    report = build_history_report(history := proposal.history)
    if isinstance(history, Unavailable):
        return report
    loads = sort_loads(compute_workflow_loads(history), sort_key)
    savings = find_savings(proposal)
    blocks = list(report.blocks)
    if loads:
        more = f" {len(loads) - top:,} more are not listed." * (len(loads) > top)
        blocks += [Heading("Who causes the load"), *build_saving_blocks(savings, proposal.fleet)]
        blocks += [build_load_table(loads[:top]), Text(LEGEND + more, "dim")]
    data = dict(report.data)
    data["workflows"] = [serialize_fields(load, blocker="behind") for load in loads]
    data["savings"] = [serialize_fields(saving, is_worthwhile="worthwhile") for saving in savings]
    return Report("History", blocks, data)


def _build_statistics(summary: HistorySummary) -> Iterator[Block]:
    assert summary.peak_at is not None
    executions = format_count(summary.executions, "execution")
    period = format_duration(summary.days * 86_400)
    peak = f"at most {summary.peak_concurrency:,} at once, on {format_timestamp(summary.peak_at)}"
    rate = f"{summary.per_day:,.0f} a day, by {summary.per_day_source}"
    yield Text(f"{executions} in {period}; {peak}.\n{rate}.", "strong")
    percentiles = {
        "Wait": summary.waits,
        "Wait in the busiest hour": summary.busiest_hour_waits,
        "Run time": summary.run_times,
    }
    rows = [[name, *map(format_duration, (s.p50, s.p95, s.max))] for name, s in percentiles.items()]
    yield Table(["", "p50", "p95", "Max"], rows, numeric=(1, 2, 3))


def _build_caveats(history: History, summary: HistorySummary) -> Iterator[Block]:
    yield from (Item(reason, "warn") for reason in summary.truncations)
    if history.insights and not summary.executions:
        yield Item(f"n8n's insights count {summary.per_day:,.0f} a day.", "note")
    yield from (Item(caveat, "note") for caveat in summary.caveats)


def _render_heat_map(week: list[list[float | None]]) -> str:
    maximum = max(runs or 0 for day in week for runs in day) or 1
    lines = ["    " + "".join(f"{hour:<9}" for hour in range(0, 24, 3))]
    for name, day in zip(_DAYS, week, strict=True):
        shades = (" " if runs is None else _SHADES[ceil(runs / maximum * 4)] for runs in day)
        lines.append(f"{name} " + "".join(shade * 3 for shade in shades))
    steps = (f"{_SHADES[index]} to {maximum * index / 4:,.0f}" for index in range(1, 5))
    return "\n".join([*lines, f"    · none  {'  '.join(steps)} an hour"])


def _build_busiest_hour(history: History, summary: HistorySummary) -> Iterator[Block]:
    assert summary.busiest_hour is not None
    first = to_milliseconds(summary.busiest_hour)
    started, stopped = sizing_summary.get_running_spans(history)
    executions = format_count(summary.busiest_hour_executions, "execution")
    yield Heading(f"The busiest hour: {executions} from {format_timestamp(summary.busiest_hour)}")
    spans = {"Running at once": (started, stopped)}
    if summary.busiest_hour_waits.max >= 1:
        spans["Waiting at once"] = (history.runs.arrived, started)
    time_labels = [f"{summary.busiest_hour + timedelta(hours=offset):%H:%M}" for offset in (0, 1)]
    for title, (starts, ends) in spans.items():
        peaks = compute_step_peaks(starts, ends, first, _STEP, HOUR // _STEP)
        yield Chart(title, peaks, *time_labels)
