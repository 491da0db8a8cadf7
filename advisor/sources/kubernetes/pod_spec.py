"""One container of a pod: its variables, volumes, ports and probes."""

import base64
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence

from advisor.models.deployment import HealthProbe, Mount
from advisor.models.safe_names import describe_variable
from advisor.models.safe_values import MASK, NAME
from advisor.sources.deployment import yaml_tree as tree
from advisor.sources.deployment.container import Container, Port
from advisor.sources.deployment.shell import compute_sleep_time, parse_http_probe
from advisor.sources.deployment.source_text import MAX_VALUE_LENGTH, SourceText, make_unresolved
from advisor.sources.deployment.units import parse_uint
from advisor.sources.deployment.yaml_tree import YamlMap, YamlNode

_REFERENCE = re.compile(r"\$\$|\$\(([\w.-]+)\)")
_DATA_VOLUMES = (("Secret", "secret", "secretName"), ("ConfigMap", "configMap", "name"))


class SpecReader:
    def __init__(self, objects: Mapping[tuple[str, str], YamlMap]) -> None:
        """`objects` are the namespace's, by kind and name."""
        self._objects = objects
        self._decoded: dict[tuple[str, str], dict[str, SourceText]] = {}

    def _get_data(self, kind: str, name: str) -> dict[str, SourceText] | None:
        """None when the object is not in the input files."""
        if (kind, name) not in self._decoded and (source := self._objects.get((kind, name))):
            self._decoded[kind, name] = _decode_data(kind, name, source)
        return self._decoded.get((kind, name))

    def read_environment(self, container: Container, spec: YamlNode) -> None:
        for entry in tree.get_list(spec, "envFrom"):
            for field, kind in (("configMapRef", "ConfigMap"), ("secretRef", "Secret")):
                if name := tree.get_str(entry, field, "name"):
                    if (data := self._get_data(kind, name)) is None:
                        container.unread_reason = _describe_missing(kind, name)
                    for key, text in (data or {}).items():
                        container.variables[tree.get_str(entry, "prefix") + key] = text
        for entry in tree.get_list(spec, "env"):
            if not (variable := tree.get_text(entry, "name")):
                continue
            if not (source := tree.get_map(entry, "valueFrom")):
                text = SourceText(tree.get_str(entry, "value"), variable.origin)
                container.variables[str(variable)] = expand_text(text, container)
            elif (value := self._resolve(variable, source, container.name)) is not None:
                container.variables[str(variable)] = value

    def _resolve(self, variable: SourceText, source: YamlMap, workload: str) -> SourceText | None:
        for field, kind in (("configMapKeyRef", "ConfigMap"), ("secretKeyRef", "Secret")):
            if name := tree.get_str(source, field, "name"):
                key, data = tree.get_str(source, field, "key"), self._get_data(kind, name)
                if data is None:
                    reason = _describe_missing(kind, name)
                elif key in data or tree.get_str(source, field, "optional") == "true":
                    return data.get(key)
                else:
                    reason = f"{kind} {_describe_name(name)} has no key {_describe_name(key)}"
                return make_unresolved(f"{name} {key}", variable.origin, reason)
        reason = f"each pod sets {describe_variable(variable)}"
        return make_unresolved(f"{workload} {variable}", variable.origin, reason)

    def read_volumes(self, container: Container, spec: YamlNode, pod: YamlMap) -> None:
        volumes = {tree.get_str(item, "name"): item for item in tree.get_list(pod, "volumes")}
        for mount in tree.get_list(spec, "volumeMounts"):
            volume = volumes.get(tree.get_str(mount, "name"))
            sub_path = tree.get_str(mount, "subPath")
            target = posixpath.normpath(tree.get_str(mount, "mountPath"))
            for kind, field, key in _DATA_VOLUMES:
                data = self._get_data(kind, tree.get_str(volume, field, key)) or {}
                items = tree.get_list(volume, field, "items")
                paths = {tree.get_str(item, "key"): tree.get_str(item, "path") for item in items}
                for file, content in data.items():
                    if (path := paths.get(file, file)) == sub_path:
                        container.contents[target] = content
                    elif not sub_path:
                        container.contents[posixpath.join(target, path)] = content
            source = (
                tree.get_str(volume, "persistentVolumeClaim", "claimName")
                or tree.get_str(volume, "hostPath", "path")
                or tree.get_str(volume, "nfs", "path")
            )
            if source and not tree.get_str(mount, "subPathExpr"):
                container.mounts.append(Mount(posixpath.join(source, sub_path), target))
            else:
                # A volume that the pod does not list is a StatefulSet's per-replica claim.
                claim = f"claim {container.name}" if volume is None else ""
                container.mounts.append(Mount(claim, target, shared=False))


