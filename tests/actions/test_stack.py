"""From a TARGET to connections. No server is contacted."""

from pathlib import Path

import pytest

from advisor.actions.stack import open_stack, read_staging_flags
from advisor.actions.target_options import TargetOptions
from advisor.common.errors import InputError
from advisor.sources.recording import Recorder
from tests.snapshots import make_snapshot, make_time

N8N = {
    "QUEUE_BULL_REDIS_HOST": "cache",
    "QUEUE_BULL_REDIS_DB": "2",
    "QUEUE_BULL_REDIS_PASSWORD": "r$dis#",
    "QUEUE_BULL_PREFIX": "acme",
    "DB_TYPE": "postgresdb",
    "DB_POSTGRESDB_HOST": "db",
    "DB_POSTGRESDB_USER": "n8n",
    "DB_POSTGRESDB_PASSWORD_FILE": "secret file",
    "DB_TABLE_PREFIX": "x_",
}
PROFILE = """
# Deux piles
[stacks.production]
redis = "redis://advisor@prod"
workers = "http://worker:5678"
redis_password_env = "PROD_REDIS"

[stacks.staging]
postgres = "postgres://n8n@stage/n8n"
"""


@pytest.fixture
def n8n_shell(monkeypatch):
    Path("secret file").write_bytes(b"\xef\xbb\xbfp@ss%\r\n")
    for name, value in N8N.items():
        monkeypatch.setenv(name, value)


def get_connections(**target):
    return open_stack(TargetOptions(**target)).connections


@pytest.mark.usefixtures("n8n_shell")
def test_n8ns_own_variables_name_both_servers():
    connections = get_connections()
    redis, database = connections.redis, connections.database
    assert (str(redis.address), redis.address.prefix, redis.password) == (
        "cache:6379/2",
        "acme",
        "r$dis#",
    )
    assert (str(database.address), database.table_prefix) == ("db:5432/n8n", "x_")
    assert database.parameters["password"] == "p@ss%"
    assert "r$dis#" not in repr(connections)


@pytest.mark.usefixtures("n8n_shell")
def test_a_url_takes_the_password_of_its_own_user_only():
    assert get_connections(postgres="postgres://n8n@tunnel/n8n").database.parameters["password"]
    assert "password" not in get_connections(postgres="postgres://other@db/n8n").database.parameters


@pytest.mark.usefixtures("n8n_shell")
def test_a_named_stack_ignores_shell_variables_of_another_stack():
    Path("advisor.toml").write_text(PROFILE)
    connections = get_connections(stack="staging")
    assert connections.redis.unseen == "not configured"
    assert "password" not in connections.database.parameters


@pytest.mark.parametrize("profile", [PROFILE, "\ufeff" + PROFILE.replace("\n", "\r\n").rstrip()])
def test_named_stacks(profile, monkeypatch):
    Path("advisor.toml").write_bytes(profile.encode())
    monkeypatch.setenv("PROD_REDIS", "hunter2")
    connections = get_connections(stack="production")
    assert (connections.redis.password, connections.endpoints[0].role) == ("hunter2", "worker")
    assert read_staging_flags(TargetOptions()) == {"production": False, "staging": True}
    assert open_stack(TargetOptions(stack="staging")).is_staging
    assert not open_stack(TargetOptions(stack="staging", n8n="http://prod")).is_staging


@pytest.mark.parametrize(
    ("profile", "expected"),
    [
        (PROFILE.replace("production", "prod"), "it has prod, staging"),
        (PROFILE, "a variable that is not set"),
        (PROFILE.replace("workers", "worker"), "unknown key stacks.production.worker"),
        ('redis = "redis://:hunter2@x"', "goes under [stacks.NAME]"),
        ("[stacks.production]\nredis = redis://:hunter2@x", "advisor.toml:2: not valid TOML"),
        ("[stacks.production]\ndocker = 'hunter2'", "stacks.production.docker"),
    ],
)
def test_an_invalid_profile_is_reported_without_secrets(profile, expected):
    Path("advisor.toml").write_text(profile)
    with pytest.raises(InputError) as error:
        get_connections(stack="production")
    assert expected in str(error.value)
    assert "hunter2" not in str(error.value)


def test_a_bad_variable_is_named(monkeypatch):
    monkeypatch.setenv("QUEUE_BULL_REDIS_PORT", "-1")
    with pytest.raises(InputError, match="QUEUE_BULL_REDIS_PORT: '-1' is not a whole number"):
        get_connections()


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ({"sqlite": Path("gone")}, "no such file"),
        ({"sqlite": Path("a"), "postgres": "postgres://db"}, "not both"),
        ({"replay": Path("a"), "redis": "redis://cache"}, "no other target"),
        ({"at": make_time(0)}, "give --replay too"),
    ],
)
def test_invalid_targets_are_rejected(target, expected):
    with pytest.raises(InputError, match=expected):
        get_connections(**target)


def test_a_replay_starts_at_the_requested_time():
    with Recorder(Path("incident")) as recorder:
        for second in range(10):
            recorder.add_snapshot(make_snapshot(second))
    stack = open_stack(TargetOptions(replay=Path("incident"), at=make_time(4)))
    assert [sample.taken_at for sample in stack.take_samples(2)] == [
        make_time(2),
        make_time(3),
        make_time(4),
    ]
