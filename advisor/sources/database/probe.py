"""Probes n8n's database in a fixed number of round trips."""

import time
from contextlib import ExitStack
from datetime import UTC, datetime

from advisor.models.database import Database, Executions
from advisor.models.redis import Redis
from advisor.models.unavailable import get_or_none
from advisor.sources.connections import DatabaseTarget, SqliteTarget
from advisor.sources.database.client import NoTablesError, ReadOnlyDatabase, open_database
from advisor.sources.database.executions import read_executions, read_inventory
from advisor.sources.database.postgres_server import read_postgres
from advisor.sources.errors import run_probe
from advisor.sources.source import ReadRequest, Source

_STATEMENT_TIMEOUT_S = 2
_JOBS_TIMEOUT_S = 1.5


class DatabaseSource(Source[Database]):
    """Stays connected between reads, so it can read a server that has no connection slot left."""

    def __init__(self, target: DatabaseTarget) -> None:
        self._target = target
        self._exit_stack = ExitStack()
        self._database = self._exit_stack.enter_context(open_database(target, _STATEMENT_TIMEOUT_S))
        self._system_ids: dict[datetime | None, str] = {}
        self.label = self._database.label

    def read(self, request: ReadRequest) -> Database:
        database, target = self._database, self._target
        try:
            layout, no_tables = database.layout, None
        except NoTablesError as error:
            # The server is still probed: it has no tables before a migration from SQLite.
            layout, no_tables = None, error.unavailable
        started = time.perf_counter()
        if isinstance(target, SqliteTarget):
            postgres, now, name = None, datetime.now(UTC), str(target.path)
            database.fetch_rows("probe/ping")
            stat = target.path.stat()
            server_id: str | None = f"{stat.st_dev}:{stat.st_ino}"
            latency_s = time.perf_counter() - started
        else:
            postgres, now = read_postgres(database, layout)
            latency_s = (time.perf_counter() - started) / 2  # Two round trips.
            name = postgres.database or target.address.database
            server_id = self._get_system_id(postgres.started_at)
        return Database(
            engine=database.engine,
            now=now,
            latency_s=latency_s,
            name=name,
            server_id=server_id,
            schema_name=layout and layout.schema,
            table_prefix=layout.prefix if layout else "",
            postgres=postgres,
            executions=no_tables or run_probe(lambda: _read_job_executions(database, request)),
            inventory=no_tables or run_probe(lambda: read_inventory(database)),
        )

    def close(self) -> None:
        self._exit_stack.close()

    def _get_system_id(self, started_at: datetime | None) -> str:
        """Falls back to `started_at`, since some managed services hide the system id."""
        if started_at not in self._system_ids:
            rows = self._database.try_fetch_rows("probe/system_id")
            self._system_ids = {started_at: str(rows[0][0] if rows else started_at)}
        return self._system_ids[started_at]


def _read_job_executions(database: ReadOnlyDatabase, request: ReadRequest) -> Executions:
    """Waits for Redis first: n8n writes a row before its job, so each job's row then exists."""
    redis: Redis | None = request.wait_for_fact("redis", _JOBS_TIMEOUT_S)
    queues = (redis and get_or_none(redis.queues)) or ()
    ids = {key for queue in queues for job in queue.jobs if (key := job.row_id) is not None}
    return read_executions(database, ids)
