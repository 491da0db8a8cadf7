"""The Compose files and options that a project's containers were created from."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from advisor.common.errors import InputError
from advisor.models.deployment import ComposeOptions
from advisor.models.generated_names import OVERLAYS
from advisor.models.safe_names import describe_variable
from advisor.sources.compose.overlays import append_overlays
from advisor.sources.compose.reader import read_compose
from advisor.sources.deployment.container import Container, ContainerSet
from advisor.sources.deployment.entrypoint import detect_processes
from advisor.sources.deployment.source_text import SourceText, get_directory, join_path


def get_label(labels: Mapping[str, str], name: str) -> str:
    return str(labels.get(f"com.docker.compose.{name}", ""))


def attach_files(source: ContainerSet, env_files: Sequence[str] = ()) -> None:
    """Sets `files`, `options` and `configured`, and drops services removed from the files."""
    launches = detect_processes(source.containers)
    processes = sorted(launches, key=lambda container: launches[container].role != "main")
    if not processes:
        return
    files = _select_files(processes)
    directory = get_label(processes[0].labels, "project.working_dir")
    source.files = files and append_overlays(files)
    source.options = ComposeOptions(
        env_files=tuple(env_files or _get_paths(processes[0], "project.environment_file")),
        project_directory=directory if files and directory != get_directory(files[0]) else "",
        project_name=source.name,
    )
    try:
        source.configured = _read_configured(source) if files else None
    except InputError as error:
        for container in source.containers:
            container.interpolation_error = f"the project's Compose files: {error}"
    if configured := source.configured:
        source.options = configured.options
        names = {item.name for item in configured.containers}
        # A rollback leaves stopped worker containers.
        containers = source.containers
        source.containers = [item for item in containers if item.running or item.name in names]
        compare_with_containers(configured, source)


def compare_with_containers(configured: ContainerSet, existing: ContainerSet) -> None:
    """A container shows whether a variable that has no value here had one when it was created."""
    containers = {item.name: item for item in reversed(existing.containers)}
    for service in configured.containers:
        if container := containers.get(service.name):
            service.interpolation_error = _find_lost_value(service, container, configured)


def list_directories(source: ContainerSet) -> set[Path]:
    """The directories of the project's Compose files."""
    file_lists = (_get_paths(container, "project.config_files") for container in source.containers)
    return {Path(file).parent for files in file_lists for file in files}


def _get_paths(container: Container, label: str) -> list[str]:
    directory = get_label(container.labels, "project.working_dir")
    paths = get_label(container.labels, label).split(",")
    return [join_path(directory, path) for path in paths if path]


def _select_files(processes: list[Container]) -> list[str]:
    """Main's files, or those of a worker that was started with more of them."""
    lists = [
        [file for file in _get_paths(item, "project.config_files") if not _is_removed(file)]
        for item in processes
    ]
    existing = (files for files in lists if all(map(os.path.isfile, files)))
    return max((files for files in existing if {*lists[0]} <= {*files}), key=len, default=lists[0])


def _is_removed(file: str) -> bool:
    path = Path(file)
    return path.name in OVERLAYS and path.parent.is_dir() and not path.is_file()


def _read_configured(source: ContainerSet) -> ContainerSet:
    """Labels do not record profiles, so those of the services that have containers count."""
    configured = read_compose(source.files, {}, source.options)
    existing = {item.name for item in source.containers}
    profiles = {item.profiles[0] for item in configured.inactive if item.name in existing}
    if not profiles:
        return configured
    active = (*configured.options.profiles, *profiles)
    return read_compose(source.files, {}, replace(source.options, profiles=active))


def _find_lost_value(service: Container, container: Container, configured: ContainerSet) -> str:
    def has_unset(text: SourceText | None) -> bool:
        names = text.variables if text is not None else ()
        return any(name not in configured.env_values and name not in os.environ for name in names)

    lost = [describe_variable(name) for name in service.inherited if container.variables.get(name)]
    for name, value in service.variables.items():
        current = container.variables.get(name, "")
        if current and current != value and has_unset(value):
            lost.append(describe_variable(name))
    if not service.is_built and service.image != container.image and has_unset(service.image):
        lost.append("the image")
    if any(arg.unresolved for arg in service.command):
        lost.append("the command")
    if not lost:
        return ""
    return (
        f"a variable in {lost[0]} of {service.name}, which had a value when the container was "
        "created and has none in the env file or in this shell"
    )
