"""Causes a fault, and executes the fix that `diagnose --docker` or a check offers for it."""

import contextlib
import re

import psycopg
import pytest
import redis

from advisor.analysis.engine import checks
from tests.docker.commands.offered_commands import (
    diagnose_stack,
    export_offers,
    list_log_sources,
    probe_context,
    run_offers,
    trace_check_result,
)
from tests.lab.process import wait_until

pytestmark = pytest.mark.docker


def run_check(name, seconds=0):
    context = probe_context(seconds)
    return trace_check_result(lambda: checks.run_check(name, context))


def wait_until_connected(connect):
    """The offered commands make one attempt, so the operator has to repeat them."""

    def is_connected():
        with contextlib.suppress(psycopg.OperationalError, redis.ConnectionError), connect():
            return True
        return False

    wait_until(is_connected, "the server to accept connections", interval=0.2)


def test_a_paused_queue_is_resumed(stack):
    with stack.connect_redis() as client:
        client.set("bull:jobs:meta-paused", 1)
        execution_id = stack.call_webhook()
        wait_until(lambda: client.llen("bull:jobs:paused"), "the job to be in the paused list")
    is_paused = export_offers("stuck-in-queued")["paused", "Yes if it prints 1"]
    assert run_offers(stack.project, is_paused) == "1\n"

    # A runbook shows a diagnosis's fix through the check of the same name.
    (from_check,) = run_check("queue-paused")
    run_offers(stack.project, diagnose_stack("queue-paused")["Resume it"], from_check)

    stack.wait_for_status(execution_id, "success")
    assert run_offers(stack.project, is_paused) == "0\n"


def test_stopped_workers_are_started_at_their_scale(stack):
    stack.run_compose("stop jobs")
    execution_id = stack.call_webhook()
    fixes = diagnose_stack("no-worker")
    waiting = export_offers("stuck-in-queued")[
        "lost", "Yes if this is far below the number of Queued executions"
    ]
    assert run_offers(stack.project, waiting) == "1\n"
    log = run_offers(stack.project, fixes["See why they are gone"], *run_check("workers-connected"))
    assert log.count("Stopping worker") >= 2

    run_offers(stack.project, fixes["Start the workers"])

    assert len(stack.list_running_ids("jobs")) == 2
    stack.wait_for_status(execution_id, "success")
    stack.wait_until_ready()


def test_a_stopped_postgres_is_started(stack):
    container_ids = stack.list_running_ids("store")
    stack.run_compose("stop store")
    wait_until(lambda: not probe_context().snapshot.main.health.ready, "main to be unready")
    fixes = diagnose_stack("postgres-unreachable")
    log = run_offers(stack.project, fixes["See n8n's own error"], *run_check("main-ready"))
    assert re.search(r"editor-1 .*(?i:database)", log)

    run_offers(stack.project, fixes["Start Postgres"])

    assert stack.list_running_ids("store") == container_ids
    wait_until_connected(stack.connect_postgres)
    is_ready = fixes["Repeat until it accepts connections"]
    assert "accepting connections" in run_offers(stack.project, is_ready)
    stack.assert_executions_run()


def test_a_full_postgres_loses_only_sessions_that_are_not_n8ns(stack):
    stack.assert_executions_run()
    session_count = 0
    with contextlib.ExitStack() as connections:
        with pytest.raises(psycopg.OperationalError, match="connection slots"):
            while True:
                connections.enter_context(stack.connect_postgres("reports", "reports"))
                session_count += 1
        fixes = diagnose_stack("postgres-connections")
        holders = run_offers(stack.project, fixes["See who holds them; a superuser still gets in"])
        assert re.search(r"reports +\| automation +\| lab +\| idle +\| +\d\d", holders)

        ended = run_offers(stack.project, fixes["If they can go, end the idle ones"])

        sql = "SELECT 1 FROM pg_stat_activity WHERE usename = 'reports'"
        wait_until(lambda: not stack.query(sql), "the sessions of the role reports to end")
    assert f"({session_count} rows)" in ended


