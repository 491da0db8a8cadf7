"""Restores a backup into an empty scratch database in one transaction, and reads both copies."""

import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from psycopg.conninfo import make_conninfo

from advisor.common.errors import InputError
from advisor.execution.backup import BackupFile
from advisor.execution.pg_tools import ToolError, find_tool, run_tool
from advisor.execution.sql_filter import ScriptFilter, TruncatedDumpError
from advisor.models.restore import DatabaseContents, Entities, Entity, RestoreResult
from advisor.models.unavailable import Unavailable
from advisor.sources.connections import PostgresTarget
from advisor.sources.database.client import ReadOnlyDatabase, open_database
from advisor.sources.database.postgres_login import prepare_keywords, write_private_files
from advisor.sources.errors import ProbeError, run_probe

_SYSTEM_DATABASES = ("postgres", "template0", "template1")
_PSQL_OPTIONS = "--no-psqlrc --no-password --quiet --set=ON_ERROR_STOP=1 --set=VERBOSITY=terse"
_READ_TIMEOUT_S = 300
_RELATED_TABLES = ("user", "project", "shared_workflow", "workflow_history")


def restore_backup(path: Path, scratch: PostgresTarget, source: PostgresTarget) -> RestoreResult:
    """Raises `ProbeError` when the source cannot be read, before anything is written."""
    backup, psql = BackupFile(path), find_tool("psql")
    _require_empty(scratch)
    with open_database(source, _READ_TIMEOUT_S) as original:
        contents, layout = _read_contents(original), original.layout
    started_at, started = datetime.now(UTC), time.monotonic()
    failure = _run_psql(backup, str(path), psql, scratch)
    seconds, missed_at = time.monotonic() - started, None
    restored: DatabaseContents | Unavailable = Unavailable("failed", "it was not restored")
    if not failure:
        copy_target = replace(scratch, schema=layout.schema, table_prefix=layout.prefix)
        with open_database(copy_target, _READ_TIMEOUT_S) as copy, open_database(source) as original:
            restored = run_probe(lambda: _read_contents(copy))
            # A backup without executions has no last id, and so no first missed execution.
            [(last_id,)] = copy.try_fetch_rows("drill/last_execution") or [(None,)]
            rows = original.try_fetch_rows("drill/next_execution", after=last_id) if last_id else []
            missed_at = rows[0][0] if rows else None
    return RestoreResult(
        backup.metadata,
        str(scratch.address),
        started_at,
        seconds,
        source=contents,
        restored=restored,
        failure=failure,
        first_missed_at=missed_at,
    )


def _read_contents(database: ReadOnlyDatabase) -> DatabaseContents:
    def read_entities(kind: str) -> Entities:
        return {key: Entity(*rest) for key, *rest in database.fetch_rows(f"drill/{kind}")}

    def read_migrations() -> frozenset[str]:
        return frozenset(name for (name,) in database.fetch_rows("drill/migrations"))

    def has_rows(table: str) -> bool:
        with database.open_transaction() as connection:
            cursor = connection.execute(f"SELECT 1 FROM {database.quote_table(table)} LIMIT 1")
            return bool(cursor.rowcount)

    return DatabaseContents(
        tables=frozenset(database.layout.columns),
        has_rows={table: has_rows(table) for table in _RELATED_TABLES if database.can_read(table)},
        workflows=run_probe(lambda: read_entities("workflows")),
        credentials=run_probe(lambda: read_entities("credentials")),
        migrations=run_probe(read_migrations),
    )


def _require_empty(scratch: PostgresTarget) -> None:
    try:
        with open_database(scratch) as database:
            [(name, object_count, example)] = database.fetch_rows("drill/occupants")
    except ProbeError as error:
        hint = "; make it with createdb" if error.unavailable.unseen == "missing" else ""
        raise InputError(f"--into: {error.unavailable.detail}{hint}") from None
    if name in _SYSTEM_DATABASES:
        raise InputError(f"--into: {name} is the server's own database; make a scratch one")
    if object_count:
        problem = f"{scratch.address} is not empty (it has {example})"
        raise InputError(f"--into: {problem}; make a new database with createdb")


def _run_psql(backup: BackupFile, name: str, psql: str, scratch: PostgresTarget) -> str | None:
    """Returns the error message, or None. Without the final COMMIT, Postgres rolls back."""
    try:
        with _prepare_login(scratch) as (conninfo, env), closing(backup.iter_lines()) as lines:
            command = [psql, *_PSQL_OPTIONS.split(), "-d", conninfo, "-c", "BEGIN", "-f", "-"]
            with run_tool(command, subprocess.PIPE, subprocess.DEVNULL, env) as child:
                assert child.stdin
                child.stdin.writelines(ScriptFilter(lines, name))
                child.stdin.write(b"\nCOMMIT;\n")
    except TruncatedDumpError:
        return "the file is cut short"
    except ToolError as error:
        return str(error)
    return None


@contextmanager
def _prepare_login(target: PostgresTarget) -> Iterator[tuple[str, dict[str, str]]]:
    """Yields psql's conninfo, which other local users can read, and its environment."""
    with prepare_keywords(target) as login:
        keywords = {"connect_timeout": "5", **login, "application_name": "n8n-advisor"}
        env, service = dict(os.environ), {}
        if password := keywords.pop("password", None):
            env["PGPASSWORD"] = password
        if key_password := keywords.pop("sslpassword", None):
            service["PGSERVICEFILE"] = f"[drill]\nsslpassword={key_password}\n"
            keywords["service"] = "drill"
        with write_private_files(service) as paths:
            yield make_conninfo("", **keywords), env | paths
