"""Resolves the addresses, from this machine, of the servers that a deployment uses."""

import ipaddress
import os
import posixpath
from dataclasses import dataclass, field
from pathlib import Path

from advisor.models.deployment import HOST_NETWORK, Role
from advisor.models.generated_names import EXPORT_DIRECTORY
from advisor.models.safe_values import is_hostname, is_safe_value
from advisor.models.settings import is_added_later, load_specs, parse_value, parse_version
from advisor.models.unavailable import Unavailable
from advisor.sources.connections import ClientContext, ExtraCa
from advisor.sources.deployment.container import Container, ContainerSet
from advisor.sources.deployment.entrypoint import ProcessLaunch, detect_processes, get_version
from advisor.sources.deployment.source_text import find_unresolved
from advisor.sources.deployment.units import parse_uint

_LOOPBACK = "127.0.0.1"
_CONNECTION_PREFIXES = ("QUEUE_BULL_", "DB_", "N8N_REDIS_KEY_PREFIX", "N8N_ENDPOINT_HEALTH")
# The variable prefix, the default port, and the other variables that identify the data.
_SERVERS = {
    "redis": ("QUEUE_BULL_REDIS", 6379, ("DB",)),
    "postgres": ("DB_POSTGRESDB", 5432, ("DATABASE", "USER")),
}


@dataclass(repr=False)
class Endpoints:
    variables: dict[str, str] = field(default_factory=dict)
    """n8n's variables, with the hosts and ports that are reachable from this machine."""
    urls: dict[Role, list[str]] = field(default_factory=dict)
    sqlite: Path | None = None
    unavailable: dict[str, Unavailable] = field(default_factory=dict)
    clients: dict[str, ClientContext] = field(default_factory=dict)


def resolve_endpoints(source: ContainerSet) -> Endpoints:
    processes = detect_processes(source.containers)
    redis, database = _select_clients(source, _get_main(processes))
    endpoints = Endpoints(urls={"main": [], "worker": [], "webhook": []})
    unresolved = {}
    for name in load_specs():
        client = redis if "REDIS" in name or name.startswith("QUEUE_") else database
        value = client.get_variable(name) if name.startswith(_CONNECTION_PREFIXES) else None
        if value is None:
            continue
        # An n8n that predates QUEUE_BULL_REDIS_TLS_* always verifies the certificate for its host.
        if "_TLS_" in name and is_added_later(name, parse_version(get_version(client) or "")):
            continue
        if value.unresolved:
            unresolved[name] = value.unresolved
        else:
            endpoints.variables[name] = str(value)
    endpoints.clients = {
        "redis": _read_context(redis, "QUEUE_BULL_REDIS", unresolved),
        "postgres": _read_context(database, "DB_POSTGRESDB", unresolved),
    }
    _resolve_redis(source, redis, endpoints)
    _resolve_database(source, database, endpoints)
    for container, launch in processes.items():
        endpoints.urls[launch.role] += _list_urls(source, launch.role, container)
    return endpoints


def _read_context(client: Container, prefix: str, unresolved: dict[str, str]) -> ClientContext:
    host = _get_setting(client, f"{prefix}_HOST")
    password = client.get_variable(f"{prefix}_PASSWORD")
    extra_ca, path = None, client.variables.get("NODE_EXTRA_CA_CERTS")
    if path and (pem := client.read_file(path)) is not None:
        is_embedded = posixpath.normpath(path) in client.contents
        extra_ca = ExtraCa(str(pem), None if is_embedded else client.get_host_path(path))
    return ClientContext(
        host=host if is_hostname(host) else None,
        has_password=password is not None and not password.unresolved,
        unresolved=unresolved,
        incomplete_reason=client.unread_reason,
        extra_ca=extra_ca,
    )


def _get_main(processes: dict[Container, ProcessLaunch]) -> Container:
    return min(processes, key=lambda container: processes[container].role != "main")


def _select_clients(source: ContainerSet, main: Container) -> tuple[Container, Container]:
    """The containers that configure Redis and the database. A cutover adds each before use."""
    if not (processes := source.configured and detect_processes(source.configured.containers)):
        return main, main
    configured = _get_main(processes)
    # Until n8n has exported it, a stopped main's data is only in SQLite.
    directory = posixpath.join(_get_setting(main, "N8N_USER_FOLDER", "/home/node"), ".n8n")
    readable = (path := main.get_host_path(directory)) and os.access(path, os.R_OK)
    awaits_export = readable and not Path(path or "", EXPORT_DIRECTORY).exists()
    is_importing = (
        not main.running
        and _get_setting(main, "DB_TYPE") != "postgresdb" == _get_setting(configured, "DB_TYPE")
        and not awaits_export
    )
    return main if _uses_redis(main) else configured, configured if is_importing else main


def _uses_redis(client: Container) -> bool:
    has_host = bool(client.get_variable("QUEUE_BULL_REDIS_HOST"))
    return has_host or _get_setting(client, "EXECUTIONS_MODE") == "queue"


def _get_setting(container: Container, name: str, default: str = "") -> str:
    value = parse_value(name, container.get_variable(name) or "", None)
    return str(value) if value else default


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _resolve_redis(source: ContainerSet, client: Container, endpoints: Endpoints) -> None:
    if "QUEUE_BULL_REDIS_CLUSTER_NODES" in endpoints.variables:
        return
    if client.unread_reason or _uses_redis(client):
        _resolve_server(source, client, endpoints, "redis")
    else:
        endpoints.variables.pop("QUEUE_BULL_REDIS_PORT", None)


