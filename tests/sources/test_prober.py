"""Timeouts, round trips, reconnection, and read-only access."""

import re

import pytest

from advisor.models.snapshot import Snapshot
from advisor.models.unavailable import Unavailable, get_or_none
from tests.bull import FakeProcess, add_jobs
from tests.lab.postgres import Postgres
from tests.lab.process import wait_until
from tests.lab.tables import create_tables
from tests.lab.tcp_proxy import TcpProxy


def enqueue_jobs(tables, client, numbers):
    rows = ({"id": number, "status": "new", "workflowId": "orders"} for number in numbers)
    tables.insert("execution_entity", *rows)
    add_jobs(client, numbers)


@pytest.fixture
def proxies(start, database, redis_server, connect):
    redis, postgres = start(TcpProxy(redis_server.port)), start(TcpProxy(database.port))
    urls = {
        "redis": redis_server.build_url(port=redis.port),
        "postgres": database.copy_with(port=postgres.port).url,
    }
    return redis, postgres, connect(**urls)


def is_complete(snapshot):
    return get_or_none(snapshot.queues) and get_or_none(snapshot.executions)


def test_with_no_target_nothing_is_probed(probe_stack):
    snapshot = probe_stack()
    assert (snapshot.redis.unseen, snapshot.database.unseen) == ("not configured",) * 2


def test_a_snapshot_survives_serialising(database, redis_server, probe_stack):
    enqueue_jobs(create_tables(database), redis_server.create_client(), [1, 2])
    snapshot = probe_stack(redis=redis_server.url, postgres=database.url)
    assert Snapshot.model_validate_json(snapshot.model_dump_json(exclude_defaults=True)) == snapshot
    assert database.password not in repr(snapshot)


def test_round_trips_grow_with_neither_jobs_nor_workers(database, redis_server, proxies, start):
    redis, postgres, stack = proxies
    tables, client = create_tables(database), redis_server.create_client()
    redis.delay = postgres.delay = 0.1

    def count_round_trips():
        before = [len(proxy.sent) for proxy in (redis, postgres)]
        assert is_complete(stack.take_snapshot())
        sent = [proxy.sent[at:] for proxy, at in zip((redis, postgres), before, strict=True)]
        return sent[1].count(b"BEGIN"), redis.round_trips

    enqueue_jobs(tables, client, [1])
    start(FakeProcess(redis_server, idle=False))
    wait_until(lambda: is_complete(stack.take_snapshot()))
    redis.round_trips = 0
    small = count_round_trips()
    enqueue_jobs(tables, client, range(2, 2000))
    for number in range(2, 40):
        start(FakeProcess(redis_server, number=number, idle=False))
    redis.round_trips = 0
    assert count_round_trips() == small == (5, 5)


def test_hung_servers_share_one_timeout_and_are_reconnected(database, proxies):
    redis, postgres, stack = proxies
    create_tables(database)
    assert is_complete(stack.take_snapshot())
    redis.hang()
    postgres.hang()
    first = stack.take_snapshot()
    assert (first.redis.unseen, first.database.unseen) == ("timed out", "timed out")
    sent = len(redis.sent)
    assert stack.take_snapshot().redis.unseen == "timed out"
    assert len(redis.sent) == sent, "no second probe starts while the first is running"
    # Behind a firewall the old connections never recover, so they must be closed.
    wait_until(lambda: stack.take_snapshot() and redis.connections > 1 and postgres.connections > 1)
    redis.resume()
    postgres.resume()
    wait_until(lambda: is_complete(stack.take_snapshot()))


def test_a_dropped_connection_is_reconnected(database, proxies):
    redis, postgres, stack = proxies
    create_tables(database)
    assert is_complete(stack.take_snapshot())
    for dropped, other, part in ((redis, "database", "redis"), (postgres, "redis", "database")):
        dropped.drop()
        snapshot = stack.take_snapshot()
        assert getattr(snapshot, part).unseen == "refused"
        assert not isinstance(getattr(snapshot, other), Unavailable)
        dropped.resume()
        assert is_complete(stack.take_snapshot())


def test_a_restart_between_two_probes_is_not_an_outage(database, redis_server, connect):
    create_tables(database)
    stack = connect(redis=redis_server.url, postgres=database.url)
    before = stack.take_snapshot()
    redis_server.restart()
    own_sessions = "FROM pg_stat_activity WHERE application_name = 'n8n-advisor' AND datname = %s"
    assert database.execute(
        f"SELECT pg_terminate_backend(pid, 9000) {own_sessions}", [database.name]
    ) == [(True,)]
    after = stack.take_snapshot()
    assert is_complete(after)
    assert after.redis_server.run_id != before.redis_server.run_id


def test_the_servers_own_logs_show_that_nothing_was_written(redis_server, start, connect):
    postgres = start(Postgres(log_statement="all", log_line_prefix="<%a>"))
    database, client = postgres.create_database(), redis_server.create_client()
    enqueue_jobs(create_tables(database), client, range(1, 300))
    add_jobs(client, [300], state="active")
    start(FakeProcess(redis_server, idle=False))
    next_transaction = "SELECT pg_snapshot_xmax(pg_current_snapshot())::text"
    before = database.fetch_value(next_transaction)
    client.config_resetstat()

    stack = connect(redis=redis_server.url, postgres=database.url)
    for _ in range(2):
        assert is_complete(stack.take_snapshot())

    used = {name.removeprefix("cmdstat_") for name in client.info("commandstats")}
    writing = set(client.acl_cat("write")) | {"keys", "scan", "eval", "publish", "config|set"}
    assert {"hmget", "client|list"} <= used
    assert not used & writing
    logged = re.findall(r"<n8n-advisor>LOG:  statement: (.*(?:\n\t.*)*)", postgres.read_log())
    assert len(logged) >= 10
    for script in logged:
        assert script.startswith("BEGIN READ ONLY; SET LOCAL statement_timeout")
        assert (script.count("COMMIT"), script.endswith("COMMIT")) == (1, True)
    assert database.fetch_value(next_transaction) == before
