"""The state of Redis: the server, Bull's queues, and the n8n processes that use them."""

from typing import Annotated

from pydantic import AwareDatetime, Field

from advisor.models.base import Fact
from advisor.models.unavailable import Unavailable, get_or_none

REALTIME_PRIORITY = 50
"""The priority of a job whose webhook or chat caller waits. Others have 100, and run later."""


class RedisServer(Fact):
    """From INFO. A field is None where a managed service omits it."""

    version: str
    product: str = "Redis"
    """Or Valkey, or Dragonfly."""
    run_id: str | None = None
    replication_ids: tuple[str, ...] = ()
    host_digest: str | None = None
    """Of its own port, configuration file, kernel and RAM, which a restart does not change."""
    uptime_s: int | None = None
    cluster: bool = False
    replica: bool = False
    primary: str | None = None
    """A replica's primary, as host:port."""
    primary_up: bool = False
    used_memory: int | None = None
    peak_memory: int | None = None
    max_memory: int | None = None
    """0 means no limit."""
    system_memory: int | None = None
    eviction_policy: str | None = None
    evicted_keys: int | None = None
    append_only: bool | None = None
    snapshots: bool | None = None
    """Whether RDB saves are scheduled. None where CONFIG is forbidden and none has run yet."""
    last_save_failed: bool = False
    errors: dict[str, int] = Field(default_factory=dict)
    """Error replies since the server started, by code: OOM, READONLY, MISCONF."""

    @property
    def memory_limit(self) -> int | None:
        return self.max_memory or self.system_memory


class Job(Fact):
    id: str
    execution_id: str | None = None
    """None when the job's hash is gone."""
    workflow_id: str | None = None
    queued_at: AwareDatetime | None = None
    taken_at: AwareDatetime | None = None
    priority: int | None = None
    lock_s: float | None = None
    """How long an active job's lock has left. None when it has no lock."""
    holder: str | None = None
    """Identifies the worker process that holds the lock: equal for all of its jobs."""

    @property
    def row_id(self) -> int | None:
        key = self.execution_id or ""
        return int(key) if key.isdecimal() and len(key) < 19 else None


class Queue(Fact):
    name: str = "jobs"
    """`jobs`, or `jobs-<pool>`."""
    waiting: int = 0
    """Exact, and includes the jobs of a paused queue."""
    active: int = 0
    paused: bool = False
    last_job_id: int = 0
    """Counts every job ever added, so its change is the arrivals."""
    oldest_waiting_s: float | None = None
    """None when nothing waits. A lower bound when `waiting_jobs` is only a sample."""
    waiting_jobs: tuple[Job, ...] = ()
    """Both ends of the list, the next to run first."""
    active_jobs: tuple[Job, ...] = ()
    """The longest-running first."""

    @property
    def jobs(self) -> tuple[Job, ...]:
        return self.active_jobs + self.waiting_jobs

    @property
    def is_fully_listed(self) -> bool:
        return len(self.waiting_jobs) >= self.waiting and len(self.active_jobs) >= self.active


class Consumer(Fact):
    """A worker's connection for taking jobs. It may be on any db, prefix or queue."""

    id: int
    address: str
    db: int = 0
    prefix: str = "bull"
    queue: str = "jobs"
    blocked: bool = True
    """Whether it is waiting for a job, so had a free slot at its last request."""
    idle_s: int = 0


class SubscriberCounts(Fact):
    """The subscribers of a queue's channels. Redis counts them across all its dbs."""

    prefix: str = "bull"
    queue: str = "jobs"
    processes: int
    workers: int

    @property
    def producers(self) -> int:
        """Mains and webhook processors."""
        return max(0, self.processes - self.workers)


class Instance(Fact):
    """An entry of n8n's instance registry, which 1.x lacks."""

    host_id: str
    kind: str
    """main, worker or webhook"""
    role: str = "unset"
    """leader, follower or unset"""
    version: str
    heartbeat_age_s: Annotated[float, Field(alias="silent_s")] = 0
    """Since its last heartbeat. One is due every 30 s, and the entry expires after 60."""
    registered_at: AwareDatetime | None = None


class Redis(Fact):
    now: AwareDatetime
    """By the server's clock."""
    latency_s: float = 0
    db: int = 0
    prefix: str = "bull"
    """As it appears in keys: in braces on a cluster."""
    tls: bool = False
    needs_password: bool | None = None
    """Whether it rejects a client that sends no password."""
    server: RedisServer | Unavailable
    queues: tuple[Queue, ...] | Unavailable
    """The default queue first, even when it has no key yet; then the pools' queues."""
    consumers: tuple[Consumer, ...] | Unavailable
    """Every worker on the server. `analysis.fleet` picks those that serve this queue."""
    instances: tuple[Instance, ...] | Unavailable
    subscriber_counts: Annotated[tuple[SubscriberCounts, ...], Field(alias="audiences")] = ()
    """Of the default queue first, then of any other in use. Empty where Redis cannot count."""
    mains_listening: int | None = None
    """In any db. Unlike the registry, it drops a dead main at once, and 1.x has it too."""
    leader_elected: bool | None = None
    """Whether multi-main's leader key exists."""
    clients_by_db: dict[int, int] = Field(default_factory=dict)
    """Connections other than this tool's."""
    clients_local: bool | None = None
    """Whether every worker connects over loopback or a Unix socket, so shares Redis's host."""

    @property
    def subscribers(self) -> int | None:
        """Workers that listen on the default queue's channel, in any db. Needs no CLIENT LIST."""
        return self.subscriber_counts[0].workers if self.subscriber_counts else None

    @property
    def mains(self) -> int:
        """Registered mains, less killed ones, which stay registered a minute but unsubscribe."""
        registered = sum(instance.kind == "main" for instance in get_or_none(self.instances) or ())
        return min(registered, self.mains_listening or registered)

    @property
    def is_single_db(self) -> bool:
        """Whether every client is in this db, so that the subscriber counts apply to it."""
        return list(self.clients_by_db) == [self.db]

    @property
    def identity(self) -> str | None:
        """Equal for two stacks that share a queue, however their URLs are spelled."""
        if isinstance(self.server, Unavailable) or not self.server.run_id:
            return None
        return f"{self.server.run_id}/{self.db}/{self.prefix}"
