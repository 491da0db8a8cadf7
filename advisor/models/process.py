"""The health and metrics that an n8n process serves over HTTP."""

from pydantic import AwareDatetime

from advisor.models.base import Fact
from advisor.models.deployment import Role
from advisor.models.unavailable import Unavailable


class Health(Fact):
    ready: bool
    """`/healthz/readiness` gave 200. It covers the database, and on a worker Redis too."""
    latency_s: float
    """Of `/healthz`."""


class Pool(Fact):
    """The process's Postgres pool. Needs `N8N_METRICS_INCLUDE_DB_POOL_METRICS`."""

    size: int
    active: int
    idle: int = 0
    pending: int


class Metrics(Fact):
    version: str | None = None
    started_at: AwareDatetime | None = None
    cpu_s: float | None = None
    """Since it started: the change between two snapshots gives the cores in use."""
    memory: int | None = None
    event_loop_lag_p99_s: float | None = None
    queue_waiting: int | None = None
    """Only main in queue mode has the queue's counts, and they can be 20 s old."""
    queue_active: int | None = None
    webhook_calls: int | None = None
    """Since it started. Needs `N8N_METRICS_INCLUDE_WEBHOOK_METRICS`."""
    webhook_failures: int | None = None
    """Calls answered with 429 or 5xx."""
    pool: Pool | None = None


class ProcessStatus(Fact):
    role: Role
    url: str
    health: Health | Unavailable
    metrics: Metrics | Unavailable
