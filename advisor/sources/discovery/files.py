"""Groups the input files into deployments."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from pathlib import Path

from advisor.common.errors import EncodingError, InputError
from advisor.models.deployment import ComposeOptions, RuleWaiver
from advisor.models.generated_names import ENV_FRAGMENT, OVERLAYS
from advisor.sources.compose.overlays import append_overlays
from advisor.sources.compose.project import load_scope
from advisor.sources.compose.reader import read_compose
from advisor.sources.deployment import yaml_tree as tree
from advisor.sources.deployment.container import ContainerSet
from advisor.sources.deployment.entrypoint import list_roles
from advisor.sources.deployment.paths import KUSTOMIZATIONS, STDIN, InputPaths, is_env_file
from advisor.sources.deployment.source_text import (
    decode_source,
    get_directory,
    join_path,
    read_text,
)
from advisor.sources.deployment.variables import read_env
from advisor.sources.deployment.waivers import parse_waivers
from advisor.sources.deployment.yaml_tree import YamlMap, YamlNode

COMPOSE_NAMES = ("compose.yaml", "compose.yml", "docker-compose.yml", "docker-compose.yaml")
_COMPOSE = re.compile(r"""(?:^|[{,]\s*)["']?(?:services|include)["']?\s*:""", re.MULTILINE)
_KUBERNETES = re.compile(r"""\bapiVersion["']?\s*:""")
_N8N = re.compile("N8N_|EXECUTIONS_|DB_POSTGRESDB_|QUEUE_BULL_|postgresdb")
_N8N_SETUP = re.compile("DB_TYPE|QUEUE_BULL_REDIS_HOST|EXECUTIONS_MODE")
_ASSIGNMENT = re.compile(r"(?:[ \t]*(?:#.*)?\n)*+[ \t]*(?:export )?\w+ ?=")


@dataclass(repr=False)
class DiscoveryResult:
    sources: list[ContainerSet] = field(default_factory=list)
    """Only the deployments that run n8n."""
    errors: list[str] = field(default_factory=list)
    failed_files: set[str] = field(default_factory=set)
    """The files that were being read when an entry of `errors` was raised."""
    hints: list[str] = field(default_factory=list)
    """Notes on skipped files, shown when no deployment is found."""


def discover_deployments(
    paths: InputPaths, stdin: bytes | None = None, options: ComposeOptions | None = None
) -> DiscoveryResult:
    return _Discoverer(paths, options or ComposeOptions()).run(stdin)


def find_env_files(sources: Sequence[ContainerSet], paths: InputPaths) -> list[str]:
    """The env files that were passed with a Compose file and define variables that it uses."""
    projects = [source for source in sources if source.is_compose_files]
    references = {name for source in projects for name in source.references}
    return [
        file
        for file in paths.others
        if references and file in paths.explicit and is_env_file(Path(file).name)
        if not any(file in source.read_files for source in projects)
        if references & read_env(read_text(file), file).keys()
    ]


class _Discoverer:
    def __init__(self, paths: InputPaths, options: ComposeOptions) -> None:
        self._paths, self._options, self._result = paths, options, DiscoveryResult()
        self._contents: dict[str, str] = {}
        self._compose: defaultdict[str, list[str]] = defaultdict(list)
        self._manifests: dict[str, list[YamlNode]] = {}
        self._env: defaultdict[str, list[str]] = defaultdict(list)
        self._kustomizations: list[str] = []
        self._used: set[str] = set()

    def run(self, stdin: bytes | None) -> DiscoveryResult:
        if stdin is not None:
            self._try_read(lambda: self._classify(STDIN, decode_source(stdin, STDIN)), STDIN)
        for file in self._paths.others:
            self._try_read(partial(self._classify_file, file), file)
        projects = [item for files in self._compose.values() for item in self._read_projects(files)]
        nested = {file for project in projects for file in project.read_files - {*project.files}}
        self._add_sources(project for project in projects if project.files[0] not in nested)
        if self._manifests or self._kustomizations:
            self._add_sources(self._read_clusters())
        for directory, files in self._env.items():
            self._try_read(partial(self._read_env_files, directory, files), *files)
        return self._result

    def _try_read[T](self, read: Callable[[], T], *files: str) -> T | None:
        try:
            return read()
        except InputError as error:
            self._result.failed_files.update(files)
            if str(error) not in self._result.errors:
                self._result.errors.append(str(error))
            return None

    def _add_sources(self, sources: Iterable[ContainerSet]) -> None:
        for source in sources:
            self._used |= source.read_files
            if list_roles(source):
                self._result.sources.append(source)

    def _classify_file(self, file: str) -> None:
        try:
            content = read_text(file)
        except EncodingError:
            if self._paths.may_be_deployment(file):
                raise
            return
        self._classify(file, content)

    def _classify(self, file: str, content: str) -> None:
        directory, name = get_directory(file), Path(file).name
        is_explicit = file in self._paths.explicit or file == STDIN
        self._contents[file] = content
        if name == ENV_FRAGMENT and not is_explicit:
            return
        if is_explicit and name == ".env" and not _N8N_SETUP.search(content):
            # It is used only for interpolation in the Compose file of its directory.
            bases = [join_path(directory, path) for path in COMPOSE_NAMES]
            if base := next((path for path in bases if Path(path).is_file()), None):
                if base not in self._paths.others:
                    self._classify_file(base)
                return
        if is_env_file(name) or (is_explicit and _ASSIGNMENT.match(content)):
            self._env["" if is_explicit else directory].append(file)
        elif name in KUSTOMIZATIONS:
            self._kustomizations.append(file)
        elif "{{" in content and "templates" in Path(directory).parts:
            self._result.hints.append("for a Helm chart, pipe `helm template` into `check -`")
        elif is_explicit or "compose" in name or "n8n" in content.lower():
            self._classify_yaml(file, content)
        elif _KUBERNETES.search(content) or _COMPOSE.search(content):
            # It may contain a ConfigMap or an override. If invalid, it is assumed to be unrelated.
            with suppress(InputError):
                self._classify_yaml(file, content)

    def _classify_yaml(self, file: str, content: str) -> None:
        documents = tree.parse_yaml(content, file).documents
        first = next(iter(documents), None)
        has_include = tree.get_list(first, "include") and not Path(file).name.startswith(".")
        if any(tree.get_text(document, "kind") for document in documents):
            self._manifests[file] = documents
        elif has_include or tree.get_map(first, "services"):
            self._compose[get_directory(file)].append(file)

    def _read_projects(self, files: list[str]) -> list[ContainerSet]:
        """Reads one directory's Compose files. An incomplete file is merged into the default."""
        first = self._try_read(lambda: append_overlays(self._select_default_files(files)), *files)
        base = first and self._read_compose(first)
        if not first or not base:
            unread = [file for file in files if file not in (first or ())]
            projects = [self._read_compose([file]) for file in unread if ".override." not in file]
            return [project for project in projects if project and list_roles(project)]
        remaining = [file for file in files if file not in base.read_files]
        others = {file: project for file in remaining if (project := self._read_compose([file]))}
        # Files that add workers come first, so that the other variants have them too.
        preferred = {file for file in others if "worker" in list_roles(others[file])}
        preferred |= self._paths.explicit
        variants = []
        for file in sorted(others, key=lambda file: file not in preferred):
            project = others[file]
            has_images = all(item.image for item in project.containers)
            if has_images and "main" in list_roles(project):
                variants.append(project)
            elif merged := self._read_compose(append_overlays([*base.files, file])):
                if file in self._paths.explicit or list_roles(merged) > list_roles(base):
                    base = merged
                elif not has_images or list_roles(project):
                    variants.append(merged)
        base.is_default = Path(base.files[0]).name in COMPOSE_NAMES
        return [base, *variants]

    def _select_default_files(self, files: list[str]) -> list[str]:
        """The files that `docker compose` reads in their directory without -f."""
        directory = get_directory(files[0])
        is_explicit = files[0] in self._paths.explicit or files[0] == STDIN
        scope = load_scope(directory, self._options.env_files)
        if not is_explicit and (listed := scope.lookup("COMPOSE_FILE")):
            return [join_path(directory, path) for path in listed.split(os.pathsep)]
        bases = [file for name in COMPOSE_NAMES for file in files if Path(file).name == name]
        others = [file for file in files if Path(file).name not in OVERLAYS] or files
        base = files[0] if is_explicit else (bases or others)[0]
        if base not in bases or (is_explicit and len(files) > 1):
            return [base]
        stem = base.rpartition(".")[0]
        overrides = [f"{stem}.override.{extension}" for extension in ("yaml", "yml")]
        return [base, *[file for file in overrides if Path(file).is_file()][:1]]

    def _read_compose(self, files: list[str]) -> ContainerSet | None:
        return self._try_read(lambda: read_compose(files, self._contents, self._options), *files)

    def _read_clusters(self) -> list[ContainerSet]:
        from advisor.sources.kubernetes.kustomize import Kustomizer
        from advisor.sources.kubernetes.manifests import list_objects
        from advisor.sources.kubernetes.reader import read_kubernetes

        built: dict[str, list[YamlMap]] = {}
        nested: set[str] = set()
        for file in self._kustomizations:
            kustomizer = Kustomizer()
            built[file] = self._try_read(partial(kustomizer.build, file, []), file) or []
            nested |= kustomizer.contents.keys() - {file}
            self._contents |= kustomizer.contents
            self._used.add(get_directory(file))
        sources = []
        for file, objects in built.items():
            if file not in nested:
                sources += read_kubernetes(objects, get_directory(file))
        by_directory: defaultdict[str, list[YamlMap]] = defaultdict(list)
        for file, documents in self._manifests.items():
            if file not in nested:
                by_directory[get_directory(file)] += list_objects(documents)
        plain = [source for objects in by_directory.values() for source in read_kubernetes(objects)]
        if len(by_directory) > 1 and sum("main" in list_roles(source) for source in plain) < 2:
            plain = read_kubernetes([item for objects in by_directory.values() for item in objects])
        sources += plain
        for source in sources:
            source.read_files = {*source.files}
            for file in source.files:
                source.waivers += self._read_waivers(file, source)
        return sources

    def _read_waivers(self, file: str, source: ContainerSet) -> list[RuleWaiver]:
        content = self._contents.get(file, "")
        containers = (container for container in source.containers if container.origin.file == file)
        workloads = {container.origin.line: container.name for container in containers}
        lines = content.split("\n")
        separators = (number for number, line in enumerate(lines, 1) if line.startswith("---"))
        spans = []
        for start, end in pairwise([1, *separators, len(lines) + 1]):
            names = (workloads[number] for number in range(start, end) if number in workloads)
            spans.append((start, next(names, None)))
        return parse_waivers(content, file, spans)

    def _read_env_files(self, directory: str, files: list[str]) -> None:
        from advisor.sources.deployment.env_files import read_env_files

        # A .env file belongs to its directory's Compose file or kustomization, unless explicit.
        if directory not in self._used and directory not in self._compose:
            unused = {file: self._contents[file] for file in files if file not in self._used}
            contents = {file: text for file, text in unused.items() if _N8N.search(text)}
            self._add_sources([read_env_files(contents)])
