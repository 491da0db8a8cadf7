"""Applies a kustomization's generators, patches, images and replicas to its resources."""

import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from advisor.common.errors import EncodingError, InputError
from advisor.models.deployment import split_image
from advisor.sources.deployment import source_text
from advisor.sources.deployment import yaml_tree as tree
from advisor.sources.deployment.paths import KUSTOMIZATIONS
from advisor.sources.deployment.source_text import SourceText, read_if_exists, resolve_sibling
from advisor.sources.deployment.units import parse_uint
from advisor.sources.deployment.variables import read_env
from advisor.sources.deployment.yaml_tree import YamlMap, YamlNode, parse_pairs
from advisor.sources.kubernetes.manifests import (
    CLUSTER_NAME,
    get_cluster_name,
    get_identity,
    list_objects,
)

_UNSUPPORTED_KEYS = ("helmCharts", "replacements", "transformers", "generators", "vars")
_MAX_FILES = 2000
_MAX_CHAIN_LENGTH = 30
_ALIASES = "n8n-advisor/later-names"


class Kustomizer:
    def __init__(self) -> None:
        self.contents: dict[str, str] = {}
        """Every YAML file that was read."""
        self._read_count = 0

    def build(self, file: str, objects: list[YamlMap], chain: Sequence[str] = ()) -> list[YamlMap]:
        """`objects` are the parent's resources when `file` is a component."""
        if os.path.realpath(file) in chain or len(chain) > _MAX_CHAIN_LENGTH:
            raise InputError(f"{file}: its resources form a loop")
        chain = (*chain, os.path.realpath(file))
        config = next(iter(self._read_documents(file)), {})
        for key, _ in tree.get_entries(config):
            if key in _UNSUPPORTED_KEYS:
                raise _make_error(key.origin, f"{key} is not followed here")
        objects = list(objects)
        for entry in tree.get_texts(config, "resources") + tree.get_texts(config, "bases"):
            if Path(path := _resolve_resource(entry, file)).name in KUSTOMIZATIONS:
                objects += self.build(path, [], chain)
            else:
                objects += list_objects(self._read_documents(path))
        for entry in tree.get_texts(config, "components"):
            objects = self.build(_resolve_resource(entry, file), objects, chain)
        for generated in _run_generators(config, file):
            identity = get_identity(generated)
            existing = next((node for node in objects if get_identity(node) == identity), None)
            objects = [node for node in objects if get_identity(node) != identity]
            if tree.get_str(generated, "behavior") != "replace":
                generated = tree.get_map(_merge_nodes(existing, generated))
            objects.append(generated)
        for section in ("patchesStrategicMerge", "patches", "patchesJson6902"):
            for patch in tree.get_list(config, section):
                objects = self._patch_objects(objects, patch, file)
        _require_distinct_workloads(objects, file)
        return [_apply_transforms(node, config) for node in objects]

    def _read_documents(self, file: str) -> list[YamlMap]:
        self._read_count += 1
        if self._read_count > _MAX_FILES:
            raise InputError(f"{file}: more than {_MAX_FILES:,} resources")
        self.contents[file] = source_text.read_text(file)
        return [*map(tree.get_map, tree.parse_yaml(self.contents[file], file).documents)]

    def _patch_objects(self, objects: list[YamlMap], entry: YamlNode, file: str) -> list[YamlMap]:
        inline = tree.get_text(entry, "patch")
        text = inline or tree.get_text(entry, "path") or tree.get_text(entry)
        if not text:
            return objects
        if inline or "\n" in text:
            content = "\n" * (text.origin.line or 0) + text
        else:
            file = _resolve_resource(text, file)
            content = self.contents[file] = source_text.read_text(file)
        target = tree.get_map(entry, "target")
        if target.keys() & {"labelSelector", "annotationSelector"}:
            raise _make_error(text.origin, "a patch by selector is not followed here")
        selector = (tree.get_str(target, "kind"), tree.get_str(target, "name"))
        if not re.fullmatch(r"[\w.-]*(\.\*[\w.-]*)?", selector[1]):
            cause = "a patch by this regular expression is not followed here"
            raise _make_error(text.origin, cause)
        for patch in tree.parse_yaml(content, file).documents:
            kind, name = selector if target else get_identity(patch)
            pattern = name.replace(".*", "*") or "*"
            objects = [
                _apply_patch(node, patch, text)
                if kind in ("", get_identity(node)[0])
                and any(fnmatchcase(own_name, pattern) for own_name in _list_names(node))
                else node
                for node in objects
            ]
        return list_objects(objects)


