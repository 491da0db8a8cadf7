"""The deployment that a TARGET names, and the endpoints of its servers."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from advisor.common.errors import InputError
from advisor.models.deployment import ComposeOptions, Deployment
from advisor.sources.compose.overlays import read_base_mode
from advisor.sources.deployment.assemble import Assembler
from advisor.sources.deployment.container import ContainerSet
from advisor.sources.deployment.endpoints import Endpoints, resolve_endpoints
from advisor.sources.deployment.entrypoint import list_roles
from advisor.sources.deployment.paths import scan_paths
from advisor.sources.discovery.files import discover_deployments, find_env_files
from advisor.sources.source import ReadRequest, Source


class DeploymentOptions(Protocol):
    @property
    def from_paths(self) -> Sequence[Path]: ...
    @property
    def docker(self) -> bool: ...
    @property
    def env_files(self) -> Sequence[Path]: ...
    @property
    def project(self) -> str | None: ...


class DeploymentSource(Source[Deployment]):
    label = "the deployment"

    def __init__(self, options: DeploymentOptions) -> None:
        self._options = options
        self.endpoints = Endpoints()
        """After `read`: the addresses and credentials of its servers."""

    def read(self, request: ReadRequest) -> Deployment:
        """Raises `InputError`, since a target that names no deployment is bad input."""
        containers = read_containers(self._options)
        self.endpoints = resolve_endpoints(containers)
        return Assembler().build_deployment(containers)


def read_containers(request: DeploymentOptions) -> ContainerSet:
    """With both --docker and --from, reads the containers; the files only select the project."""
    from_files = None
    if request.from_paths:
        from_files = _read_files(request.from_paths, get_compose_options(request))
    source = from_files if from_files and not request.docker else _read_project(request, from_files)
    files = source.configured or source
    files.base_mode = read_base_mode(files)
    return source


def get_compose_options(request: DeploymentOptions) -> ComposeOptions:
    return ComposeOptions(tuple(map(str, request.env_files)), project_name=request.project or "")


def _read_project(request: DeploymentOptions, from_files: ContainerSet | None) -> ContainerSet:
    from advisor.sources.docker.labelled_files import attach_files
    from advisor.sources.docker.reader import read_docker

    if not (projects := [source for source in read_docker() if list_roles(source)]):
        raise InputError(
            "--docker finds no running container of n8n, nor a stopped one; "
            "give its files with --from"
        )
    directory = (Path(from_files.files[0]).parent if from_files else Path()).resolve()
    name = request.project or os.environ.get("COMPOSE_PROJECT_NAME", "")
    source = _select_project(projects, name, directory)
    if source.name:
        attach_files(source, [str(path) for path in request.env_files])
    return source


def _select_project(projects: list[ContainerSet], name: str, directory: Path) -> ContainerSet:
    """By name, else by directory, else the only one, else the only one that runs."""
    from advisor.sources.docker.labelled_files import list_directories

    names = ", ".join(project.name or "one outside Compose" for project in projects)
    if name:
        if named := [project for project in projects if project.name == name]:
            return named[0]
        raise InputError(f"--docker finds no n8n in the project {name}; it finds {names}")
    local = [project for project in projects if directory in list_directories(project)]
    if len(candidates := local or projects) > 1:
        candidates = [item for item in candidates if item.is_running]
    if len(candidates) != 1:
        raise InputError(
            f"--docker finds n8n in several projects ({names}): "
            "run this in the project's folder, or give --project"
        )
    return candidates[0]


def _read_files(from_paths: Sequence[Path], options: ComposeOptions) -> ContainerSet:
    paths = scan_paths(map(str, from_paths))
    paths.add_json_deployments(paths.json)
    result = discover_deployments(paths, options=options)
    if not options.env_files and (env_files := find_env_files(result.sources, paths)):
        others = [path for path in from_paths if os.path.normpath(path) not in env_files]
        env_paths = tuple(str(Path(file)) for file in env_files)
        return _read_files(others, replace(options, env_files=env_paths))
    label = ", ".join(map(str, from_paths))
    if problems := [*paths.missing.values(), *result.errors]:
        raise InputError(problems[0])
    if not result.sources:
        raise InputError(f"--from {label}: no n8n in it")
    # The project that `docker compose` would start in that directory takes precedence.
    defaults = [source for source in result.sources if source.is_default]
    defaults = [source for source in defaults if Path(source.files[0]).parent in from_paths]
    if len(candidates := defaults or result.sources) > 1:
        files = ", ".join(source.files[-1] for source in candidates[:4])
        raise InputError(f"--from {label} holds several deployments ({files}): name one")
    return candidates[0]
