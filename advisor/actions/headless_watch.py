"""Runs the watch without the TUI, for a given duration or until the backlog alarm fires."""

import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from advisor.actions import recording
from advisor.actions.binding import RecordBinding, require_same_stack
from advisor.actions.evidence import save_watch_result
from advisor.actions.identify import identify_stack
from advisor.actions.records import open_record
from advisor.actions.stack import open_stack
from advisor.actions.target_options import TargetOptions
from advisor.actions.watch import Watch
from advisor.analysis.isolation.quota import QuotaOverrun
from advisor.analysis.watch.depth import ALARM_TIMEOUT_S
from advisor.analysis.watch.evaluation import format_epoch
from advisor.analysis.watch.summary import WatchSummary, build_measurement
from advisor.analysis.watch.time_series import TimeSeries
from advisor.common.errors import InputError, NoTargetError
from advisor.common.formatting import format_duration
from advisor.sources.recording import Recorder, Recording

_SAVE_INTERVAL_S = 3600
_REDISCOVER_S = 30


@dataclass(frozen=True, slots=True)
class WatchOptions:
    target: TargetOptions
    duration_s: float | None = None
    """Counted from the first snapshot in `recording_path`. None runs until the alarm fires."""
    interval_s: float = 5
    alarm_timeout_s: float = ALARM_TIMEOUT_S
    recording_path: Path | None = None
    with_history: bool = False
    baseline_path: Path | None = None
    record_path: Path | None = None


class HeadlessWatch:
    """Validates `options` at construction, so that no run fails on them after days."""

    def __init__(self, options: WatchOptions, notify: Callable[[str], None]) -> None:
        self._options, self._notify = options, notify
        self._stack = open_stack(options.target)
        if not self._stack.is_configured:
            raise NoTargetError("nothing to watch: give --redis, --postgres, --docker or --replay")
        if self._stack.recording and options.duration_s is not None:
            raise InputError("--for is for live servers; end a recording early with --at")
        path = options.baseline_path
        self._baseline = TimeSeries(Recording(path).iter_metric_samples()) if path else None
        self._file = open_record(options.record_path) if options.record_path else None
        if self._file and self._file.record.seal:
            notify(f"{self._file.path} is signed off: its plan is watched, and no summary is added")
        self._binding: RecordBinding | None = None
        self._filter = recording.SnapshotFilter()
        self.watch = Watch(options.alarm_timeout_s)
        self.stop_event = threading.Event()
        self._worst_overruns: dict[str, QuotaOverrun] = {}
        self._last_errors: dict[str, str] = {}

    def run(self) -> WatchSummary:
        with ExitStack() as resources:
            resources.callback(lambda: self._stack.close())
            if self._file:
                self._binding = require_same_stack(self._file, self._stack, self._notify)
            recorder = None
            if path := self._options.recording_path:
                recorder = resources.enter_context(self._start_recording(path))
                if self._options.with_history:
                    recording.record_lazy_facts(self._stack, recorder)
            if self._stack.recording:
                self.watch.replay(self._stack.recording)
                self._track_overruns()
            else:
                self._run_poll_loop(recorder)
        return self._build_summary()

    def save_result(self) -> None:
        if self._file is None or self._file.record.seal:
            return
        summary = self._build_summary()
        snapshot = summary.context.snapshot
        started_at = datetime.fromtimestamp(summary.context.series.start, UTC)
        result = build_measurement(summary)
        save_watch_result(self._file, result, snapshot.stack, started_at, snapshot.taken_at)

    def _build_summary(self) -> WatchSummary:
        return self.watch.build_summary(self._stack, self._worst_overruns.values(), self._baseline)

    def _start_recording(self, path: Path) -> Recorder:
        if (earlier := recording.read_earlier_recording(path)) is None:
            return recording.start_recording(self._stack, path, self._filter)
        start, duration_s = earlier.start.timestamp(), self._options.duration_s
        if duration_s is not None and time.time() >= start + duration_s:
            raise InputError(
                f"{path} began at {format_epoch(start)}, so its {format_duration(duration_s)} are "
                "over: read it with --replay, or save to another file"
            )
        for sample in earlier.iter_metric_samples():
            self.watch.series.add(sample)
        recorder = recording.start_recording(self._stack, path, self._filter)
        self._notify(f"going on with {path}, which began at {format_epoch(start)}")
        return recorder

    def _run_poll_loop(self, recorder: Recorder | None) -> None:
        duration_s, series = self._options.duration_s, self.watch.series
        span = f"for {format_duration(duration_s)}" if duration_s else "until the queue climbs"
        self._notify(f"watching {self._stack.name} {span}; Ctrl-C ends it with a summary")
        saved_at = rediscovered_at = time.monotonic()
        while True:
            started_at = time.monotonic()
            self._poll_once(recorder)
            remaining_s = float("inf") if duration_s is None else duration_s - series.seconds
            if remaining_s <= 0 or (series.alarm.firing and series.recent[-1].waiting):
                return
            if started_at - rediscovered_at >= _REDISCOVER_S:
                rediscovered_at = started_at
                self._rediscover_stack()
            if started_at - saved_at >= _SAVE_INTERVAL_S:
                saved_at = started_at
                self._try_write("record", self.save_result)
            next_poll_at = started_at + min(self._options.interval_s, remaining_s)
            if self.stop_event.wait(next_poll_at - time.monotonic()):
                return

    def _poll_once(self, recorder: Recorder | None) -> None:
        recent = self.watch.series.recent
        unavailable = recent[-1].unavailable if recent else ()
        had_mismatch = self._filter.mismatch is not None
        snapshot = self._filter.apply(self._stack, self._stack.take_snapshot())
        if self._filter.mismatch and not had_mismatch:
            self._notify(f"{self._filter.mismatch}; this is a gap until the first stack is back")
        if self._binding:
            self._binding.observe(identify_stack(self._stack, snapshot))
        self.watch.read_containers(self._stack)
        sample = self.watch.add_snapshot(snapshot)
        if recorder:
            self._try_write("recording", lambda: recorder.add_snapshot(snapshot, sample))
        for name in sample.unavailable:
            if name not in unavailable and not self._filter.mismatch:
                self._notify(f"{name} does not answer; still watching")
        for name in unavailable:
            if name not in sample.unavailable:
                self._notify(f"{name} answers again")
        self._track_overruns()

    def _track_overruns(self) -> None:
        for overrun in self.watch.find_overruns(self._file.record.sections if self._file else {}):
            if (worst := self._worst_overruns.get(overrun.name)) is None:
                self._notify(str(overrun))
            if worst is None or overrun.running > worst.running:
                self._worst_overruns[overrun.name] = overrun

    def _rediscover_stack(self) -> None:
        """A recreated container may have another address."""
        with suppress(InputError):
            reopened = self._stack.reopen(self._options.target)
            if reopened is not self._stack:
                self._stack.close()
                self._stack = reopened

    def _try_write(self, subject: str, write: Callable[[], None]) -> None:
        """Reports an error of `write` once and continues: a pager may depend on the watch."""
        try:
            write()
        except InputError as error:
            if self._last_errors.get(subject) != str(error):
                self._notify(f"{error}; still watching")
            self._last_errors[subject] = str(error)
        else:
            self._last_errors.pop(subject, None)