def _make_error(location: object, cause: str) -> InputError:
    return InputError(f"{location}: {cause}; pipe `kustomize build` into `check -`")


def _list_names(node: YamlMap) -> list[str]:
    """An overlay may refer to an object by any name that it has had."""
    return [get_identity(node)[1], *tree.get_texts(node, "metadata", _ALIASES)]


def _require_distinct_workloads(objects: list[YamlMap], file: str) -> None:
    """Objects are looked up by their original names, so a second copy would hide the first."""
    cluster_names: dict[tuple[str, ...], str] = {}
    for node in objects:
        if tree.get_map(node, "spec", "template"):
            (kind, name), cluster_name = get_identity(node), get_cluster_name(node)
            key = (kind, name, tree.get_str(node, "metadata", "namespace"))
            if cluster_names.setdefault(key, cluster_name) != cluster_name:
                cause = f"{kind} {name} is included under two names, which is not followed here"
                raise _make_error(file, cause)


def _resolve_resource(entry: SourceText, file: str) -> str:
    path = resolve_sibling(file, entry)
    for candidate in (path, *(source_text.join_path(path, name) for name in KUSTOMIZATIONS)):
        if Path(candidate).is_file():
            return candidate
    raise _make_error(entry.origin, "what it names is not a file here")


def _run_generators(config: YamlMap, file: str) -> Iterator[YamlMap]:
    for key, kind in (("configMapGenerator", "ConfigMap"), ("secretGenerator", "Secret")):
        for entry in tree.get_list(config, key):
            data: YamlMap = {
                name: text.derive(text.strip("\"'"))
                for name, text in parse_pairs(tree.get_node(entry, "literals")).items()
                if isinstance(text, SourceText)
            }
            env_files = tree.get_texts(entry, "envs")
            contents = {path: read_if_exists(resolve_sibling(file, path)) for path in env_files}
            contents |= {
                path: _read_data_file(file, path) for path in tree.get_texts(entry, "files")
            }
            for path, content in contents.items():
                if content is not None and path in env_files:
                    values = read_env(content, content.origin.file)
                    data |= {text.derive(name): text for name, text in values.items()}
                elif content is not None:
                    data[path.derive(Path(path.partition("=")[0]).name)] = content
            # If a file is missing, the object is omitted, so its values are unknown.
            if (name := tree.get_text(entry, "name")) and None not in contents.values():
                yield {
                    "kind": name.derive(kind),
                    "metadata": {"name": name},
                    "behavior": tree.get_text(entry, "behavior"),
                    "stringData" if kind == "Secret" else "data": data,
                }


def _apply_patch(node: YamlMap, patch: YamlNode, text: SourceText) -> YamlMap:
    if isinstance(patch, dict):
        merged = tree.get_map(_merge_nodes(node, patch))
        return merged and merged | {"metadata": node["metadata"]}
    result: YamlNode = node
    for step in tree.get_list(patch):
        if (operation := tree.get_str(step, "op")) not in ("add", "replace", "remove"):
            raise _make_error(text.origin, "this patch is not followed here")
        keys = tree.get_str(step, "path").split("/")[1 : tree.MAX_DEPTH]
        path = [text.derive(key.replace("~1", "/").replace("~0", "~")) for key in keys]
        result = _apply_step(result, path, operation, tree.get_node(step, "value"))
    if get_identity(result) != get_identity(node):
        # The new name replaces the prefixes and suffixes so far.
        result = _merge_nodes(result, {"metadata": {CLUSTER_NAME: None}})
    return tree.get_map(result)


