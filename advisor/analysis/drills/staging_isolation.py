"""Checks that staging shares no database or queue with production."""

from collections.abc import Iterator, Mapping

from advisor.analysis.drills.findings import merge_results
from advisor.analysis.engine.check_result import CheckResult
from advisor.analysis.engine.context import Context
from advisor.analysis.mode import detect_mode
from advisor.models.database import Database
from advisor.models.redis import Redis
from advisor.models.unavailable import Unavailable, get_or_none

_REDIS_FIX = "Give staging a Redis of its own."
_ADDRESSES_FIX = "Name both stacks' servers in advisor.toml, where they can be reached."


def check_staging_isolation(staging: Context, production: Context) -> CheckResult:
    """Compares the ids that the servers report, since two URLs can resolve to one server."""
    first, second, name = staging.snapshot, production.snapshot, production.snapshot.stack
    urls = {process.url for process in first.processes}
    problems = [
        CheckResult("fail", f"{url} is also {name}'s", fix="Correct it in advisor.toml.")
        for url in urls & {process.url for process in second.processes}
    ]
    if isinstance(first.database, Database) and isinstance(second.database, Database):
        problems += _check_databases(first.database, second.database, name)
    else:
        databases = {first.stack: first.database, name: second.database}
        problems += _report_unavailable("database", databases)
    if isinstance(first.redis, Redis) and isinstance(second.redis, Redis):
        problems += _check_queues(first.redis, second.redis, name)
    elif isinstance(first.redis, Unavailable) or not _has_no_queue(production, first.redis):
        problems += _report_unavailable("Redis", {first.stack: first.redis, name: second.redis})
    evidence = [
        f"{snapshot.stack}: database {addresses.postgres or addresses.sqlite or 'not given'}, "
        f"Redis {addresses.redis or 'not given'}"
        for snapshot in (first, second)
        if (addresses := snapshot.addresses)
    ]
    return merge_results(f"it shares no database or queue with {name}", problems, evidence)


def _check_databases(first: Database, second: Database, name: str) -> Iterator[CheckResult]:
    same_server = _is_same_server(first, second)
    if first.engine != second.engine or same_server is False:
        return
    if first.engine == "postgres" and _get_namespace(first) != _get_namespace(second):
        if same_server:
            summary = f"its database is on {name}'s Postgres, and load would compete there"
            yield CheckResult("warn", summary, fix="Give staging a Postgres of its own.")
    elif same_server:
        summary = f"its database is {name}'s, or a physical copy of it"
        yield CheckResult("fail", summary, fix="Give staging a new, empty database of its own.")
    else:
        summary = f"its database has the name of {name}'s, and a server hides who it is"
        yield CheckResult("unknown", summary, fix="Give staging's database another name.")


def _is_same_server(first: Database, second: Database) -> bool | None:
    if first.server_id and second.server_id:
        return first.server_id == second.server_id
    servers = first.postgres, second.postgres
    times = [server.started_at if server and not server.read_only else None for server in servers]
    return None if None in times else times[0] == times[1]


def _get_namespace(database: Database) -> tuple[str | None, ...]:
    name = (database.postgres and database.postgres.database) or database.name
    return name, database.schema_name, database.table_prefix


def _has_no_queue(production: Context, staging: Redis) -> bool:
    """Also true if production's mode is unknown and only one main listens on `staging`."""
    redis = production.snapshot.redis
    if not (isinstance(redis, Unavailable) and redis.unseen == "not configured"):
        return False
    detected = detect_mode(production)
    mode = "unknown" if detected.is_only_configured else detected.name
    has_one_main = any(counts.producers == 1 for counts in staging.subscriber_counts[:1])
    has_one_main = has_one_main or staging.mains_listening == 1
    return mode == "regular" or (mode == "unknown" and has_one_main)


def _check_queues(first: Redis, second: Redis, name: str) -> Iterator[CheckResult]:
    ids = [(server := get_or_none(redis.server)) and server.run_id for redis in (first, second)]
    same_server = ids[0] == ids[1] if all(ids) else None
    if same_server is False:
        return
    if first.prefix != second.prefix:
        if same_server:
            summary = f"its queue is on {name}'s Redis, and load would compete there"
            yield CheckResult("warn", summary, fix=_REDIS_FIX)
    elif same_server is None:
        summary = f"its queue has the prefix of {name}'s, and a Redis hides who it is"
        yield CheckResult("unknown", summary, fix="Set another QUEUE_BULL_PREFIX on staging.")
    elif first.db == second.db:
        yield CheckResult("fail", f"its queue is {name}'s", fix=_REDIS_FIX)
    else:
        summary = f"another db of {name}'s Redis still shares its queue's channels"
        yield CheckResult("fail", summary, fix=_REDIS_FIX)


def _report_unavailable(server: str, by_stack: Mapping[str, object]) -> Iterator[CheckResult]:
    for stack, fact in by_stack.items():
        if isinstance(fact, Unavailable):
            summary = f"{stack}'s {server} was not seen ({fact})"
            yield CheckResult("unknown", summary, fix=_ADDRESSES_FIX)
