"""Measures sizing inputs from a stack's deployment, processes and servers."""

from collections.abc import Iterator
from typing import Final

from advisor.analysis.engine.context import Context
from advisor.analysis.fleet import count_workers, list_n8n_sessions
from advisor.analysis.install import (
    POSTGRES_HOST,
    REDIS_HOST,
    find_backend,
    find_server,
    get_integer_option,
)
from advisor.analysis.limits.connections import (
    MAX_CONNECTIONS,
    OTHER_CLIENTS,
    POOLER_MAX_CLIENTS,
    POOLER_POOL_SIZE,
    RESERVED_OPTIONS,
)
from advisor.analysis.mode import detect_mode
from advisor.analysis.sizing.inputs import FROM_CPU_METRICS, SizingInputs, SourcedValue, Values
from advisor.models.deployment import Deployment
from advisor.models.unavailable import get_or_none


def measure_stack(context: Context) -> dict[str, SourcedValue]:
    """The inputs that need no history."""
    measured = _measure_deployment(context) | _measure_processes(context)
    measured |= _measure_postgres(context)
    deployment, postgres = get_or_none(context.deployment), get_or_none(context.snapshot.postgres)
    if (deployment and deployment.poolers) or (postgres and postgres.pooled):
        default = SourcedValue(POOLER_POOL_SIZE, "assumed: PgBouncer's default pool")
        measured.setdefault("pooler", default)
    return measured


def build_inputs(context: Context, user_values: Values) -> SizingInputs:
    measured = measure_stack(context)
    past_workers = SizingInputs(user_values, measured)["past_workers"]
    if (history := get_or_none(context.history)) and past_workers:
        role: Final = "main" if detect_mode(context).name == "regular" else "worker"
        executors = context.snapshot.list_processes(role)
        if metrics := [sample for process in executors if (sample := get_or_none(process.metrics))]:
            from advisor.analysis.sizing.cpu import estimate_cpu_share

            if (share := estimate_cpu_share(history, metrics, past_workers)) is not None:
                measured["cpu_share"] = SourcedValue(share, FROM_CPU_METRICS)
    return SizingInputs(user_values, measured)


def _measure_deployment(context: Context) -> dict[str, SourcedValue]:
    deployment = get_or_none(context.deployment)
    if deployment is None:
        return {}
    counts = {
        "mains": sum(process.replicas or 0 for process in deployment.mains),
        "webhook_processors": sum(process.replicas or 0 for process in deployment.webhooks),
        "past_workers": sum(process.replicas or 0 for process in deployment.workers),
        "pool_size": max((process.pool_size or 0 for process in deployment.processes), default=0),
    }
    values = {name: total for name, total in counts.items() if total > 0}
    values |= {name: value for name, value in _read_server_limits(deployment) if value is not None}
    return {name: SourcedValue(value, "from the deployment") for name, value in values.items()}


def _read_server_limits(deployment: Deployment) -> Iterator[tuple[str, int | None]]:
    """The limits that `check` reads from the same files. None if the files do not set one."""
    if not deployment.processes:
        return
    main = (deployment.mains or deployment.processes)[0]
    if redis := find_server(main, REDIS_HOST, deployment.redis):
        max_memory = get_integer_option(redis, "maxmemory", 0)
        yield "redis_memory", redis.memory_limit if max_memory == 0 else max_memory
    postgres = find_server(main, POSTGRES_HOST, deployment.postgres)
    if pooler := find_server(main, POSTGRES_HOST, deployment.poolers):
        postgres = find_backend(deployment, pooler)
        pool_size = get_integer_option(pooler, "default_pool_size", POOLER_POOL_SIZE)
        yield "pooler", pool_size or None
        if pool_size and all(find_server(p, POSTGRES_HOST, [pooler]) for p in deployment.processes):
            limit = get_integer_option(pooler, "max_client_conn", POOLER_MAX_CLIENTS)
            yield "pooler_client_limit", limit
    if postgres and (limit := get_integer_option(postgres, "max_connections", MAX_CONNECTIONS)):
        yield "max_connections", limit
        reserved = (get_integer_option(postgres, *option) for option in RESERVED_OPTIONS.items())
        yield "reserved", sum(filter(None, reserved))


def _measure_processes(context: Context) -> dict[str, SourcedValue]:
    snapshot, measured = context.snapshot, {}
    if redis := get_or_none(snapshot.redis):
        webhooks = sum(entry.kind == "webhook" for entry in get_or_none(redis.instances) or ())
        for name, total in (("mains", redis.mains), ("webhook_processors", webhooks)):
            if total:
                measured[name] = SourcedValue(total, "from n8n's registry")
    if (server := get_or_none(snapshot.redis_server)) and server.memory_limit:
        measured["redis_memory"] = SourcedValue(server.memory_limit, "from Redis")
    metrics = [sample for process in snapshot.processes if (sample := get_or_none(process.metrics))]
    pools = [sample.pool.size for sample in metrics if sample.pool and sample.pool.size]
    # On SQLite the same metric shows SQLite's pool.
    on_postgres = get_or_none(snapshot.postgres) is not None
    if pools and (on_postgres or detect_mode(context).name == "queue"):
        measured["pool_size"] = SourcedValue(max(pools), "from /metrics")
    if workers := get_or_none(count_workers(snapshot)):
        measured["past_workers"] = SourcedValue(workers, "from Redis")
    elif detect_mode(context).name == "regular":
        measured["past_workers"] = SourcedValue(1, "from regular mode")
    return measured


def _measure_postgres(context: Context) -> dict[str, SourcedValue]:
    if not (postgres := get_or_none(context.snapshot.postgres)):
        return {}
    n8n = sum(group.count for group in list_n8n_sessions(context.snapshot))
    measured = {
        "max_connections": SourcedValue(postgres.max_connections, "from Postgres"),
        "reserved": SourcedValue(postgres.reserved, "from Postgres"),
    }
    if (others := postgres.used - n8n) > 0:
        source = f"{others} in Postgres now, and {OTHER_CLIENTS} to spare"
        measured["other_clients"] = SourcedValue(others + OTHER_CLIENTS, source)
    limits = {postgres.role_limit, postgres.database_limit}
    if limits := {limit for limit in limits if limit is not None}:
        measured["role_limit"] = SourcedValue(min(limits), "from Postgres")
    return measured
