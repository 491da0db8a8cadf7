"""Rules about the Redis that holds the queue."""

import math

from advisor.analysis.deployment.rule_context import RuleContext, rule
from advisor.analysis.install import (
    QUEUE_SETTINGS,
    REDIS_HOST,
    count_replicas,
    find_server,
    is_external_host,
)
from advisor.analysis.limits import redis as limits
from advisor.analysis.limits.capacity import compute_inner_limit_mib
from advisor.analysis.limits.redis import BUFFER_OPTION, NO_EVICTION, RESPONSE_LIMIT
from advisor.analysis.limits.utilization import SEVERITIES
from advisor.analysis.rules.deployment.consistency import compare_passwords
from advisor.analysis.rules.deployment.webhooks import RESPONSE_OFFLOAD
from advisor.common.formatting import MIB, format_bytes
from advisor.models.deployment import HOST_NETWORK, Server

_USERNAME = "QUEUE_BULL_REDIS_USERNAME"
_PASSWORD = "QUEUE_BULL_REDIS_PASSWORD"


def _get_server(context: RuleContext) -> Server | None:
    install, candidates = context.install, context.deployment.redis
    if not install.uses_queue or not candidates:
        return None
    context.get_value(context.main, REDIS_HOST)  # Inconclusive if the host is unavailable.
    servers = (find_server(process, REDIS_HOST, candidates) for process in install.processes)
    return next(filter(None, servers), None)


def _has_no_password(context: RuleContext, server: Server) -> bool:
    """False if `server` requires a password, or if that is unknown."""
    password = server.options.get("requirepass")
    if "user" in server.options or (password and password.text is None and not password.unresolved):
        return False
    return context.get_option(server, "requirepass", "") == ""


@rule(
    "redis-password-differs",
    "error",
    "A process lacks the password that Redis asks for, or has another one.",
)
def _find_password_mismatches(context: RuleContext) -> None:
    server = _get_server(context)
    expected = server.options.get("requirepass") if server else None
    if server is None or expected is None or expected.text == "":
        is_unread = not server or server.unread
        if is_unread and context.main.get_value("EXECUTIONS_MODE") == "queue":
            compare_passwords(context, "QUEUE_BULL_REDIS", "USERNAME", context.install.others)
        return
    if expected.unresolved:
        context.add_inconclusive(server, expected.unresolved)
        return
    for process in context.install.processes:
        if not find_server(process, REDIS_HOST, [server]):
            continue
        actual = context.get_value(process, _PASSWORD)
        if actual not in (None, expected.group) and not process.get_value(_USERNAME):
            problem = "is not the password" if actual else "is not set, but there is a password"
            message = f"{_PASSWORD} {problem} that {server.name} asks for, so it cannot connect."
            fix = f"{_PASSWORD}=${{REDIS_PASSWORD}}  # the same value as at {expected.origin}"
            context.add_finding(process, (_PASSWORD, REDIS_HOST), message, fix)


@rule(
    "redis-no-password",
    "warning",
    "Redis asks for no password, so whatever reaches it can read, add or delete jobs.",
)
def _find_missing_password(context: RuleContext) -> None:
    install, main = context.install, context.main
    impact = "Whatever can reach it can read, add or delete jobs."
    fix = f"{_PASSWORD}=${{REDIS_PASSWORD}}"
    if server := _get_server(context):
        if _has_no_password(context, server):
            fix = f"--requirepass ${{REDIS_PASSWORD}}\nand on every n8n process {fix}"
            message = f"Redis has no password (requirepass). {impact}"
            context.add_finding(server, "requirepass", message, fix)
    elif install.uses_queue and context.get_value(main, _PASSWORD) == "":
        message = f"{_PASSWORD} is not set, so Redis must be open. {impact}"
        context.add_finding(main, (_PASSWORD, REDIS_HOST), message, fix)


@rule(
    "redis-published",
    "error",
    "Other machines can reach Redis: its port is published, or it is on the host's network.",
)
def _find_published_port(context: RuleContext) -> None:
    if not (server := _get_server(context)) or not server.public_ports:
        return
    if server.exposure_unknown:
        context.add_inconclusive(server, server.exposure_unknown)
        return
    port, is_open = server.public_ports[0], _has_no_password(context, server)
    problem, location = f"Its ports publish {port} to other machines", "ports"
    fix = f'ports: ["127.0.0.1:{port}:6379"]  # or none: containers do not need it'
    if server.network == HOST_NETWORK:
        problem = f"On the host's network, its port {port} is open to other machines"
        location = "bind"
        fix = "Take it off the host's network; or, if n8n is on it too, --bind 127.0.0.1"
    elif context.platform == "kubernetes":
        fix = "type: ClusterIP  # on its Service; and no hostPort"
    impact = ", with no password: anyone who reaches it controls the queue." if is_open else "."
    context.add_finding(server, location, problem + impact, fix, None if is_open else "warning")


@rule(
    "redis-no-tls",
    "warning",
    "Redis is on another machine and TLS is off: its password and responses cross in the clear.",
)
def _find_missing_tls(context: RuleContext) -> None:
    main, name = context.main, "QUEUE_BULL_REDIS_TLS"
    if not context.install.uses_queue:
        return
    host = context.get_value(main, QUEUE_SETTINGS[0]) or context.get_value(main, REDIS_HOST)
    is_external = host and is_external_host(context.deployment, str(host))
    if is_external and context.get_value(main, name) is False:
        message = (
            f"Redis is at {host} and {name} is off, so its password and webhook responses cross "
            "the network in the clear."
        )
        context.add_finding(main, (name, REDIS_HOST), message, f"{name}=true  # on every process")


