"""The status of each source."""

from typing import NamedTuple

from advisor.analysis.engine.context import Context
from advisor.analysis.fleet import count_workers, format_version_warning, get_n8n_version
from advisor.analysis.mode import detect_mode
from advisor.common.formatting import format_bytes, format_count, format_duration
from advisor.models.process import ProcessStatus
from advisor.models.snapshot import Snapshot
from advisor.models.unavailable import Unavailable, get_or_none
from advisor.procedures.store import RecordFile
from advisor.reports.document import Block, Heading, Item, Mark, Report, Text
from advisor.reports.mode import describe_mode


class SourceStatus(NamedTuple):
    name: str
    mark: Mark
    label: str
    summary: str
    details: tuple[str, ...] = ()


def list_source_statuses(context: Context) -> list[SourceStatus]:
    snapshot = context.snapshot
    servers = _describe_database(snapshot), _describe_redis(snapshot)
    return [_describe_n8n(context), *servers, _describe_files(context)]


def describe_record_file(file: RecordFile, *, is_unconfirmed: bool = False) -> SourceStatus:
    if is_unconfirmed:
        return SourceStatus("Record", "warn", "on hold", f"{file.path} may belong to another stack")
    if file.path is None:
        return SourceStatus("Record", "note", "none", "nothing is saved; --record FILE would")
    if file.record.seal:
        return SourceStatus("Record", "pass", "sealed", f"{file.path}, by {file.record.seal.name}")
    if file.is_dirty:
        return SourceStatus("Record", "fail", "not saved", str(file.path))
    if file.path.exists():
        return SourceStatus("Record", "pass", "saved", str(file.path))
    return SourceStatus("Record", "note", "new", f"{file.path}, written with the first change")


def build_sources_report(production: Context, staging: Context | None) -> Report:
    blocks: list[Block] = []
    for context in filter(None, (production, staging)):
        blocks.append(Heading(context.snapshot.stack))
        blocks += [
            Item(f"{source.name}: {source.summary}", source.mark, source.details, source.label)
            for source in list_source_statuses(context)
        ]
        if newer := format_version_warning(context.snapshot):
            blocks.append(Item(newer, "note"))
    if staging is None:
        blocks.append(Text("No staging stack is named in advisor.toml.", "dim"))
    return Report("Sources", blocks)


def _describe_unavailable(name: str, fact: Unavailable) -> SourceStatus:
    if label := {"not configured": "none", "not yet": "asking"}.get(fact.unseen):
        return SourceStatus(name, "note", label, fact.detail)
    return SourceStatus(name, "fail", fact.unseen, fact.detail)


def _describe_n8n(context: Context) -> SourceStatus:
    snapshot, mode = context.snapshot, detect_mode(context)
    mode_details = describe_mode(mode)
    details = (*mode_details, *map(_describe_process, snapshot.processes))
    main = snapshot.main
    health = main if isinstance(main, Unavailable) else main.health
    if isinstance(health, Unavailable):
        source = _describe_unavailable("n8n", health)
        if mode.is_restart_pending:
            source = source._replace(summary=f"{mode.summary}; {source.summary}")
        if mode.configured == "unknown":
            details = details[len(mode_details) :]
        return source._replace(details=details)
    latency = f"answers in {format_duration(health.latency_s)}"
    summary = _join_parts(get_n8n_version(snapshot), mode.summary, latency)
    if not health.ready:
        return SourceStatus("n8n", "fail", "not ready", summary, details)
    if mode.is_restart_pending:
        return SourceStatus("n8n", "warn", "ready", mode.summary, details)
    others = [get_or_none(other.health) for other in snapshot.processes if other.role != "main"]
    if unready_count := sum(not (other and other.ready) for other in others):
        summary += f"; {format_count(unready_count, 'process', 'processes')} not ready"
        return SourceStatus("n8n", "warn", "in part", summary, details)
    return SourceStatus("n8n", "pass", "ready", summary, details)


def _describe_process(process: ProcessStatus) -> str:
    health, metrics = process.health, process.metrics
    if isinstance(health, Unavailable):
        named = health.detail.startswith(process.role)
        return health.detail if named else f"{process.role}: {health.detail}"
    detail = f"no metrics ({metrics.detail})" if isinstance(metrics, Unavailable) else "metrics on"
    return f"{process.role} at {process.url}: {'ready' if health.ready else 'not ready'}, {detail}"


def _describe_database(snapshot: Snapshot) -> SourceStatus:
    database, executions = snapshot.database, snapshot.executions
    if isinstance(database, Unavailable):
        return _describe_unavailable("Database", database)
    if isinstance(executions, Unavailable):
        return SourceStatus("Database", "warn", "in part", str(executions))
    postgres = database.postgres
    at_least = "" if executions.is_complete else "at least "
    engine = f"Postgres {postgres.version}" if postgres else "SQLite"
    summary = f"{engine}, {executions.running:,} running, {at_least}{executions.queued:,} queued"
    details = [str(snapshot.addresses.postgres or database.name)]
    if postgres:
        usage = f"{postgres.used:,} of {postgres.available:,} connections in use"
        tls = "TLS" if postgres.tls else "no TLS"
        details.append(_join_parts(usage, postgres.pooled and "through a pooler", tls))
    return SourceStatus("Database", "pass", "read", summary, tuple(details))


def _describe_redis(snapshot: Snapshot) -> SourceStatus:
    if isinstance(redis := snapshot.redis, Unavailable):
        return _describe_unavailable("Redis", redis)
    if isinstance(queue := snapshot.queue, Unavailable):
        return SourceStatus("Redis", "warn", "in part", str(queue))
    server, workers = get_or_none(snapshot.redis_server), get_or_none(count_workers(snapshot))
    summary = _join_parts(
        server is not None and f"{server.product} {server.version}",
        f"{queue.waiting:,} waiting, {queue.active:,} active",
        workers is not None and format_count(workers, "worker"),
    )
    address, tls = str(snapshot.addresses.redis or ""), "TLS" if redis.tls else "no TLS"
    password = {True: "password", False: "no password", None: ""}[redis.needs_password]
    details = [_join_parts(address, f"prefix {redis.prefix}", password, tls)]
    if server:
        used = server.used_memory is not None and f"{format_bytes(server.used_memory)} used"
        limit = f"limit {format_bytes(server.max_memory)}" if server.max_memory else ""
        persistence = server.append_only and "append-only file", server.snapshots and "snapshots"
        details.append(_join_parts(used, limit, server.eviction_policy, *persistence))
    return SourceStatus("Redis", "pass", "read", summary, tuple(details))


def _describe_files(context: Context) -> SourceStatus:
    deployment = context.deployment
    if isinstance(deployment, Unavailable):
        if deployment.unseen == "missing":
            return SourceStatus("Files", "note", "none", deployment.detail)
        return _describe_unavailable("Files", deployment)
    roles = ", ".join(f"{process.name} ({process.role})" for process in deployment.processes)
    summary = _join_parts(*deployment.files) or "containers"
    return SourceStatus("Files", "pass", "read", summary, (roles,))


def _join_parts(*parts: str | bool | None) -> str:
    return ", ".join(part for part in parts if part and isinstance(part, str))