def _describe_missing(kind: str, name: str) -> str:
    return f"{kind} {_describe_name(name)} is not among the files"


def _describe_name(name: str) -> str:
    """Masks a secret value that was written in place of a Secret's name or key."""
    return name if NAME.accepts(name) else MASK


def _decode_data(kind: str, name: str, source: YamlMap) -> dict[str, SourceText]:
    data = {}
    for section in ("data", "stringData"):
        for key, node in tree.get_entries(source, section):
            value = SourceText(tree.get_str(node), key.origin)
            if "sops" in source:
                value = make_unresolved(f"{name} {key}", key.origin, f"{name} is encrypted")
            elif (kind, section) == ("Secret", "data"):
                value = _decode_base64(value, key)
            elif isinstance(node, SourceText) and node.unresolved:
                value = node
            data[str(key)] = value
    return data


def _decode_base64(value: str, key: SourceText) -> SourceText:
    try:
        content = base64.b64decode("".join(value.split()), validate=True)
    except ValueError:
        reason = f"{_describe_name(key)} in a Secret's data is not base64"
        return make_unresolved(value, key.origin, reason)
    return SourceText(content.decode(errors="replace"), key.origin)


def expand_text(text: SourceText, container: Container) -> SourceText:
    """Substitutes the `$(NAME)` references in `text`."""
    reason, remaining = "", MAX_VALUE_LENGTH

    def substitute(match: re.Match[str]) -> str:
        nonlocal reason, remaining
        if not match[1]:
            return "$"
        value = container.variables.get(match[1])
        reason = reason or (container.unread_reason if value is None else value.unresolved)
        if (remaining := remaining - len(value or "")) < 0:
            reason = "a value expands to more than 256 KiB"
        return match[0] if value is None or remaining < 0 else value

    expanded = _REFERENCE.sub(substitute, text)
    return SourceText(expanded, text.origin, reason)


def list_open_ports(spec: YamlNode, services: Sequence[YamlMap]) -> Iterator[Port]:
    for service in services:
        is_exposed = tree.get_str(service, "spec", "type") in ("LoadBalancer", "NodePort")
        for port in tree.get_list(service, "spec", "ports") if is_exposed else ():
            if number := parse_uint(tree.get_str(port, "port")):
                yield Port(number, None)
    for port in tree.get_list(spec, "ports"):
        target = parse_uint(tree.get_str(port, "containerPort"))
        if target and (published := parse_uint(tree.get_str(port, "hostPort"))):
            yield Port(target, published, tree.get_str(port, "hostIP"))


def read_stop_delay(spec: YamlNode, container: Container) -> float | None:
    """The grace period starts with the preStop hook, and the signal comes only after it."""
    hook = tree.get_map(spec, "lifecycle", "preStop")
    if args := tree.get_texts(hook, "exec", "command"):
        return compute_sleep_time(args, container)
    return parse_uint(tree.get_str(hook, "sleep", "seconds")) if hook else 0


def read_probes(spec: YamlNode, container: Container) -> Iterator[HealthProbe]:
    ports = tree.get_list(spec, "ports")
    numbers = {tree.get_str(port, "name"): tree.get_str(port, "containerPort") for port in ports}
    for purpose in ("readiness", "liveness", "startup"):
        probe = tree.get_map(spec, f"{purpose}Probe")
        yield from parse_http_probe(tree.get_texts(probe, "exec", "command"), purpose, container)
        if port := tree.get_text(probe, "httpGet", "port"):
            path = tree.get_str(probe, "httpGet", "path") or "/"
            yield HealthProbe(purpose, parse_uint(numbers.get(port, port)), path, port.origin)
