"""Checks that Postgres and Redis meet the requirements of queue mode."""

from advisor.analysis.commands.builder import CommandBuilder
from advisor.analysis.commands.endpoints import find_redis
from advisor.analysis.engine.check_result import CheckResult, get_worst_status
from advisor.analysis.engine.checks import check
from advisor.analysis.engine.context import Context
from advisor.analysis.engine.inconclusive import require_value
from advisor.analysis.limits import redis as limits
from advisor.analysis.limits.capacity import MIN_WORKERS
from advisor.common.formatting import MIB, format_bytes
from advisor.models.unavailable import Unavailable, get_or_none

_SUPPORTED_POSTGRES, _COMPATIBLE_POSTGRES = 17, 16
_MIN_REDIS = 6
_LARGE_RESPONSE = 10 * MIB
_MIN_PROCESSES = 1 + MIN_WORKERS


def build_unreachable_result(unavailable: Unavailable) -> CheckResult:
    """`fail` if the server was probed and did not respond; `unknown` if it was not probed."""
    if unavailable.unseen in ("not configured", "not yet"):
        return CheckResult("unknown", str(unavailable))
    fix = "Start it, or mend the address, password or tunnel."
    return CheckResult("fail", str(unavailable), fix=fix)


@check("on-postgres", "n8n's data is in Postgres")
def check_on_postgres(context: Context) -> CheckResult:
    database = context.snapshot.database
    if isinstance(database, Unavailable):
        return build_unreachable_result(database)
    if database.postgres is None:
        fix = 'Walk the checklist "SQLite to Postgres", and run there for a week first.'
        return CheckResult("fail", "it is in SQLite, which queue mode does not support", fix=fix)
    require_value(database.executions)
    if database.postgres.read_only:
        return CheckResult("warn", "this server is a standby", fix="Connect to the primary.")
    return CheckResult("pass", f"n8n's tables are in the database {database.name}")


@check("postgres-supported", "n8n supports this Postgres")
def check_postgres_supported(context: Context) -> CheckResult:
    postgres = require_value(context.snapshot.postgres)
    fix = f"Plan a move to Postgres {_SUPPORTED_POSTGRES} or later, in a window of its own."
    if postgres.variant:
        return CheckResult("warn", f"n8n does not support {postgres.variant}", fix=fix)
    if postgres.major < _COMPATIBLE_POSTGRES:
        summary = f"Postgres {postgres.version} works, but is unsupported"
        return CheckResult("warn", summary, fix=fix)
    caveat = " (for compatibility only)" if postgres.major < _SUPPORTED_POSTGRES else ""
    return CheckResult("pass", f"Postgres {postgres.version}{caveat}")


@check("redis-usable", "Redis answers and takes writes")
def check_redis_usable(context: Context) -> CheckResult:
    if isinstance(context.snapshot.redis, Unavailable):
        return build_unreachable_result(context.snapshot.redis)
    server = require_value(context.snapshot.redis_server)
    name = f"{server.product} {server.version}"
    if server.replica:
        return CheckResult("fail", f"{name} is a replica", fix="Point n8n at the primary.")
    major = server.version.partition(".")[0]
    if server.product == "Redis" and major.isdecimal() and int(major) < _MIN_REDIS:
        return CheckResult("fail", f"{name} is too old", fix=f"Use Redis {_MIN_REDIS} or later.")
    return CheckResult("pass", f"{name}, a primary")


@check("redis-password", "Redis asks for a password")
def check_redis_password(context: Context) -> CheckResult:
    needs_password = require_value(context.snapshot.redis).needs_password
    if needs_password is None:
        return CheckResult("unknown", "it could not be tried without one")
    if needs_password:
        return CheckResult("pass", "it turns away a client that gives none")
    fix = "Set requirepass, and QUEUE_BULL_REDIS_PASSWORD on every n8n process."
    return CheckResult("fail", "whoever reaches it can read responses and queue jobs", fix=fix)


