"""A deployment, whether read from Compose, .env, Kubernetes or running containers.

Plain dataclasses, so that `check` need not import pydantic. pydantic and msgspec both
serialise them as they are.
"""

from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Literal

from advisor.common.errors import InputError
from advisor.models import settings as n8n
from advisor.models.platforms import DeploymentKind, PlatformMixin
from advisor.models.safe_values import Mismatch, describe_mismatch
from advisor.models.settings import CAP_SETTING, NEWEST, SettingValue, Version, get_default
from advisor.models.unavailable import Unavailable

type Role = Literal["main", "worker", "webhook"]

BINARY_MODE = "N8N_DEFAULT_BINARY_DATA_MODE"
HOST_NETWORK = "host"
DOCKER_HOST = ("host.docker.internal", "172.17.0.1")
"""The names by which a container reaches the machine that it runs on."""


def split_image(image: str) -> tuple[str, str]:
    """Returns the repository and the tag."""
    prefix, slash, last = image.partition("@")[0].rpartition("/")
    name, _, tag = last.partition(":")
    return prefix + slash + name, tag


def is_under(path: str, directory: str) -> bool:
    """For paths inside a container. A directory is under itself."""
    return f"{path}/".startswith(f"{directory.rstrip('/')}/")


@dataclass(frozen=True, slots=True)
class Origin:
    file: str
    line: int | None = None

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


@dataclass(frozen=True, slots=True)
class Setting:
    origin: Origin
    text: str | None = None
    """None when it is unresolved, or is not known to be safe to display."""
    group: int = 0
    """Replaces withheld text: among files read together, equal values have equal numbers."""
    unresolved: str = ""
    """The reason that the value is unknown."""
    mismatch: Mismatch | None = None
    """Why a setting that is normally shown is withheld."""


@dataclass(frozen=True, slots=True)
class Mount:
    source: str
    target: str
    shared: bool = True
    """False where each replica gets its own, as with an emptyDir or an anonymous volume."""


@dataclass(frozen=True, slots=True)
class HealthProbe:
    """An HTTP health check."""

    purpose: Literal["health", "readiness", "liveness", "startup"]
    port: int | None
    path: str | None
    origin: Origin


@dataclass(frozen=True, slots=True, kw_only=True)
class Service:
    name: str
    """The Compose service or the Kubernetes workload."""
    origin: Origin
    hosts: tuple[str, ...] = ()
    """The host names by which other services reach it."""
    network: str = ""
    """Services with the same value share loopback and ports: a pod, or the host's network."""
    networks: tuple[str, ...] = ()
    """The Compose networks that it joins; empty where that does not apply."""
    replicas: int | None = 1
    most_replicas: int | None = None
    """An autoscaler's maximum."""
    memory_limit: int | None = None
    lines: dict[str, Origin] = field(default_factory=dict)
    """Where `image`, `command`, `replicas`, `grace`, `memory` and `ports` are written."""
    containers: tuple[str, ...] = ()
    """Its running containers, when read from Docker."""
    stopped_containers: tuple[str, ...] = ()
    workload: str = ""
    """As kubectl addresses it, such as `statefulset/n8n`."""
    pod_container: str = ""
    keda_scaler: str = ""
    """The name of the ScaledObject that sets its replicas."""
    selector_overlap: str = ""
    """Another workload whose pods its selector matches."""
    interpolation_error: str = ""
    """Why Compose would create it with a value missing."""

    @property
    def is_stopped(self) -> bool:
        return bool(self.stopped_containers) and not self.containers

    def locate_key(self, key: str) -> Origin:
        return self.lines.get(key, self.origin)


