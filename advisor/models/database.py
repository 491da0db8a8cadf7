"""The state of n8n's database: the server, its sessions, and the newest executions."""

from typing import Annotated, Literal, NamedTuple

from pydantic import AwareDatetime, Field

from advisor.models.base import Fact
from advisor.models.unavailable import Unavailable


class Sessions(Fact):
    """A group of `count` connections that are equal in the other fields."""

    role: str
    database: str
    application: str = ""
    """n8n sets none."""
    client: str | None = None
    """None over a Unix socket, and without `pg_read_all_stats`."""
    state: str | None = None
    """None without `pg_read_all_stats`."""
    superuser: bool = False
    count: int


class Blocker(Fact):
    """A session at the head of a chain of lock waits in n8n's database."""

    pid: int
    role: str | None = None
    application: str = ""
    client: str | None = None
    state: str | None = None
    transaction_s: float | None = None
    waiters: int = 0
    n8n_waiters: int = 0
    """The waiters that are n8n's sessions, or wait for its executions or workflows."""
    longest_wait_s: float | None = None
    tables: tuple[str, ...] = ()
    """The tables that are waited for."""
    exclusive: bool = False
    """Whether it holds a table lock that blocks writes to executions, even with no waiter."""


class ConnectionUsage(NamedTuple):
    used: int
    limit: int
    name: str = "max_connections"

    @property
    def free(self) -> int:
        return self.limit - self.used


class Postgres(Fact):
    version: str
    major: int
    database: str | None = None
    """The actual database name, which a pooler may expose under an alias."""
    variant: Annotated[str | None, Field(alias="lookalike")] = None
    """Aurora, AlloyDB, CockroachDB or YugabyteDB."""
    started_at: AwareDatetime | None = None
    read_only: bool = False
    """Whether the server is a standby."""
    pooled: bool = False
    """Reached through a pooler such as PgBouncer."""
    tls: bool = False
    max_connections: int
    reserved: int = 0
    """Connection slots that a non-superuser cannot use."""
    used: int = 0
    """Client connections to all databases, without this tool's own."""
    n8n_role: str | None = None
    """The owner of n8n's tables."""
    superuser: str | None = None
    """The role that the server was created with."""
    role_limit: int | None = None
    database_limit: int | None = None
    sessions: tuple[Sessions, ...] = ()
    blockers: tuple[Blocker, ...] | Unavailable = ()

    @property
    def available(self) -> int:
        return self.max_connections - self.reserved


class Execution(Fact):
    id: int
    workflow_id: str | None = None
    workflow_name: str | None = None
    mode: str = "webhook"
    status: str
    created_at: AwareDatetime | None = None
    started_at: AwareDatetime | None = None
    stopped_at: AwareDatetime | None = None


class Executions(Fact):
    """From the newest rows only, so that a probe's cost is independent of the table's size."""

    last_id: int = 0
    is_complete: Annotated[bool, Field(alias="whole_table")] = True
    """False if older rows were not read: the counts are then lower bounds."""
    queued: int = 0
    """Rows with status `new`."""
    running: int = 0
    """Rows with status `running`, without sub-workflows, which take no slot."""
    running_subworkflows: int = 0
    waiting: int = 0
    """Rows suspended in a Wait node."""
    queued_rows: tuple[Execution, ...] = ()
    """The oldest first, up to a limit."""
    running_rows: tuple[Execution, ...] = ()
    """The oldest first, up to a limit, with sub-workflows (mode `integrated`)."""
    finished_rows: tuple[Execution, ...] = ()
    """The latest to stop first, up to a limit, whatever their status."""
    last_success: dict[str, Execution] = Field(default_factory=dict)
    """By mode: webhook, trigger (schedules and pollers), manual and so on."""
    job_rows: dict[int, Execution | None] = Field(default_factory=dict)
    """The row that each sampled Redis job names, by execution id; None where there is none."""
    rejected: dict[int, bool] = Field(default_factory=dict)
    """For errors that never started, where their data may be read: whether the worker that took
    the job found no such execution in its own database."""
    interrupted_rows: Annotated[tuple[Execution, ...], Field(alias="cut_off_rows")] = ()
    """The newest that crashed, failed unstarted, or failed late enough to have stalled."""
    stalled: dict[int, bool] = Field(default_factory=dict)
    """For those late errors, where their data may be read: whether the job had stalled."""


class Inventory(Fact):
    """A count is None where the role may not read its table."""

    workflows: int | None = None
    active_workflows: int | None = None
    credentials: int | None = None
    n8n_version: str | None = None
    """The last version that main logged. 1.x logs none."""


class Database(Fact):
    engine: Literal["postgres", "sqlite"]
    now: AwareDatetime
    """By the server's clock."""
    latency_s: float = 0
    name: str
    """The database, or the SQLite file."""
    server_id: str | None = None
    """Postgres's system identifier, or the SQLite file's device and inode."""
    schema_name: str | None = None
    table_prefix: str = ""
    postgres: Postgres | None = None
    executions: Executions | Unavailable
    inventory: Inventory | Unavailable

    @property
    def connection_usages(self) -> list[ConnectionUsage]:
        """The server's limit, then those of n8n's role and database. Empty for SQLite."""
        if (server := self.postgres) is None:
            return []
        usages = [ConnectionUsage(server.used, server.available)]
        if server.role_limit is not None:
            role = server.n8n_role
            non_superusers = [group for group in server.sessions if not group.superuser]
            used = sum(group.count for group in non_superusers if group.role == role)
            usages.append(ConnectionUsage(used, server.role_limit, f"the limit of role {role}"))
        if server.database_limit is not None:
            name = server.database or self.name
            used = sum(group.count for group in server.sessions if group.database == name)
            usages.append(ConnectionUsage(used, server.database_limit, "the database's own limit"))
        return usages

    @property
    def identity(self) -> str | None:
        """Equal for two stacks that share n8n's tables, however their URLs are spelled."""
        if self.server_id is None:
            return None
        if self.engine == "sqlite":
            return self.server_id
        return f"{self.server_id}/{self.name}/{self.schema_name}/{self.table_prefix}"
