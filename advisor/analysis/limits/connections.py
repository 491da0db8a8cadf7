"""Postgres connections: what a fleet can open, and what is open now."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from math import ceil
from typing import TYPE_CHECKING

from advisor.analysis.limits.utilization import WARNING_PERCENT, LimitStatus, is_near_limit

if TYPE_CHECKING:
    # `check` and `--help` import this module, and must not load pydantic.
    from advisor.models.database import ConnectionUsage
    from advisor.models.plan import Plan

MAX_CONNECTIONS = 100
RESERVED = 3
RESERVED_OPTIONS = {"superuser_reserved_connections": RESERVED, "reserved_connections": 0}
"""The options that reserve slots, with their defaults."""
OTHER_CLIENTS = 5
"""Backups, monitoring and interactive clients: transient, so rarely in a snapshot."""
POOLER_POOL_SIZE = 20
POOLER_MAX_CLIENTS = 100
_POSTGRES_NODE_POOL = 100
_MIN_FREE_CONNECTIONS = 2
"""This tool's own connection is not counted, and may have taken the last slot."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ConnectionBudget:
    """The connections that can be opened, against one limit."""

    n8n: int
    """The sum of the pools: n8n keeps one for each process."""
    spare: int
    """One more pool, since a rolling restart starts a process before it stops one."""
    nodes: int = 0
    pooler: int = 0
    is_pooled: bool = False
    """n8n's pools end at the pooler, so only `pooler` of them reach Postgres."""
    other_clients: int = OTHER_CLIENTS
    max_connections: int = MAX_CONNECTIONS
    reserved: int = RESERVED

    @property
    def needed(self) -> int:
        pools = self.n8n + self.spare
        own = min(pools, self.pooler) if self.is_pooled else pools + self.pooler
        return own + self.nodes + self.other_clients

    @property
    def available(self) -> int:
        return self.max_connections - self.reserved

    @property
    def headroom(self) -> int:
        return self.available - self.needed

    @property
    def margin(self) -> int:
        """The headroom up to the warning threshold."""
        return self.available * WARNING_PERCENT // 100 - self.needed

    @property
    def status(self) -> LimitStatus:
        if self.headroom < 0:
            return "fail"
        return "warn" if self.margin < 0 else "pass"

    @property
    def required_limit(self) -> int:
        """The lowest `max_connections` that passes."""
        return ceil(self.needed * 100 / WARNING_PERCENT) + self.reserved

    def apply_role_limit(self, limit: int) -> ConnectionBudget:
        """The budget under the CONNECTION LIMIT of n8n's role or database."""
        pooler = self.pooler if self.is_pooled else 0
        return replace(self, pooler=pooler, other_clients=0, max_connections=limit, reserved=0)

    def apply_client_limit(self, limit: int) -> ConnectionBudget:
        """The budget under the pooler's `max_client_conn`."""
        return ConnectionBudget(
            n8n=self.n8n, spare=self.spare, other_clients=0, max_connections=limit, reserved=0
        )

    def compute_max_pool_size(self, process_count: int) -> int:
        """The largest pool that passes, for processes that connect directly."""
        return (self.n8n + self.spare + self.margin) // (process_count + 1)


def build_budget(plan: Plan, node_credentials: int = 0) -> ConnectionBudget:
    """`node_credentials` counts the credentials with which Postgres nodes reach the same server."""
    # Each worker keeps a pool for each credential, which grows with the runs that use it.
    nodes = plan.workers * node_credentials * min(plan.concurrency, _POSTGRES_NODE_POOL)
    return ConnectionBudget(n8n=plan.processes * plan.pool_size, spare=plan.pool_size, nodes=nodes)


def get_usage_status(usage: ConnectionUsage) -> LimitStatus:
    """`fail` is the cause of an outage, and `warn` the warning ahead of it."""
    if usage.used and usage.free < _MIN_FREE_CONNECTIONS:
        return "fail"
    return "warn" if is_near_limit(usage.used, usage.limit) else "pass"


def find_tightest_limit(usages: Iterable[ConnectionUsage]) -> ConnectionUsage:
    """The one with the worst status, then with the fewest free connections."""
    order = ("fail", "warn", "pass")
    return min(usages, key=lambda usage: (order.index(get_usage_status(usage)), usage.free))


def count_spare_connections(usages: Iterable[ConnectionUsage]) -> int:
    """How many more connections n8n can open before any limit fails."""
    return min(usage.free for usage in usages) - _MIN_FREE_CONNECTIONS
