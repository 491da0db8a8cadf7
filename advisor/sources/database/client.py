"""The read-only client through which every query reaches n8n's database, Postgres or SQLite."""

import re
import threading
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from advisor.models.unavailable import Unavailable, get_or_none
from advisor.sources.connections import DatabaseTarget, PostgresTarget
from advisor.sources.database.session import DatabaseEngine, DatabaseSession, Rows
from advisor.sources.errors import ProbeError, require_available, run_probe
from advisor.sources.source import ReadRequest, Source

type QueryName = str
"""`sql/NAME.sql`, or `sql/NAME.postgres.sql` and `sql/NAME.sqlite.sql` where they differ.

A query writes a table as `{execution_entity}`, a parameter as `%(name)s` and `%` as `%%`.
"""

_TABLE = re.compile(r"\{([a-z_]+)\}")
_ANCHOR_TABLE = "execution_entity"


def parse_stored_time(value: Any) -> datetime:
    """SQLite stores UTC as text, and does not enforce the column's type."""
    try:
        parsed = value if isinstance(value, datetime) else datetime.fromisoformat(value)
    except TypeError, ValueError:
        raise ProbeError("failed", "a time in the executions table is not understood") from None
    return parsed.astimezone(UTC) if parsed.tzinfo else parsed.replace(tzinfo=UTC)


@cache
def _read_query(query: QueryName, engine: DatabaseEngine) -> str:
    directory = files("advisor.sources.database") / "sql"
    path = directory / f"{query}.{engine}.sql"
    return (path if path.is_file() else directory / f"{query}.sql").read_text(encoding="utf-8")


class NoTablesError(ProbeError):
    """The server responds, but n8n's tables are not at the expected schema and prefix."""


class TableLayout(NamedTuple):
    """The location of n8n's tables, and their columns by unprefixed table name."""

    schema: str | None
    prefix: str
    columns: Mapping[str, frozenset[str]]
    readable: Mapping[str, frozenset[str]]


class _SharedSession:
    def __init__(self, session: DatabaseSession) -> None:
        self.session, self.ref_count = session, 0
        self.layout: TableLayout | None = None
        self.owner_thread: int | None = None
        self.lock, self.queue_lock = threading.Lock(), threading.Lock()


_sessions: dict[DatabaseTarget, _SharedSession] = {}
_sessions_lock = threading.RLock()


