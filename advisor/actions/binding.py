"""Binds a record to one stack: a save stores its identity, and fails for any other stack."""

import shlex
from collections.abc import Callable
from pathlib import Path

from advisor.actions.identify import has_target, identify_stack
from advisor.actions.records import find_cutover_records, open_record
from advisor.actions.stack import Stack, open_stack
from advisor.actions.target_options import TargetOptions
from advisor.actions.user import get_current_user
from advisor.analysis.identity import SAME, IdentityTracker, StackComparison, compare_stacks
from advisor.common.errors import InputError, NoTargetError
from advisor.models.identity import StackIdentity
from advisor.models.snapshot import Snapshot
from advisor.procedures.record import Record, TimelineEvent
from advisor.procedures.store import RecordFile
from advisor.procedures.tracker import get_timestamp


class RecordBinding:
    def __init__(self, file: RecordFile, *, adopts_stack: bool = True) -> None:
        """With `adopts_stack`, a record with no identity belongs to the first stack observed."""
        self.file = file
        self.comparison = SAME
        """The result of the latest `observe`. A save fails unless it `is_same`."""
        self._stored = file.record.identity
        fallback = None if adopts_stack else StackIdentity(name="")
        self._tracker = IdentityTracker(self._stored or fallback)
        self._has_saved = False
        file.before_save = self._store_identity

    def observe(self, current: StackIdentity) -> StackComparison:
        if self._is_rebound(self.file.record):
            self._stored = self.file.record.identity
            self._tracker = IdentityTracker(self._stored)
        self.comparison = self._tracker.observe(current)
        return self.comparison

    def confirm(self, current: StackIdentity) -> None:
        """Accepts `current` on the user's confirmation, and logs that in the timeline."""
        self._tracker.accept(current)
        self.comparison = SAME
        if not self.file.record.seal:
            self.file.change(lambda record: _log_confirmation(record, current))

    def reset_connection(self) -> None:
        self._tracker.is_confirmed = False
        self.comparison = SAME

    def save_new_servers(self) -> None:
        """A server that first responds, or restarts, after the last save must be stored too."""
        identity, stored = self._get_identity(), self._stored
        if not (identity and self._has_saved) or self.file.record.seal:
            return
        if stored is None or stored.run_ids != identity.run_ids:
            self.file.change(lambda record: setattr(record, "identity", identity))

    def _get_identity(self) -> StackIdentity | None:
        identity = self._tracker.identity
        return identity if identity and identity.has_evidence else None

    def _is_rebound(self, record: Record) -> bool:
        """Whether another process has saved `record` with a different identity."""
        saved, current = record.identity, self._get_identity()
        if saved is None or saved in (self._stored, current):
            return False
        return current is None or not compare_stacks(saved, current).is_same

    def _store_identity(self, record: Record) -> None:
        comparison, identity = self.comparison, self._get_identity()
        if identity and self._is_rebound(record):
            comparison = StackComparison("unknown", "it was saved meanwhile for other servers")
        if not comparison.is_same:
            raise InputError(f"Not saved. {comparison.describe(self.file.path)}")
        if identity:
            record.identity = self._stored = identity
        self._has_saved = True


def get_unidentified_notice(file: RecordFile) -> str | None:
    """Warns of evidence without an identity, as saved by 0.2.0 or during an outage."""
    record = file.record
    steps = (step for run in record.procedures.values() for step in run.steps.values())
    has_evidence = any(step.evidence or step.observed for step in steps)
    has_measurement = any(answer.measured is not None for answer in record.answers.values())
    if record.identity or not (has_measurement or has_evidence):
        return None
    return f"{file.path} does not identify its servers, so it is taken to belong to this stack"


def require_same_stack(
    file: RecordFile, stack: Stack, notify: Callable[[str], None]
) -> RecordBinding:
    """Takes a snapshot, and raises if `file`, as given by --record, is of another stack."""
    binding = RecordBinding(file)
    current = identify_stack(stack, stack.take_snapshot())
    if not has_target(stack, current):
        return binding
    comparison = binding.observe(current)
    if comparison.is_same:
        if notice := get_unidentified_notice(file):
            notify(notice)
        return binding
    problem = comparison.describe(file.path)
    if not file.record.seal:
        command = f"n8n-advisor checklist bind {shlex.quote(str(file.path))}"
        raise InputError(
            f"{problem}. Give another --record, or if it is the same stack, "
            f"run `{command}` with this target"
        )
    if comparison.verdict == "other":
        raise InputError(f"{problem}. Give another --record")
    notify(problem)  # A sealed record is only read, and cannot be bound again.
    return binding


def select_record_offline(stack: Stack, path: Path | None) -> RecordFile:
    """Contacts no server, so only the deployment can exclude a record."""
    series = find_cutover_records(stack.target, path)
    samples = stack.get_recorded_samples(0) or (Snapshot(taken_at=get_timestamp()),)
    identity = identify_stack(stack, samples[-1])
    files = []
    for file in map(open_record, series.paths):
        comparison = RecordBinding(file).observe(identity)
        if comparison.is_same and file.record.identity:
            return file
        if comparison.verdict != "other":
            files.append(file)
        elif series.is_named:
            raise InputError(f"{comparison.describe(path)}. Give another --record")
    if len(files) > 1:
        names = ", ".join(str(file.path) for file in files)
        raise InputError(f"the records {names} are of different stacks: name one with --record")
    return files[0] if files else open_record(series.new_path)


def bind_record(path: Path, target: TargetOptions) -> StackIdentity:
    """Replaces the record's identity with that of the target."""
    file = RecordFile(path)
    with open_stack(target) as stack:
        identity = identify_stack(stack, stack.take_snapshot())
    if not has_target(stack, identity):
        raise NoTargetError("nothing to bind to: give --redis, --postgres, --docker or --stack")
    if not identity.has_evidence:
        raise InputError(f"{path} is not bound: no server of {identity.name} answers")

    def bind(record: Record) -> None:
        record.identity = identity
        _log_confirmation(record, identity)

    file.change(bind)
    return identity


def _log_confirmation(record: Record, identity: StackIdentity) -> None:
    message = f"Confirmed that this record belongs to {identity}"
    event = TimelineEvent(at=get_timestamp(), by=get_current_user(), description=message)
    record.timeline.append(event)
