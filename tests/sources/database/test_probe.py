import contextlib
import shutil
import sqlite3
import threading
from datetime import UTC, datetime, timedelta

import pytest

from advisor.sources.database import executions as probe
from tests.bull import add_jobs
from tests.lab.postgres import PgBouncer, Postgres
from tests.lab.process import find_free_port, wait_until
from tests.lab.redis import Redis
from tests.lab.tables import create_tables
from tests.least_privilege import create_postgres_reader

CREATED_AT = datetime(2027, 1, 5, 3, 0, tzinfo=UTC)


def make_rows(*statuses, mode="webhook", deleted=None):
    for number, status in enumerate(statuses):
        ended = CREATED_AT + timedelta(seconds=number) if status in ("success", "error") else None
        times = {"createdAt": CREATED_AT, "stoppedAt": ended, "deletedAt": deleted}
        yield {"status": status, "mode": mode, "workflowId": "orders", **times}


def fill_tables(location, **options):
    tables = create_tables(location, **options)
    tables.insert("workflow_entity", {"id": "orders", "name": "Café [b]orders"})
    tables.insert(
        "execution_entity",
        *make_rows("success", "error", "running", "new", "new", "waiting"),
        *make_rows("running", mode="integrated"),
        *make_rows("running", deleted=CREATED_AT),
    )
    return tables


def make_target(location):
    return {"postgres": location.url} if hasattr(location, "url") else {"sqlite": location}


@pytest.fixture(params=["postgres", "sqlite"])
def location(request, tmp_path):
    postgres = request.param == "postgres"
    return request.getfixturevalue("database") if postgres else tmp_path / "my n8n?.sqlite"


@pytest.mark.parametrize(("version", "prefix"), [("2", ""), ("1", "acme_")])
def test_executions(location, probe_stack, version, prefix):
    fill_tables(location, version=version, prefix=prefix, schema="Team N8N" if prefix else "public")
    snapshot = probe_stack(**make_target(location))
    executions = snapshot.executions
    assert (
        executions.queued,
        executions.running,
        executions.running_subworkflows,
        executions.waiting,
    ) == (2, 1, 1, 1)
    assert [row.id for row in executions.queued_rows + executions.running_rows] == [4, 5, 3, 7]
    assert [row.id for row in executions.finished_rows] == [2, 1]
    assert (executions.last_id, executions.is_complete, executions.last_success["webhook"].id) == (
        8,
        True,
        1,
    )
    assert (executions.queued_rows[0].workflow_name, executions.queued_rows[0].created_at) == (
        "Café [b]orders",
        CREATED_AT,
    )
    assert snapshot.inventory.workflows == 1
    assert snapshot.inventory.n8n_version == ("2.41.1" if version == "2" else None)


def test_old_rows_are_read_only_where_a_job_names_them(
    location, redis_server, probe_stack, monkeypatch
):
    monkeypatch.setattr(probe, "WINDOW_ROWS", 4)
    fill_tables(location)
    add_jobs(redis_server.create_client(), [3, 99], state="active")
    executions = probe_stack(**make_target(location), redis=redis_server.url).executions
    assert (executions.is_complete, executions.queued, executions.running) == (False, 1, 1)
    assert (executions.job_rows[3].status, executions.job_rows[99]) == ("running", None)


def test_sqlite_is_left_as_it_was(tmp_path, probe_stack):
    path = tmp_path / "database.sqlite"
    fill_tables(path)
    before = path.read_bytes()
    assert probe_stack(sqlite=tmp_path).executions.queued == 2
    assert ([*tmp_path.iterdir()], path.read_bytes()) == ([path], before)


def test_sqlite_beside_a_writer(tmp_path, connect):
    path = tmp_path / "database.sqlite"
    fill_tables(path)
    stack = connect(sqlite=path)
    with contextlib.closing(sqlite3.connect(path, timeout=0, autocommit=True)) as n8n:
        n8n.execute("UPDATE execution_entity SET status = 'new'")
        n8n.execute("BEGIN IMMEDIATE")
        assert stack.take_snapshot().executions.queued == 7
        n8n.execute("COMMIT")
        assert n8n.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0] == 0


