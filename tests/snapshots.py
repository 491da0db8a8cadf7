"""Snapshot factories for the analysis tests. By default each part is healthy and idle."""

from datetime import UTC, datetime, timedelta

from advisor.analysis.engine.context import Context
from advisor.models.addresses import Addresses, PostgresAddress, RedisAddress
from advisor.models.database import Database, Execution, Executions, Inventory, Postgres, Sessions
from advisor.models.process import Health, Metrics, ProcessStatus
from advisor.models.redis import (
    Consumer,
    Instance,
    Job,
    Queue,
    Redis,
    RedisServer,
    SubscriberCounts,
)
from advisor.models.snapshot import NO_REDIS, Snapshot
from advisor.models.unavailable import Unavailable

START = datetime(2027, 1, 5, 3, 0, tzinfo=UTC)
VERSION = "2.41.1"
REFUSED = Unavailable("refused", "the server refused the connection")
TIMED_OUT = Unavailable("timed out", "the server did not answer")


def make_time(seconds):
    return None if seconds is None else START + timedelta(seconds=seconds)


def make_job(number, queued=0, taken=None, **overrides):
    """Times are seconds after START. A job that is taken has a fresh lock, held by worker "a"."""
    lock = {} if taken is None else {"lock_s": 58, "holder": "a"}
    fields = {
        "execution_id": str(number),
        "workflow_id": "orders",
        "priority": 100,
        **lock,
        **overrides,
    }
    return Job(id=str(number), queued_at=make_time(queued), taken_at=make_time(taken), **fields)


def make_row(number, status="success", created=0, started=None, stopped=None, **overrides):
    times = {
        "created_at": make_time(created),
        "started_at": make_time(started),
        "stopped_at": make_time(stopped),
    }
    fields = {"workflow_id": "orders", "workflow_name": "Sync orders", **times, **overrides}
    return Execution(id=number, status=status, **fields)


def make_queue(waiting_jobs=(), active_jobs=(), now=0, **overrides):
    ages = [
        (make_time(now) - job.queued_at).total_seconds() for job in waiting_jobs if job.queued_at
    ]
    fields = {
        "waiting": len(waiting_jobs),
        "active": len(active_jobs),
        "last_job_id": max((int(job.id) for job in (*waiting_jobs, *active_jobs)), default=1),
        "oldest_waiting_s": max(ages, default=None),
    }
    return Queue(waiting_jobs=waiting_jobs, active_jobs=active_jobs, **fields | overrides)


def make_consumer(number, **overrides):
    return Consumer(id=number, address=f"10.0.0.{number}:4000", **overrides)


def make_instance(kind, number=1, **overrides):
    role = "leader" if kind == "main" else "unset"
    fields = {
        "role": role,
        "version": VERSION,
        "registered_at": make_time(-3600),
        "heartbeat_age_s": 5,
        **overrides,
    }
    return Instance(host_id=f"{kind}-{number}", kind=kind, **fields)


def make_redis_server(**overrides):
    defaults = {"version": "7.4.1", "run_id": "r1", "used_memory": 2 << 20, "max_memory": 0}
    safe = {"eviction_policy": "noeviction", "evicted_keys": 0, "append_only": True}
    return RedisServer(**defaults | safe | overrides)


def make_redis(jobs=None, *, workers=2, busy=False, now=0, **overrides):
    """`jobs` is from `make_queue()`. Workers that are `busy` have no free slot."""
    numbers = range(1, workers + 1)
    fields = {
        "needs_password": True,
        "server": make_redis_server(),
        "queues": (jobs or make_queue(),),
        "consumers": [make_consumer(n, blocked=not busy, idle_s=20 * busy) for n in numbers],
        "instances": [make_instance("main"), *(make_instance("worker", n) for n in numbers)],
        "subscriber_counts": [SubscriberCounts(processes=workers + 1, workers=workers)],
        "mains_listening": 1,
        "leader_elected": False,
        "clients_by_db": {0: 6 * (workers + 1)},
    }
    return Redis(now=make_time(now), **fields | overrides)


def make_executions(*rows, **overrides):
    """Derives the counts and lists from `rows`."""
    queued, running = ([r for r in rows if r.status == name] for name in ("new", "running"))
    children = sum(row.mode == "integrated" for row in running)
    finished = [row for row in rows if row.stopped_at]
    fields = {
        "last_id": max((row.id for row in rows), default=0),
        "queued": len(queued),
        "running": len(running) - children,
        "running_subworkflows": children,
        "queued_rows": queued,
        "running_rows": running,
        "finished_rows": sorted(finished, key=lambda row: row.stopped_at, reverse=True),
        "last_success": {row.mode: row for row in rows if row.status == "success"},
    }
    return Executions(**fields | overrides)


def make_postgres(n8n_sessions=6, others=(), **overrides):
    sessions = [Sessions(role="n8n", database="n8n", count=n8n_sessions)] * bool(n8n_sessions)
    sessions += others
    defaults = {"version": "17.4", "major": 17, "max_connections": 100, "reserved": 3}
    used = {"used": sum(group.count for group in sessions), "sessions": sessions, "n8n_role": "n8n"}
    return Postgres(**defaults | used | overrides)


def make_database(rows=None, *, server=None, sqlite=False, now=0, **overrides):
    """`rows` is from `make_executions()`, and `server` from `make_postgres()`."""
    fields = {
        "engine": "sqlite" if sqlite else "postgres",
        "name": "database.sqlite" if sqlite else "n8n",
        "server_id": "p1",
        "schema_name": None if sqlite else "public",
        "postgres": None if sqlite else server or make_postgres(),
        "executions": rows or make_executions(),
        "inventory": Inventory(
            workflows=12, active_workflows=8, credentials=3, n8n_version=VERSION
        ),
    }
    return Database(now=make_time(now), **fields | overrides)


def make_process(role="main", number=1, *, ready=True, latency_s=0.004, **metrics):
    """`ready` may be an `Unavailable`. Other keywords are fields of `Metrics`."""
    url = f"http://{role}-{number}:5678"
    if isinstance(ready, Unavailable):
        return ProcessStatus(role=role, url=url, health=ready, metrics=ready)
    health = Health(ready=ready, latency_s=latency_s)
    return ProcessStatus(
        role=role, url=url, health=health, metrics=Metrics(**{"version": VERSION, **metrics})
    )


def make_snapshot(now=0, **parts):
    """Queue mode: main and two idle workers. Keywords replace fields of `Snapshot`."""
    defaults = {
        "addresses": Addresses(
            redis=RedisAddress(host="redis"),
            postgres=PostgresAddress(host="postgres", database="n8n", user="n8n"),
            n8n="http://main-1:5678",
        ),
        "redis": make_redis(now=now),
        "database": make_database(now=now),
        "processes": (make_process(), make_process("worker", 1), make_process("worker", 2)),
    }
    return Snapshot(taken_at=make_time(now), **defaults | parts)


def make_regular_snapshot(rows=None, now=0, *, sqlite=False, **parts):
    """One main and no Redis."""
    main_database = make_database(rows, server=make_postgres(2), sqlite=sqlite, now=now)
    return make_snapshot(
        now,
        **{"redis": NO_REDIS, "database": main_database, "processes": (make_process(),), **parts},
    )


def make_context(*samples, **overrides):
    return Context(samples or (make_snapshot(),), **overrides)
