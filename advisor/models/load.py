"""The load that a drill sends to staging, and its result."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from advisor.models.database import ConnectionUsage

type CallGroup = Literal["trial", "load", "alone", "bulk", "beside"]
"""`trial` only verifies which stack serves the URL. The last three make up the isolation drill."""

SLEEP, LARGE, SUB = "n8n-advisor-sleep", "n8n-advisor-large", "n8n-advisor-sub"
PROBE_PATHS = (SLEEP, LARGE, SUB)
MAX_HOLD_S = 60
"""A longer Wait would release its slot."""
MAX_DRILL_S = 3600

UNFINISHED = ("new", "running")
FAILED = ("error", "crashed", "canceled", "unknown")


@dataclass(frozen=True, slots=True)
class Webhook:
    path: str
    method: str = "GET"
    workflow_id: str = ""
    workflow_name: str = ""
    body: bytes = field(default=b"", repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    query: str = field(default="", repr=False)

    @property
    def is_probe(self) -> bool:
        return self.path in PROBE_PATHS


@dataclass(frozen=True, slots=True)
class Call:
    webhook: Webhook
    at_s: float = 0
    """From the start of its round."""
    group: CallGroup = "load"
    hold_s: float = 0
    """How long the probe workflow holds its slot."""
    response_bytes: int = 0
    children: int = 0


@dataclass(frozen=True, slots=True)
class Load:
    description: str
    rounds: tuple[tuple[Call, ...], ...]
    """Each begins when the one before has ended. The first is one call to a probe."""

    @property
    def calls(self) -> list[Call]:
        """A call's number is its index in this list."""
        return [call for calls in self.rounds for call in calls]


@dataclass(frozen=True, slots=True)
class CallResponse:
    seconds: float
    status: int | None = None
    size: int = 0
    error: str | None = None


@dataclass(frozen=True, slots=True)
class DrillRun:
    """One of n8n's executions. Times are seconds since 1970."""

    id: int
    group: CallGroup
    status: str
    created: float
    started: float | None
    stopped: float | None
    call: int | None = None
    """The number of the call that it carries; None where its data cannot be read."""
    starts: int = 1
    worker: str | None = None
    """None when it was too short to be observed under a worker's lock."""


@dataclass(frozen=True, slots=True)
class PeakUsage:
    """Over the entire drill. None means unavailable."""

    workers: int | None = None
    """Connected at the start."""
    min_workers: int | None = None
    webhook_processors: int = 0
    mains: int = 1
    pool_size: int | None = None
    n8n_connections: int | None = None
    connection_peaks: tuple[ConnectionUsage, ...] = ()
    redis_before: int | None = None
    redis_peak: int | None = None
    """Only the highest sample, where it is below `redis_ceiling`."""
    redis_ceiling: int | None = None
    """Redis's peak memory use since it started."""
    redis_limit: int | None = None
    worker_cpu_s: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class LoadResult:
    load: Load
    responses: Mapping[int, CallResponse | None]
    """For each call that was sent, by its number; None while the caller still waits."""
    runs: tuple[DrillRun, ...]
    usage: PeakUsage
    seconds: float
    sub_workflow_runs: int = 0
    stop_reason: str | None = None
    polling_error: str | None = None
    """The reason that the runs were not polled until they ended."""
    interrupted: bool = False
