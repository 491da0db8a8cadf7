"""A Compose project's services, as containers."""

import os
import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from advisor.models.deployment import HOST_NETWORK, ComposeOptions, Mount
from advisor.models.safe_names import describe_variable, mask_name
from advisor.sources.compose.dockerfile import apply_dockerfile
from advisor.sources.compose.project import Project, load_project
from advisor.sources.deployment import yaml_tree as tree
from advisor.sources.deployment.container import DOCKER_GRACE_S, Container, ContainerSet, Port
from advisor.sources.deployment.entrypoint import detect_processes
from advisor.sources.deployment.shell import parse_http_probe, split_args
from advisor.sources.deployment.source_text import (
    SourceText,
    find_unresolved,
    join_path,
    make_unresolved,
    read_if_exists,
    read_text,
)
from advisor.sources.deployment.units import parse_seconds, parse_size, parse_uint
from advisor.sources.deployment.variables import Lookup, interpolate, read_env
from advisor.sources.deployment.waivers import parse_waivers
from advisor.sources.deployment.yaml_tree import YamlMap, YamlNode, parse_pairs

_VOLUME_FIELD = re.compile(r"(?:\$\{[^}]*\}|\[[^\]]*\]|^[A-Za-z]:[\\/]|[^:])+")
_SWARM_KEYS = ("placement", "update_config", "labels", "endpoint_mode")
# If such a variable is empty, a new container loses its data, its key or its queue.
_CRITICAL_PREFIX = re.compile("N8N_ENCRYPTION_KEY|EXECUTIONS_MODE|DB_|QUEUE_BULL_|POSTGRES_|REDIS")
_EXTERNAL_KEYS = {"external", "name", "external_links", "extra_hosts", "network_mode", "dns_search"}
_STANDARD_SHELL_VARIABLES = {"HOME", "PATH", "PWD", "USER"}


def read_compose(
    files: Sequence[str], pending: Mapping[str, str], options: ComposeOptions | None = None
) -> ContainerSet:
    options = options or ComposeOptions()
    project = load_project(files, pending, options)
    services = tree.get_entries(project.content, "services")
    reader = _ServiceReader(project)
    by_name = {str(name): reader.read(name, tree.get_map(node)) for name, node in services}
    for name, service in services:
        _apply_links(by_name[name], service, by_name)
    containers = list(by_name.values())
    listed = re.split(r"\s*,\s*", project.scope.lookup("COMPOSE_PROFILES") or "")
    active = {*options.profiles, *filter(None, listed)}

    def is_enabled(container: Container) -> bool:
        return not container.profiles or not active.isdisjoint(["*", *container.profiles])

    processes = list(detect_processes(containers))
    if processes and not any(map(is_enabled, processes)):
        active.add(processes[0].profiles[0])
    project_name = options.project_name or project.scope.lookup("COMPOSE_PROJECT_NAME") or ""
    from_shell = (project.references & os.environ.keys()) - _STANDARD_SHELL_VARIABLES
    default_env_file = join_path(project.scope.directory, ".env")
    parts = [*services, *tree.get_entries(project.content, "networks")]
    return ContainerSet(
        kind="compose",
        files=list(files),
        name=str(project_name or tree.get_str(project.content, "name")),
        options=replace(
            options,
            profiles=tuple(sorted(map(str, active))),
            project_name=str(project_name),
            shell_variables=tuple(sorted(from_shell - project.scope.env_values.keys())),
        ),
        containers=[container for container in containers if is_enabled(container)],
        inactive=[container for container in containers if not is_enabled(container)],
        is_isolated=all(_EXTERNAL_KEYS.isdisjoint(tree.get_map(node)) for _, node in parts),
        waivers=project.waivers,
        references=project.references,
        env_values=project.scope.env_values,
        read_files={*project.scopes, *reader.env_files, *options.env_files, default_env_file},
    )


