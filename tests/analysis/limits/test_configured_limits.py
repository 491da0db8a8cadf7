"""`check`, `size`, `write` and the named checks give one answer for the same files."""

import tempfile
from contextlib import chdir

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from advisor.analysis.engine.checks import run_check
from advisor.analysis.sizing.proposal import propose_fleet
from advisor.common.formatting import MIB
from advisor.models.plan import Plan
from advisor.models.snapshot import Snapshot
from tests import snapshots
from tests.cli.run import run_cli, run_cli_json
from tests.cli.write_support import create_sqlite_project, write_plan
from tests.deployments.build import REDIS, check_paths, read_deployment, write_compose

STATUS_BY_SEVERITY = {"error": "fail", "warning": "warn", "note": "note"}
POOL_SIZE = "DB_POSTGRESDB_POOL_SIZE"
RESPONSE_LIMIT = "N8N_WEBHOOK_RESPONSE_RELAY_SIZE_MAX"


def get_rule_status(rule_id):
    findings = [finding for finding in check_paths().findings if finding.rule == rule_id]
    statuses = [STATUS_BY_SEVERITY[finding.severity] for finding in findings]
    return min(statuses, key=["fail", "warn", "note"].index, default="pass")


def compute_size_limits(workers, **inputs):
    context = snapshots.make_context(
        Snapshot(taken_at=snapshots.START), deployment=read_deployment()
    )
    return propose_fleet(context, {"workers": workers, "concurrency": 10, **inputs}).limits


def create_stack(workers, settings, **services):
    write_compose(settings, worker={"deploy": {"replicas": workers}}, **services)


def test_seven_workers_with_pools_of_12_fail_in_check_and_size():
    create_stack(7, {POOL_SIZE: "12"})
    result = run_cli("check", ".")
    assert (result.returncode, "pools-exceed-connections" in result.stdout) == (1, True)
    code, sizing = run_cli_json("size", "--from", ".", "--workers", 7, "--concurrency", 10)
    assert (code, sizing["connections"]["needed"], sizing["connections"]["available"]) == (
        1,
        113,
        97,
    )
    assert "113" in result.stdout


@settings(max_examples=60)
@given(st.integers(1, 12), st.integers(1, 15), st.integers(20, 200), st.integers(0, 5))
@example(7, 12, 100, 3)
@example(7, 10, 100, 3)
def test_connection_budget_agrees(workers, pool_size, max_connections, reserved):
    command = f"postgres -c max_connections={max_connections} "
    command += f"-c superuser_reserved_connections={reserved}"
    create_stack(workers, {POOL_SIZE: str(pool_size)}, db={"command": command})
    server = snapshots.make_postgres(max_connections=max_connections, reserved=reserved)
    context = snapshots.make_context(
        snapshots.make_snapshot(database=snapshots.make_database(server=server)),
        plan=Plan(workers=workers, concurrency=10, pool_size=pool_size),
    )
    status = get_rule_status("pools-exceed-connections")
    assert compute_size_limits(workers)["Postgres"].status == status
    assert run_check("plan-fits", context).status == status


@settings(max_examples=40)
@given(
    workers=st.integers(1, 12),
    pool_size=st.integers(1, 15),
    pooler_size=st.integers(5, 150),
    max_clients=st.integers(10, 300),
    max_connections=st.integers(20, 200),
)
def test_connection_budget_agrees_behind_pgbouncer(
    workers, pool_size, pooler_size, max_clients, max_connections
):
    pooler = {"DEFAULT_POOL_SIZE": str(pooler_size), "MAX_CLIENT_CONN": str(max_clients)}
    create_stack(
        workers,
        {POOL_SIZE: str(pool_size), "DB_POSTGRESDB_HOST": "pool"},
        pool={"image": "edoburu/pgbouncer:1.23", "DB_HOST": "db", **pooler},
        db={"command": f"postgres -c max_connections={max_connections}"},
    )
    status = get_rule_status("pools-exceed-connections")
    assert compute_size_limits(workers)["Postgres"].status == status


@settings(max_examples=10)
@given(st.integers(2, 14), st.integers(1, 20), st.integers(0, 2))
@example(12, 10, 0)
def test_generated_files_pass_check_and_size(workers, pool_size, webhook_processors):
    plan = Plan(
        workers=workers, concurrency=10, pool_size=pool_size, webhook_processors=webhook_processors
    )
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        create_sqlite_project()
        write_plan(plan)
        assert [finding for finding in check_paths().findings if finding.severity != "note"] == []
        assert get_rule_status("redis-drops-responses") == "pass"
        (server,) = read_deployment().postgres
        max_connections = int(server.options["max_connections"].text)
        for inputs in ({}, {"max_connections": max_connections}):
            assert compute_size_limits(workers, **inputs)["Postgres"].status == "pass"


@pytest.mark.parametrize(
    ("policy", "max_memory", "expected"),
    [
        ("noeviction", 0, "pass"),
        ("noeviction", 1 << 30, "pass"),
        ("volatile-lru", 0, "warn"),
        ("volatile-lru", 1 << 30, "fail"),
        ("allkeys-lfu", 0, "warn"),
        ("allkeys-lfu", 1 << 30, "fail"),
    ],
)
def test_eviction_policy_agrees(policy, max_memory, expected):
    write_compose(
        redis={"command": f"{REDIS} --maxmemory {max_memory} --maxmemory-policy {policy}"}
    )
    server = snapshots.make_redis_server(eviction_policy=policy, max_memory=max_memory)
    context = snapshots.make_context(
        snapshots.make_snapshot(redis=snapshots.make_redis(server=server))
    )
    assert get_rule_status("redis-eviction") == expected
    assert run_check("redis-keeps-keys", context).status == expected


@settings(max_examples=40)
@given(st.integers(2, 12), st.integers(50, 250))
@example(8, 100)
def test_response_copies_agree(workers, max_memory_mib):
    redis_service = {"command": f"{REDIS} --maxmemory {max_memory_mib}mb"}
    create_stack(workers, {RESPONSE_LIMIT: "10"}, redis=redis_service)
    server = snapshots.make_redis_server(used_memory=0, max_memory=max_memory_mib * MIB)
    redis = snapshots.make_redis(workers=workers, server=server)
    context = snapshots.make_context(snapshots.make_snapshot(redis=redis))
    fits = get_rule_status("redis-memory") == "pass"
    assert (run_check("redis-has-room", context).status == "pass") == fits
    assert (compute_size_limits(workers, response_mib=10)["Redis"].status == "pass") == fits


@pytest.mark.parametrize(("buffer_mib", "expected"), [(64, "note"), (128, "pass"), (0, "pass")])
def test_check_reads_the_configured_output_buffer(buffer_mib, expected):
    command = f"{REDIS} --client-output-buffer-limit pubsub {buffer_mib}mb 0 0"
    write_compose({RESPONSE_LIMIT: "64"}, redis={"command": command})
    assert get_rule_status("redis-drops-responses") == expected
