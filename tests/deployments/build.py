"""Small deployments for tests: a valid one, and helpers that modify it."""

import copy
from pathlib import Path

import yaml

from advisor.actions.check import run_lint

CASES = Path(__file__).with_name("cases")
IMAGE = "n8nio/n8n:2.41.1"
SETTINGS = {
    "EXECUTIONS_MODE": "queue",
    "OFFLOAD_MANUAL_EXECUTIONS_TO_WORKERS": "true",
    "N8N_ENCRYPTION_KEY": "the-key",
    "N8N_WEBHOOK_URL": "https://flows.example.com/",
    "DB_TYPE": "postgresdb",
    "DB_POSTGRESDB_HOST": "db",
    "DB_POSTGRESDB_PASSWORD": "the-db-password",
    "QUEUE_BULL_REDIS_HOST": "redis",
    "QUEUE_BULL_REDIS_PASSWORD": "the-redis-password",
    "QUEUE_HEALTH_CHECK_ACTIVE": "true",
}
HOME = ["home:/home/node/.n8n"]
REDIS = "redis-server --requirepass the-redis-password --appendonly yes"
N8N = {"image": IMAGE, "stop_grace_period": "45s", "environment": SETTINGS}
VALID_SERVICES = {
    "main": {**N8N, "volumes": HOME},
    "worker": {**N8N, "command": "worker", "deploy": {"replicas": 2}},
    "db": {"image": "postgres:17"},
    "redis": {"image": "redis:8", "command": REDIS, "volumes": ["queue:/data"]},
}


def make_services(shared=None, **changes):
    """Upper-case keys are variables, and None removes a key. `shared` applies to n8n services."""
    result = copy.deepcopy(VALID_SERVICES)
    for name, change in changes.items():
        if change is None:
            del result[name]
        elif name not in result:
            result[name] = {} if "image" in change else copy.deepcopy(N8N)
    for name, service in result.items():
        is_n8n = service.get("image") == IMAGE
        service["environment"] = dict(service.get("environment", {}))
        for key, value in (((is_n8n and shared) or {}) | changes.get(name, {})).items():
            parent = service["environment"] if key[0].isupper() else service
            parent[key] = value
            if value is None:
                del parent[key]
    return result


def write_compose(shared=None, file="compose.yaml", **changes):
    return write_file(
        file, yaml.safe_dump({"services": make_services(shared, **changes)}, sort_keys=False)
    )


def write_file(file, text):
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    Path(file).write_text(text, encoding="utf-8")
    return str(file)


def check_paths(*paths):
    return run_lint([str(path) for path in paths] or ["."], None, None)


def read_deployment(*paths):
    (deployment,) = check_paths(*paths).deployments
    return deployment


def get_problems(*paths):
    """(rule, subject, severity) of each unwaived finding, except notes."""
    return {finding for finding in get_findings(*paths) if finding[2] != "note"}


def get_findings(*paths):
    findings = check_paths(*paths).findings
    return {
        (finding.rule, finding.subject, finding.severity)
        for finding in findings
        if not finding.waived
    }


def make_workload(name, replicas=1, pod=None, settings=SETTINGS, **container):
    env = [{"name": key, "value": value} for key, value in settings.items()]
    spec = {"containers": [{"name": "n8n", "image": IMAGE, "env": env, **container}], **(pod or {})}
    template = {"metadata": {"labels": {"app": name}}, "spec": spec}
    return make_resource("Deployment", name, spec={"replicas": replicas, "template": template})


def make_resource(kind, name, **content):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, **content}


def write_manifests(*objects, file="n8n.yaml"):
    return write_file(file, yaml.safe_dump_all(objects, sort_keys=False))
