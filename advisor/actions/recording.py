"""Starts or resumes a recording, and filters out the snapshots of any other stack."""

from pathlib import Path

from advisor.actions.identify import build_identity, identify_stack
from advisor.actions.stack import Stack
from advisor.analysis.identity import IdentityTracker
from advisor.common.errors import InputError
from advisor.models.identity import StackIdentity
from advisor.models.snapshot import Snapshot
from advisor.models.unavailable import Unavailable, get_or_none
from advisor.sources.recording import NoSnapshotError, Recorder, Recording
from advisor.sources.registry import list_server_facts, select_sources


class SnapshotFilter:
    """Marks another stack's facts as unavailable, since they would look like a drained queue."""

    def __init__(self) -> None:
        self.tracker = IdentityTracker()
        self.mismatch: str | None = None
        """Why the latest snapshot was filtered out."""

    def apply(self, stack: Stack, snapshot: Snapshot) -> Snapshot:
        comparison = self.tracker.observe(identify_stack(stack, snapshot))
        if comparison.is_same:
            self.mismatch = None
            return snapshot
        # The first reason is more specific than a later outage of the other stack.
        self.mismatch = self.mismatch or comparison.describe("The target now")
        unavailable = Unavailable("failed", self.mismatch)
        facts = {name: get_or_none(getattr(snapshot, name)) for name in list_server_facts()}
        servers = {name: unavailable for name, fact in facts.items() if fact is not None}
        processes = tuple(
            process.model_copy(update={"health": unavailable, "metrics": unavailable})
            for process in snapshot.processes
        )
        return snapshot.model_copy(update={**servers, "processes": processes})


def start_recording(stack: Stack, path: Path, snapshot_filter: SnapshotFilter) -> Recorder:
    """Appends to an existing recording of `stack`, whose identity `snapshot_filter` adopts."""
    if stack.recording is not None:
        raise InputError(f"{stack.recording.path} is a recording already: copy the file instead")
    recorder = Recorder(path)
    try:
        earlier, tracker = read_earlier_recording(path), snapshot_filter.tracker
        is_confirmed = earlier is None or _confirm_stack(stack, earlier, tracker)
        if is_confirmed and not isinstance(stack.deployment, Unavailable):
            recorder.add_fact("deployment", stack.deployment)
    except InputError:
        recorder.close()
        raise
    return recorder


def read_earlier_recording(path: Path) -> Recording | None:
    if not (path.is_file() and path.stat().st_size):
        return None
    try:
        return Recording(path)
    except NoSnapshotError:
        return None


def _confirm_stack(stack: Stack, recording: Recording, tracker: IdentityTracker) -> bool:
    """False during an outage, which is recorded as a gap until a server can be compared."""
    tracker.identity = _identify_recording(recording)
    snapshot = stack.take_snapshot()
    comparison = tracker.observe(identify_stack(stack, snapshot))
    is_outage = get_or_none(snapshot.redis) is None and get_or_none(snapshot.database) is None
    if comparison.verdict == "other" or not (comparison.is_same or is_outage):
        raise InputError(f"{comparison.describe(recording.path)}. Save to another file")
    return comparison.is_same


def _identify_recording(recording: Recording) -> StackIdentity | None:
    """Merges the last snapshots in which each server responded. None if none ever did."""
    last_indexes: dict[int, int] = {}
    for index, sample in enumerate(recording.iter_metric_samples()):
        metrics = (sample.redis_memory, sample.connections, sample.waiting, sample.main_cpu)
        last_indexes |= {kind: index for kind, value in enumerate(metrics) if value is not None}
    identity, deployment = None, get_or_none(recording.deployment)
    for index in sorted(set(last_indexes.values())):
        later = build_identity(recording.read_snapshot(index), deployment)
        identity = identity.merge(later) if identity else later
    return identity


def record_lazy_facts(stack: Stack, recorder: Recorder) -> None:
    """Adds the fact of each lazy source. Only the history is required."""
    for name in select_sources("lazy"):
        if not isinstance(fact := stack.load_fact(name), Unavailable):
            recorder.add_fact(name, fact)
        elif name == "history":
            raise InputError(f"--with-history: {fact}")
