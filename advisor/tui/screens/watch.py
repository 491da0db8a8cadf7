"""The eight metrics, live or from a recording."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import ClassVar, NamedTuple, override

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.widgets import Static

from advisor.actions.stack import Stack
from advisor.actions.watch import Watch
from advisor.analysis.engine.context import Context
from advisor.analysis.watch.metrics import MetricResult, WatchMetric, resample_series
from advisor.analysis.watch.summary import WatchSummary
from advisor.common.formatting import format_duration
from advisor.models.metric_sample import MetricSample
from advisor.reports import watch as watch_report
from advisor.reports.document import GLYPHS, Block, Text
from advisor.reports.sanitize import sanitize_line
from advisor.tui.base_screen import BaseScreen
from advisor.tui.widgets.menu import Menu
from advisor.tui.widgets.metric_plot import MetricPlot, PlotData
from advisor.tui.widgets.report import ReportView

_WIDE_MIN_WIDTH = 140
_ROW_TEXT_WIDTH = 50
_CONTAINER_INTERVAL_S = 5
_PLAY_TICK_S = 0.5
_PLAY_TICKS = 240
_SEEK_STEPS = 25
_BAR_WIDTH = 14
_STATUS_STYLES = {
    "pass": "$text-success",
    "warn": "$text-warning",
    "fail": "bold $text-error",
    "unknown": "$text-accent",
}
_RUNNING_ROW = Content("  Running now       jobs by worker, the longest runs (tab scrolls)")


class _View(NamedTuple):
    """The data to draw, copied from the time series, which another thread keeps changing."""

    summary: WatchSummary
    samples: Sequence[MetricSample]
    recent: Sequence[MetricSample]
    running: Sequence[Block]
    position: datetime | None
    """The playback position; None for a live stack."""


class WatchScreen(BaseScreen):
    HEADING = "Watch"
    HELP = """
        Each row is a measure: its shape in a word, its value now, and its course. The one that
        you pick is explained and charted below. A blank stretch is a gap. Times are UTC.

        A healthy queue spikes and drains. If it climbs while every worker is busy, the load is
        real. If it climbs while they are idle, more workers will not help: press d.

        Worker CPU shows the busiest worker, then the mean of the others. Wait and run time are
        medians, in that order: workers shorten the wait, never the run.

        Workers appear under the token that they lock jobs with, because Redis knows no other name.

        `n8n-advisor watch --save FILE` records all this, and --replay FILE plays it back in any
        command. In a recording, the other screens show the moment that you stop at here.
    """
    AUTO_FOCUS = "Menu"
    BINDINGS: ClassVar = [
        Binding("space", "play", "play", tooltip="Play or pause the recording"),
        Binding("left", "seek(-1)", "earlier", priority=True),
        Binding("right", "seek(1)", "later", priority=True),
        Binding("z", "zoom", "zoom", tooltip="Chart the last 15 minutes, or all of the time"),
        Binding("d", "app.open('diagnose')", "diagnose"),
        Binding("s", "open_sources", "sources"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._generation, self._watch = self.session.stack_generation, Watch()
        self._view: _View | None = None
        self._is_zoomed = self._is_playing = False

    @override
    def compose_body(self) -> ComposeResult:
        with Horizontal():
            with Vertical():
                yield Static(self._format_verdict(), id="verdict")
                yield Menu(id="metrics")
                yield Static(id="timeline", markup=False)
                with Vertical(id="detail"):
                    yield ReportView(id="explanation")
                    yield Horizontal(MetricPlot(), MetricPlot(), id="plots")
            running = ReportView(id="running")
            running.display = self._is_wide
            yield running

    def on_mount(self) -> None:
        self.set_interval(_PLAY_TICK_S, self._advance_playback)
        self.set_interval(_CONTAINER_INTERVAL_S, self._read_containers)
        self._read_containers()

    def on_screen_suspend(self) -> None:
        self._is_playing = False
        if self.session.stack.recording:
            # Deferred until now: other screens need more of the recording, which delays the charts.
            self.session.poller.poll_now()

    def on_resize(self) -> None:
        self.query_one("#running").display = self._is_wide
        self._draw_view()

    def on_option_list_option_highlighted(self) -> None:
        self._draw_timeline()
        self._draw_detail()

    @override
    def refresh_data(self) -> None:
        if self.session.stack_generation != self._generation:
            # Another stack was connected, so its samples start a new time series.
            self._generation, self._watch = self.session.stack_generation, Watch()
        if self.session.poller.samples:
            job = partial(_build_view, self._watch, self.session.stack, self.session.get_context())
            self.submit_job(job, self._show_view, "refresh")

    @override
    def is_loading(self) -> bool:
        return self._view is None

    @override
    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action in ("play", "seek"):
            return self.session.stack.recording is not None
        if action == "open_sources":
            return self.session.stack.recording is None
        if action == "zoom":
            return self._view is not None and self._view.recent[0].at > self._view.samples[0].at
        return super().check_action(action, parameters)

    def action_play(self) -> None:
        self._is_playing = not self._is_playing
        recording = self.session.stack.recording
        if recording and self._is_playing and recording.position == recording.end:
            self._move_position(-len(recording))
        self._draw_timeline()

    def action_seek(self, direction: int) -> None:
        if recording := self.session.stack.recording:
            self._move_position(direction * max(1, len(recording) // _SEEK_STEPS))

    def action_zoom(self) -> None:
        self._is_zoomed = not self._is_zoomed
        self._draw_view()

    def action_open_sources(self) -> None:
        self.open_screen("sources")

    @property
    def _is_wide(self) -> bool:
        return self.app.size.width >= _WIDE_MIN_WIDTH

    def _advance_playback(self) -> None:
        if self._is_playing and (recording := self.session.stack.recording):
            self._move_position(max(1, len(recording) // _PLAY_TICKS))
            self._is_playing = recording.position < recording.end

    def _move_position(self, snapshots: int) -> None:
        if recording := self.session.stack.recording:
            recording.step(snapshots)
            self._draw_verdict()
            self._draw_timeline()
            self.refresh_data()

    def _read_containers(self) -> None:
        stack = self.session.stack
        self.submit_job(lambda: self._watch.read_containers(stack), lambda _: None, "containers")

    def _show_view(self, view: _View) -> None:
        self._view = view
        self._draw_view()
        self.refresh_bindings()

    def _select_samples(self, view: _View) -> Sequence[MetricSample]:
        is_recent = self._is_zoomed or view.recent[0].at <= view.samples[0].at
        return view.recent if is_recent else view.samples

    def _draw_view(self) -> None:
        if (view := self._view) is None:
            return
        self._draw_verdict()
        rows = [self._format_row(view, *pair) for pair in view.summary.results]
        if not self._is_wide:
            rows.append(_RUNNING_ROW)
        menu = self.query_one(Menu)
        if menu.option_count != len(rows):
            menu.set_options(rows)
            menu.highlighted = 0
        for index, row in enumerate(rows):
            menu.replace_option_prompt_at_index(index, row)
        self.query_one("#running", ReportView).set_blocks(view.running)
        self._draw_timeline()
        self._draw_detail()

    def _draw_verdict(self) -> None:
        self.query_one("#verdict", Static).update(self._format_verdict(), layout=False)

    def _format_verdict(self) -> Content:
        view, recording = self._view, self.session.stack.recording
        if view is None:
            text = "Reading the recording" if recording else "No answer yet"
        elif recording and not self._is_playing and view.position not in (None, recording.position):
            text = f"Reading the recording. Below is still {view.position:%H:%M:%S}"
        else:
            verdict = view.summary.verdict
            mark = (f"{GLYPHS[verdict.status]} {verdict.status}  ", _STATUS_STYLES[verdict.status])
            return Content.assemble(mark, (sanitize_line(verdict.summary), "bold"))
        return Content.assemble((f"{GLYPHS['note']} wait  ", "$text-primary"), text)

    def _format_row(self, view: _View, metric: WatchMetric, result: MetricResult) -> Content:
        samples, status = self._select_samples(view), result.result.status
        cells = max(8, self.size.width - 64 * self._is_wide - _ROW_TEXT_WIDTH - 2)
        get_value = next(iter(metric.series.values()))
        values = resample_series(samples, get_value, cells, samples[0].at, samples[-1].at)
        return Content.assemble(
            (f"{GLYPHS[status]} ", _STATUS_STYLES[status]),
            f"{metric.title:<18}",
            (f"{result.shape:<13}", _STATUS_STYLES[status]),
            f"{result.current:>15}  ",
            (watch_report.render_sparse_sparkline(values, metric.min_scale), "dim"),
        )

    def _draw_timeline(self) -> None:
        if (view := self._view) is None:
            return
        samples = self._select_samples(view)
        text = f"Last {format_duration(round(samples[-1].at - samples[0].at))}"
        index = self.query_one(Menu).highlighted or 0
        for metric, _ in view.summary.results[index : index + 1]:
            text += f", from {metric.source}"
        if recording := self.session.stack.recording:
            elapsed = (recording.position - recording.start).total_seconds()
            length = (recording.end - recording.start).total_seconds()
            played = round(_BAR_WIDTH * elapsed / length) if length else _BAR_WIDTH
            bar = "━" * played + "╌" * (_BAR_WIDTH - played)
            state = "playing" if self._is_playing else "paused"
            text += f"   {bar} {state} {recording.position:%H:%M:%S}"
        self.query_one("#timeline", Static).update(text, layout=False)

    def _draw_detail(self) -> None:
        if (view := self._view) is None:
            return
        index = self.query_one(Menu).highlighted or 0
        blocks: Sequence[Block] = view.running or [Text("Nothing runs, as far as can be seen.")]
        plots: list[PlotData | None] = []
        if index < len(view.summary.results):
            metric, result = view.summary.results[index]
            samples, check = self._select_samples(view), result.result
            # The verdict is one metric's result, with the metric's title added to its summary.
            is_verdict = replace(view.summary.verdict, summary=check.summary) == check
            summary = "" if is_verdict and check.fix else f"{metric.title}: {check.summary}. "
            blocks = [Text(summary + check.fix)]
            plots = [
                PlotData(metric, label, samples)
                for label, get_value in metric.series.items()
                if any(get_value(sample) is not None for sample in samples)
            ]
        self.query_one("#explanation", ReportView).set_blocks(blocks)
        for widget, data in zip(self.query(MetricPlot), [*plots, None, None], strict=False):
            widget.set_data(data)


def _build_view(watch: Watch, stack: Stack, context: Context) -> _View:
    position = None
    if recording := stack.recording:
        position = recording.position
        watch.replay(recording)
    else:
        watch.add_new_snapshots(context.samples)
    summary = watch.build_summary(stack, watch.find_overruns(context.sections))
    running = [
        *watch_report.build_overrun_blocks(summary),
        *watch_report.build_running_blocks(summary.context.snapshot, watch.usage),
        *watch_report.build_gap_blocks(watch.series),
    ]
    return _View(summary, list(watch.series.points), list(watch.series.recent), running, position)
