"""Kubernetes objects, as containers."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from advisor.models.deployment import HOST_NETWORK
from advisor.sources.deployment import yaml_tree as tree
from advisor.sources.deployment.assemble import is_runner
from advisor.sources.deployment.container import Container, ContainerSet
from advisor.sources.deployment.entrypoint import detect_processes
from advisor.sources.deployment.logins import find_backend_host
from advisor.sources.deployment.units import parse_size, parse_uint
from advisor.sources.deployment.yaml_tree import YamlMap
from advisor.sources.kubernetes import manifests, pod_spec
from advisor.sources.kubernetes.ingress import read_ingress_routes
from advisor.sources.kubernetes.manifests import get_cluster_name, get_identity, get_origin

_WORKLOADS = ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Rollout", "Pod")
_HOST_SETTINGS = ("DB_POSTGRESDB_HOST", "QUEUE_BULL_REDIS_HOST")
_DEFAULT_GRACE_S = "30"
_KEDA_MAX_REPLICAS = 100


def read_kubernetes(objects: Sequence[YamlMap], kustomization: str = "") -> list[ContainerSet]:
    """A source for each namespace. Objects that name none are applied to any."""
    namespaces: defaultdict[str, list[YamlMap]] = defaultdict(list)
    for node in objects:
        namespaces[manifests.get_namespace(node)].append(node)
    unscoped = namespaces.pop("", [])
    return [
        _Namespace(name, [*unscoped, *scoped]).build_source(objects, kustomization)
        for name, scoped in (namespaces or {"": []}).items()
    ]


class _Namespace:
    def __init__(self, name: str, objects: Sequence[YamlMap]) -> None:
        self._name = name
        self._objects = {get_identity(node): node for node in objects}
        # By the labels that they select on, then by those labels' values.
        self._services: dict[tuple[str, ...], dict[tuple[str, ...], list[YamlMap]]] = {}
        self._external_services: list[str] = []
        for service in self._select_kind("Service"):
            if selector := tree.get_map(service, "spec", "selector"):
                values = tuple(tree.get_str(selector, key) for key in selector)
                self._services.setdefault((*selector,), {}).setdefault(values, []).append(service)
            else:
                self._external_services.append(get_cluster_name(service))
        self._spec_reader = pod_spec.SpecReader(self._objects)
        # A ScaledObject takes precedence over the HorizontalPodAutoscaler that KEDA creates for it.
        scalers = self._select_kind("HorizontalPodAutoscaler") + self._select_kind("ScaledObject")
        self._scalers = {
            tree.get_str(node, "spec", "scaleTargetRef", "name"): node for node in scalers
        }
        self._workloads = list(filter(self._is_top_level, self._select_kind(*_WORKLOADS)))
        self._workloads_by_label: defaultdict[tuple[str, str], set[int]] = defaultdict(set)
        for index, workload in enumerate(self._workloads):
            for key, value in tree.get_entries(_get_template(workload), "metadata", "labels"):
                self._workloads_by_label[key, tree.get_str(value)].add(index)

    def build_source(self, objects: Sequence[YamlMap], kustomization: str) -> ContainerSet:
        """`objects` are those of every namespace."""
        owners = {item: node for node in self._workloads for item in self._read_containers(node)}
        containers = list(owners)
        clients = list(detect_processes(containers))
        # The namespace of an unrelated object does not determine n8n's namespace.
        is_named = any(manifests.get_namespace(owners[item]) for item in clients)
        namespace = self._name if is_named else ""
        members = [*clients, *filter(is_runner, containers), *_list_servers(clients, containers)]
        paths = self._list_manifests([owners[item] for item in members])
        apply_error = ""
        if clients:
            apply_error = manifests.find_apply_error(paths, objects, namespace, kustomization)
        files = [get_origin(item).file for item in self._objects.values()]
        return ContainerSet(
            kind="kubernetes",
            name=namespace,
            files=list(dict.fromkeys(files)),
            containers=containers,
            routes=read_ingress_routes(self._select_kind("Ingress", "HTTPRoute"), containers),
            kustomization=kustomization,
            manifests=paths,
            external_services=self._external_services,
            apply_error=apply_error,
        )

    def _list_manifests(self, workloads: Sequence[YamlMap]) -> list[str]:
        """The files with `workloads`, their Services and autoscalers, and what those refer to."""
        objects, owners = list(self._objects.values()), list(workloads)
        for workload in workloads:
            owners += self._list_services(workload)
            if scaler := self._find_scaler(workload):
                owners.append(scaler)
        dependencies = manifests.list_dependencies(owners, objects)
        # A TriggerAuthentication in turn refers to a Secret.
        dependencies += manifests.list_dependencies(dependencies, objects)
        return sorted({get_origin(node).file for node in (*owners, *dependencies)})

    def _list_services(self, workload: YamlMap) -> list[YamlMap]:
        labels = tree.get_map(_get_template(workload), "metadata", "labels")
        return [
            service
            for keys, by_values in self._services.items()
            for service in by_values.get(tuple(tree.get_str(labels, key) for key in keys), ())
        ]

    def _find_scaler(self, workload: YamlMap) -> YamlMap | None:
        # Kustomize does not rename a ScaledObject's target, so that is written with the prefix.
        by_cluster_name = self._scalers.get(get_cluster_name(workload))
        return by_cluster_name or self._scalers.get(get_identity(workload)[1])

    def _find_selector_overlap(self, workload: YamlMap) -> str:
        selector = tree.get_map(workload, "spec", "selector")
        labels = tree.get_entries(selector, "matchLabels")
        if not labels or "matchExpressions" in selector:
            return ""
        matches = [self._workloads_by_label[key, tree.get_str(value)] for key, value in labels]
        for index in sorted(set.intersection(*sorted(matches, key=len)))[:2]:
            if self._workloads[index] is not workload:
                return _get_address(self._workloads[index])
        return ""

    def _select_kind(self, *kinds: str) -> list[YamlMap]:
        return [node for (kind, _), node in self._objects.items() if kind in kinds]

    def _is_top_level(self, workload: YamlMap) -> bool:
        """`kubectl get` also lists owned objects. They count only if their owner is absent."""
        ended = tree.get_str(workload, "status", "phase") in ("Succeeded", "Failed")
        if ended or tree.get_text(workload, "metadata", "deletionTimestamp"):
            return False
        for owner in tree.get_list(workload, "metadata", "ownerReferences"):
            kind, name = tree.get_str(owner, "kind"), tree.get_str(owner, "name")
            owners = [(kind, name)]
            if kind == "ReplicaSet":
                # Its name is its owner's name with a hash suffix.
                prefix = name.rpartition("-")[0]
                owners += [("Deployment", prefix), ("Rollout", prefix)]
            if kind == "Job" or (kind in _WORKLOADS and self._objects.keys() & owners):
                return False
        return True

    def _read_containers(self, workload: YamlMap) -> Iterator[Container]:
        kind, name = get_identity(workload)
        pod = tree.get_map(_get_template(workload), "spec")
        services = self._list_services(workload)
        network = HOST_NETWORK if tree.get_str(pod, "hostNetwork") == "true" else f"pod {name}"
        init_specs = tree.get_list(pod, "initContainers")
        sidecars = [spec for spec in init_specs if tree.get_str(spec, "restartPolicy") == "Always"]
        for spec in [*tree.get_list(pod, "containers"), *sidecars]:
            command, args = tree.get_texts(spec, "command"), tree.get_texts(spec, "args")
            values = {
                "image": tree.get_text(spec, "image"),
                "command": next(iter(command or args), None),
                "replicas": tree.get_text(workload, "spec", "replicas"),
                "grace": tree.get_text(pod, "terminationGracePeriodSeconds"),
                "memory": tree.get_text(spec, "resources", "limits", "memory"),
            }
            container = Container(
                name=name,
                origin=get_origin(workload),
                workload=_get_address(workload),
                selector_overlap=self._find_selector_overlap(workload),
                pod_container=tree.get_str(spec, "name"),
                image=values["image"],
                hosts=[host for service in services for host in self._list_hosts(service)],
                network=network,
                ports=list(pod_spec.list_open_ports(spec, services)),
                replicas=None if kind == "DaemonSet" else parse_uint(values["replicas"] or "1"),
                memory_limit=parse_size(values["memory"], 1000),
                stop_grace_s=parse_uint(values["grace"] or _DEFAULT_GRACE_S),
                lines={key: value.origin for key, value in values.items() if value},
            )
            self._apply_scaler(container, workload)
            self._spec_reader.read_environment(container, spec)
            self._spec_reader.read_volumes(container, spec, pod)
            container.entrypoint = [pod_spec.expand_text(arg, container) for arg in command] or None
            container.command = [pod_spec.expand_text(arg, container) for arg in args]
            container.probes = list(pod_spec.read_probes(spec, container))
            container.stop_delay_s = pod_spec.read_stop_delay(spec, container)
            yield container

    def _list_hosts(self, service: YamlMap) -> list[str]:
        name = get_cluster_name(service)
        full = f"{name}.{self._name or 'default'}"
        return [name, full, f"{full}.svc", f"{full}.svc.cluster.local"]

    def _apply_scaler(self, container: Container, workload: YamlMap) -> None:
        if not (scaler := self._find_scaler(workload)):
            return
        if get_identity(scaler)[0] == "ScaledObject":
            container.keda_scaler = get_cluster_name(scaler)
        spec = tree.get_map(scaler, "spec")
        maximum = tree.get_text(spec, "maxReplicas") or tree.get_text(spec, "maxReplicaCount")
        minimum = tree.get_text(spec, "minReplicas") or tree.get_text(spec, "minReplicaCount")
        container.replicas = parse_uint(minimum) or 1
        container.max_replicas = parse_uint(maximum) if maximum else _KEDA_MAX_REPLICAS
        container.lines["replicas"] = maximum.origin if maximum else get_origin(scaler)


def _get_template(workload: YamlMap) -> YamlMap:
    is_pod = get_identity(workload)[0] == "Pod"
    return workload if is_pod else tree.get_map(workload, "spec", "template")


def _get_address(workload: YamlMap) -> str:
    """Empty if the name is the placeholder of a `helm template` that was given no release."""
    name = get_cluster_name(workload)
    if manifests.is_from_helm(workload) and name.lower().startswith("release-name"):
        return ""
    return f"{get_identity(workload)[0].lower()}/{name}"


def _list_servers(clients: list[Container], containers: list[Container]) -> list[Container]:
    """The `containers` that `clients` connect to, and the backend of a PgBouncer among them."""
    hosts = {str(client.variables.get(name, "")) for client in clients for name in _HOST_SETTINGS}
    hosts |= {find_backend_host(item) for item in containers if hosts.intersection(item.hosts)}
    return [server for server in containers if hosts.intersection(server.hosts)]
