"""Identity verdicts on real servers: same, other or unknown."""

import shutil
from pathlib import Path

import pytest

from advisor.analysis.identity import IdentityTracker, compare_stacks
from tests.bull import add_jobs
from tests.identity_lab import (
    PostgresClone,
    identify_target,
    retarget_proxy,
    start_redis_pair,
    wait_for_uptime,
)
from tests.lab.postgres import PASSWORD, PgBouncer, Postgres
from tests.lab.process import find_free_port, wait_until
from tests.lab.redis import Redis, RedisCluster
from tests.lab.tables import create_tables
from tests.lab.tcp_proxy import TcpProxy
from tests.least_privilege import create_postgres_reader, create_redis_reader

COMPOSE = "services: {n8n: {image: 'n8nio/n8n:2.41.1'}}"


def get_verdict(recorded, **target):
    return compare_stacks(recorded, identify_target(**target)).verdict


def write_project(directory, name=None):
    path = Path(directory, "compose.yaml")
    path.parent.mkdir()
    path.write_text(f"name: {name}\n{COMPOSE}" if name else COMPOSE)
    return (path,)


def test_another_port_role_or_pooler_is_the_same_stack(start, redis_server, database):
    create_tables(database)
    recorded = identify_target(redis=redis_server.url, postgres=database.url)
    proxy = start(TcpProxy(redis_server.port))
    assert get_verdict(recorded, redis=redis_server.build_url(port=proxy.port)) == "same"
    assert get_verdict(recorded, redis=create_redis_reader(redis_server)) == "same"
    assert get_verdict(recorded, postgres=create_postgres_reader(database).url) == "same"
    assert get_verdict(recorded, postgres=start(PgBouncer(database)).database.url) == "same"


def test_the_same_port_tunnelled_to_another_redis_is_another_stack(start):
    staging, production = start_redis_pair(start)
    proxy = start(TcpProxy(staging.port))
    url = staging.build_url(port=proxy.port)
    recorded = identify_target(redis=url)
    retarget_proxy(proxy, production)
    assert get_verdict(recorded, redis=url) == "other"
    retarget_proxy(proxy, start(Redis()))  # It started later, as a restarted one would have.
    assert get_verdict(recorded, redis=url) == "unknown"


def test_another_db_prefix_database_or_schema_is_another_stack(redis_server, new_database):
    database = new_database()
    create_tables(database)
    create_tables(database, schema="staging")
    recorded = identify_target(redis=redis_server.url, postgres=f"{database.url}?schema=public")
    assert get_verdict(recorded, redis=redis_server.build_url(db=1)) == "other"
    assert get_verdict(recorded, redis=f"{redis_server.url}?prefix=staging") == "other"
    assert get_verdict(recorded, postgres=new_database().url) == "other"
    assert get_verdict(recorded, postgres=f"{database.url}?schema=staging") == "other"


def test_a_restarted_redis_at_another_address_needs_further_evidence(start, redis_server, database):
    with redis_server.create_client() as client:
        add_jobs(client, [1, 2])
        client.save()
    recorded = identify_target(redis=redis_server.url, postgres=database.url)
    moved_url = redis_server.build_url(port=start(TcpProxy(redis_server.port)).port)
    redis_server.restart()
    assert get_verdict(recorded, redis=moved_url) == "same"  # By its jobs.
    with redis_server.create_client() as client:
        client.flushall()
    assert get_verdict(recorded, redis=moved_url) == "unknown"
    assert get_verdict(recorded, redis=moved_url, postgres=database.url) == "same"
    assert get_verdict(recorded, redis=redis_server.url) == "same"


def test_a_promoted_redis_replica_is_the_same_stack(start):
    primary = start(Redis(config=["repl-diskless-sync-delay 0"]))
    replica = start(Redis(config=[f"replicaof {primary.host} {primary.port}"]))
    with replica.create_client() as client:
        wait_until(lambda: client.info()["master_link_status"] == "up", "replication")
        wait_for_uptime(primary, replica)
        recorded = identify_target(redis=primary.url)
        client.replicaof("NO", "ONE")
    assert get_verdict(recorded, redis=replica.url) == "same"


def test_any_node_of_a_cluster_is_the_same_stack(start):
    cluster = start(RedisCluster())
    wait_for_uptime(*cluster.nodes)
    recorded = identify_target(redis=cluster.url)
    assert {get_verdict(recorded, redis=node.url) for node in cluster.nodes} == {"same"}


