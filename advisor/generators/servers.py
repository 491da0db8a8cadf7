"""The Postgres and Redis services that an overlay adds."""

from advisor.analysis import install
from advisor.analysis.install import ENCRYPTION_KEY, POSTGRES_HOST, REDIS_HOST
from advisor.analysis.limits.connections import MAX_CONNECTIONS, build_budget
from advisor.analysis.limits.redis import NO_EVICTION, get_response_limit_mib
from advisor.generators.base import GeneratedServer
from advisor.generators.overlay import REFERENCE, Overlay, ServiceSpec, build_healthcheck
from advisor.generators.redis_buffer import build_buffer_arguments, describe_buffer
from advisor.models.deployment import Process
from advisor.models.generated_names import POSTGRES_PASSWORD, REDIS_PASSWORD
from advisor.models.plan import Plan

_NEW_POSTGRES_SETTINGS = {
    "DB_TYPE": "postgresdb",
    POSTGRES_HOST: "",
    "DB_POSTGRESDB_PORT": "5432",
    "DB_POSTGRESDB_DATABASE": "n8n",
    "DB_POSTGRESDB_USER": "n8n",
    "DB_POSTGRESDB_PASSWORD": f"${{{POSTGRES_PASSWORD}}}",
}


def has_redis(main: Process) -> bool:
    return REDIS_HOST in main.settings or "QUEUE_BULL_REDIS_CLUSTER_NODES" in main.settings


def compute_max_connections(plan: Plan | None) -> int:
    return max(MAX_CONNECTIONS, build_budget(plan).required_limit if plan else 0)


def add_postgres(overlay: Overlay, plan: Plan | None) -> None:
    """Also moves the jobs that open main's SQLite file, or they would read stale data."""
    base, server = overlay.base, overlay.base.previous.postgres
    if server is None:
        name = overlay.allocate_name("n8n-postgres")
        settings = _NEW_POSTGRES_SETTINGS | {POSTGRES_HOST: name}
        server = _define_server(name, "postgres:17", "/var/lib/postgresql/data", settings)
    clients = [process.name for process in (base.main, *base.database_clients)]
    settings = _link_server(overlay, server, clients)
    if server.name:
        user = settings.get("DB_POSTGRESDB_USER", "postgres")
        password = settings.get("DB_POSTGRESDB_PASSWORD", "")
        environment = {"POSTGRES_USER": user, "POSTGRES_PASSWORD": password}
        if server.data_directory:
            environment["PGDATA"] = server.data_directory
        service = {
            "command": ("postgres", "-c", f"max_connections={compute_max_connections(plan)}"),
            "environment": environment,
            "healthcheck": build_healthcheck("CMD", "pg_isready", "-h", "127.0.0.1", "-U", user),
        }
        _add_server(overlay, server, service)
    if base.previous.postgres is None:
        overlay.add_change(
            "database",
            f"The database of {', '.join(clients)} changes from SQLite to {server.name}, a new and "
            "empty Postgres. The SQLite file stays where it is.",
        )


def add_redis(overlay: Overlay) -> dict[str, str]:
    """Returns the variables that address the Redis server."""
    main, server = overlay.base.main, overlay.base.previous.redis
    if server is None:
        name = overlay.allocate_name("n8n-redis")
        settings = {REDIS_HOST: name, "QUEUE_BULL_REDIS_PASSWORD": f"${{{REDIS_PASSWORD}}}"}
        server = _define_server(name, "redis:8-alpine", "/data", settings)
    clients = [process.name for process in overlay.base.deployment.processes]
    settings = _link_server(overlay, server, clients)
    if server.name:
        response_mib = get_response_limit_mib([main])
        password = settings.get("QUEUE_BULL_REDIS_PASSWORD", "")
        service = {
            "command": (
                *("redis-server", "--requirepass", password, "--appendonly", "yes"),
                *("--maxmemory-policy", NO_EVICTION, *build_buffer_arguments(response_mib)),
            ),
            "environment": {"REDISCLI_AUTH": password},
            "healthcheck": build_healthcheck("CMD-SHELL", "redis-cli ping | grep -q PONG"),
        }
        _add_server(overlay, server, service)
        overlay.add_change("redis-output-buffer", describe_buffer(server.name, response_mib))
    return settings


def preserve_key(overlay: Overlay) -> None:
    """With no volume under its settings file, a recreated main would generate another key."""
    main = overlay.base.main
    config_file = f"{install.get_user_directory(main)}/config"
    if main.get_value(ENCRYPTION_KEY) == "" and not install.resolve_shared_path(main, config_file):
        overlay.add_environment(main.name, {ENCRYPTION_KEY: overlay.require_key()})


def _define_server(name: str, image: str, path: str, settings: dict[str, str]) -> GeneratedServer:
    volume = f"{name}-data"
    mounts = [f"{volume}:{path}"]
    return GeneratedServer("", settings, name, image, mounts=mounts, volumes={volume: {}})


def _link_server(overlay: Overlay, server: GeneratedServer, clients: list[str]) -> dict[str, str]:
    """Returns the variables that it adds to each service in `clients`."""
    settings = {
        name: overlay.require_variable(match[1]) if (match := REFERENCE.fullmatch(text)) else text
        for name, text in server.settings.items()
    }
    for client in clients:
        overlay.add_environment(client, settings)
        if server.name:
            overlay.add_dependency(client, server.name, "service_healthy")
    return settings


def _add_server(overlay: Overlay, server: GeneratedServer, service: ServiceSpec) -> None:
    assert server.name is not None
    overlay.services[server.name] = {
        "image": server.image,
        **service,
        "restart": "unless-stopped",
        "volumes": list(server.mounts),
        **overlay.get_network_fields(),
    }
    overlay.volumes |= server.volumes
