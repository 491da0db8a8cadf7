"""The common model of Compose, Kubernetes, Docker and .env input. It contains secrets."""

import posixpath
from dataclasses import dataclass, field
from typing import NamedTuple

from advisor.common.errors import EncodingError
from advisor.models.deployment import (
    ComposeOptions,
    HealthProbe,
    Mount,
    Origin,
    Route,
    RuleWaiver,
    is_under,
)
from advisor.models.platforms import DeploymentKind, PlatformMixin
from advisor.sources.deployment.source_text import SourceText, join_path, read_if_exists

DOCKER_GRACE_S = 10


class Port(NamedTuple):
    target: int
    published: int | None
    """None when the engine picks one, or there is a range."""
    address: str = ""


@dataclass(kw_only=True, repr=False, eq=False)
class Container:
    name: str
    origin: Origin
    image: SourceText | None = None
    is_built: bool = False
    version: str | None = None
    """Set when the version comes from somewhere other than the tag."""
    entrypoint: list[SourceText] | None = None
    """None means the image's entrypoint."""
    command: list[SourceText] = field(default_factory=list)
    variables: dict[str, SourceText] = field(default_factory=dict)
    unread_reason: str = ""
    labels: dict[str, SourceText] = field(default_factory=dict)
    hosts: list[str] = field(default_factory=list)
    network: str = ""
    networks: list[str] = field(default_factory=list)
    fields: list[str] = field(default_factory=list)
    """The keys of its Compose service."""
    ports: list[Port] = field(default_factory=list)
    replicas: int | None = 1
    max_replicas: int | None = None
    scale_blocker: str = ""
    memory_limit: int | None = None
    stop_grace_s: float | None = None
    stop_delay_s: float | None = 0
    mounts: list[Mount] = field(default_factory=list)
    probes: list[HealthProbe] = field(default_factory=list)
    lines: dict[str, Origin] = field(default_factory=dict)
    binds: dict[str, str] = field(default_factory=dict)
    """Host paths, by container path."""
    contents: dict[str, SourceText] = field(default_factory=dict)
    """The text of files defined inline in the deployment, by container path."""
    running: dict[str, str] = field(default_factory=dict)
    """The IP address of each running container, by its name."""
    stopped: list[str] = field(default_factory=list)
    """The names of its containers that exist and do not run."""
    profiles: list[str] = field(default_factory=list)
    inherited: list[str] = field(default_factory=list)
    """Variables that Compose would take from the shell, and that are not set in this one."""
    interpolation_error: str = ""
    workload: str = ""
    pod_container: str = ""
    keda_scaler: str = ""
    selector_overlap: str = ""

    @property
    def argv(self) -> list[SourceText]:
        return [*(self.entrypoint or ()), *self.command]

    def get_host_path(self, path: str) -> str | None:
        path = posixpath.normpath(path)
        for target in sorted(self.binds, key=len, reverse=True):
            if is_under(path, target):
                return join_path(self.binds[target], path[len(target) :].lstrip("/"))
        return None

    def read_file(self, path: str) -> SourceText | None:
        if (content := self.contents.get(posixpath.normpath(path))) is not None:
            return None if content.unresolved else content
        host_path = self.get_host_path(path)
        return read_if_exists(host_path) if host_path else None

    def is_mounted(self, path: str) -> bool:
        targets = (*self.binds, *self.contents, *(mount.target for mount in self.mounts))
        return any(is_under(posixpath.normpath(path), target) for target in targets)

    def get_variable(self, name: str) -> SourceText | None:
        """As in n8n, `NAME_FILE` counts only when `NAME` is not set."""
        path = self.variables.get(f"{name}_FILE")
        if name in self.variables or not path:
            return self.variables.get(name)
        try:
            content = self.read_file(path)
        except EncodingError as error:  # A key of random bytes is valid, so this is no input error.
            return SourceText(f"${{file {path}}}", path.origin, str(error))
        if content is None:
            reason = path.unresolved or f"the file that {name}_FILE names cannot be read from here"
            return SourceText(f"${{file {path}}}", path.origin, reason)
        return SourceText(content.strip(), path.origin)


@dataclass(kw_only=True, repr=False)
class ContainerSet(PlatformMixin):
    """The containers that are deployed together."""

    kind: DeploymentKind
    files: list[str]
    containers: list[Container]
    name: str = ""
    inactive: list[Container] = field(default_factory=list)
    routes: list[Route] = field(default_factory=list)
    waivers: list[RuleWaiver] = field(default_factory=list)
    references: set[str] = field(default_factory=set)
    """Variables that the files interpolate, which are not settings of n8n."""
    env_values: dict[str, SourceText] = field(default_factory=dict)
    """The non-empty variables of its .env file."""
    read_files: set[str] = field(default_factory=set)
    is_isolated: bool = False
    """Whether its containers can resolve only each other's service names."""
    is_default: bool = False
    """Whether `files[0]` has one of Compose's default file names."""
    is_local: bool = True
    """False when its containers run on another machine."""
    options: ComposeOptions = field(default_factory=ComposeOptions)
    configured: ContainerSet | None = None
    """For Docker containers: the current content of the Compose files named in their labels."""
    base_mode: str = ""
    kustomization: str = ""
    manifests: list[str] = field(default_factory=list)
    external_services: list[str] = field(default_factory=list)
    apply_error: str = ""

    @property
    def is_running(self) -> bool:
        return any(container.running for container in self.containers)
