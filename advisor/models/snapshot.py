"""The state of a stack at one time."""

from pydantic import AwareDatetime, ValidationInfo, field_validator

from advisor.models.addresses import Addresses
from advisor.models.base import Fact
from advisor.models.database import Database, Executions, Inventory, Postgres
from advisor.models.deployment import Role
from advisor.models.process import ProcessStatus
from advisor.models.redis import Queue, Redis, RedisServer
from advisor.models.unavailable import NO_DATABASE, ConnectionLimitReached, Unavailable

NO_REDIS = Unavailable("not configured", "give --redis")


class Snapshot(Fact):
    """A property returns a nested fact, or the `Unavailable` of the part that would hold it."""

    taken_at: AwareDatetime
    stack: str = "production"
    addresses: Addresses = Addresses()
    redis: Redis | Unavailable = NO_REDIS
    database: Database | ConnectionLimitReached | Unavailable = NO_DATABASE
    processes: tuple[ProcessStatus, ...] = ()

    @field_validator("database")
    @classmethod
    def _upgrade_refusal(
        cls, value: Database | Unavailable, info: ValidationInfo
    ) -> Database | Unavailable:
        """Recordings of 0.1.0 and 0.2.0 store a `ConnectionLimitReached` only as its text."""
        if info.mode != "json" or type(value) is not Unavailable:
            return value
        if "has no connection slot left" in value.detail:
            return ConnectionLimitReached(value.unseen, value.detail, "for role" in value.detail)
        return value

    @property
    def redis_server(self) -> RedisServer | Unavailable:
        return self.redis if isinstance(self.redis, Unavailable) else self.redis.server

    @property
    def queues(self) -> tuple[Queue, ...] | Unavailable:
        return self.redis if isinstance(self.redis, Unavailable) else self.redis.queues

    @property
    def queue(self) -> Queue | Unavailable:
        """The default queue."""
        queues = self.queues
        return queues if isinstance(queues, Unavailable) else queues[0]

    @property
    def postgres(self) -> Postgres | Unavailable:
        if isinstance(self.database, Unavailable):
            return self.database
        return self.database.postgres or Unavailable("missing", "the database is SQLite")

    @property
    def executions(self) -> Executions | Unavailable:
        return self.database if isinstance(self.database, Unavailable) else self.database.executions

    @property
    def inventory(self) -> Inventory | Unavailable:
        return self.database if isinstance(self.database, Unavailable) else self.database.inventory

    @property
    def main(self) -> ProcessStatus | Unavailable:
        return next(iter(self.list_processes("main")), Unavailable("not configured", "give --n8n"))

    def list_processes(self, role: Role) -> tuple[ProcessStatus, ...]:
        return tuple(process for process in self.processes if process.role == role)
