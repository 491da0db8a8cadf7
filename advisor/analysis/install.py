"""An install: a main, its workers and its processors. Files may hold several, or part of one."""

import posixpath
import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import eq

from advisor.models.deployment import (
    DOCKER_HOST,
    HOST_NETWORK,
    Deployment,
    N8nService,
    Process,
    Server,
    Service,
    is_under,
)
from advisor.models.settings import URLS, is_supported
from advisor.models.unavailable import Unavailable

ENCRYPTION_KEY = "N8N_ENCRYPTION_KEY"
REDIS_HOST = "QUEUE_BULL_REDIS_HOST"
POSTGRES_HOST = "DB_POSTGRESDB_HOST"
QUEUE_SETTINGS = (
    *("QUEUE_BULL_REDIS_CLUSTER_NODES", REDIS_HOST),
    *("QUEUE_BULL_REDIS_PORT", "QUEUE_BULL_REDIS_DB", "QUEUE_BULL_PREFIX"),
)
DATABASE_SETTINGS = (
    *(POSTGRES_HOST, "DB_POSTGRESDB_PORT", "DB_POSTGRESDB_DATABASE"),
    *("DB_POSTGRESDB_SCHEMA", "DB_TABLE_PREFIX"),
)
LOOPBACK = ("localhost", "127.0.0.1", "::1")


@dataclass(repr=False)
class Install:
    deployment: Deployment
    processes: list[Process]
    queue_conflicts: list[Install] = field(default_factory=list)
    """Earlier installs that use the same queue."""
    all_processes: list[Process] = field(default_factory=list)
    """Every process of the deployment, for what installs share: ports, Postgres and runners."""

    @cached_property
    def mains(self) -> list[Process]:
        return [process for process in self.processes if process.is_true_main]

    @property
    def workers(self) -> list[Process]:
        return [process for process in self.processes if process.role == "worker"]

    @property
    def webhooks(self) -> list[Process]:
        return [process for process in self.processes if process.role == "webhook"]

    @property
    def first(self) -> Process:
        """The reference process, whose settings `others` must match."""
        return self.processes[0]

    @property
    def others(self) -> list[Process]:
        return self.processes[1:]

    @cached_property
    def uses_queue(self) -> bool:
        """Whether it runs, or is meant to run, in queue mode."""
        modes = (main.get_value("EXECUTIONS_MODE") for main in self.mains)
        return len(self.mains) < len(self.processes) or "queue" in modes


def list_installs(deployments: Sequence[Deployment]) -> list[Install]:
    installs = [install for deployment in deployments for install in _split_installs(deployment)]
    by_queue: dict[Hashable, dict[Hashable, Install]] = {}
    for install in sorted(installs, key=lambda install: not install.mains):
        database, queue, _ = _build_match_keys(install.deployment, install.first)
        by_database = by_queue.setdefault(queue, {}) if install.uses_queue else {}
        if database not in by_database:
            install.queue_conflicts = list(by_database.values())[:1]
            by_database[database] = install
        elif not install.mains:
            # Workers for another machine, defined in a separate file.
            by_database[database].processes += install.processes
            install.processes = []
    return [install for install in installs if install.processes]


def _split_installs(deployment: Deployment) -> list[Install]:
    running = [process for process in deployment.processes if process.replicas != 0]
    mains = [process for process in running if process.is_true_main]
    groups: dict[Hashable, list[Process]] = {}
    for process in sorted(mains or running, key=lambda process: not process.role_known):
        groups.setdefault(_get_database_key(deployment, process), []).append(process)
    candidates = [(_build_match_keys(deployment, group[0]), group) for group in groups.values()]
    for process in running:
        if mains and not process.is_true_main:
            keys, tokens = _build_match_keys(deployment, process), _tokenize_name(process)
            scores = []
            for group_keys, group in candidates:
                equal_keys = sum(map(eq, keys, group_keys, strict=True))
                scores.append((equal_keys, len(tokens & _tokenize_name(group[0]))))
            candidates[scores.index(max(scores))][1].append(process)
    return [Install(deployment, group, all_processes=running) for group in groups.values()]


def _tokenize_name(process: Process) -> set[str]:
    return set(re.split(r"[\W_]", process.name))


def _build_match_keys(deployment: Deployment, process: Process) -> tuple[Hashable, ...]:
    queue = _build_key(deployment, process, QUEUE_SETTINGS)
    encryption_key = _build_key(deployment, process, (ENCRYPTION_KEY,))
    return _get_database_key(deployment, process), queue, encryption_key


def _get_database_key(deployment: Deployment, process: Process) -> Hashable:
    if process.get_value("DB_TYPE") == "sqlite":
        return resolve_shared_path(process, get_user_directory(process)) or id(process)
    return _build_key(deployment, process, DATABASE_SETTINGS)


