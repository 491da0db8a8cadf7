"""Joins Compose files into one project: interpolation, `include`, `extends` and overrides."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from advisor.common.errors import InputError
from advisor.models.deployment import ComposeOptions, RuleWaiver
from advisor.models.safe_names import is_safe_name
from advisor.models.safe_values import FIELD
from advisor.sources.deployment import yaml_tree as tree
from advisor.sources.deployment.source_text import SourceText, get_directory, join_path, read_text
from advisor.sources.deployment.variables import Lookup, interpolate, read_env
from advisor.sources.deployment.waivers import Span, parse_waivers
from advisor.sources.deployment.yaml_tree import Replacement, YamlMap, YamlNode, parse_pairs

_REPLACED_KEYS = ("command", "entrypoint", "test")
_MAX_INCLUDES = 500
_MAX_CHAIN_LENGTH = 30


@dataclass(frozen=True, slots=True, repr=False)
class ProjectScope:
    """A project's directory and variables. An included project has its own."""

    directory: str
    lookup: Lookup
    missing_file: str
    env_values: dict[str, SourceText] = field(default_factory=dict)

    def require_file(self, path: SourceText) -> str:
        if not Path(file := join_path(self.directory, path)).is_file():
            reason = path.unresolved or f"there is no {file}"
            raise InputError(f"{path.origin}: cannot read the file that it names: {reason}")
        return file


@dataclass(repr=False)
class Project:
    scope: ProjectScope
    content: YamlMap = field(default_factory=dict)
    scopes: dict[str, ProjectScope] = field(default_factory=dict)
    """By file: the scope that resolves its paths and variables."""
    references: set[str] = field(default_factory=set)
    waivers: list[RuleWaiver] = field(default_factory=list)

    def resolve_path(self, path: SourceText) -> str:
        return join_path(self.scopes[path.origin.file].directory, path)


def load_scope(
    directory: str, env_files: Sequence[str] = (), parent: ProjectScope | None = None
) -> ProjectScope:
    default = join_path(directory, ".env")
    files = env_files or [default] * Path(default).is_file()
    values: dict[str, SourceText] = {}

    def lookup(name: str) -> str | None:
        value = parent.lookup(name) if parent else None
        return os.environ.get(name, values.get(name)) if value is None else value

    for file in files:
        values |= read_env(read_text(file), file, lookup)
    missing = "" if files else parent.missing_file if parent else default
    non_empty = {name: value for name, value in values.items() if value}
    return ProjectScope(directory, lookup, missing, non_empty)


def load_project(
    files: Sequence[str], pending: Mapping[str, str], options: ComposeOptions
) -> Project:
    """`pending` is the text of files that are not on disk."""
    directory = options.project_directory or get_directory(files[0])
    project = Project(load_scope(directory, options.env_files))
    project.content = _Loader(project, pending).load(files, project.scope, ())
    return project


