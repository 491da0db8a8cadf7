"""No error or address repeats a variable's value that may be a secret."""

import pytest

from advisor.analysis.engine.missing_value import MissingValue
from advisor.common.errors import InputError
from tests.lab.postgres import PASSWORD
from tests.lab.redis import Redis
from tests.tls.support import build_command, take_snapshot, write_redis_deployment

SECRET = "xK9mQ2vLp7Zw"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("QUEUE_BULL_REDIS_HOST", f"default:{SECRET}@localhost"),
        ("QUEUE_BULL_REDIS_CLUSTER_NODES", f"default:{SECRET}@localhost:6379"),
        ("QUEUE_BULL_REDIS_CLUSTER_NODES", f"localhost:{SECRET}"),
        ("QUEUE_BULL_REDIS_PORT", SECRET),
        ("QUEUE_BULL_REDIS_DB", SECRET),
        ("QUEUE_BULL_REDIS_PASSWORD_FILE", SECRET),
        ("QUEUE_BULL_PREFIX", SECRET),
        ("N8N_REDIS_KEY_PREFIX", SECRET),
        ("DB_POSTGRESDB_HOST", f"n8n:{SECRET}@localhost"),
        ("DB_POSTGRESDB_PORT", SECRET),
        ("DB_POSTGRESDB_SCHEMA", SECRET),
        ("DB_TABLE_PREFIX", SECRET),
    ],
)
def test_an_invalid_value_is_named_but_not_repeated(
    database, redis_server, monkeypatch, name, value
):
    settings = database.env | {"QUEUE_BULL_REDIS_PORT": str(redis_server.port), name: value}
    for setting, text in settings.items():
        monkeypatch.setenv(setting, text)
    with pytest.raises(InputError, match=name) as error:
        take_snapshot()
    assert SECRET not in str(error.value)


def test_a_deployment_with_an_invalid_host_is_unavailable():
    paths = write_redis_deployment({"QUEUE_BULL_REDIS_HOST": f"default:{SECRET}"})
    detail = take_snapshot(from_paths=paths).redis.detail
    assert detail == "its host is not a host name; give --redis"


def test_an_unusual_postgres_user_logs_in_without_being_shown(
    postgres_server, database, monkeypatch
):
    for name, value in database.copy_with(user=SECRET).env.items():
        monkeypatch.setenv(name, value)
    assert SECRET not in take_snapshot().model_dump_json()
    assert isinstance(build_command("{{psql}}"), MissingValue)
    postgres_server.create_role(SECRET)
    snapshot = take_snapshot()
    postgres_server.admin.execute(f'DROP ROLE "{SECRET}"')
    assert snapshot.postgres.max_connections
    assert SECRET not in snapshot.addresses.model_dump_json()


def test_an_unusual_database_is_not_repeated_from_the_error_of_postgres(
    postgres_server, monkeypatch
):
    name = f"{SECRET}-private"
    role = postgres_server.create_role()
    private = postgres_server.create_database(name)
    private.execute(f'REVOKE CONNECT ON DATABASE "{name}" FROM PUBLIC')
    for setting, value in private.copy_with(user=role).env.items():
        monkeypatch.setenv(setting, value)
    snapshot = take_snapshot()
    postgres_server.drop_database(private)
    assert 'permission denied for database "***"' in snapshot.postgres.detail
    assert SECRET not in snapshot.model_dump_json()


def test_an_unusual_redis_user_logs_in_without_being_shown(start, monkeypatch):
    server = start(Redis(password="other", users={SECRET: f">{PASSWORD} ~* +@all"}))
    monkeypatch.setenv("QUEUE_BULL_REDIS_USERNAME", SECRET)
    monkeypatch.setenv("QUEUE_BULL_REDIS_PASSWORD", PASSWORD)
    snapshot = take_snapshot(redis=server.build_url())
    assert snapshot.redis.needs_password
    assert SECRET not in snapshot.model_dump_json()
    assert isinstance(build_command("{{redis_cli}}", redis=server.build_url()), MissingValue)
