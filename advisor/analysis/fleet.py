"""The workers that serve a stack, as far as its servers expose them."""

from collections.abc import Sequence

from advisor.models.database import Sessions
from advisor.models.process import Metrics
from advisor.models.redis import Consumer, Instance, Queue, Redis
from advisor.models.settings import NEWEST, is_supported, parse_version
from advisor.models.snapshot import Snapshot
from advisor.models.unavailable import Unavailable, get_or_none


def list_queues(snapshot: Snapshot) -> tuple[Queue, ...]:
    """Empty when they are unavailable."""
    return get_or_none(snapshot.queues) or ()


def list_instances(redis: Redis | Unavailable, kind: str | None = None) -> list[Instance]:
    """The entries of n8n's instance registry. Empty when it is unavailable."""
    instances = None if isinstance(redis, Unavailable) else get_or_none(redis.instances)
    return [instance for instance in instances or () if kind in (None, instance.kind)]


def get_main_metrics(snapshot: Snapshot) -> Metrics | None:
    return get_or_none(main.metrics) if (main := get_or_none(snapshot.main)) else None


def has_no_producer(redis: Redis | Unavailable) -> bool:
    """Whether Redis counts the default queue's subscribers, and none of them enqueues jobs."""
    counts = () if isinstance(redis, Unavailable) else redis.subscriber_counts
    return bool(counts) and not counts[0].producers


def list_consumers(snapshot: Snapshot, queue: str | None = None) -> list[Consumer] | Unavailable:
    """Workers' connections on this db and prefix: to `queue`, or by default to any queue."""
    redis = snapshot.redis
    if isinstance(redis, Unavailable):
        return redis
    if isinstance(redis.consumers, Unavailable):
        return redis.consumers
    return [
        consumer
        for consumer in redis.consumers
        if (consumer.db, consumer.prefix) == (redis.db, redis.prefix)
        and queue in (None, consumer.queue)
    ]


def count_workers(snapshot: Snapshot) -> int | Unavailable:
    connected = list_consumers(snapshot)
    if not isinstance(connected, Unavailable):
        return len(connected)
    redis = get_or_none(snapshot.redis)
    if redis is None:
        return connected
    # Subscribers may be in another db, and registered workers on another prefix or dead.
    registered = len(list_instances(redis, "worker"))
    if redis.subscribers is None:
        return registered or connected
    # After Redis loses its data, workers are missing from the registry for up to 30 s.
    queue = get_or_none(snapshot.queue)
    is_unserved = queue and queue.waiting and not queue.active
    if registered or (is_unserved and get_or_none(redis.instances)):
        return min(redis.subscribers, registered)
    return redis.subscribers


def list_n8n_sessions(snapshot: Snapshot) -> list[Sessions]:
    """n8n connects as the owner of its tables, and names no application unless PGAPPNAME is set."""
    server, database = get_or_none(snapshot.postgres), get_or_none(snapshot.database)
    if not (server and database):
        return []
    candidates = [
        group
        for group in server.sessions
        if group.database == database.name and group.application not in ("n8n-advisor", "psql")
    ]
    owners = [group for group in candidates if group.role == server.n8n_role]
    named = [group for group in owners if not group.application or "n8n" in group.application]
    # Where migrations run under a role of their own, the owner has no session at all.
    return named or [group for group in candidates if not group.application] or owners


def count_n8n_sessions(snapshot: Snapshot) -> int | None:
    """None where they cannot be counted: a pooler shares them, and a standby has none."""
    server = get_or_none(snapshot.postgres)
    if not (server and server.n8n_role) or server.pooled or server.read_only:
        return None
    return sum(group.count for group in list_n8n_sessions(snapshot))


def is_only_main_connected(snapshot: Snapshot) -> bool:
    """Every process pings Postgres every 2 s, so a worker would hold a connection of its own."""
    pool = metrics.pool if (metrics := get_main_metrics(snapshot)) else None
    return 0 < (count_n8n_sessions(snapshot) or 0) <= (pool.active + pool.idle if pool else 1)


def group_by_version(snapshot: Snapshot) -> dict[str, list[str]]:
    """The processes on each n8n version, from the registry, or else from their metrics."""
    processes: dict[str, list[str]] = {}
    for instance in list_instances(snapshot.redis):
        processes.setdefault(instance.version, []).append(instance.host_id)
    registered = set(processes)
    for process in snapshot.processes:
        metrics = get_or_none(process.metrics)
        if metrics and metrics.version and metrics.version not in registered:
            processes.setdefault(metrics.version, []).append(f"{process.role} at {process.url}")
    return processes


def get_n8n_version(snapshot: Snapshot) -> str | None:
    """Main's version if it is available, else that of any process."""
    if (metrics := get_main_metrics(snapshot)) and metrics.version:
        return metrics.version
    if mains := list_instances(snapshot.redis, "main"):
        return mains[0].version
    inventory = get_or_none(snapshot.inventory)
    return (inventory and inventory.n8n_version) or next(iter(group_by_version(snapshot)), None)


def has_setting(snapshot: Snapshot, name: str) -> bool:
    return is_supported(name, parse_version(get_n8n_version(snapshot) or ""))


def format_webhook_metrics_hint(snapshot: Snapshot, processes: str) -> str:
    setting = "N8N_METRICS_INCLUDE_WEBHOOK_METRICS"
    if has_setting(snapshot, setting):
        return f"set N8N_METRICS=true and {setting}=true on {processes}"
    return "this n8n has no webhook metrics: read the proxy's access log"


def format_version_warning(snapshot: Snapshot) -> str | None:
    """None unless n8n's minor version is newer than `NEWEST`."""
    version = get_n8n_version(snapshot)
    if version and (parse_version(version) or NEWEST)[:2] > NEWEST[:2]:
        known = ".".join(map(str, NEWEST[:2]))
        return f"n8n {version} is newer than any that is known here, and is read as {known}."
    return None


def count_slots(samples: Sequence[Snapshot]) -> int | Unavailable:
    """n8n publishes no concurrency, so slots can be counted only while all of them are in use."""
    workers, counts = count_workers(samples[-1]), []
    for sample in samples:
        queue = get_or_none(sample.queue)
        if queue and queue.waiting and queue.active and not queue.paused:
            consumers = get_or_none(list_consumers(sample, queue.name))
            is_polling = any(consumer.blocked for consumer in consumers or ())
            if consumers != [] and not is_polling and count_workers(sample) == workers:
                counts.append(queue.active)
    return max(counts, default=Unavailable("missing", "slots show only while all are in use"))
