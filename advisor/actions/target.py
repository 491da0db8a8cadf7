"""Resolves connections. Precedence: flags, advisor.toml, the deployment, the environment."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from advisor.actions.profile import NamedStack, read_profile
from advisor.actions.target_options import LIVE_FLAGS, TargetOptions
from advisor.common.errors import InputError
from advisor.common.files import expand_home
from advisor.models.deployment import Role
from advisor.models.snapshot import NO_REDIS
from advisor.models.unavailable import NO_DATABASE
from advisor.sources.connections import PostgresTarget, SqliteTarget, StackConnections
from advisor.sources.tls_settings import apply_postgres_tls, apply_redis_tls
from advisor.sources.urls import parse_endpoint, parse_postgres_url, parse_redis_url
from advisor.sources.variables import Variables

if TYPE_CHECKING:
    from advisor.sources.deployment.endpoints import Endpoints


def find_named_stack(target: TargetOptions) -> NamedStack | None:
    if target.stack is None:
        return None
    path = target.profile_path
    stacks = read_profile(path)
    if target.stack not in stacks:
        known = f"it has {', '.join(stacks)}" if stacks else "add [stacks.NAME] to it"
        raise InputError(f"{path} has no stack named {target.stack!r}: {known}")
    return stacks[target.stack]


def apply_profile(target: TargetOptions, named: NamedStack | None) -> TargetOptions:
    """Fills the unset flags of `target` from `named`, whose paths are relative to the profile."""
    if named is None:
        return target
    directory = target.profile_path.parent
    values: dict[str, Any] = {}
    for name, flag in LIVE_FLAGS.items():
        value = getattr(named, name)
        if getattr(target, name) or value == flag.default:
            continue
        if name in ("postgres", "sqlite") and (target.postgres or target.sqlite):
            continue  # Either flag replaces the profile's database.
        if flag.is_path and flag.is_repeatable:
            value = tuple(directory / expand_home(path) for path in value)
        elif flag.is_path:
            value = directory / expand_home(value) if value else None
        values[name] = value
    return replace(target, **values)


def build_connections(
    target: TargetOptions, named: NamedStack | None, discovered: Endpoints | None
) -> StackConnections:
    if target.postgres and target.sqlite:
        raise InputError("give either --postgres or --sqlite, not both")
    variables = Variables(_collect_variables(target, named, discovered))
    # The shell's variables may describe a stack other than `target`.
    servers = Variables(discovered.variables if discovered else {} if named else os.environ)
    unavailable, clients = (discovered.unavailable, discovered.clients) if discovered else ({}, {})

    if target.redis is None:
        redis = servers.get_redis_target() and variables.get_redis_target()
    else:
        redis = variables.resolve_bare_login(parse_redis_url(target.redis))
        if redis.bare_login and named and named.redis_password_env and named.redis == target.redis:
            redis = redis.replace_user(redis.bare_login)
    if redis:
        redis = variables.complete_redis(apply_redis_tls(redis, variables, clients.get("redis")))

    database: PostgresTarget | SqliteTarget | None
    if target.postgres is not None:
        database = parse_postgres_url(target.postgres)
    elif target.sqlite:
        from advisor.sources.database.sqlite_session import resolve_database_file

        path = resolve_database_file(target.sqlite)
        database = SqliteTarget(path, variables.get_safe_text("DB_TABLE_PREFIX"))
    elif discovered and discovered.sqlite:
        database = SqliteTarget(discovered.sqlite, variables.get_safe_text("DB_TABLE_PREFIX"))
    else:
        database = servers.get_database_target() and variables.get_database_target()
    if isinstance(database, PostgresTarget):
        database = apply_postgres_tls(database, variables, clients.get("postgres"))
        database = variables.complete_postgres(database)

    health_path = (variables.get_text("N8N_ENDPOINT_HEALTH") or "healthz").strip("/")
    default_urls = discovered.urls if discovered else {}
    urls: dict[Role, Sequence[str]] = {
        "main": [target.n8n] if target.n8n else default_urls.get("main", [])[:1],
        "worker": target.workers or default_urls.get("worker", ()),
        "webhook": target.webhooks or default_urls.get("webhook", ()),
    }
    endpoints = (parse_endpoint(role, url, health_path) for role in urls for url in urls[role])
    return StackConnections(
        redis or unavailable.get("redis", NO_REDIS),
        database or unavailable.get("postgres", NO_DATABASE),
        tuple(dict.fromkeys(endpoints)),
    )


def _collect_variables(
    target: TargetOptions, named: NamedStack | None, discovered: Endpoints | None
) -> Mapping[str, str]:
    if discovered:
        # The environment supplies only the passwords that the deployment leaves unset.
        passwords = ("QUEUE_BULL_REDIS_PASSWORD", "DB_POSTGRESDB_PASSWORD")
        values = {name: text for name, text in os.environ.items() if name.startswith(passwords)}
        values |= discovered.variables
    else:
        values = dict(os.environ)
    if named is None:
        return values
    redis_host = target.redis and parse_redis_url(target.redis).address.host
    postgres_host = target.postgres and parse_postgres_url(target.postgres).address.host
    for family, prefix, user, host, source in (
        ("QUEUE_BULL_", "QUEUE_BULL_REDIS_", "USERNAME", redis_host, named.redis_password_env),
        ("DB_", "DB_POSTGRESDB_", "USER", postgres_host, named.postgres_password_env),
    ):
        if host and not discovered and os.environ.get(f"{prefix}HOST", host) != host:
            values = {key: text for key, text in values.items() if not key.startswith(family)}
        if source is None:
            continue
        if source not in os.environ:
            problem = "takes a password from a variable that is not set"
            raise InputError(f"stack {target.stack!r} {problem}")
        values[f"{prefix}PASSWORD"] = os.environ[source]
        if not discovered:
            values.pop(prefix + user, None)
    return values