def _apply_step(node: YamlNode, path: list[SourceText], op: str, value: YamlNode) -> YamlNode:
    """Applies the JSON Patch operation `op` at `path`."""
    if not path:
        return value
    key, *rest = path
    if not isinstance(node, list):
        child = _apply_step(tree.get_node(node, key), rest, op, value)
        return tree.get_map(node) | {key: child}
    index = len(node) if (number := parse_uint(key)) is None else number
    if rest:
        replacement = [_apply_step(item, rest, op, value) for item in node[index : index + 1]]
    else:
        replacement = [] if op == "remove" else [value]
    return [*node[:index], *replacement, *node[index + (bool(rest) or op != "add") :]]


def _merge_nodes(base: YamlNode, patch: YamlNode) -> YamlNode:
    """A strategic merge: lists of named items merge by name, other lists are replaced."""
    if isinstance(patch, dict):
        if (directive := tree.get_str(patch, "$patch")) == "delete":
            return None
        fields = {} if directive == "replace" else tree.get_map(base)
        return fields | {key: _merge_nodes(fields.get(key), value) for key, value in patch.items()}
    if isinstance(patch, list) and patch and all(tree.get_str(item, "name") for item in patch):
        by_name = {tree.get_str(item, "name"): item for item in tree.get_list(base)}
        for item in patch:
            name = tree.get_str(item, "name")
            by_name[name] = _merge_nodes(by_name.get(name), item)
        return [item for item in by_name.values() if item is not None]
    return patch


def _apply_transforms(node: YamlMap, config: YamlMap) -> YamlMap:
    metadata: YamlMap = {}
    if namespace := tree.get_text(config, "namespace"):
        metadata["namespace"] = namespace
    prefix, suffix = (tree.get_text(config, key) for key in ("namePrefix", "nameSuffix"))
    if affix := prefix or suffix:
        alias = affix.derive(f"{prefix or ''}{get_cluster_name(node)}{suffix or ''}")
        metadata[CLUSTER_NAME] = alias
        metadata[_ALIASES] = [*tree.get_texts(node, "metadata", _ALIASES), alias]
    spec: YamlMap = {}
    for entry in tree.get_list(config, "replicas"):
        if tree.get_str(entry, "name") in _list_names(node):
            spec["replicas"] = tree.get_text(entry, "count")
    containers: list[YamlNode] = []
    for container in tree.get_list(node, "spec", "template", "spec", "containers"):
        repository, tag = split_image(tree.get_str(container, "image"))
        for entry in tree.get_list(config, "images"):
            if (name := tree.get_text(entry, "name")) and name == repository:
                new_name = tree.get_str(entry, "newName") or name
                new_tag = tree.get_str(entry, "newTag") or tag
                digest = tree.get_str(entry, "digest")
                image = name.derive(f"{new_name}:{new_tag}@{digest}".rstrip("@:"))
                containers.append({"name": tree.get_node(container, "name"), "image": image})
    if containers:
        spec["template"] = {"spec": {"containers": containers}}
    changes: YamlMap = {"metadata": metadata, "spec": spec} if spec else {"metadata": metadata}
    return tree.get_map(_merge_nodes(node, changes))


def _read_data_file(kustomization: str, entry: SourceText) -> SourceText | None:
    """A generator's `files` may be binary, so another encoding makes only that key unknown."""
    try:
        return read_if_exists(resolve_sibling(kustomization, entry.rpartition("=")[2]))
    except EncodingError as error:
        return source_text.make_unresolved(f"file {entry}", entry.origin, str(error))