def test_a_sqlite_file_that_turns_into_something_else(tmp_path, probe_stack):
    path = create_tables(tmp_path / "database.sqlite").location
    assert probe_stack(sqlite=path).database.engine == "sqlite"
    path.write_text("hello")
    assert "is not a SQLite database" in probe_stack(sqlite=path).database.detail


def test_the_server_and_its_sessions(database, start, probe_stack):
    fill_tables(database)
    start(database.connect(application_name="reports"))
    server = probe_stack(postgres=database.url).postgres
    assert (server.available, server.pooled, server.n8n_role) == (97, False, "postgres")
    assert server.version.startswith(f"{server.major}.")
    [sessions] = [group for group in server.sessions if group.database == database.name]
    assert (sessions.application, sessions.count, sessions.state) == ("reports", 1, "idle")


def test_the_documented_role_is_enough(database, start, probe_stack):
    fill_tables(database)
    start(database.connect(application_name="reports"))
    snapshot = probe_stack(postgres=create_postgres_reader(database).url)
    assert snapshot.executions == probe_stack(postgres=database.url).executions
    assert (snapshot.inventory.workflows, snapshot.inventory.credentials) == (1, None)
    assert {group.state for group in snapshot.postgres.sessions} == {None}
    assert "reports" in [group.application for group in snapshot.postgres.sessions]


def test_a_role_without_grants_still_sees_the_server(database, postgres_server, probe_stack):
    fill_tables(database)
    snapshot = probe_stack(postgres=database.copy_with(user=postgres_server.create_role()).url)
    assert (snapshot.executions.unseen, snapshot.postgres.max_connections) == ("denied", 100)


def test_pgbouncer_is_detected_and_retains_no_setting(database, start, probe_stack):
    fill_tables(database)
    pooled = start(PgBouncer(database, default_pool_size=1)).database
    snapshot = probe_stack(postgres=pooled.url)
    assert (snapshot.postgres.pooled, snapshot.executions.queued) == (True, 2)
    assert snapshot.database.identity == probe_stack(postgres=database.url).database.identity
    assert pooled.fetch_value("SHOW statement_timeout") == "0"
    assert pooled.fetch_value("SHOW transaction_read_only") == "off"


def test_several_installs_need_a_schema(database, probe_stack):
    fill_tables(database, schema="one")
    create_tables(database, schema="two")
    assert "?schema=NAME" in probe_stack(postgres=database.url).executions.detail
    assert probe_stack(postgres=f"{database.url}?schema=two").executions.queued == 0


def test_the_root_of_a_lock_chain(database, start, probe_stack):
    fill_tables(database)
    reader = create_postgres_reader(database)
    holder = start(contextlib.closing(database.connect(application_name="backfill")))
    holder.execute("BEGIN; SELECT FROM execution_entity WHERE id = 3 FOR UPDATE")
    update = "UPDATE execution_entity SET finished = true WHERE id = 3"
    waiters = [threading.Thread(target=database.execute, args=[update]) for _ in range(3)]
    for waiter in waiters:
        waiter.start()
    wait_until(lambda: database.fetch_value("SELECT count(*) FROM pg_locks WHERE NOT granted") == 3)
    [blocker] = probe_stack(postgres=reader.url).postgres.blockers
    holder.execute("ROLLBACK")
    for waiter in waiters:
        waiter.join()
    assert (blocker.pid, blocker.application) == (holder.info.backend_pid, "backfill")
    assert (blocker.waiters, blocker.n8n_waiters, blocker.tables) == (3, 3, ("execution_entity",))
    assert probe_stack(postgres=reader.url).postgres.blockers == ()