def _resolve_database(source: ContainerSet, client: Container, endpoints: Endpoints) -> None:
    kind = client.get_variable("DB_TYPE")
    if _get_setting(client, "DB_TYPE") == "postgresdb":
        if _resolve_server(source, client, endpoints, "postgres"):
            return
    elif reason := (client.unread_reason if kind is None else kind.unresolved):
        message = f"{reason}; give --postgres"
        endpoints.unavailable["postgres"] = Unavailable("not configured", message)
    else:
        home = str(Path.home()) if source.platform == "host" else "/home/node"
        filename = _get_setting(client, "DB_SQLITE_DATABASE", "database.sqlite")
        path = posixpath.join(_get_setting(client, "N8N_USER_FOLDER", home), ".n8n", filename)
        if (file := client.get_host_path(path)) and os.access(file, os.R_OK):
            endpoints.sqlite = Path(file)
        else:
            location = f" in {path}," if is_safe_value("DB_SQLITE_DATABASE", path) else ""
            message = f"{client.name} keeps SQLite{location} out of reach; give --sqlite"
            endpoints.unavailable["postgres"] = Unavailable("not configured", message)
    for name in ("DB_TYPE", "DB_POSTGRESDB_HOST", "DB_SQLITE_DATABASE"):
        endpoints.variables.pop(name, None)


def _list_urls(source: ContainerSet, role: Role, container: Container) -> list[str]:
    if role != "main" and container.stopped and not container.running:
        return []
    if role == "worker" and not _get_setting(container, "QUEUE_HEALTH_CHECK_ACTIVE"):
        return []
    name = "QUEUE_HEALTH_CHECK_PORT" if role == "worker" else "N8N_PORT"
    port = parse_uint(_get_setting(container, name, "5678"))
    if port is None or ((text := container.get_variable(name)) and text.unresolved):
        return []
    if source.platform != "host":
        addresses = _list_addresses(source, container, port)
        return [f"http://{host}:{number}" for host, number in addresses]
    hosts = ("QUEUE_BULL_REDIS_HOST", "DB_POSTGRESDB_HOST")
    is_local = all(_is_loopback(_get_setting(container, name, "localhost")) for name in hosts)
    return [f"http://{_LOOPBACK}:{port}"] if is_local else []


def _resolve_server(source: ContainerSet, client: Container, result: Endpoints, name: str) -> bool:
    prefix, default_port, extra_parts = _SERVERS[name]
    host = _get_setting(client, f"{prefix}_HOST", "localhost")
    port = parse_uint(_get_setting(client, f"{prefix}_PORT")) or default_port
    texts = [client.get_variable(f"{prefix}_{part}") for part in ("HOST", "PORT", *extra_parts)]
    reason = find_unresolved(filter(None, texts)) or (texts[0] is None and client.unread_reason)
    address = reason or _find_address(source, client, host, port)
    for part in ("HOST", "PORT"):
        result.variables.pop(f"{prefix}_{part}", None)
    if isinstance(address, str):
        address = Unavailable("not configured", f"{address}; give --{name}")
    if isinstance(address, Unavailable):
        result.unavailable[name] = address
        return False
    result.variables |= {f"{prefix}_HOST": address[0], f"{prefix}_PORT": str(address[1])}
    return True


def _find_address(
    source: ContainerSet, client: Container, host: str, port: int
) -> tuple[str, int] | str | Unavailable:
    """The address that is reachable from this machine, or the reason why there is none."""
    if "://" in host or "@" in host:
        return "its host is written as a URL, which n8n does not accept"
    if not is_hostname(host):
        return "its host is not a host name"
    if source.platform == "host":
        return host, port
    server = next((container for container in source.containers if host in container.hosts), None)
    if source.platform == "kubernetes" and (server or "." not in host or ".svc" in host):
        service = host.partition(".")[0]
        return f"{host} is inside the cluster: run `kubectl port-forward svc/{service} {port}`"
    if server:
        if server.stopped and not server.running:
            return Unavailable("refused", f"the container {server.stopped[0]} is stopped")
        hint = "add --docker, or publish it" if source.is_compose_files else "use a tunnel"
        addresses = _list_addresses(source, server, port)
        return addresses[0] if addresses else f"{host} publishes no port here: {hint}"
    is_loopback = _is_loopback(host)
    on_host = host == "host.docker.internal" or (is_loopback and client.network == HOST_NETWORK)
    if on_host and source.is_local:
        return _LOOPBACK, port
    if on_host or is_loopback or not ("." in host or ":" in host):
        return f"{host} is a name that only the containers know"
    return host, port


def _list_addresses(source: ContainerSet, container: Container, port: int) -> list[tuple[str, int]]:
    if not source.is_local or source.platform == "kubernetes":
        return []
    if container.network == HOST_NETWORK:
        return [(_LOOPBACK, port)]
    published = {
        number: _LOOPBACK if address in ("", "0.0.0.0", "::") else address
        for target, number, address in container.ports
        if target == port and number and "$" not in address
    }
    addresses = [(address, number) for number, address in published.items()]
    return addresses or [(address, port) for address in container.running.values() if address]
