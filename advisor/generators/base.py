"""The user's Compose project, as input to the overlay generators."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from advisor.models.deployment import Deployment, Process


@dataclass(frozen=True, slots=True)
class BaseService:
    """A service that overlays change or extend. Values keep their `${…}` references."""

    file: str | None = None
    """Relative to the project directory; None when it is in the file that is being written."""
    fields: Collection[str] = ()
    networks: Collection[str] = ()
    is_built: bool = False
    override_variables: Mapping[str, str | None] = field(default_factory=dict)
    """Variables from override files, which `extends` does not inherit; None for a secret."""
    variables: Mapping[str, str | None] = field(default_factory=dict)
    """All of its variables; None for a secret."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """Its Traefik labels."""
    volumes: Mapping[str, str] = field(default_factory=dict)
    """The named volume or host path of each mount, by target."""
    entrypoint: Sequence[str] | None = None
    """From its Dockerfile."""
    redis_command: Sequence[str] | None = None
    """None unless it is a plain `redis-server` command without a literal password."""


@dataclass(frozen=True, slots=True)
class GeneratedServer:
    """The properties of a previous overlay's Postgres or Redis that must not change."""

    overlay: str
    settings: Mapping[str, str]
    """Main's variables that address it."""
    name: str | None = None
    """None when the settings address a server that the overlay does not define."""
    image: str = ""
    data_directory: str | None = None
    mounts: Sequence[str] = ()
    volumes: Mapping[str, Mapping[str, object]] = field(default_factory=dict)
    """Their top-level definitions."""


@dataclass(frozen=True, slots=True)
class PreviousOverlays:
    main: Process | None = None
    postgres: GeneratedServer | None = None
    redis: GeneratedServer | None = None
    services: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The names that the queue overlay added, by role."""
    key_variable: str | None = None


@dataclass(frozen=True, slots=True)
class BaseProject:
    deployment: Deployment
    services: Mapping[str, BaseService]
    defined_variables: Collection[str] = ()
    """The variables that its env files or the shell set."""
    database_clients: Sequence[Process] = ()
    """The other n8n services on main's database, with one-off jobs and inactive profiles."""
    previous: PreviousOverlays = PreviousOverlays()

    @property
    def main(self) -> Process:
        return self.deployment.mains[0]
