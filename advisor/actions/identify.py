"""Builds a stack's identity from a snapshot and the deployment. It contacts no server."""

from datetime import timedelta
from pathlib import Path

from advisor.actions.stack import Stack
from advisor.models.addresses import format_address
from advisor.models.database import Database
from advisor.models.deployment import Deployment
from advisor.models.identity import ServerIdentity, StackIdentity, compute_digest
from advisor.models.snapshot import Snapshot
from advisor.models.unavailable import get_or_none

_MAX_MARKERS = 4
"""Per kind of marker, since every save of a record writes them."""


def identify_stack(stack: Stack, snapshot: Snapshot) -> StackIdentity:
    return build_identity(snapshot, stack.get_local_deployment())


def has_target(stack: Stack, identity: StackIdentity) -> bool:
    """False if no stack is addressed, so that no record can mismatch."""
    return stack.is_configured or identity.has_evidence


def build_identity(snapshot: Snapshot, deployment: Deployment | None) -> StackIdentity:
    name = (deployment.name or None) if deployment else None
    is_kubernetes = deployment is not None and deployment.platform == "kubernetes"
    addresses, desired = snapshot.addresses, deployment and deployment.desired
    paths = (*desired.files[:1], *desired.options.env_files) if desired else ()
    return StackIdentity(
        name=snapshot.stack,
        compose_project=None if is_kubernetes else name,
        namespace=name if is_kubernetes else None,
        files_digest=compute_digest(*(Path(path).resolve() for path in paths)) if paths else None,
        markers=_list_markers(snapshot, deployment),
        has_server_address=any((addresses.redis, addresses.postgres, addresses.sqlite)),
        redis=_identify_redis(snapshot),
        postgres=_identify_postgres(snapshot),
        sqlite=_identify_sqlite(snapshot),
    )


def _list_markers(snapshot: Snapshot, deployment: Deployment | None) -> list[str]:
    markers = []
    if deployment and deployment.is_live_docker:
        # The Docker reader names a container's network namespace by the container's id.
        networks = (service.network for service in (*deployment.mains, *deployment.servers))
        markers = [compute_digest(name) for name in networks if name.startswith("container:")]
        del markers[_MAX_MARKERS:]
    main = get_or_none(snapshot.main)
    if main and (metrics := get_or_none(main.metrics)) and metrics.started_at:
        markers.append(compute_digest(main.url, metrics.started_at.timestamp()))
    return markers


def _identify_redis(snapshot: Snapshot) -> ServerIdentity | None:
    redis, server = get_or_none(snapshot.redis), get_or_none(snapshot.redis_server)
    if redis is None or server is None or server.run_id is None:
        return None
    address, observed_at = snapshot.addresses.redis, redis.now.replace(microsecond=0)
    processes = [
        compute_digest(process.host_id, process.registered_at.timestamp())
        for process in get_or_none(redis.instances) or ()
        if process.registered_at
    ]
    queue = get_or_none(snapshot.queue)
    # The newest jobs remain in the queue longest.
    jobs = [
        compute_digest(job.id, job.execution_id, job.queued_at.timestamp())
        for job in (queue.jobs[-_MAX_MARKERS:] if queue else ())
        if job.queued_at
    ]
    started_at = None
    if server.uptime_s is not None and server.uptime_s < observed_at.timestamp():
        started_at = observed_at - timedelta(seconds=server.uptime_s)
    return ServerIdentity(
        address=format_address(address.host, address.port) if address else "",
        scope=f"db {redis.db} with prefix {redis.prefix}",
        run_id=server.run_id,
        replication_ids=list(server.replication_ids),
        host_digest=server.host_digest,
        markers=[*processes[:_MAX_MARKERS], *jobs],
        started_at=started_at,
        seen_at=observed_at,
    )


def _identify_postgres(snapshot: Snapshot) -> ServerIdentity | None:
    database, postgres = get_or_none(snapshot.database), get_or_none(snapshot.postgres)
    if database is None or postgres is None or postgres.started_at is None:
        return None
    address, started_at = snapshot.addresses.postgres, postgres.started_at
    # Where the system identifier is hidden, `server_id` is the start time.
    has_system_id = (database.server_id or "").removeprefix("-").isdecimal()
    return ServerIdentity(
        address=format_address(address.host or "localhost", address.port) if address else "",
        scope=database.name,
        tables=_describe_tables(database) if database.schema_name else None,
        run_id=f"{started_at.timestamp():.6f}",
        system_id=database.server_id if has_system_id else None,
        started_at=started_at.replace(microsecond=0),
        seen_at=database.now.replace(microsecond=0),
    )


def _identify_sqlite(snapshot: Snapshot) -> ServerIdentity | None:
    database = get_or_none(snapshot.database)
    if database is None or database.engine != "sqlite" or database.server_id is None:
        return None
    return ServerIdentity(
        address=compute_digest(Path(database.name).resolve()),
        tables=_describe_tables(database),
        run_id=database.server_id,
        seen_at=database.now.replace(microsecond=0),
    )


def _describe_tables(database: Database) -> str:
    return f"{database.schema_name or 'main'}.{database.table_prefix}*"
