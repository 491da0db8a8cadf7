"""Fixes for constructed snapshots that leave n8n's containers as they are."""

from datetime import UTC, datetime

import pytest

from advisor.analysis.retention.pruning_status import check_free_pages
from advisor.models.storage import Storage
from tests.docker.commands import scenarios
from tests.docker.commands.offered_commands import (
    list_log_sources,
    run_offers,
    trace_check_result,
    verify_settings,
)
from tests.docker.commands.scenarios import diagnose_constructed
from tests.lab.process import wait_until

pytestmark = pytest.mark.docker


def test_worker_logs_cover_every_replica(stack):
    sources = [
        ("worker-frozen", scenarios.build_one_frozen_worker),
        ("stalled-jobs", scenarios.build_dead_third_worker),
        ("stalled-jobs", scenarios.build_evicted_locks),
        ("foreign-jobs", scenarios.build_worker_on_other_database),
    ]
    first_fixes = [next(iter(diagnose_constructed(*source).values())) for source in sources]
    log = run_offers(stack.project, *first_fixes)
    assert [name.partition("-")[0] for name in list_log_sources(log)] == ["jobs", "jobs"]


def test_database_settings_are_printed(stack):
    fixes = diagnose_constructed("foreign-jobs", scenarios.build_worker_on_other_database)
    for role in ("main", "worker"):
        output = run_offers(stack.project, fixes[f"See what {role} is set to"])
        assert output.split() == ["postgresdb", "store", "automation"]


def test_redis_clients_are_listed(stack):
    (all_clients,) = diagnose_constructed(
        "foreign-jobs", scenarios.build_jobs_of_other_install
    ).values()
    (subscribers,) = diagnose_constructed("multiple-mains", scenarios.build_second_main).values()
    main_address = stack.project.get_container_address("editor")
    for offer in (all_clients, subscribers):
        assert f" addr={main_address}:" in run_offers(stack.project, offer)


def test_redis_replicas_are_listed(stack):
    fixes = diagnose_constructed("redis-readonly", scenarios.build_too_few_replicas)
    assert run_offers(stack.project, fixes["See them"]).startswith("master\n")


def test_redis_saves(stack):
    fixes = diagnose_constructed("redis-readonly", scenarios.build_failed_save)
    with stack.connect_redis() as client:
        wait_until(
            lambda: not client.info()["aof_rewrite_in_progress"], "an earlier rewrite to end"
        )
        save_count = client.info()["rdb_saves"]
        run_offers(stack.project, fixes["Then save"])
        assert client.info()["rdb_saves"] == save_count + 1


def test_redis_stops_evicting_locks(stack):
    fixes = diagnose_constructed("stalled-jobs", scenarios.build_evicted_locks)
    with stack.connect_redis() as client:
        client.config_set("maxmemory-policy", "volatile-lru")
        run_offers(stack.project, fixes["Stop evicting"])
        assert client.info()["maxmemory_policy"] == "noeviction"


def test_prepared_transactions_are_listed(stack):
    (offer,) = diagnose_constructed(
        "postgres-blocked", scenarios.build_prepared_transaction
    ).values()
    assert "transaction | gid" in run_offers(stack.project, offer)


def test_the_sqlite_vacuum_setting_is_valid():
    storage = Storage(
        engine="sqlite", read_at=datetime.now(UTC), free_bytes=1 << 30, used_bytes=1 << 20
    )
    (offer,) = trace_check_result(lambda: check_free_pages(storage))
    assert verify_settings(offer) == {"DB_SQLITE_VACUUM_ON_STARTUP": "true"}
