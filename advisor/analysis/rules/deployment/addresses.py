"""Rules about whether a process can reach Redis and Postgres at its configured address."""

from collections.abc import Iterator, Sequence

from advisor.analysis.deployment.rule_context import RuleContext, rule
from advisor.analysis.engine.finding import Severity
from advisor.analysis.install import (
    LOOPBACK,
    POSTGRES_HOST,
    QUEUE_SETTINGS,
    REDIS_HOST,
    find_server,
)
from advisor.models.deployment import HOST_NETWORK, Process, Server

_DEFAULT_ADDRESSES = {REDIS_HOST: ("redis", 6379), POSTGRES_HOST: ("postgres", 5432)}


def _iter_connections(context: RuleContext) -> Iterator[tuple[Process, str, Sequence[Server]]]:
    """Yields a process, the name of a host setting that it uses, and the candidate servers."""
    for process in context.install.processes if context.platform != "host" else ():
        uses_queue = process.role == "worker" or process.get_value("EXECUTIONS_MODE") == "queue"
        if uses_queue and process.get_value(QUEUE_SETTINGS[0]) == "":
            yield process, REDIS_HOST, context.deployment.redis
        if process.get_value("DB_TYPE") == "postgresdb":
            yield process, POSTGRES_HOST, context.deployment.postgres


def _format_host_fix(name: str, servers: Sequence[Server]) -> str:
    hosts = (host for server in servers for host in server.hosts)
    return f"{name}={next(hosts, _DEFAULT_ADDRESSES[name][0])}"


@rule(
    "server-on-loopback",
    "error",
    "A container looks for Redis or Postgres on `localhost`, which is the container itself.",
)
def _find_loopback_hosts(context: RuleContext) -> None:
    for process, name, servers in _iter_connections(context):
        # On the host's network, or with a sidecar, another process may listen on loopback.
        if process.network == HOST_NETWORK or process.has_neighbours:
            continue
        if (host := context.get_value(process, name)) in LOOPBACK:
            state = f"is `{host}`" if name in process.settings else "is not set, so it is localhost"
            message = f"{name} {state}: the container itself. It cannot connect, and exits."
            context.add_finding(process, name, message, _format_host_fix(name, servers))


@rule(
    "server-not-there",
    "error",
    "In a Compose project with its own Redis or Postgres, a process names a service that does not "
    "exist, or the port on the host in place of the container's.",
)
def _find_wrong_addresses(context: RuleContext) -> None:
    deployment, hosts = context.deployment, context.deployment.hosts
    for process, name, servers in _iter_connections(context) if deployment.is_compose_files else ():
        host, default_port = process.get_value(name), _DEFAULT_ADDRESSES[name][1]
        if not servers or not isinstance(host, str) or host in LOOPBACK:
            continue
        if server := find_server(process, name, servers):
            name = name.replace("_HOST", "_PORT")
            port = None if server.unread else context.get_int_option(server, "port", default_port)
            if port and (actual := context.get_value(process, name)) not in (port, None):
                message = f"{name} is {actual}, but between containers {server.name} is on {port}."
                context.add_finding(process, name, message, f"{name}={port}")
        elif hosts and host.replace("-", "_").isidentifier() and host.lower() not in hosts:
            message = f"{name} is `{host}`, and no service of this project has that name."
            context.add_finding(process, name, message, _format_host_fix(name, servers), "warning")


@rule(
    "server-off-network",
    "error",
    "A Compose service shares no network with its Redis or Postgres, so it cannot look them up.",
)
def _find_disjoint_networks(context: RuleContext) -> None:
    for process, name, servers in _iter_connections(context):
        server = find_server(process, name, servers)
        if not (server and server.networks and process.networks):
            continue
        if set(server.networks).isdisjoint(process.networks):
            message = f"It shares no network with {server.name}, so it cannot connect, and exits."
            fix = f"networks: [{', '.join((*process.networks, server.networks[0]))}]"
            # On an external network, another container may have that name.
            severity: Severity = "error" if context.deployment.hosts else "warning"
            context.add_finding(process, process.origin, message, fix, severity)