@rule(
    "redis-eviction",
    "error",
    "Redis may evict keys when it is full, which deletes waiting jobs and running jobs' locks.",
)
def _find_eviction_policy(context: RuleContext) -> None:
    name = "maxmemory-policy"
    if not (server := _get_server(context)):
        return
    policy = context.get_option(server, name, NO_EVICTION)
    if policy is None or policy == NO_EVICTION:
        return
    maxmemory = context.get_int_option(server, "maxmemory", 0)
    condition = "When it is full" if maxmemory else "Once it is given a maxmemory and is full"
    lost = "waiting jobs" if policy.startswith("allkeys") else "the locks of running jobs"
    message = f"{name} is {policy}. {condition}, Redis deletes {lost}, and their executions fail."
    severity = SEVERITIES[limits.get_eviction_status(policy, maxmemory)]
    context.add_finding(server, name, message, f"--{name} noeviction", severity)


@rule(
    "redis-no-persistence",
    "warning",
    "Redis keeps nothing on a lasting disk, so a restart loses every waiting job.",
)
def _find_missing_persistence(context: RuleContext) -> None:
    if not (server := _get_server(context)):
        return
    appendonly = context.get_option(server, "appendonly", "no")
    snapshots = context.get_option(server, "save", "default")
    impact = "and their executions stay Queued"
    if appendonly == "no" and snapshots == "":
        message = f"appendonly and save are off: a restart loses every waiting job, {impact}."
        context.add_finding(server, "save", message, "--appendonly yes")
    elif not server.has_volume:
        message = f"No volume keeps its data: a new container has no waiting jobs, {impact}."
        fix = "Mount a volume at /data, with --appendonly yes."
        context.add_finding(server, server.origin, message, fix)
    elif appendonly == "no":
        message = "appendonly is off: a crash loses the jobs since the last snapshot."
        context.add_finding(server, "appendonly", message, "--appendonly yes", "note")


@rule(
    "redis-memory",
    "warning",
    "Redis has too little memory for one webhook response of the size that n8n may relay, or a "
    "`maxmemory` that its container does not allow.",
)
def _find_low_memory(context: RuleContext) -> None:
    if not (server := _get_server(context)):
        return
    maxmemory, container_limit = context.get_int_option(server, "maxmemory", 0), server.memory_limit
    location = "maxmemory" if maxmemory else "memory"
    if maxmemory and container_limit and maxmemory > container_limit:
        message = (
            f"maxmemory is {format_bytes(maxmemory)} within a memory limit of "
            f"{format_bytes(container_limit)}: Redis is killed before it refuses a write."
        )
        fix = f"--maxmemory {compute_inner_limit_mib(container_limit)}mb"
        context.add_finding(server, location, message, fix)
    elif limit := maxmemory or container_limit:
        cap = _get_relay_limit(context)
        peak = cap * MIB * limits.count_response_copies(count_replicas(context.install.processes))
        if limit < peak:
            message = (
                f"One webhook response of {cap:g} MiB ({RESPONSE_LIMIT}) can take "
                f"{format_bytes(peak)} on its way through Redis, whose maxmemory or memory limit "
                f"is {format_bytes(limit)}."
            )
            fix = f"--maxmemory {math.ceil(peak / MIB)}mb  # or a lower {RESPONSE_LIMIT}"
            # `cap` is only an upper bound, so a limit that meets n8n's advice gives a note.
            is_below_advice = limit < cap * MIB * limits.QUEUED_RESPONSE_COPIES
            context.add_finding(server, location, message, fix, None if is_below_advice else "note")


def _get_relay_limit(context: RuleContext) -> float:
    senders = context.install.workers or [context.main]
    return min(max(context.get_number(worker, RESPONSE_LIMIT) or 0 for worker in senders), MIB)


@rule(
    "redis-drops-responses",
    "note",
    "Large responses are expected, and n8n relays ones that can exceed the output buffer (32 MiB "
    "by default) at which Redis drops its subscribers: the caller hangs.",
)
def _find_small_output_buffer(context: RuleContext) -> None:
    names = {name for worker in context.install.workers for name in worker.settings}
    if names.isdisjoint((RESPONSE_LIMIT, RESPONSE_OFFLOAD)) or not (server := _get_server(context)):
        return
    cap = _get_relay_limit(context)
    if limits.is_buffer_sufficient(server, cap):
        return
    if context.get_option(server, BUFFER_OPTION, "") is None:
        return
    limit = limits.get_buffer_limit(server)
    escaping = ", which escaping can double" * (cap * MIB <= limit)
    message = (
        f"n8n relays responses of up to {cap:g} MiB{escaping}, but Redis's {BUFFER_OPTION} drops "
        f"a subscriber at {format_bytes(limit)}: the execution succeeds and the caller hangs."
    )
    fix = f"--{BUFFER_OPTION} {limits.format_buffer_limit(cap)}"
    if limit >= limits.DEFAULT_BUFFER_MIB * MIB:
        fix = f"{RESPONSE_LIMIT}=16  # or {fix}"
    context.add_finding(server, "command", message, fix)