@dataclass(frozen=True, slots=True, kw_only=True)
class N8nService(Service):
    """A service that runs n8n's code, and so reads n8n's variables."""

    image: str = ""
    version: str | None = None
    """None when the tag floats or the image is a custom one."""
    floats: bool = False
    """Whether the next pull can bring another version."""
    image_unresolved: str = ""
    settings: dict[str, Setting] = field(default_factory=dict)
    unread: str = ""
    """A source of variables that could not be read: any unset variable may be set there."""

    @property
    def release(self) -> Version | None:
        return n8n.parse_version(self.version or "")

    @property
    def is_newer_than_known(self) -> bool:
        return self.release is not None and self.release[:2] > NEWEST[:2]

    def format_image(self, version: str | None) -> str:
        return f"{split_image(self.image)[0]}:{version}"

    def get_value(self, name: str) -> SettingValue | Unavailable:
        """The effective value in this version of n8n. For a secret that is set, its `group`."""
        setting = self.settings.get(name)
        if not n8n.is_supported(name, self.release):
            return self._get_default(name)
        if setting is None:
            return Unavailable("missing", self.unread) if self.unread else self._get_default(name)
        if setting.unresolved:
            return Unavailable("missing", setting.unresolved)
        if setting.mismatch:
            cause = describe_mismatch(name, setting.mismatch)
            return Unavailable("missing", f"{name} at {setting.origin} {cause}, so it is withheld")
        if setting.text is None:
            return setting.group
        parsed = n8n.parse_value(name, setting.text, self.release)
        return self._get_default(name) if parsed is None else parsed

    def require_path(self, name: str) -> str:
        """A path setting for a generated file or a request, where a default would be a guess."""
        value = self.get_value(name)
        if not isinstance(value, Unavailable):
            return str(value)
        if name in self.settings:
            raise InputError(f"{self.name}'s {name} is needed, but unknown: {value.detail}")
        return str(get_default(name, self.release))

    def _get_default(self, name: str) -> SettingValue | Unavailable:
        return get_default(name, self.release)

    def locate_setting(self, *names: str) -> Origin:
        """The origin of the first of `names` that is set, or else of the service."""
        origins = (self.settings[name].origin for name in names if name in self.settings)
        return next(origins, self.origin)


@dataclass(frozen=True, slots=True, kw_only=True)
class Process(N8nService):
    role: Role
    role_known: bool = True
    """False when a script or an unresolved command starts it, so that the role is a guess."""
    command_fault: str = ""
    """Why the command cannot start n8n."""
    needs_entrypoint: bool = False
    """The command relies on the image's entrypoint, which is replaced."""
    meant_as: Role | None = None
    """The role that its name or flags imply, when it starts as a main."""
    concurrency_flag: str | None = None
    misspelt_flag: str = ""
    """A flag that is probably a misspelling of --concurrency."""
    stop_grace_s: float | None = None
    stop_delay_s: float | None = 0
    """The part of `stop_grace_s` that a preStop hook takes before the signal; None if unknown."""
    mounts: tuple[Mount, ...] = ()
    probes: tuple[HealthProbe, ...] = ()
    heap_limit: int | None = None
    """Node's --max-old-space-size, in bytes."""
    absent_files: tuple[str, ...] = ()
    """Settings whose `_FILE` names a path where nothing is mounted."""
    has_neighbours: bool = False
    """Whether another container, other than a runner, shares its loopback."""
    one_only: str = ""
    """The setting that prevents a second replica, such as `container_name`."""

    def _get_default(self, name: str) -> SettingValue | Unavailable:
        if name != BINARY_MODE or n8n.is_1x(self.release):
            return get_default(name, self.release)
        mode = "queue" if self.role == "worker" else self.get_value("EXECUTIONS_MODE")
        if isinstance(mode, Unavailable):
            return mode
        return "database" if mode == "queue" else "filesystem"

    @property
    def is_true_main(self) -> bool:
        return self.role == "main" and not self.meant_as

    @property
    def concurrency(self) -> int | None:
        """A worker's slots; None for other roles, or if the files do not determine it."""
        limit = self.get_value(CAP_SETTING)
        if self.role != "worker" or not isinstance(limit, int):
            return None
        if limit != -1:
            return limit
        if self.concurrency_flag is None:
            return n8n.DEFAULT_CONCURRENCY if self.role_known else None
        return int(self.concurrency_flag) if self.concurrency_flag.isdecimal() else None

    @property
    def pool_size(self) -> int | None:
        size = self.get_value("DB_POSTGRESDB_POOL_SIZE")
        return size if isinstance(size, int) else None


@dataclass(frozen=True, slots=True, kw_only=True)
class Server(Service):
    """Redis, Postgres or PgBouncer."""

    options: dict[str, Setting] = field(default_factory=dict)
    """By the server's own names, such as `maxmemory-policy` or `max_connections`."""
    unread: str = ""
    """A configuration that could not be read: an option that is not listed may be set there."""
    public_ports: tuple[int, ...] = ()
    """Ports that other machines can reach, or with `exposure_unknown` may."""
    exposure_unknown: str = ""
    """Why the files do not show on which addresses it listens."""
    published: bool = False
    """Whether any port is reachable from outside the deployment, even if only from its host."""
    has_volume: bool = False
    password_variable: str = ""
    """A variable of its own container that holds the password with which main logs in."""
    password_reference: str = ""
    """A variable of the project's env file that holds that password."""
    superuser: str = ""
    """The role that the Postgres image creates as superuser."""
    trusts_socket: bool = False
    """Whether the Postgres image asks no password on its Unix socket."""
    backend_host: str = ""
    """The Postgres host behind a PgBouncer."""