def test_postgres_restarted_cloned_and_restored(start, redis_server):
    original = start(Postgres())
    earlier_copy = start(Postgres())
    clone = start(PostgresClone(original))
    wait_for_uptime(original, earlier_copy, clone)
    recorded = identify_target(redis=redis_server.url, postgres=original.admin.url)

    assert get_verdict(recorded, postgres=earlier_copy.admin.url) == "other"
    assert get_verdict(recorded, postgres=clone.admin.url) == "unknown"
    # A failover keeps Redis, and a staging clone has its own.
    assert get_verdict(recorded, postgres=clone.admin.url, redis=redis_server.url) == "same"
    clone.restart()
    assert get_verdict(recorded, postgres=clone.admin.url, redis=start(Redis()).url) == "unknown"
    # A new system identifier that started later, as after a major upgrade.
    earlier_copy.restart()
    assert get_verdict(recorded, postgres=earlier_copy.admin.url) == "unknown"
    assert get_verdict(recorded, postgres=earlier_copy.admin.url, redis=redis_server.url) == "same"

    original.port = find_free_port()
    original.admin = original.admin.copy_with(port=original.port)
    original.restart()
    assert get_verdict(recorded, postgres=original.admin.url) == "same"


def test_a_hidden_system_identifier_does_not_survive_a_restart(start):
    server = start(Postgres())
    create_tables(server.admin)
    server.admin.execute("REVOKE EXECUTE ON FUNCTION pg_control_system() FROM PUBLIC")
    url = create_postgres_reader(server.admin).url
    recorded = identify_target(postgres=url)
    assert get_verdict(recorded, postgres=url) == "same"
    server.restart()
    assert get_verdict(recorded, postgres=url) == "unknown"


def test_the_same_database_with_another_redis_is_not_the_same(start, database):
    first, second = start_redis_pair(start)
    recorded = identify_target(redis=first.url, postgres=database.url)
    comparison = compare_stacks(recorded, identify_target(redis=second.url, postgres=database.url))
    assert comparison.verdict == "unknown"
    assert comparison.reason.endswith("is another server, but Postgres matches")


def test_a_move_from_sqlite_is_the_same_stack_by_its_project(redis_server, database):
    sqlite = create_tables(Path("database.sqlite")).location
    production, staging = write_project("production", "live"), write_project("staging", "test")
    recorded = identify_target(sqlite=sqlite, from_paths=production)
    servers = {"postgres": database.url, "redis": redis_server.url}
    assert get_verdict(recorded, **servers, from_paths=production) == "same"
    assert get_verdict(recorded, **servers, from_paths=staging) == "other"
    assert get_verdict(recorded, **servers, from_paths=write_project("unnamed")) == "unknown"
    assert get_verdict(recorded, **servers) == "unknown"
    assert get_verdict(recorded, from_paths=production) == "same"
    assert get_verdict(recorded, sqlite=sqlite.resolve()) == "same"
    assert get_verdict(recorded, sqlite=Path(shutil.copy(sqlite, "copy.sqlite"))) == "unknown"


def test_two_env_files_in_one_directory_are_not_the_same_stack():
    production, staging = Path("production.env"), Path("staging.env")
    for path in (production, staging):
        path.write_text("N8N_PORT=5678\nEXECUTIONS_MODE=regular\n")
    recorded = identify_target(from_paths=(production,))
    assert get_verdict(recorded, from_paths=(production.resolve(),)) == "same"
    assert get_verdict(recorded, from_paths=(staging,)) == "unknown"


@pytest.mark.parametrize("has_files", [False, True])
def test_an_outage_keeps_an_existing_match_and_creates_none(redis_server, has_files):
    target = {"redis": redis_server.url, "from_paths": write_project("n8n") if has_files else ()}
    recorded = identify_target(**target)
    tracker = IdentityTracker(recorded)
    assert tracker.observe(recorded).is_same
    redis_server.stop()
    assert tracker.observe(identify_target(**target)).is_same
    assert tracker.identity.redis == recorded.redis
    assert get_verdict(recorded, **target) == "unknown"


def test_an_identity_holds_no_password_and_no_local_path(start, database, tmp_path):
    redis = start(Redis(password="Marker-redis-77"))
    sqlite = create_tables(tmp_path / "database.sqlite").location
    identities = [
        identify_target(
            redis=redis.url, postgres=database.url, from_paths=write_project(tmp_path / "p")
        ),
        identify_target(sqlite=sqlite),
    ]
    assert [list(item.servers) for item in identities] == [["redis", "postgres"], ["sqlite"]]
    text = "".join(item.model_dump_json() for item in identities)
    assert [
        item for item in ("Marker", PASSWORD, str(tmp_path), str(redis.directory)) if item in text
    ] == []
