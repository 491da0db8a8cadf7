"""Finds the Redis and the Postgres that n8n uses among a deployment's servers."""

from collections.abc import Sequence
from dataclasses import dataclass

from advisor.analysis.commands.platform import select_processes
from advisor.analysis.install import POSTGRES_HOST, REDIS_HOST, is_reachable_at
from advisor.models.deployment import Deployment, Process, Server


@dataclass(frozen=True, slots=True)
class ServerBinding:
    client: Process
    """The process whose settings name the server."""
    server: Server | None
    """None when it is not among the deployment's services."""
    namespace: str = ""
    """Set for a Kubernetes Service in another namespace."""

    def get_text(self, name: str) -> str | None:
        """None when the setting is unresolved or masked."""
        value = self.client.get_value(name)
        return value if isinstance(value, str) else None

    def get_number(self, name: str) -> int | None:
        value = self.client.get_value(name)
        return value if isinstance(value, int) else None


def find_redis(deployment: Deployment) -> ServerBinding | None:
    """A main in regular mode names no Redis, so the desired deployment is searched too."""
    for client in _list_clients(deployment):
        if client.get_value("QUEUE_BULL_REDIS_CLUSTER_NODES"):
            return ServerBinding(client, None)
        if REDIS_HOST in client.settings or client.get_value("EXECUTIONS_MODE") == "queue":
            servers = (*deployment.desired.redis, *deployment.redis)
            return _resolve_server(deployment, client, servers, REDIS_HOST)
    return None


def find_postgres(deployment: Deployment) -> ServerBinding | None:
    client = next(iter(_list_clients(deployment)), None)
    if client is None or client.get_value("DB_TYPE") != "postgresdb":
        return None
    desired, host = deployment.desired, str(client.get_value(POSTGRES_HOST))
    servers = (*desired.postgres, *deployment.postgres)
    for pooler in (*desired.poolers, *deployment.poolers):
        if is_reachable_at(pooler, host, client):
            for server in servers:
                if is_reachable_at(server, pooler.backend_host, pooler):
                    return ServerBinding(client, server)
            return ServerBinding(client, None)
    return _resolve_server(deployment, client, servers, POSTGRES_HOST)


def _list_clients(deployment: Deployment) -> list[Process]:
    """A running main first, then the main of the files, then every other process."""
    running = [process for process in select_processes(deployment, "main") if process.containers]
    desired = deployment.desired
    others = [process for process in deployment.processes if not process.is_stopped]
    return [*running, *select_processes(desired, "main"), *others, *desired.processes]


def _resolve_server(
    deployment: Deployment, client: Process, servers: Sequence[Server], host_setting: str
) -> ServerBinding:
    host = client.get_value(host_setting)
    if not isinstance(host, str):
        return ServerBinding(client, None)
    matches = [match for match in servers if is_reachable_at(match, host, client)]
    if len({match.name for match in matches}) > 1:
        default = "6379" if host_setting == REDIS_HOST else "5432"
        port = str(client.get_value(host_setting.replace("_HOST", "_PORT")))
        matches = [match for match in matches if get_port(match, default) == port]
    if len({match.name for match in matches}) == 1:
        return ServerBinding(client, matches[0])
    name, _, domain = host.removesuffix(".cluster.local").partition(".")
    is_service = host != "localhost" and (not domain or domain.endswith(".svc"))
    is_local = domain.removesuffix(".svc") in ("", deployment.name)
    if not name or ":" in name or (is_local and name in deployment.external_services):
        is_service = False
    if deployment.platform == "kubernetes" and is_service and not matches and domain.count(".") < 2:
        # kubectl picks a pod behind the Service, as n8n's connection does.
        server = Server(name=name, origin=client.origin, workload=f"service/{name}")
        return ServerBinding(client, server, domain.removesuffix(".svc"))
    return ServerBinding(client, None)


def get_port(server: Server, default: str | None = None) -> str | None:
    return server.options["port"].text if "port" in server.options else default
