"""Kubernetes objects: their names, their dependencies, and whether `kubectl apply` is safe."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from advisor.models.deployment import Origin
from advisor.sources.deployment import yaml_tree as tree
from advisor.sources.deployment.paths import KUSTOMIZATIONS
from advisor.sources.deployment.yaml_tree import YamlMap, YamlNode

CLUSTER_NAME = "n8n-advisor/name"
_DEPENDENCY_KINDS = (
    *("Secret", "ExternalSecret", "SealedSecret", "TriggerAuthentication"),
    *("ConfigMap", "PersistentVolumeClaim", "ServiceAccount"),
)
_NAME_KEYS = ("claimName", "secretName", "serviceAccountName")
_REFERENCE_KEYS = ("configMap", "secret", "imagePullSecrets", "secretTargetRef")
_REFERENCE_SUFFIXES = ("MapRef", "KeyRef", "secretRef", "authenticationRef")


def list_objects(documents: Sequence[YamlNode]) -> list[YamlMap]:
    objects: list[YamlMap] = []
    for document in documents:
        if (kind := tree.get_str(document, "kind")).endswith("List"):
            objects += list_objects(tree.get_list(document, "items"))
        elif kind and tree.get_text(document, "metadata", "name"):
            objects.append(tree.get_map(document))
    return objects


def get_identity(node: YamlNode) -> tuple[str, str]:
    return tree.get_str(node, "kind"), tree.get_str(node, "metadata", "name")


def get_cluster_name(node: YamlNode) -> str:
    """With Kustomize's prefixes and suffixes; references in the files use the name without."""
    return tree.get_str(node, "metadata", CLUSTER_NAME) or get_identity(node)[1]


def list_dependencies(owners: Sequence[YamlMap], objects: Sequence[YamlMap]) -> list[YamlMap]:
    """The ConfigMaps, Secrets and claims among `objects` that `owners` refer to."""
    names = {name for owner in owners for name in _list_references(owner.get("spec"))}
    candidates = (node for node in objects if tree.get_str(node, "kind") in _DEPENDENCY_KINDS)
    return [node for node in candidates if get_identity(node)[1] in names]


def get_origin(node: YamlMap) -> Origin:
    name = tree.get_text(node, "metadata", "name")
    assert name is not None
    return name.origin


def is_from_helm(node: YamlMap) -> bool:
    labels = tree.get_map(node, "metadata", "labels")
    managers = (labels.get("app.kubernetes.io/managed-by"), labels.get("heritage"))
    return "Helm" in managers or "helm.sh/chart" in labels


def find_apply_error(
    files: Sequence[str], objects: Sequence[YamlMap], namespace: str, kustomization: str
) -> str:
    """`objects` are those of every namespace. Without `kustomization`, only `files` are applied."""
    if kustomization:
        if Path(kustomization).resolve().name == "base":
            return f"{kustomization} is a Kustomize base: give --from the overlay that is deployed"
        applied = objects
    else:
        for file in files:
            if any(Path(file).with_name(name).is_file() for name in KUSTOMIZATIONS):
                return f"{file} is beside a kustomization: give --from the one that is deployed"
        selected = set(files)
        applied = [node for node in objects if get_origin(node).file in selected]
    scopes = ("", namespace)
    counts = Counter(get_identity(node) for node in objects if get_namespace(node) in scopes)
    for node in applied:
        file, (kind, name) = get_origin(node).file, get_identity(node)
        if is_from_helm(node):
            return "Helm manages these objects, so change them with `helm upgrade`"
        if tree.get_str(node, "metadata", "resourceVersion"):
            return f"{file} is a copy from the cluster, not its source"
        if "sops" in node:
            return f"{file} is encrypted with SOPS, so kubectl would store the ciphertext"
        if (own_namespace := get_namespace(node)) not in scopes:
            return f"{file} also holds {kind} {name} of the namespace {own_namespace}"
        if counts[kind, name] > 1 and not kustomization:
            return f"{kind} {name} is defined more than once: give --from the deployed files"
        containers = tree.get_list(node, "spec", "template", "spec", "containers")
        if any("$" in tree.get_str(container, "image") for container in containers):
            return f"{file} is a template: an image has a variable in its name"
    return ""


def get_namespace(node: YamlMap) -> str:
    return tree.get_str(node, "metadata", "namespace")


def _list_references(node: YamlNode) -> Iterator[str]:
    if isinstance(node, list):
        for item in node:
            yield from _list_references(item)
    for key, value in tree.get_map(node).items():
        if key in _NAME_KEYS:
            yield tree.get_str(value)
        elif key in _REFERENCE_KEYS or key.endswith(_REFERENCE_SUFFIXES):
            yield from (tree.get_str(item, "name") for item in tree.get_list(value))
        yield from _list_references(value)