@check("redis-private", "Redis traffic is encrypted, or stays on one host")
def check_redis_private(context: Context) -> CheckResult:
    redis, deployment = require_value(context.snapshot.redis), get_or_none(context.deployment)
    if redis.tls:
        return CheckResult("pass", "TLS is on")
    fix = "If n8n reaches it from another host, turn TLS on and set QUEUE_BULL_REDIS_TLS=true."
    endpoint = find_redis(deployment) if deployment and deployment.platform == "docker" else None
    if deployment and endpoint and (service := endpoint.server):
        # Its container may still publish a port that the files no longer do.
        running = [server for server in deployment.redis if server.name == service.name]
        if not (ports := [port for server in (service, *running) for port in server.public_ports]):
            return CheckResult("pass", f"{service.name} is on n8n's host, and open to no other")
        summary = f"no TLS, and {service.name} is published to other hosts on port {ports[0]}"
        fix = f"Publish it on 127.0.0.1 only, or not at all. {fix}"
        return CheckResult("warn", summary, fix=fix)
    if redis.clients_local:
        return CheckResult("pass", "every worker connects over loopback")
    return CheckResult("warn", "no TLS, and nothing shows that n8n shares its host", fix=fix)


@check("redis-keeps-keys", "Redis never evicts jobs")
def check_redis_eviction(context: Context) -> CheckResult:
    server = require_value(context.snapshot.redis_server)
    policy = server.eviction_policy
    if policy is None:
        return CheckResult("unknown", "this Redis does not show its maxmemory-policy")
    if (status := limits.get_eviction_status(policy, server.max_memory)) == "pass":
        return CheckResult("pass", "maxmemory-policy is noeviction")
    condition = "once a memory limit is set" if server.max_memory == 0 else "when memory is full"
    summary = f"{policy} drops jobs or their locks {condition}"
    fix = "Set maxmemory-policy noeviction, in its configuration too."
    command = CommandBuilder(context).run_redis("CONFIG", "SET", "maxmemory-policy", "noeviction")
    return CheckResult(status, summary, fix=fix, commands=(command,))


@check("redis-persists", "Waiting jobs survive a Redis restart")
def check_redis_persists(context: Context) -> CheckResult:
    server = require_value(context.snapshot.redis_server)
    if server.last_save_failed:
        fix = "Free its disk, or mend the folder's permissions."
        return CheckResult("fail", "its last save to disk failed", fix=fix)
    if server.append_only:
        return CheckResult("pass", "the append-only file is on")
    if server.snapshots is None:
        return CheckResult("unknown", "this Redis does not show whether it saves to disk")
    return CheckResult(
        "warn" if server.snapshots else "fail",
        "snapshots only: a crash loses the jobs since the last one"
        if server.snapshots
        else "it saves nothing, and n8n never runs a job that Redis lost",
        fix="Set appendonly yes, in its configuration too, on a volume that lasts.",
        commands=(CommandBuilder(context).run_redis("CONFIG", "SET", "appendonly", "yes"),),
    )


@check("redis-has-room", "Redis has memory to spare")
def check_redis_headroom(context: Context) -> CheckResult:
    server = require_value(context.snapshot.redis_server)
    limit = server.memory_limit
    if not limit or server.used_memory is None:
        return CheckResult("unknown", "this Redis does not show its memory")
    limit_name = "its limit" if server.max_memory else "the host's memory"
    summary = f"{format_bytes(server.used_memory)} used of {limit_name}, {format_bytes(limit)}"
    counts = require_value(context.snapshot.redis).subscriber_counts
    process_count = max(_MIN_PROCESSES, counts[0].processes if counts else 0)
    response_bytes = _LARGE_RESPONSE * limits.count_response_copies(process_count)
    status = limits.get_memory_status(server)
    if limit - server.used_memory < response_bytes:
        fix = f"Raise maxmemory: a webhook response of 10 MiB takes {format_bytes(response_bytes)}."
        return CheckResult(get_worst_status(["warn", status]), summary, fix=fix)
    return CheckResult(status, summary, fix="" if status == "pass" else "Give Redis more memory.")
