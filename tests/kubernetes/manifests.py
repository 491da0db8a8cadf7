"""Builds the manifests that the tests deploy."""

from pathlib import Path

import yaml

OLD_IMAGE, NEW_IMAGE = "n8nio/n8n:2.40.0", "n8nio/n8n:2.41.1"
POSTGRES = {
    "DB_TYPE": "postgresdb",
    "DB_POSTGRESDB_HOST": "pg",
    "DB_POSTGRESDB_USER": "flows",
    "DB_POSTGRESDB_DATABASE": "automation",
}
QUEUE = POSTGRES | {"EXECUTIONS_MODE": "queue", "QUEUE_BULL_REDIS_HOST": "queue"}
SIDECAR = {"name": "proxy", "image": "envoyproxy/envoy:v1.33.0"}


def build_object(kind, name, api_version="v1", **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}


def build_workload(name, container, kind="Deployment", replicas=None, sidecars=(), volumes=()):
    pod = {"containers": [*sidecars, container]}
    if volumes:
        pod["volumes"] = list(volumes)
    if kind == "Pod":
        return build_object(kind, name, spec=pod)
    spec = {
        "selector": {"matchLabels": {"app": name}},
        "template": {"metadata": {"labels": {"app": name}}, "spec": pod},
    }
    if replicas is not None:
        spec["replicas"] = replicas
    return build_object(kind, name, "apps/v1", spec=spec)


def build_n8n(name, settings=QUEUE, *, kind="Deployment", replicas=None, **container):
    """Its sidecar is first, which makes that kubectl's default container."""
    env = [
        {"name": key, "valueFrom" if isinstance(value, dict) else "value": value}
        for key, value in settings.items()
    ]
    container = {"name": "app", "image": OLD_IMAGE, "env": env, **container}
    volumes = [
        {"name": mount["name"], "persistentVolumeClaim": {"claimName": mount["name"]}}
        for mount in container.get("volumeMounts", [])
    ]
    return build_workload(name, container, kind, replicas, [SIDECAR], volumes)


def build_server(name, image, service_name):
    selector = {"selector": {"app": name}, "ports": [{"port": 1}]}
    return [
        build_workload(name, {"name": "server", "image": image}, "StatefulSet", sidecars=[SIDECAR]),
        build_object("Service", service_name, spec=selector),
    ]


def build_unrelated_servers():
    return [
        *build_server("a-cache", "redis:7", "a-cache"),
        *build_server("a-vectors", "pgvector/pgvector:pg17", "a-vectors"),
    ]


def build_scaled_object(name, target_name):
    spec = {"scaleTargetRef": {"name": target_name}, "minReplicaCount": 2, "maxReplicaCount": 9}
    return build_object("ScaledObject", name, "keda.sh/v1alpha1", spec=spec)


def set_metadata(document, **metadata):
    return document | {"metadata": document["metadata"] | metadata}


def write_yaml(path, *documents):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.safe_dump_all(documents))
    return str(path)


def write_overlay(directory, documents, **fields):
    """A base with `documents`, and an overlay for the namespace prod. Returns the overlay."""
    directory = Path(directory)
    write_yaml(directory / "base/all.yaml", *documents)
    write_yaml(directory / "base/kustomization.yaml", {"resources": ["all.yaml"]})
    overlay = {"namespace": "prod", "resources": ["../base"], **fields}
    write_yaml(directory / "prod/kustomization.yaml", overlay)
    return str(directory / "prod")
