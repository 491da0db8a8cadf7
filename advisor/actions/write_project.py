"""Reads the user's Compose project, with or without each overlay."""

import os
from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from itertools import filterfalse
from pathlib import Path

from advisor.actions import write_templates as templates
from advisor.analysis.install import ENCRYPTION_KEY, POSTGRES_HOST, REDIS_HOST, has_same_database
from advisor.common.errors import InputError
from advisor.generators.base import BaseProject, BaseService, GeneratedServer, PreviousOverlays
from advisor.models.deployment import Deployment, Process
from advisor.models.generated_names import OVERLAYS, POSTGRES_OVERLAY, QUEUE_OVERLAY, REDIS_OVERLAY
from advisor.sources.compose.overlays import read_base_mode
from advisor.sources.compose.project import load_project
from advisor.sources.compose.reader import read_compose
from advisor.sources.deployment import source_text, yaml_tree
from advisor.sources.deployment.assemble import Assembler, is_runner
from advisor.sources.deployment.container import Container, ContainerSet
from advisor.sources.deployment.entrypoint import detect_processes, get_image_name
from advisor.sources.deployment.servers import detect_server_kind
from advisor.sources.deployment.source_text import get_directory, join_path, read_if_exists


class ComposeFiles:
    """The user's files, the overlays on disk, and the overlays that are about to be written."""

    def __init__(self, source: ContainerSet, output_directory: Path | None = None) -> None:
        self._options = source.options
        self.own_files = [file for file in source.files if Path(file).name not in OVERLAYS]
        if not self.own_files:
            raise InputError(f"{source.files[0]} is an overlay: give the file that it adds to")
        self.output_directory = str(output_directory or get_directory(self.own_files[0]))
        self._overlay_paths = {Path(file).name: file for file in source.files}
        for name in OVERLAYS:
            path = join_path(self.output_directory, name)
            if Path(self.own_files[0]).name in (read_if_exists(path) or ""):
                self._overlay_paths[name] = path
        self._pending: dict[str, str] = {}
        self.previous = PreviousOverlays()
        if any(map(self.has_overlay, OVERLAYS)):
            main = _require_one_main(Assembler().build_deployment(self.read_source(())))
            self.previous = _read_previous(self.read_source(OVERLAYS), main.name)

    @cached_property
    def own_base(self) -> BaseProject:
        """The project without any overlay."""
        return self.read_base(())

    def has_overlay(self, name: str) -> bool:
        return name in self._overlay_paths

    def add_overlay(self, name: str, text: str) -> None:
        path = self._overlay_paths[name] = join_path(self.output_directory, name)
        self._pending[path] = text

    def read_overlay_texts(self) -> list[str]:
        paths = [self._overlay_paths[name] for name in OVERLAYS if self.has_overlay(name)]
        return [self._pending.get(path) or read_if_exists(path) or "" for path in paths]

    def read_source(self, overlays: Collection[str]) -> ContainerSet:
        paths = [self._overlay_paths[name] for name in overlays if self.has_overlay(name)]
        return read_compose([*self.own_files, *paths], self._pending, self._options)

    def read_projected(self, current: ContainerSet) -> ContainerSet:
        """The project `current`, as if its pending overlays were written and had their secrets."""
        projected = self.read_source(OVERLAYS)
        projected.base_mode = read_base_mode(projected, self._pending)
        containers = (current.configured or current).containers
        errors = {old.name: old.interpolation_error for old in containers}
        for container in projected.containers:
            container.interpolation_error = errors.get(container.name, "")
        return projected

    def read_base(self, overlays: Collection[str]) -> BaseProject:
        source = self.read_source(overlays)
        deployment = Assembler().build_deployment(source)
        main_name = _require_one_main(deployment).name
        extended = {main_name, *(runner.name for runner in deployment.runners[:1])}
        services = {}
        for container in (*source.containers, *source.inactive):
            entrypoint = None if "entrypoint" in container.fields else container.entrypoint
            service = BaseService(
                os.path.relpath(container.origin.file, deployment.project_directory),
                container.fields,
                container.networks,
                container.is_built,
                labels=templates.get_traefik_labels(container, source, self._pending),
                entrypoint=entrypoint and list(map(templates.escape_dollars, entrypoint)),
            )
            if detect_server_kind(container) == "redis":
                command = templates.get_redis_command(container, source)
                service = replace(service, redis_command=command)
            if container.name in extended:
                service = self._add_inherited_parts(service, container, source)
            services[container.name] = service
        defined = {*source.env_values, *(name for name, value in os.environ.items() if value)}
        clients = _find_database_clients(source, main_name)
        return BaseProject(deployment, services, defined, clients, self.previous)

    def _add_inherited_parts(
        self, service: BaseService, container: Container, source: ContainerSet
    ) -> BaseService:
        variables = {
            str(name): templates.get_variable_template(name, value, source)
            for name, value in container.variables.items()
        }
        overrides = {}
        if len(source.files) > 1:
            directory = self._options.project_directory or get_directory(self.own_files[0])
            options = replace(self._options, project_directory=directory)
            defining = read_compose([container.origin.file], {}, options)
            candidates = (*defining.containers, *defining.inactive)
            first = next(other for other in candidates if other.name == container.name)
            overrides = {
                name: template
                for name, template in variables.items()
                if first.variables.get(name) != container.variables[name]
                if templates.should_copy_variable(name, container.variables[name])
            }
        project = load_project(source.files, self._pending, self._options)
        volumes = templates.get_volume_sources(container, project)
        return replace(service, variables=variables, override_variables=overrides, volumes=volumes)