class ReadOnlyDatabase:
    """Every failure is a `ProbeError`. Connects on the first query."""

    def __init__(self, target: DatabaseTarget, shared: _SharedSession, timeout_s: float) -> None:
        self._target, self._shared, self._timeout_s = target, shared, timeout_s
        self.session = shared.session
        self.engine, self.label = self.session.engine, self.session.label

    def fetch_rows(self, query: QueryName, /, **parameters: object) -> Rows:
        return self.fetch_batch([query], **parameters)[0]

    def try_fetch_rows(self, query: QueryName, /, **parameters: object) -> Rows:
        """Logs a failure and returns no rows."""
        return get_or_none(run_probe(lambda: self.fetch_rows(query, **parameters), query)) or []

    def fetch_batch(self, queries: Sequence[QueryName], /, **parameters: object) -> list[Rows]:
        """Runs `queries` in one round trip."""
        statements = [self.build_sql(query) for query in queries]
        with self._hold_lock():
            return self.session.fetch_batch(statements, parameters, self._timeout_s)

    @contextmanager
    def open_transaction(self) -> Iterator[Any]:
        """Yields the driver's connection in a read-only transaction, and blocks other threads."""
        with self._hold_lock(), self.session.open_transaction(self._timeout_s) as connection:
            yield connection

    def get_columns(self, table: str) -> frozenset[str]:
        """Empty when this version of n8n has no such table."""
        return self.layout.columns.get(table, frozenset())

    def can_read(self, table: str, *columns: str) -> bool:
        readable = self.layout.readable.get(table, frozenset())
        return bool(readable) and readable.issuperset(columns)

    def quote_table(self, name: str) -> str:
        parts = (self.layout.schema, self.layout.prefix + name)
        return ".".join('"' + part.replace('"', '""') + '"' for part in parts if part)

    def build_sql(self, query: QueryName) -> str:
        """The text of `query` with table names filled in, in the driver's parameter style."""
        text = _read_query(query, self.engine)
        if self.engine == "sqlite":
            text = re.sub(r"%\((\w+)\)s", r":\1", text).replace("%%", "%")
        percent = "%" if self.engine == "sqlite" else "%%"
        return _TABLE.sub(lambda match: self.quote_table(match[1]).replace("%", percent), text)

    @property
    def layout(self) -> TableLayout:
        if (layout := self._shared.layout) is None:
            layout = self._shared.layout = self._find_layout()
        return layout

    def _find_layout(self) -> TableLayout:
        tables: dict[tuple[str | None, str], dict[str, bool]] = {}
        for schema, table, column, is_readable in self.fetch_rows("catalog/columns"):
            tables.setdefault((schema, table), {})[column] = is_readable
        locations = [
            (schema, prefix)
            for (schema, table), names in tables.items()
            if (prefix := table.removesuffix(_ANCHOR_TABLE)) != table and "workflowId" in names
        ]
        installs = [at for at in locations if (at[0], f"{at[1]}workflow_entity") in tables]
        # A copy of the executions table alone is enough for sizing.
        schema, prefix = self._select_location(installs or locations)
        columns, readable = {}, {}
        for (table_schema, table), names in tables.items():
            if table_schema == schema and table.startswith(prefix):
                columns[table.removeprefix(prefix)] = frozenset(names)
                readable[table.removeprefix(prefix)] = frozenset(filter(names.get, names))
        return TableLayout(schema, prefix, columns, readable)

    def _select_location(self, locations: list[tuple[str | None, str]]) -> tuple[str | None, str]:
        schema = self._target.schema if isinstance(self._target, PostgresTarget) else None
        prefix = self._target.table_prefix
        matches = [at for at in locations if schema in (None, at[0]) and prefix in (None, at[1])]
        if len(matches) == 1:
            return matches[0]
        if not locations:
            raise NoTablesError("missing", f"{self.label} has no n8n tables: is it n8n's database?")
        names = ", ".join(f"{at[0] or 'main'}.{at[1]}{_ANCHOR_TABLE}" for at in locations[:5])
        problem = "several sets of n8n tables" if matches else "n8n's tables elsewhere than given"
        raise NoTablesError(
            "missing",
            f"{self.label} has {problem} ({names}): add ?schema=NAME&table_prefix=PREFIX to the "
            "URL, or set DB_POSTGRESDB_SCHEMA and DB_TABLE_PREFIX",
        )

    @contextmanager
    def _hold_lock(self) -> Iterator[None]:
        shared = self._shared
        if shared.owner_thread == threading.get_ident():
            yield
            return
        # `queue_lock` makes a thread that reads page after page yield to one that is waiting.
        self._acquire_lock(shared.queue_lock)
        try:
            self._acquire_lock(shared.lock)
        finally:
            shared.queue_lock.release()
        shared.owner_thread = threading.get_ident()
        try:
            yield
        except ProbeError:
            shared.layout = None  # n8n may have been upgraded, or the database replaced.
            raise
        finally:
            shared.owner_thread = None
            shared.lock.release()

    def _acquire_lock(self, lock: threading.Lock) -> None:
        if not lock.acquire(timeout=self._timeout_s):
            raise ProbeError("timed out", f"{self.label} is still busy with an earlier read")


@contextmanager
def open_database(
    target: DatabaseTarget | Unavailable, timeout_s: float = 30
) -> Iterator[ReadOnlyDatabase]:
    """Callers with the same `target` share one connection, which the last one closes."""
    target = require_available(target)
    session = _create_session(target)
    with _sessions_lock:
        shared = _sessions.setdefault(target, _SharedSession(session))
        shared.ref_count += 1
    try:
        yield ReadOnlyDatabase(target, shared, timeout_s)
    finally:
        with _sessions_lock:
            shared.ref_count -= 1
            if not shared.ref_count:
                del _sessions[target]
                shared.session.close()


class QuerySource[T](Source[T]):
    """A source that has the database open only during a read."""

    label = "the database"

    def __init__(self, target: DatabaseTarget) -> None:
        self._target = target

    def read(self, request: ReadRequest) -> T:
        with open_database(self._target) as database:
            return self.query_fact(database, request)

    @abstractmethod
    def query_fact(self, database: ReadOnlyDatabase, request: ReadRequest) -> T: ...


def _create_session(target: DatabaseTarget) -> DatabaseSession:
    if isinstance(target, PostgresTarget):
        from advisor.sources.database.postgres_session import PostgresSession

        return PostgresSession(target)
    from advisor.sources.database.sqlite_session import SqliteSession

    return SqliteSession(target.path)