def test_a_session_that_locks_the_executions_is_ended(stack):
    with contextlib.closing(stack.connect_postgres()) as connection:
        connection.execute("BEGIN; LOCK execution_entity IN EXCLUSIVE MODE")
        fixes = diagnose_stack("postgres-blocked")
        assert "LOCK execution_entity" in run_offers(stack.project, fixes["See what it is doing"])

        run_offers(stack.project, fixes["End it, unless it is a migration"])

        stack.assert_executions_run()
        with pytest.raises(psycopg.OperationalError):
            connection.execute("SELECT 1")


def test_a_full_redis_gets_a_higher_limit_and_stops_evicting(stack):
    with stack.connect_redis() as client:
        client.config_set("maxmemory-policy", "volatile-ttl")
        client.config_set("maxmemory", "1mb")
        fixes = diagnose_stack("redis-memory")
        (from_check,) = run_check("redis-keeps-keys")

        run_offers(stack.project, fixes["Raise the limit"])
        run_offers(stack.project, fixes["Stop evicting"], from_check)

        memory = client.info("memory")
    assert (memory["maxmemory"], memory["maxmemory_policy"]) == (64 << 20, "noeviction")
    stack.assert_executions_run()


def test_redis_is_made_persistent(stack):
    run_offers(stack.project, *run_check("redis-persists"))
    with stack.connect_redis() as client:
        assert client.info("persistence")["aof_enabled"] == 1


def test_a_replica_without_its_primary_is_promoted(stack):
    with stack.connect_redis() as client:
        client.replicaof("127.0.0.1", 1)
        run_offers(stack.project, diagnose_stack("redis-readonly")["Promote it"])
        assert client.info("replication")["role"] == "master"


def test_redis_and_the_processes_that_exited_are_started(stack):
    container_ids = {name: stack.list_running_ids(name) for name in ("editor", "jobs", "hooks")}
    stack.run_compose("stop broker")
    wait_until(
        lambda: not any(map(stack.list_running_ids, container_ids)), "n8n to exit", interval=0.5
    )
    fixes = diagnose_stack("redis-unreachable")

    run_offers(stack.project, fixes.pop("Start Redis"))
    wait_until_connected(lambda: stack.connect_redis().client())
    assert run_offers(stack.project, fixes.pop("Repeat until it says PONG")) == "PONG\n"
    for fix in fixes.values():
        run_offers(stack.project, fix)

    assert {name: stack.list_running_ids(name) for name in container_ids} == container_ids
    stack.assert_executions_run()


def test_the_log_of_a_main_that_hangs_is_read(stack):
    stack.run_compose("pause editor")
    try:
        offers = run_check("main-ready")
    finally:
        stack.run_compose("unpause editor")
    assert list_log_sources(run_offers(stack.project, *offers)) == ["editor-1"]


def test_leftover_jobs_are_deleted_from_n8ns_redis(stack):
    stack.run_compose("stop editor jobs")
    stack.call_webhook()
    stack.run_compose("kill hooks")
    with stack.connect_redis() as client:
        assert client.llen("bull:jobs:wait") == 1
        assert run_offers(stack.project, *run_check("no-leftover-jobs")) != "0\n"
        assert not client.exists("bull:jobs:wait")


def test_stranded_executions_are_listed(stack):
    queued_id, running_id = stack.insert_execution("new"), stack.insert_execution("running")
    stack.insert_execution("success")
    offers = [
        *run_check("no-stranded-executions", seconds=2.5),
        diagnose_stack("lost-jobs")["Keep the list of what is queued"],
        export_offers("rollback")["stranded", "List them all"],
    ]
    tables = [run_offers(stack.project, offer) for offer in offers]
    listed = [list(map(int, re.findall(r"(\d+) \| orders", table))) for table in tables]
    assert listed == [[queued_id], [running_id], [queued_id], [queued_id, running_id]]