def has_same_database(deployment: Deployment, process: Process, main: Process) -> bool:
    """True also when one of them connects through a pooler and the other does not."""
    if _get_database_key(deployment, process) == _get_database_key(deployment, main):
        return True
    pair = (process, main)
    if any(member.get_value("DB_TYPE") != "postgresdb" for member in pair):
        return False
    hosts, is_pooled = set(), False
    for member in pair:
        pooler = find_server(member, POSTGRES_HOST, deployment.poolers)
        is_pooled |= pooler is not None
        host = pooler.backend_host if pooler else str(member.get_value(POSTGRES_HOST))
        hosts.add(normalize_host(deployment, host))
    names = {_build_key(deployment, member, DATABASE_SETTINGS[2:]) for member in pair}
    return is_pooled and len(hosts) == len(names) == 1


def _build_key(deployment: Deployment, process: Process, names: Iterable[str]) -> Hashable:
    """Equal for two processes, even in different files, when `names` resolve to one target."""
    parts: list[Hashable] = []
    for name in names:
        value = process.get_value(name)
        if isinstance(value, Unavailable):
            setting = process.settings.get(name)
            parts.append((id(deployment), setting.group if setting else value))
        elif name in (REDIS_HOST, POSTGRES_HOST):
            host = normalize_host(deployment, str(value))
            # In a cluster, a name with a dot is in another namespace or outside.
            is_qualified = deployment.platform == "kubernetes" and "." in host
            is_external = is_qualified or is_external_host(deployment, host)
            parts.append(host if is_external else (id(deployment), host))
        else:
            parts.append(value)
    return tuple(parts)


def is_reachable_at(service: Service, host: str, caller: Service) -> bool:
    if host in LOOPBACK:
        return bool(caller.network) and caller.network == service.network
    if host in DOCKER_HOST:
        return service.network == HOST_NETWORK
    return host.lower() in map(str.lower, service.hosts)


def find_server(process: N8nService, name: str, servers: Iterable[Server]) -> Server | None:
    host = process.get_value(name)
    return next((server for server in servers if is_reachable_at(server, str(host), process)), None)


def find_backend(deployment: Deployment, pooler: Server) -> Server | None:
    host, servers = pooler.backend_host, deployment.postgres
    return next((server for server in servers if is_reachable_at(server, host, pooler)), None)


def get_integer_option(server: Server, name: str, default: int) -> int | None:
    """None when the files do not show it."""
    if (setting := server.options.get(name)) is None:
        return None if server.unread else default
    text = setting.text or ""
    return int(text) if text.isascii() and text.isdigit() and len(text) < 19 else None


def normalize_host(deployment: Deployment, host: str) -> str:
    host = host.lower().rstrip(".")
    for server in deployment.servers:
        if host in map(str.lower, server.hosts):
            return server.name
    if deployment.platform == "kubernetes":
        host = host.removesuffix(".cluster.local").removesuffix(".svc")
        return host.removesuffix(f".{deployment.name or 'default'}")
    return "localhost" if host in LOOPBACK else host


def is_external_host(deployment: Deployment, host: str) -> bool:
    if any(host == server.name or host in server.hosts for server in deployment.servers):
        return False
    if deployment.platform == "kubernetes" and (".svc" in host or host.count(".") < 2):
        return False
    is_local = host.startswith(("127.", "172.17.0.", "/")) or host.endswith(".docker.internal")
    return "." in host and not is_local


def get_url_setting(process: Process) -> str:
    """The name to write: every version reads WEBHOOK_URL, and new ones prefer the other."""
    for name in URLS:
        if name in process.settings and is_supported(name, process.release):
            return name
    return URLS[0] if process.release and process.release >= (2, 34) else URLS[1]


def get_user_directory(process: Process) -> str:
    setting = process.settings.get("N8N_USER_FOLDER")
    home = setting and setting.text
    if not home and any(mount.target == "/root/.n8n" for mount in process.mounts):
        home = "/root"
    return posixpath.join(home or "/home/node", ".n8n")


def resolve_shared_path(process: Process, path: str) -> str | None:
    """The mount source that backs `path`; None when no other container can mount it."""
    path = posixpath.normpath(path)
    for mount in sorted(process.mounts, key=lambda mount: -len(mount.target)):
        if is_under(path, mount.target):
            resolved = posixpath.normpath(f"{mount.source}/{path[len(mount.target) :]}")
            return resolved if mount.shared else None
    return None


def count_replicas(services: Iterable[Service]) -> int:
    """The maximum that can run concurrently. A service with an unknown count counts as 1."""
    return sum(service.most_replicas or service.replicas or 1 for service in services)
