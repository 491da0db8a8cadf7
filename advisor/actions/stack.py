"""A stack to read facts from, live or replayed."""

from abc import abstractmethod
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, override

from advisor.actions.profile import read_profile
from advisor.actions.target import apply_profile, build_connections, find_named_stack
from advisor.actions.target_options import TargetOptions
from advisor.analysis.engine.context import NO_DEPLOYMENT
from advisor.common.errors import InputError
from advisor.models.deployment import Deployment
from advisor.models.snapshot import Snapshot
from advisor.models.unavailable import Unavailable, get_or_none
from advisor.sources.connections import StackConnections
from advisor.sources.prober import Prober
from advisor.sources.registry import list_server_facts, load_fact, open_source, select_sources
from advisor.sources.source import ProgressCallback, ReadRequest

if TYPE_CHECKING:
    from advisor.sources.recording import Recording

type Samples = tuple[Snapshot, ...]
"""Oldest first."""


@dataclass(kw_only=True, eq=False)
class Stack(AbstractContextManager["Stack"]):
    target: TargetOptions = field(default_factory=TargetOptions)
    """As given on the command line."""
    name: str = "production"
    is_staging: bool = False
    connections: StackConnections = field(default_factory=StackConnections)
    deployment: Deployment | Unavailable = NO_DEPLOYMENT
    recording: Recording | None = None
    """For the playback controls. None for a live stack."""

    @property
    @abstractmethod
    def is_configured(self) -> bool:
        """Whether a snapshot has anything to read."""

    @abstractmethod
    def take_snapshot(self) -> Snapshot:
        """A fact that is not read by the deadline is `Unavailable`."""

    @abstractmethod
    def take_samples(self, seconds: float) -> Samples:
        """A snapshot each second. A hung server adds at most a second."""

    @abstractmethod
    def load_fact(self, name: str, report_progress: ProgressCallback = lambda _: None) -> Any:
        """The fact of the lazy or transient source `name`, or `Unavailable`."""

    def get_recorded_samples(self, seconds: float) -> Samples:
        """The snapshots of the last `seconds` that can be read without contacting a server."""
        return ()

    def reopen(self, target: TargetOptions) -> Stack:
        """Reads the deployment again. Returns a new stack if the servers' addresses changed."""
        return self

    def close(self) -> None:
        """Closes any connection that is retained between snapshots."""

    def __exit__(self, *exception: object) -> None:
        self.close()

    def get_local_deployment(self) -> Deployment | None:
        """The deployment, if it was read on this machine, so that its paths can be resolved."""
        return None

    def build_blank_snapshot(self, reason: Unavailable | None = None) -> Snapshot:
        """Every server's fact is `reason`, by default "not configured"."""
        facts: dict[str, Any] = dict.fromkeys(list_server_facts(), reason) if reason else {}
        return Snapshot(taken_at=datetime.now(UTC), stack=self.name, **facts)


@dataclass(kw_only=True, eq=False)
class LiveStack(Stack):
    options: TargetOptions = field(default_factory=TargetOptions)
    """`target`, with the values from advisor.toml filled in."""

    def __post_init__(self) -> None:
        self._prober = Prober(self)

    @property
    @override
    def is_configured(self) -> bool:
        return any(spec.is_configured(self) for spec in select_sources("probed").values())

    @override
    def take_snapshot(self) -> Snapshot:
        return self._prober.take_snapshot()

    @override
    def take_samples(self, seconds: float) -> Samples:
        return self._prober.take_samples(seconds) if self.is_configured else (self.take_snapshot(),)

    @override
    def load_fact(self, name: str, report_progress: ProgressCallback = lambda _: None) -> Any:
        return load_fact(name, ReadRequest(self, report_progress))

    @override
    def reopen(self, target: TargetOptions) -> Stack:
        reopened = _open_live_stack(target)
        specs = select_sources("probed").values()
        if all(spec.get_address(reopened) == spec.get_address(self) for spec in specs):
            self.options = reopened.options
            if reopened.deployment != self.deployment:  # Results are cached by its identity.
                self.deployment = reopened.deployment
            return self
        reopened.target = self.target
        return reopened

    @override
    def close(self) -> None:
        self._prober.close()

    @override
    def get_local_deployment(self) -> Deployment | None:
        return get_or_none(self.deployment)


@dataclass(kw_only=True, eq=False)
class ReplayedStack(Stack):
    """Reads every fact at the recording's current position."""

    recording: Recording = field()

    @property
    @override
    def is_configured(self) -> bool:
        return True

    @override
    def take_snapshot(self) -> Snapshot:
        return self.recording.get_snapshot()

    @override
    def take_samples(self, seconds: float) -> Samples:
        return self.recording.get_samples(seconds)

    @override
    def get_recorded_samples(self, seconds: float) -> Samples:
        return self.recording.get_samples(seconds)

    @override
    def load_fact(self, name: str, report_progress: ProgressCallback = lambda _: None) -> Any:
        return self.recording.load_fact(name)


def open_stack(target: TargetOptions) -> Stack:
    """Reads files only: no server is contacted until the first snapshot."""
    if target.replay is None:
        return _open_live_stack(target)
    from advisor.sources.recording import Recording

    if target.stack or target.has_live_flag:
        raise InputError("--replay stands in for the servers: give it no other target")
    recording = Recording(target.replay, target.at)
    name, deployment = recording.name, recording.deployment
    return ReplayedStack(target=target, name=name, deployment=deployment, recording=recording)


def read_staging_flags(target: TargetOptions) -> dict[str, bool]:
    """The stacks in advisor.toml, and whether each is staging."""
    stacks = read_profile(target.profile_path) if target.has_profile else {}
    return {name: bool(stack.staging) for name, stack in stacks.items()}


def find_staging_target(target: TargetOptions, name: str | None = None) -> TargetOptions | None:
    """The staging stack `name` in advisor.toml, by default the first. A replay has none."""
    if target.replay:
        return None
    names = [key for key, is_staging in read_staging_flags(target).items() if is_staging]
    if name and name not in names:
        raise InputError(f"--staging: no stack named {name!r} is marked as staging")
    return TargetOptions(stack=name or names[0], profile=target.profile) if names else None


def _open_live_stack(target: TargetOptions) -> LiveStack:
    if target.at is not None:
        raise InputError("--at picks a moment of a recording: give --replay too")
    named = find_named_stack(target)
    stack = LiveStack(
        target=target,
        options=apply_profile(target, named),
        name=target.stack or "production",
        # A flag can address any server, so it voids the profile's `staging`.
        is_staging=bool(named and named.staging) and not target.has_live_flag,
    )
    # The deployment is read first, since it holds the addresses of the other sources.
    source: Any = get_or_none(open_source("deployment", stack))
    if source:
        stack.deployment = source.read(ReadRequest(stack))
    elif stack.options.env_files or stack.options.project:
        raise InputError("--env-file and --project go with --from or --docker")
    stack.connections = build_connections(stack.options, named, source and source.endpoints)
    return stack