@dataclass(frozen=True, slots=True)
class Route:
    """A load balancer's rule."""

    prefix: str
    service: str
    origin: Origin
    host: str = ""
    whole_segments: bool = False
    """Whether `prefix` matches by path segment, as in an Ingress: /webhook is not /webhook-test."""


@dataclass(frozen=True, slots=True)
class RuleWaiver:
    rule: str
    reason: str
    origin: Origin
    service: str | None = None
    """None applies to the entire deployment."""


@dataclass(frozen=True, slots=True)
class ContainerUsage:
    container: str
    service: str
    cpu_percent: float
    """100 is one core."""
    memory_bytes: int
    memory_limit: int


@dataclass(frozen=True, slots=True)
class ComposeOptions:
    """What `docker compose` needs, besides the files, to resolve the same project."""

    env_files: tuple[str, ...] = ()
    profiles: tuple[str, ...] = ()
    project_directory: str = ""
    """Empty when it is the first file's directory."""
    project_name: str = ""
    shell_variables: tuple[str, ...] = ()
    """Variables that the files take from this process's environment."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Deployment(PlatformMixin):
    kind: DeploymentKind
    files: tuple[str, ...]
    """The Compose files in the order of `-f`, the manifests, or the .env files."""
    name: str = ""
    """The Compose project or the Kubernetes namespace, where one is given."""
    processes: tuple[Process, ...] = ()
    runners: tuple[N8nService, ...] = ()
    redis: tuple[Server, ...] = ()
    postgres: tuple[Server, ...] = ()
    poolers: tuple[Server, ...] = ()
    routes: tuple[Route, ...] = ()
    waivers: tuple[RuleWaiver, ...] = ()
    hosts: tuple[str, ...] = ()
    """Every name on its networks; empty where outside services can be on them too."""
    dormant_workers: tuple[str, ...] = ()
    """Worker services behind a Compose profile that is not enabled."""
    partial: bool = False
    """Whether processes may exist that this source does not list."""
    options: ComposeOptions = ComposeOptions()
    configured: Deployment | None = None
    """For containers: the current content of the Compose files that their labels name."""
    read_files: tuple[str, ...] = ()
    """Every file that a Compose project is read from, env files included."""
    env_file_secrets: tuple[str, ...] = ()
    """Which of `OVERLAY_SECRETS` the project's env files define."""
    base_mode: str = ""
    """Main's EXECUTIONS_MODE without the queue overlay; empty if there is no such overlay."""
    kustomization: str = ""
    """The directory for `kubectl apply -k`."""
    manifests: tuple[str, ...] = ()
    """Those of `files` that hold this stack's objects, for `kubectl apply -f`."""
    external_services: tuple[str, ...] = ()
    """Kubernetes Services with no pods behind them."""
    apply_error: str = ""
    """Why the manifests must not be given to `kubectl apply`."""

    @property
    def desired(self) -> Deployment:
        """The configuration that the next start would use, as far as it is known."""
        return self.configured or self

    @property
    def project_directory(self) -> str:
        is_project = self.files and self.platform != "kubernetes"
        default = str(PurePath(self.files[0]).parent) if is_project else "."
        return self.options.project_directory or default

    @property
    def env_file(self) -> str:
        """The file to append a variable to."""
        if self.platform == "host" and self.mains:
            return self.mains[0].origin.file
        if self.options.env_files:
            return self.options.env_files[-1]
        return str(PurePath(self.project_directory, ".env"))

    @property
    def mains(self) -> tuple[Process, ...]:
        return self._list_processes("main")

    @property
    def workers(self) -> tuple[Process, ...]:
        return self._list_processes("worker")

    @property
    def webhooks(self) -> tuple[Process, ...]:
        return self._list_processes("webhook")

    @property
    def servers(self) -> tuple[Server, ...]:
        return (*self.redis, *self.postgres, *self.poolers)

    def _list_processes(self, role: Role) -> tuple[Process, ...]:
        return tuple(process for process in self.processes if process.role == role)