class _ServiceReader:
    def __init__(self, project: Project) -> None:
        self._project = project
        self.env_files: dict[str, dict[str, SourceText]] = {}

    def read(self, name: SourceText, service: YamlMap) -> Container:
        deploy = tree.get_map(service, "deploy")
        memory = tree.get_text(deploy, "resources", "limits", "memory")
        labels = parse_pairs(deploy.get("labels")) | tree.get_map(service, "labels")
        values = {
            "image": tree.get_text(service, "image"),
            "command": next(iter(tree.get_texts(service, "command")), None),
            "replicas": tree.get_text(deploy, "replicas") or tree.get_text(service, "scale"),
            "grace": tree.get_text(service, "stop_grace_period"),
            "memory": memory or tree.get_text(service, "mem_limit"),
            "ports": next(iter(tree.get_texts(service, "ports")), None),
        }
        container = Container(
            name=str(name),
            origin=name.origin,
            image=values["image"],
            entrypoint=_parse_command(service.get("entrypoint")),
            command=_parse_command(service.get("command")) or [],
            labels={key: text for key, text in labels.items() if isinstance(text, SourceText)},
            hosts=_list_hosts(name, service),
            networks=[str(network) for network, _ in tree.get_entries(service, "networks")],
            fields=[str(key) for key in service],
            profiles=[str(profile) for profile in tree.get_texts(service, "profiles")],
            ports=list(filter(None, map(_parse_port, tree.get_list(service, "ports")))),
            replicas=parse_uint(values["replicas"] or "1"),
            memory_limit=parse_size(values["memory"]) or None,
            stop_grace_s=parse_seconds(values["grace"]) if values["grace"] else DOCKER_GRACE_S,
            lines={key: value.origin for key, value in values.items() if value},
        )
        if tree.get_str(deploy, "mode") == "global":
            container.replicas = None
        if not any(key in deploy for key in _SWARM_KEYS):
            fixed = "a fixed host port" if any(port.published for port in container.ports) else ""
            container.scale_blocker = "container_name" if "container_name" in service else fixed
        self._read_environment(container, service)
        container.interpolation_error = _find_interpolation_error(container)
        self._read_volumes(container, service)
        self._read_files(container, service)
        if build := tree.get_map(service, "build"):
            self._read_build(container, build)
        if tree.get_str(service, "healthcheck", "disable") != "true":
            test = tree.get_texts(service, "healthcheck", "test")
            container.probes = parse_http_probe(test, "health", container)
        return container

    def _read_environment(self, container: Container, service: YamlMap) -> None:
        for entry in tree.get_list(service, "env_file"):
            if not (path := tree.get_text(entry) or tree.get_text(entry, "path")):
                continue
            file = self._project.resolve_path(path)
            if Path(file).is_file():
                is_raw = tree.get_str(entry, "format") == "raw"
                lookup = None if is_raw else self._project.scopes[path.origin.file].lookup
                container.variables |= self._read_env_file(file, lookup)
            elif tree.get_str(entry, "required") != "false":
                container.unread_reason = path.unresolved or f"there is no {file}"
        variables = container.variables
        for key, value in tree.get_entries(service, "environment"):
            name, scope = str(key), self._project.scopes[key.origin.file]
            if isinstance(value, SourceText):
                variables[name] = SourceText(value, key.origin, value.unresolved, value.variables)
            elif not name.isidentifier() and mask_name(name):
                variables[name] = SourceText("", key.origin, "its entry lacks the `=`")
            elif scope.missing_file or scope.lookup(name) is not None:
                reference = SourceText(f"${{{name}}}", key.origin)
                variables[name] = interpolate(reference, scope.lookup, scope.missing_file)
                self._project.references.add(name)
            else:
                variables.pop(name, None)
                container.inherited.append(name)

    def _read_env_file(self, file: str, lookup: Lookup | None) -> dict[str, SourceText]:
        if file not in self.env_files:
            content = read_text(file)
            values = self.env_files[file] = read_env(content, file, lookup)
            self._project.waivers += parse_waivers(content, file)
            self._project.references.update(*(value.variables for value in values.values()))
        return self.env_files[file]

    def _read_volumes(self, container: Container, service: YamlMap) -> None:
        mounts: dict[str, Mount] = {}
        for entry in tree.get_list(service, "volumes"):
            source, target = tree.get_text(entry, "source"), tree.get_str(entry, "target")
            if isinstance(entry, SourceText):
                first, second, *_ = [*_VOLUME_FIELD.findall(entry), "", ""]
                source, target = (entry.derive(first), second) if second else (None, first)
            target = posixpath.normpath(target)
            container.binds.pop(target, None)
            if not source:
                mounts[target] = Mount(tree.get_str(entry, "type"), target, shared=False)
            elif source.startswith((".", "/", "~")) or tree.get_str(entry, "type") == "bind":
                container.binds[target] = self._project.resolve_path(source)
                mounts[target] = Mount(str(Path(container.binds[target]).absolute()), target)
            else:
                name = tree.get_str(self._project.content, "volumes", source, "name") or source
                mounts[target] = Mount(f"volume {name}", target)
        container.mounts = list(mounts.values())

    def _read_files(self, container: Container, service: YamlMap) -> None:
        origin = container.origin
        for section, directory in (("secrets", "/run/secrets"), ("configs", "/")):
            for entry in tree.get_list(service, section):
                name = tree.get_str(entry) or tree.get_str(entry, "source")
                target = posixpath.join(directory, tree.get_str(entry, "target") or name)
                definition = tree.get_map(self._project.content, section, name)
                if file := tree.get_text(definition, "file"):
                    container.binds[target] = self._project.resolve_path(file)
                elif content := tree.get_text(definition, "content"):
                    container.contents[target] = content
                elif variable := tree.get_text(definition, "environment"):
                    reference = SourceText(f"${{{variable}}}", variable.origin)
                    container.contents[target] = interpolate(reference, self._project.scope.lookup)
                else:
                    container.contents[target] = make_unresolved(name, origin, "it is external")

    def _read_build(self, container: Container, build: YamlMap) -> None:
        context, scope = tree.get_text(build, "context"), self._project.scope
        directory = self._project.resolve_path(context) if context else scope.directory
        file = join_path(directory, tree.get_str(build, "dockerfile") or "Dockerfile")
        content = tree.get_text(build, "dockerfile_inline") or read_if_exists(file)
        container.is_built = True
        if content is None:
            origin = container.lines.get("image", container.origin)
            reason = f"there is no {file}"
            container.image = make_unresolved(container.image or file, origin, reason)
            return
        arguments = {
            name: value if isinstance(value, SourceText) else scope.lookup(name)
            for name, value in parse_pairs(build.get("args")).items()
        }
        apply_dockerfile(container, content, arguments.get)