def test_a_locked_table_hides_only_the_executions(database, start, probe_stack):
    fill_tables(database)
    start(contextlib.closing(database.connect())).execute("BEGIN; LOCK execution_entity")
    snapshot = probe_stack(postgres=database.url)
    assert "locked the table" in snapshot.executions.detail
    assert snapshot.postgres.blockers[0].exclusive


def test_each_connection_error_names_its_cause(database, postgres_server, probe_stack):
    limited = postgres_server.create_role()
    database.execute(f"ALTER ROLE {limited} CONNECTION LIMIT 0")
    cases = {
        database.copy_with(password="hunter2"): "rejected the user or password",
        database.copy_with(password=""): "wants a password",
        database.copy_with(name="nope"): "has no database of that name",
        database.copy_with(port=find_free_port()): "refused the connection",
        database.copy_with(user=limited): "has no connection slot left",
        database: "has no n8n tables",
    }
    for login, expected in cases.items():
        unavailable = probe_stack(postgres=login.url).executions
        assert expected in unavailable.detail
        assert "hunter2" not in unavailable.detail
        assert database.password not in unavailable.detail
    assert probe_stack(postgres=database.copy_with(user=limited).url).database.is_role_limit


def test_why_an_execution_failed_before_it_started(location, probe_stack):
    tables = create_tables(location)
    tables.insert("execution_entity", *make_rows("error", "error", "error"))
    errors = ["Worker failed to find data for execution 1 (job 4)", "No access to the credential"]
    tables.insert(
        "execution_data", *({"executionId": n, "data": e} for n, e in enumerate(errors, 1))
    )
    assert probe_stack(**make_target(location)).executions.rejected == {1: True, 2: False}


def test_a_malformed_row_does_not_crash(tmp_path, probe_stack):
    fill_tables(tmp_path / "db").execute("""UPDATE execution_entity SET "createdAt" = 'soon'""")
    assert "not understood" in probe_stack(sqlite=tmp_path / "db").executions.detail


def test_tls_as_n8ns_variables_ask_for_it(start, probe_stack, monkeypatch):
    signer, server = start(Redis(tls=True)), start(Postgres())
    data = server.directory / "data"
    for suffix in ("crt", "key"):
        copy = shutil.copy(signer.certificate.with_suffix(f".{suffix}"), data / f"server.{suffix}")
        shutil.chown(copy, data.owner())
        copy.chmod(0o600)
    server.settings["ssl"] = "on"
    server.restart()
    for name, value in {**server.admin.env, "DB_POSTGRESDB_SSL_ENABLED": "true"}.items():
        monkeypatch.setenv(name, value)
    assert "certificate" in probe_stack().database.detail
    monkeypatch.setenv("DB_POSTGRESDB_SSL_CA", signer.certificate.read_text())
    assert probe_stack().postgres.tls


def test_dates_are_read_under_any_date_style(database, probe_stack, monkeypatch):
    fill_tables(database)
    monkeypatch.setenv("PGDATESTYLE", "German")
    assert probe_stack(postgres=database.url).executions.queued_rows[0].created_at == CREATED_AT


def test_the_executions_table_alone_is_read(location, probe_stack):
    fill_tables(location).execute("DROP TABLE workflow_entity")
    assert probe_stack(**make_target(location)).executions.queued == 2


def test_only_a_late_error_is_checked_for_a_stall(database, probe_stack):
    tables = create_tables(database)
    tables.insert("execution_entity", *make_rows("error", "error", "error", "crashed", "success"))
    database.execute(
        """UPDATE execution_entity SET "stoppedAt" = now(),
        "startedAt" = now() - CASE id WHEN 3 THEN interval '1 s' ELSE interval '100 s' END"""
    )
    errors = ["This execution failed to be processed too many times", "Timed out", "Not found"]
    tables.insert(
        "execution_data", *({"executionId": n, "data": e} for n, e in enumerate(errors, 1))
    )
    executions = probe_stack(**make_target(database)).executions
    assert [row.id for row in executions.interrupted_rows] == [4, 2, 1]
    assert executions.stalled == {1: True, 2: False}