def _find_database_clients(source: ContainerSet, main_name: str) -> list[Process]:
    """The deployment omits one-off jobs and inactive profiles, so each is read as a process."""
    containers = [*source.containers, *source.inactive]
    running = detect_processes(containers)
    images = {service.image for service in containers if service in running}
    candidates = []
    for service in filterfalse(is_runner, containers):
        is_n8n = get_image_name(service) == "n8n" or service.image in images
        is_job = is_n8n and service not in running
        candidates.append(replace(service, entrypoint=None, command=[]) if is_job else service)
    deployment = Assembler().build_deployment(replace(source, containers=candidates, inactive=[]))
    main = next(service for service in deployment.processes if service.name == main_name)
    # With one main, every active worker and webhook processor belongs to it.
    active = {service.name for service in source.containers if service in running}
    return [
        process
        for process in deployment.processes
        if process is not main
        if process.name in active or has_same_database(deployment, process, main)
    ]


def _require_one_main(deployment: Deployment) -> Process:
    if len(deployment.mains) != 1:
        names = ", ".join(main.name for main in deployment.mains) or "none"
        raise InputError(f"{deployment.files[0]}: workers need one main to copy; it has {names}")
    main = deployment.mains[0]
    if main.network:
        raise InputError(f"{main.origin}: {main.name} shares a network, so copies would clash")
    database = main.settings.get("DB_TYPE")
    if reason := main.unread or main.image_unresolved or (database and database.unresolved):
        raise InputError(f"{main.origin}: cannot tell what {main.name} runs with: {reason}")
    return main


def _read_previous(source: ContainerSet, main_name: str) -> PreviousOverlays:
    """What earlier overlays configure, so that regenerated ones keep their names and data."""
    deployment = Assembler().build_deployment(source)
    main = next((service for service in deployment.mains if service.name == main_name), None)
    if main is None:
        return PreviousOverlays()
    container = next(service for service in source.containers if service.name == main_name)
    services: dict[str, list[str]] = {}
    for process in deployment.processes:
        if Path(process.origin.file).name == QUEUE_OVERLAY:
            services.setdefault(process.role, []).append(process.name)
    key = container.variables.get(ENCRYPTION_KEY)
    is_generated_key = key is not None and Path(key.origin.file).name == QUEUE_OVERLAY
    return PreviousOverlays(
        main,
        _find_server(source, container, POSTGRES_OVERLAY, "DB_", POSTGRES_HOST),
        _find_server(source, container, REDIS_OVERLAY, "QUEUE_BULL_REDIS_", REDIS_HOST),
        services,
        next(iter(key.variables), None) if key and is_generated_key else None,
    )


def _find_server(
    source: ContainerSet, main: Container, own_overlay: str, prefix: str, host_setting: str
) -> GeneratedServer | None:
    host = main.variables.get(host_setting)
    if host is None or (overlay := Path(host.origin.file).name) not in (own_overlay, QUEUE_OVERLAY):
        return None
    settings = {}
    for name, value in main.variables.items():
        if not name.startswith(prefix) or value.origin.file != host.origin.file:
            continue
        if name == "DB_POSTGRESDB_POOL_SIZE" and overlay == QUEUE_OVERLAY:
            continue
        template = templates.get_variable_template(name, value, source)
        if template is None:
            raise InputError(
                f"{value.origin}: {name} has a value that write would have to copy: move it to "
                "the env file and refer to it with ${…}"
            )
        settings[str(name)] = template
    server = next((container for container in source.containers if container.name == host), None)
    if server is None or Path(server.origin.file).name not in (own_overlay, QUEUE_OVERLAY):
        return GeneratedServer(overlay, settings)
    file = server.origin.file
    document = yaml_tree.parse_yaml(source_text.read_text(file), file).documents[0]
    service = yaml_tree.get_map(document, "services", server.name)
    mounts = list(map(str, yaml_tree.get_texts(service, "volumes")))
    if len(mounts) != len(yaml_tree.get_list(service, "volumes")):
        raise InputError(f"{server.origin}: write cannot keep a volume in the long syntax")
    volumes = {
        str(name): _copy_mapping(definition)
        for name, definition in yaml_tree.get_entries(document, "volumes")
        if any(mount.startswith(f"{name}:") for mount in mounts)
    }
    image = yaml_tree.get_str(service, "image")
    data_directory = str(server.variables.get("PGDATA") or "") or None
    return GeneratedServer(overlay, settings, server.name, image, data_directory, mounts, volumes)


def _copy_mapping(node: yaml_tree.YamlNode) -> dict[str, object]:
    return {
        str(key): _copy_mapping(value) if isinstance(value, dict) else str(value or "")
        for key, value in yaml_tree.get_entries(node)
    }