def _find_interpolation_error(container: Container) -> str:
    for name, value in container.variables.items():
        if _CRITICAL_PREFIX.match(name) and (reason := value.unresolved):
            return f"the value of {describe_variable(name)} for {container.name}: {reason}"
    if reason := find_unresolved(filter(None, [container.image, *container.command])):
        return f"a value in the image or command of {container.name}: {reason}"
    return ""


def _apply_links(container: Container, service: YamlNode, by_name: Mapping[str, Container]) -> None:
    mode = tree.get_str(service, "network_mode")
    if mode == HOST_NETWORK:
        container.network = HOST_NETWORK
    elif mode.startswith("service:") and (other := by_name.get(mode.removeprefix("service:"))):
        container.network = other.network = other.network or f"service {other.name}"
    for entry in tree.get_texts(service, "volumes_from"):
        if other := by_name.get(entry.partition(":")[0]):
            container.mounts = [*other.mounts, *container.mounts]
            container.binds = other.binds | container.binds
    for link in tree.get_texts(service, "links"):
        name, _, alias = link.partition(":")
        if alias and name in by_name:
            by_name[name].hosts.append(alias)


def _parse_command(node: YamlNode) -> list[SourceText] | None:
    if node is None:
        return None
    return split_args(node) if isinstance(node, SourceText) else tree.get_texts(node)


def _list_hosts(name: str, service: YamlMap) -> list[str]:
    networks = tree.get_map(service, "networks").values()
    aliases = [alias for network in networks for alias in tree.get_texts(network, "aliases")]
    own = [tree.get_str(service, key) for key in ("container_name", "hostname")]
    return [str(host) for host in (name, *own, *aliases) if host]


def _parse_port(entry: YamlNode) -> Port | None:
    target, published = tree.get_str(entry, "target"), tree.get_str(entry, "published")
    address = tree.get_str(entry, "host_ip")
    if isinstance(entry, SourceText):
        address, published, target = ["", "", *re.split(r":(?![^\[]*\])", entry[:200])][-3:]
    number = parse_uint(re.split("[-/]", target)[0])
    return Port(number, parse_uint(published), address.strip("[]")) if number else None