class _Loader:
    def __init__(self, project: Project, pending: Mapping[str, str]) -> None:
        self._project, self._pending = project, pending
        self._documents: dict[tuple[str, str], YamlMap] = {}
        self._include_count = 0

    def load(self, files: Sequence[str], scope: ProjectScope, chain: Sequence[str]) -> YamlMap:
        content: YamlNode = {}
        for file in files:
            document = self._load_document(file, scope)
            for entry in tree.get_list(document, "include"):
                content = merge_nodes(content, self._load_include(entry, scope, (*chain, file)))
            services: YamlMap = {
                name: self._resolve_extends(name, file, scope, ())
                for name, _ in tree.get_entries(document, "services")
            }
            content = merge_nodes(content, {**document, "services": services})
        return tree.get_map(content)

    def _load_include(self, entry: YamlNode, scope: ProjectScope, chain: Sequence[str]) -> YamlMap:
        paths = tree.get_texts(entry) or tree.get_texts(entry, "path")
        files = [scope.require_file(path) for path in paths]
        if not files:
            return {}
        self._include_count += 1
        if {*map(os.path.realpath, files)} & {*map(os.path.realpath, chain)}:
            raise InputError(f"{paths[0].origin}: include loop: {' → '.join([*chain, files[0]])}")
        if self._include_count > _MAX_INCLUDES or len(chain) > _MAX_CHAIN_LENGTH:
            raise InputError(f"{paths[0].origin}: more includes than any project needs")
        directory = get_directory(files[0])
        if project_directory := tree.get_text(entry, "project_directory"):
            directory = join_path(scope.directory, project_directory)
        env_files = [join_path(scope.directory, path) for path in tree.get_texts(entry, "env_file")]
        content = self.load(files, load_scope(directory, env_files, scope), chain)
        return {key: value for key, value in content.items() if key != "name"}

    def _resolve_extends(
        self, name: SourceText, file: str, scope: ProjectScope, chain: tuple[tuple[str, str], ...]
    ) -> YamlNode:
        services = tree.get_map(self._load_document(file, scope), "services")
        if name not in services:
            raise InputError(f"{name.origin}: {file} has no service {name} to extend")
        if (file, name) in chain or len(chain) > _MAX_CHAIN_LENGTH:
            raise InputError(f"{name.origin}: extends loop through the service {name}")
        if not isinstance(service := services[name], dict):
            return service
        service = _normalize_service(service)
        extends = service.pop("extends", None)
        if not (base := tree.get_text(extends) or tree.get_text(extends, "service")):
            return service
        chain = (*chain, (file, name))
        if base_file := tree.get_text(extends, "file"):
            file = scope.require_file(base_file)
            scope = ProjectScope(get_directory(file), scope.lookup, scope.missing_file)
        inherited = merge_nodes({}, self._resolve_extends(base, file, scope, chain))
        return merge_nodes(inherited, service)

    def _load_document(self, file: str, scope: ProjectScope) -> YamlMap:
        cache_key = file, scope.directory
        if cache_key not in self._documents:
            content = self._pending[file] if file in self._pending else read_text(file)
            parsed = tree.parse_yaml(content, file)
            if key := parsed.duplicate_key:
                name = key if is_safe_name(key) or FIELD.accepts(key) else "this key"
                raise InputError(f"{key.origin}: {name} is given twice, which Compose refuses")
            document = tree.get_map(next(iter(parsed.documents), None))
            self._project.scopes[file] = scope
            services = tree.get_entries(document, "services")
            sections = tree.get_entries(document)
            spans: list[Span] = [(name.origin.line or 0, None) for name, _ in sections]
            spans += [(name.origin.line or 0, str(name)) for name, _ in services]
            self._project.waivers += parse_waivers(content, file, spans)
            self._documents[cache_key] = tree.get_map(self._expand(document, scope, {}))
        return self._documents[cache_key]

    def _expand(self, node: YamlNode, scope: ProjectScope, cache: dict[int, YamlNode]) -> YamlNode:
        if isinstance(node, SourceText):
            expanded = interpolate(node, scope.lookup, scope.missing_file)
            self._project.references.update(expanded.variables)
            return expanded
        if isinstance(node, Replacement):
            return Replacement(self._expand(node.value, scope, cache))
        if isinstance(node, list) and id(node) not in cache:
            cache[id(node)] = [self._expand(item, scope, cache) for item in node]
        elif isinstance(node, dict) and id(node) not in cache:
            cache[id(node)] = {key: self._expand(item, scope, cache) for key, item in node.items()}
        return cache.get(id(node))


def merge_nodes(base: YamlNode, override: YamlNode, key: str = "") -> YamlNode:
    if isinstance(override, Replacement):
        return merge_nodes(None, override.value, key)
    if isinstance(override, dict):
        merged = dict(tree.get_map(base))
        for name, value in override.items():
            if value == Replacement(None):
                merged.pop(name, None)
                continue
            if key == "environment":
                # The new key carries the overriding line; with no value it is read from the shell.
                merged.pop(name, None)
            merged[name] = merge_nodes(merged.get(name), value, name)
        return merged
    if isinstance(override, list) and isinstance(base, list) and key not in _REPLACED_KEYS:
        return base + override
    return base if override is None else override


def _normalize_service(service: YamlMap) -> YamlMap:
    """Converts each field that has two syntaxes to the one that merges entry by entry."""
    service = dict(service)
    for key in ("environment", "labels", "networks", "depends_on"):
        node = service.get(key)
        if isinstance(node, Replacement) and isinstance(node.value, list):
            service[key] = Replacement(parse_pairs(node.value))
        elif isinstance(node, list):
            service[key] = parse_pairs(node)
    if isinstance(env_file := service.get("env_file"), SourceText):
        service["env_file"] = [env_file]
    if isinstance(context := service.get("build"), SourceText):
        service["build"] = {"context": context}
    return service
