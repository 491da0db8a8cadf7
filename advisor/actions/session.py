"""One run of the TUI: the stacks that it watches and the records that it writes."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from advisor.actions.context import build_absent_staging_context
from advisor.actions.identify import has_target, identify_stack
from advisor.actions.launch_options import LaunchOptions
from advisor.actions.poller import Poller
from advisor.actions.record_selector import RecordSelector
from advisor.actions.records import add_record, find_cutover_records, find_incident_records
from advisor.actions.stack import Stack, find_staging_target
from advisor.actions.target_options import TargetOptions
from advisor.actions.user import get_current_user
from advisor.analysis.engine.context import Context
from advisor.analysis.identity import IdentityTracker
from advisor.common.errors import InputError
from advisor.models.identity import StackIdentity
from advisor.models.snapshot import Snapshot
from advisor.models.unavailable import Unavailable
from advisor.procedures.attempts import ROLLBACK, has_cutover
from advisor.procedures.progress import list_open_items
from advisor.procedures.store import RecordFile

if TYPE_CHECKING:
    from advisor.actions.recording import SnapshotFilter
    from advisor.procedures.schema import Procedure
    from advisor.sources.recording import Recorder

_NO_STAGING = Unavailable("not configured", "advisor.toml marks no stack as staging")


class Session:
    """`on_change` is called from background threads whenever there is new data to show."""

    def __init__(self, options: LaunchOptions, on_change: Callable[[], None]) -> None:
        self.options, self._on_change = options, on_change
        self.user = get_current_user()
        self.error_message: str | None = None
        """The latest background error, until it has been shown."""
        self.stack_generation = 0
        """Incremented whenever the poller's samples may come from a different stack."""
        self.cutover_selector = RecordSelector(
            lambda: find_cutover_records(self.options.target, self.options.record_path)
        )
        self.incident_selector = RecordSelector(lambda: find_incident_records(self.options.target))
        self.latest_file = self.file
        self._tracker = IdentityTracker()
        self.poller = self._open_poller(options.target)
        self.staging_poller = self._open_staging_poller()
        if options.procedure_paths:
            _ = self.procedures
        self._recording: tuple[Recorder, SnapshotFilter] | None = None
        self._start_recording()

    @property
    def stack(self) -> Stack:
        return self.poller.stack

    @property
    def file(self) -> RecordFile:
        return self.cutover_selector.file

    @property
    def is_recording_paused(self) -> bool:
        """True while the target resolves to a stack other than the recorded one."""
        recording = self._recording
        return recording is not None and recording[1].mismatch is not None

    @property
    def runbook_selector(self) -> RecordSelector:
        """An incident has its own record, unless --record names an unsealed one."""
        is_named = self.options.record_path and not self.file.record.seal
        return self.cutover_selector if is_named else self.incident_selector

    @cached_property
    def procedures(self) -> dict[str, Procedure]:
        from advisor.procedures.library import load_procedures

        return load_procedures(self.options.procedure_paths)

    def get_context(self, file: RecordFile | None = None) -> Context:
        """Production's current facts, with the record applied. Never blocks."""
        return self._attach_record(self.poller.get_context(), file)

    def get_staging_context(self, file: RecordFile | None = None) -> Context:
        production = self.get_context(file)
        if self.staging_poller is None:
            context = build_absent_staging_context(_NO_STAGING)
        else:
            self.staging_poller.start()
            context = self.staging_poller.get_context()
        return replace(self._attach_record(context, file), production=production)

    def get_selector(self, procedure: Procedure) -> RecordSelector:
        record = self.file.record
        rolls_back = procedure.id == ROLLBACK and has_cutover(record) and not record.seal
        is_cutover = procedure.kind == "checklist" or rolls_back
        return self.cutover_selector if is_cutover else self.runbook_selector

    def find_resume_screen(self) -> str | None:
        """The screen on which the last run stopped. May block until the first snapshot."""
        if self.options.record_path:
            return "review" if self.file.record.seal else self.file.record.screen_id
        for selector in self._selectors:
            selector.wait_until_observed()
        saved = [selector.file for selector in self._selectors if selector.file.exists]
        latest = max(
            saved, key=lambda file: file.path.stat().st_mtime if file.path else 0, default=None
        )
        if latest is None or latest.record.seal or not list_open_items(latest.record):
            return None
        self.latest_file = latest
        return latest.record.screen_id

    def resolve_mismatch(self, selector: RecordSelector, *, is_same_stack: bool) -> None:
        if is_same_stack:
            selector.confirm()
        else:
            selector.start_new_record()
            if self.options.record_path and selector is self.cutover_selector:
                self.options = replace(self.options, record_path=selector.file.path)
        self.latest_file = selector.file

    def refresh(self) -> None:
        """Polls now, and opens a staging stack that advisor.toml has gained."""
        self.staging_poller = self.staging_poller or self._open_staging_poller()
        for poller in filter(None, (self.poller, self.staging_poller)):
            poller.poll_now()

    def connect(self, target: TargetOptions) -> None:
        poller = self._open_poller(target)
        self._stop_recording()
        self.poller.close()
        self.options, self.poller = replace(self.options, target=target), poller
        self._tracker = IdentityTracker()
        self.stack_generation += 1
        for selector in self._selectors:
            selector.reset_connection()
        try:
            self._start_recording()
        except InputError as error:
            self.options = replace(self.options, recording_path=None)
            self.error_message = str(error)
        poller.start()

    def switch_record(self, path: Path) -> None:
        options = replace(self.options, record_path=path)
        selector = RecordSelector(partial(find_cutover_records, options.target, path))
        self.options, self.cutover_selector, self.latest_file = options, selector, selector.file
        if self.poller.samples:
            self._match_records(identify_stack(self.stack, self.poller.samples[-1]))

    def close(self) -> None:
        self._stop_recording()
        for poller in filter(None, (self.poller, self.staging_poller)):
            poller.close()

    @property
    def _selectors(self) -> tuple[RecordSelector, RecordSelector]:
        return self.cutover_selector, self.incident_selector

    def _open_poller(self, target: TargetOptions) -> Poller:
        poller = Poller(target, self._handle_change)
        poller.on_snapshot = partial(self._handle_snapshot, poller)
        return poller

    def _attach_record(self, context: Context, file: RecordFile | None) -> Context:
        if file is None and not self.cutover_selector.is_usable:
            return context
        return add_record(context, file or self.file)

    def _open_staging_poller(self) -> Poller | None:
        staging = find_staging_target(self.options.target, self.options.staging_name)
        try:
            return Poller(staging, self._on_change) if staging else None
        except InputError as error:
            # An error in staging's settings must not block access to production.
            self.error_message = f"Staging is left out: {error}"
            return None

    def _handle_change(self) -> None:
        # The next save reports an invalid file.
        with suppress(InputError, OSError):
            self.file.reload()
        self._on_change()

    def _handle_snapshot(self, poller: Poller, snapshot: Snapshot) -> None:
        # A replaced poller still finishes its snapshot, and a replay's identity never changes.
        if poller is not self.poller or (poller.stack.recording and self._tracker.identity):
            return
        identity = identify_stack(self.stack, snapshot)
        if not (comparison := self._tracker.observe(identity)).is_same:
            self.error_message = comparison.describe("The target now")
            self._tracker = IdentityTracker()
            self._tracker.accept(identity)
            poller.samples = (snapshot,)
            poller.reload_facts()
            self.stack_generation += 1
        self._match_records(identity)
        if recording := self._recording:
            recorder, snapshot_filter = recording
            try:
                recorder.add_snapshot(snapshot_filter.apply(self.stack, snapshot))
            except InputError as error:
                self.error_message = str(error)

    def _match_records(self, identity: StackIdentity) -> None:
        for selector in self._selectors:
            file = selector.file
            try:
                if selector is self.cutover_selector and not has_target(self.stack, identity):
                    selector.use_without_stack()
                else:
                    selector.observe(identity)
            except InputError as error:
                self.error_message = str(error)
            if self.latest_file is file:
                self.latest_file = selector.file

    def _start_recording(self) -> None:
        if self.options.recording_path:
            from advisor.actions.recording import SnapshotFilter, start_recording

            snapshot_filter = SnapshotFilter()
            recorder = start_recording(self.stack, self.options.recording_path, snapshot_filter)
            self._recording = recorder, snapshot_filter

    def _stop_recording(self) -> None:
        recording, self._recording = self._recording, None
        if recording:
            recording[0].close()
