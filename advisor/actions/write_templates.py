"""Copies parts of a Compose service for use in another file, without any secret."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from advisor.common.errors import InputError
from advisor.models.safe_names import is_safe_name, mask_name
from advisor.models.safe_options import is_safe_option
from advisor.models.safe_values import FILE, is_made_of_words, is_safe_value
from advisor.sources.compose.project import Project
from advisor.sources.deployment import yaml_tree
from advisor.sources.deployment.container import Container, ContainerSet
from advisor.sources.deployment.shell import get_program
from advisor.sources.deployment.source_text import SourceText, read_text

_REDIS_PROGRAMS = ("redis-server", "valkey-server")


def get_variable_template(name: str, value: SourceText, source: ContainerSet) -> str | None:
    """A `${NAME}` reference or a non-secret literal; None for anything else."""
    if reference := _find_reference(value, source):
        return reference
    is_safe = not value.unresolved and (not value or is_safe_value(name, value))
    return escape_dollars(value) if is_safe else None


def should_copy_variable(name: str, value: SourceText) -> bool:
    """False for a secret on a line of its own, which parses as a variable with no value."""
    if is_safe_name(name):
        return True
    if not value.strip("="):
        return False
    if name.isidentifier() and is_made_of_words(name) and not mask_name(name):
        return True
    raise InputError(
        f"{value.origin}: this variable's name looks like a secret, so it cannot be copied to "
        "the workers; rename it, or set it in the first Compose file"
    )


def get_redis_command(container: Container, source: ContainerSet) -> list[str] | None:
    """None unless arguments can be appended to the command, and no argument may be a secret."""
    args = container.command
    repository = container.image and container.image.partition(":")[0]
    if container.entrypoint is not None or container.is_built:
        return None
    if not args:
        return ["redis-server"] if repository in ("redis", "docker.io/library/redis") else None
    if not (get_program(args) in _REDIS_PROGRAMS or args[0].startswith("--")):
        return None
    templates: list[str] = []
    for option, values in _group_by_option(args):
        references = [_find_reference(value, source) for value in values]
        literals = [value for value, ref in zip(values, references, strict=True) if not ref]
        if option:
            is_safe = is_safe_option(option.removeprefix("--"), " ".join(literals))
        else:
            is_safe = all(arg in _REDIS_PROGRAMS or FILE.accepts(arg) for arg in literals)
        if not is_safe:
            return None
        templates += [option] if option else []
        templates += [ref or str(value) for value, ref in zip(values, references, strict=True)]
    return templates


def _group_by_option(args: list[SourceText]) -> list[tuple[str, list[SourceText]]]:
    """Each `--option` with its values. Arguments before the first have an empty option."""
    groups: list[tuple[str, list[SourceText]]] = [("", [])]
    for arg in args:
        # What follows an option that takes a secret is its value, even if it starts with "--".
        awaits_secret = groups[-1] in (("--requirepass", []), ("--masterauth", []))
        if re.fullmatch(r"--[a-z-]+", arg) and not awaits_secret:
            groups.append((str(arg), []))
        else:
            groups[-1][1].append(arg)
    return groups


def get_traefik_labels(
    container: Container, source: ContainerSet, pending: Mapping[str, str]
) -> dict[str, str]:
    """A label in the service's own definition keeps its `${…}` references."""
    templates: dict[str, str] = {}
    for file in source.files:
        documents = yaml_tree.parse_yaml(pending.get(file) or read_text(file), file).documents
        service = yaml_tree.get_map(next(iter(documents), None), "services", container.name)
        labels = yaml_tree.parse_pairs(service.get("labels"))
        templates |= {name: text for name, text in labels.items() if isinstance(text, SourceText)}
    return {
        str(name): str(templates.get(name) or escape_dollars(value))
        for name, value in container.labels.items()
        if name.startswith("traefik.")
    }


def get_volume_sources(container: Container, project: Project) -> dict[str, str]:
    """The volume's key or the host path of each shareable mount, by target."""
    keys = {
        yaml_tree.get_str(definition, "name") or str(key): str(key)
        for key, definition in yaml_tree.get_entries(project.content, "volumes")
    }
    # The short volume syntax cannot repeat a subpath.
    entries = yaml_tree.get_list(project.content, "services", container.name, "volumes")
    partial = (entry for entry in entries if yaml_tree.get_node(entry, "volume", "subpath"))
    subpaths = {yaml_tree.get_str(entry, "target") for entry in partial}
    directory = Path(project.scope.directory).absolute()
    sources = {}
    for mount in container.mounts:
        if not mount.shared or mount.target in subpaths or "${" in mount.source:
            continue
        if mount.source.startswith("volume "):
            name = mount.source.removeprefix("volume ")
            sources[mount.target] = keys.get(name, name)
        elif Path(mount.source).is_relative_to(directory):
            sources[mount.target] = escape_dollars(f"./{os.path.relpath(mount.source, directory)}")
        else:
            sources[mount.target] = escape_dollars(mount.source)
    return sources


def _find_reference(value: SourceText, source: ContainerSet) -> str | None:
    for name in value.variables:
        if value in (f"${{{name}}}", os.environ.get(name, source.env_values.get(name))):
            return f"${{{name}}}"
    return None


def escape_dollars(text: str) -> str:
    return text.replace("$", "$$")
