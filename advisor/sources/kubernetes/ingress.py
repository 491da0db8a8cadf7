"""A load balancer's rules, from Kubernetes Ingresses and HTTPRoutes."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from advisor.models.deployment import Route
from advisor.sources.deployment import yaml_tree as tree
from advisor.sources.deployment.container import Container
from advisor.sources.deployment.yaml_tree import YamlMap


def read_ingress_routes(objects: Sequence[YamlMap], containers: Sequence[Container]) -> list[Route]:
    """Empty if any path is a regular expression: a partial list would cause false findings."""
    backends: defaultdict[str, set[str]] = defaultdict(set)
    for container in containers:
        for host in container.hosts:
            backends[host].add(container.name)
    routes = [
        route for node in objects for route in (*_read_ingress(node), *_read_http_route(node))
    ]
    if any(re.search(r"[(|\\]", route.prefix) for route in routes):
        return []
    return [
        replace(route, prefix=route.prefix.rstrip("*") or "/", service=workload)
        for route in routes
        for workload in sorted(backends[route.service])
    ]


def _read_ingress(node: YamlMap) -> Iterator[Route]:
    for rule in tree.get_list(node, "spec", "rules"):
        host = tree.get_str(rule, "host")
        for entry in tree.get_list(rule, "http", "paths"):
            kind = tree.get_str(entry, "pathType")
            service = tree.get_text(entry, "backend", "service", "name")
            if service and kind != "Exact":
                path = tree.get_text(entry, "path") or service.derive("/")
                yield Route(str(path), service, path.origin, host, kind == "Prefix")


def _read_http_route(node: YamlMap) -> Iterator[Route]:
    host = " ".join(tree.get_texts(node, "spec", "hostnames"))
    for rule in tree.get_list(node, "spec", "rules"):
        for backend in tree.get_list(rule, "backendRefs"):
            service = tree.get_text(backend, "name")
            for match in tree.get_list(rule, "matches") or [None]:
                if service and tree.get_str(match, "path", "type") != "Exact":
                    path = tree.get_str(match, "path", "value")
                    yield Route(path, service, service.origin, host, whole_segments=True)
