"""A Compose overlay under construction."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from advisor.analysis.install import ENCRYPTION_KEY
from advisor.generators.base import BaseProject
from advisor.generators.checksum import add_checksum
from advisor.generators.yaml_text import RESET, Tagged, dump_compose
from advisor.models.settings import parse_version

type ServiceSpec = dict[str, Any]

LEGACY_KEY_VARIABLE = "EXISTING_ENCRYPTION_KEY"
REFERENCE = re.compile(r"\$\{(\w+)\}")
_UNIQUE_FIELDS = (
    *("ports", "network_mode", "container_name", "hostname"),
    *("labels", "label_file", "mac_address", "scale"),
)


@dataclass(frozen=True, slots=True)
class BehaviorChange:
    """A behaviour that differs once the files are in use, or that could not be configured."""

    id: str
    text: str


class Overlay:
    def __init__(self, base: BaseProject, version: str | None = None) -> None:
        self.base, self.version, self.release = base, version, parse_version(version or "")
        self.services: dict[str, ServiceSpec] = {base.main.name: {}}
        self.volumes: dict[str, Mapping[str, object]] = {}
        self.configs: dict[str, Mapping[str, str]] = {}
        self.changes: list[BehaviorChange] = []
        self.steps: list[tuple[str, str]] = []
        self.variable_descriptions: dict[str, str] = {}

    def render(self, title: str) -> str:
        """The readers recognise an overlay by the base file's name in its header."""
        base_name = PurePath(self.base.deployment.files[0]).name
        header = f"# {title}\n# An addition to {base_name}; needs Docker Compose 2.24.4 or later.\n"
        return self.render_with_header(header)

    def render_with_header(self, header: str) -> str:
        sections = {"services": self.services, "volumes": self.volumes, "configs": self.configs}
        content = {name: section for name, section in sections.items() if section}
        return add_checksum(header + dump_compose(content))

    def add_change(self, change_id: str, text: str) -> None:
        self.changes.append(BehaviorChange(change_id, text))

    def add_environment(self, service_name: str, variables: Mapping[str, str]) -> None:
        self.services.setdefault(service_name, {}).setdefault("environment", {}).update(variables)

    def add_dependency(self, service_name: str, dependency: str, condition: str) -> None:
        dependencies = self.services.setdefault(service_name, {}).setdefault("depends_on", {})
        dependencies[dependency] = {"condition": condition}

    def require_variable(self, name: str, description: str = "") -> str:
        """A reference that makes Compose fail while `name` has no value."""
        if description:
            self.variable_descriptions[name] = description
        return f"${{{name}:?set it in {PurePath(self.base.deployment.env_file).name}}}"

    def require_key(self) -> str:
        candidates = (self.base.previous.key_variable, ENCRYPTION_KEY, LEGACY_KEY_VARIABLE)
        defined = (name for name in candidates if name and name in self.base.defined_variables)
        return self.require_variable(next(defined, ENCRYPTION_KEY))

    def allocate_name(self, preferred: str) -> str:
        name, number = preferred, 1
        while name in self.base.services or name in self.services:
            number += 1
            name = f"{preferred}-{number}"
        return name

    def extend_service(self, name: str) -> ServiceSpec:
        """A copy of service `name`, without the fields that must be unique to one container."""
        base_service = self.base.services[name]
        location = {"file": base_service.file} if base_service.file else {}
        service: ServiceSpec = {"extends": {**location, "service": name}}
        service |= {key: RESET for key in _UNIQUE_FIELDS if key in base_service.fields}
        if base_service.networks:
            # Drops the aliases and addresses, which would receive main's requests.
            service["networks"] = Tagged("!override", tuple(base_service.networks))
        description = f"The value that {name} has for it."
        service["environment"] = {
            variable: self.require_variable(variable, description) if text is None else text
            for variable, text in base_service.override_variables.items()
        }
        return service

    def get_network_fields(self) -> ServiceSpec:
        """Joins a new service to main's networks."""
        networks = self.base.services[self.base.main.name].networks
        return {"networks": tuple(networks)} if networks else {}


def build_healthcheck(*test: str, **options: str) -> Mapping[str, object]:
    return {"test": test, "interval": "10s", "timeout": "5s", "retries": 5, **options}
