"""Restores a backup of a stack into a scratch database."""

from dataclasses import replace
from pathlib import Path

from advisor.actions.stack import Stack
from advisor.common.errors import InputError
from advisor.execution.restore import restore_backup
from advisor.models.restore import RestoreResult
from advisor.sources.connections import PostgresTarget
from advisor.sources.errors import ProbeError
from advisor.sources.tls_settings import is_weaker_sslmode
from advisor.sources.urls import parse_postgres_url


def run_restore_drill(backup: Path, destination: str, stack: Stack) -> RestoreResult:
    source = stack.connections.database
    if not isinstance(source, PostgresTarget):
        raise InputError("give the Postgres that was backed up: --postgres, --from or --stack")
    try:
        return restore_backup(backup, _parse_scratch_target(destination, source), source)
    except ProbeError as error:
        raise InputError(f"the source cannot be compared: {error.unavailable.detail}") from None


def _parse_scratch_target(destination: str, source: PostgresTarget) -> PostgresTarget:
    """A bare name is a database on `source`'s server. No other server gets its password."""
    if "://" not in destination:
        if not destination or not set("=/@:").isdisjoint(destination):
            raise InputError("--into takes a database's name, or postgres://user@host/database")
        return _override_keywords(source, {"dbname": destination})
    scratch = parse_postgres_url(destination)
    if "dbname" not in scratch.parameters:
        raise InputError("--into names no database, as in postgres://user@host/n8n_scratch")
    address, source_address = scratch.address, source.address
    if (address.host, address.port) != (source_address.host, source_address.port):
        return scratch
    if is_weaker_sslmode(scratch.parameters.get("sslmode", source.sslmode), source.sslmode):
        return scratch
    if address.user not in (source_address.user, source.parameters.get("user")):
        # Another user of the same server gets its TLS settings, but not its password.
        tls = tuple(pair for pair in source.keywords if pair[0].startswith(("ssl", "hostaddr")))
        source = replace(source, keywords=tls, masked_keywords=frozenset())
    return _override_keywords(source, scratch.parameters)


def _override_keywords(target: PostgresTarget, keywords: dict[str, str]) -> PostgresTarget:
    return replace(
        target,
        keywords=tuple((target.parameters | keywords).items()),
        pems=tuple(pair for pair in target.pems if pair[0] not in keywords),
        masked_keywords=target.masked_keywords.difference(keywords),
    )
