import json
from pathlib import Path

import pytest

from advisor.actions.target_options import TargetOptions
from advisor.sources.discovery.source import read_containers
from tests.deployments.build import (
    IMAGE,
    SETTINGS,
    check_paths,
    get_problems,
    make_resource,
    make_workload,
    read_deployment,
    write_file,
    write_manifests,
)

MAIN, WORKER = make_workload("main"), make_workload("worker", 2, args=["worker"])
KEY = "N8N_ENCRYPTION_KEY"
KEYLESS = {name: value for name, value in SETTINGS.items() if name != KEY}


def make_service(name, app, **spec):
    return make_resource("Service", name, spec={"selector": {"app": app}, **spec})


@pytest.mark.parametrize(
    ("container", "is_invalid"),
    [
        ({"command": ["n8n", "worker"]}, False),
        ({"command": ["/bin/sh"], "args": ["-c", "sleep 5; n8n worker"]}, False),
        ({"args": ["n8n", "worker"]}, True),
        ({"command": ["worker"]}, True),
    ],
)
def test_command_replaces_the_entrypoint(container, is_invalid):
    write_manifests(MAIN, make_workload("worker", 2, **container))
    assert get_problems() == ({("wrong-command", "worker", "error")} if is_invalid else set())


def test_secrets_are_decoded_and_outside_ones_are_unknown():
    worker = make_workload(
        "worker", 2, settings=KEYLESS, args=["worker"], envFrom=[{"secretRef": {"name": "key"}}]
    )
    write_manifests(MAIN, worker)
    assert (get_problems(), check_paths().status) == (set(), "unknown")
    write_manifests(
        make_resource("Secret", "key", data={KEY: "dGhlLWtleQ=="}), file="secret/key.yaml"
    )
    assert (get_problems(), check_paths().status) == (set(), "pass")
    write_manifests(
        make_resource("Secret", "key", stringData={KEY: "other"}), file="secret/key.yaml"
    )
    assert get_problems() == {("key-differs", "worker", "error")}


def test_a_mounted_secret_and_a_reference_between_variables():
    worker = make_workload(
        "worker",
        2,
        pod={"volumes": [{"name": "v", "secret": {"secretName": "key"}}]},
        settings=KEYLESS | {f"{KEY}_FILE": "/keys/key", "SLOTS": "7"},
        args=["worker", "--concurrency=$(SLOTS)"],
        volumeMounts=[{"name": "v", "mountPath": "/keys"}],
    )
    write_manifests(MAIN, worker, make_resource("Secret", "key", stringData={"key": "the-key\n"}))
    assert (check_paths().status, read_deployment().workers[0].concurrency) == ("pass", 7)


def test_an_autoscaler_counts_at_its_maximum():
    def make_scaler(name):
        spec = {"scaleTargetRef": {"name": name}, "minReplicas": 1, "maxReplicas": 60}
        return make_resource("HorizontalPodAutoscaler", name, spec=spec)

    database = make_workload("db", image="postgres:17", settings={})
    write_manifests(MAIN, WORKER, database, make_service("db", "db"), make_scaler("worker"))
    assert get_problems() == {("pools-exceed-connections", "db", "error")}
    keda = make_resource("ScaledObject", "worker", spec={"scaleTargetRef": {"name": "worker"}})
    write_manifests(MAIN, WORKER, keda)
    assert read_deployment().workers[0].most_replicas == 100
    write_manifests(MAIN, WORKER, make_scaler("main"))
    assert get_problems() == {("several-mains", "main", "error")}


def test_a_service_has_several_names():
    full = SETTINGS | {"QUEUE_BULL_REDIS_HOST": "redis.default.svc.cluster.local"}
    write_manifests(MAIN, make_workload("worker", 2, settings=full, args=["worker"]))
    assert get_problems() == set()


def test_a_database_proxy_in_the_pod_answers_on_loopback():
    local = SETTINGS | {"DB_POSTGRESDB_HOST": "127.0.0.1"}
    sidecar = {"initContainers": [{"name": "p", "image": "sql-proxy", "restartPolicy": "Always"}]}
    write_manifests(
        make_workload("main", 1, sidecar, local),
        make_workload("worker", 2, None, local, args=["worker"]),
    )
    assert get_problems() == {("server-on-loopback", "worker", "error")}


def test_readiness_on_the_wrong_endpoint_by_a_named_port():
    probe = {"httpGet": {"path": "/healthz", "port": "http"}}
    ports = [{"name": "http", "containerPort": 5678}]
    write_manifests(
        MAIN, make_workload("worker", 2, args=["worker"], readinessProbe=probe, ports=ports)
    )
    assert get_problems() == {("health-endpoint", "worker", "warning")}


@pytest.mark.parametrize(("path", "is_valid"), [("/webhook", True), ("/hooks", False)])
def test_ingress(path, is_valid):
    paths = [
        {"path": prefix, "pathType": "Prefix", "backend": {"service": {"name": name}}}
        for prefix, name in (("/", "editor"), (path, "calls"))
    ]
    write_manifests(
        *(MAIN, WORKER, make_workload("hooks", args=["webhook"])),
        *(make_service("editor", "main"), make_service("calls", "hooks")),
        make_resource("Ingress", "n8n", spec={"rules": [{"http": {"paths": paths}}]}),
    )
    assert get_problems() == (set() if is_valid else {("webhook-routing", "hooks", "warning")})


def make_shell_hook(script):
    return {"exec": {"command": ["/bin/sh", "-c", script]}}


@pytest.mark.parametrize(
    ("hook", "verdict"),
    [
        (make_shell_hook("sleep 31"), "short"),
        (make_shell_hook("echo draining; sleep 20 && sleep $MORE"), "short"),
        ({"exec": {"command": ["sleep", "1m"]}}, "short"),
        ({"sleep": {"seconds": 45}}, "short"),
        (make_shell_hook("sleep 30"), "enough"),
        (make_shell_hook("kill -TERM 1; sleep 50"), "enough"),
        ({"sleep": {"seconds": 5}}, "enough"),
        (make_shell_hook("/drain.sh"), "unknown"),
        ({"httpGet": {"port": 80}}, "unknown"),
    ],
)
def test_a_pre_stop_hook_takes_its_time_out_of_the_grace(hook, verdict):
    pod, settings = {"terminationGracePeriodSeconds": 60}, SETTINGS | {"MORE": "15"}
    worker = make_workload("worker", 2, pod, settings, args=["worker"], lifecycle={"preStop": hook})
    write_manifests(MAIN, worker)
    assert get_problems() == (
        {("short-stop-grace", "worker", "warning")} if verdict == "short" else set()
    )
    assert [result.rule for result in check_paths().inconclusive] == ["short-stop-grace"] * (
        verdict == "unknown"
    )


@pytest.mark.parametrize(
    ("pod", "ports", "published"),
    [
        ({}, [{"containerPort": 6379}], False),
        ({}, [{"containerPort": 6379, "hostPort": 6379}], True),
        ({"hostNetwork": True}, [], True),
    ],
)
def test_redis_on_its_node(pod, ports, published):
    redis = make_workload("redis", 1, pod, {}, image="redis:8", ports=ports)
    write_manifests(MAIN, WORKER, redis, make_service("redis", "redis"))
    assert (("redis-published", "redis", "error") in get_problems()) == published


def make_pod(owner, name, **fields):
    set_name = f"{owner['metadata']['name']}-5d9c"
    owners = [{"kind": "ReplicaSet", "name": set_name}]
    metadata = {"name": f"{set_name}-{name}", "ownerReferences": owners}
    return make_resource(
        "Pod", "", spec=owner["spec"]["template"]["spec"], metadata=metadata, **fields
    )


PODS = [
    make_pod(MAIN, "a"),
    make_pod(MAIN, "evicted", status={"phase": "Failed"}),
    make_pod(WORKER, "a"),
    make_pod(WORKER, "b"),
]


def dump_list(items):
    return json.dumps({"apiVersion": "v1", "items": items, "kind": "List", "a": "🚀"}, indent=4)


@pytest.mark.parametrize("items", [[MAIN, WORKER], PODS, [MAIN, WORKER, *PODS]])
def test_kubectl_json_output_is_found_in_a_directory(items):
    write_file("cluster/all.json", dump_list(items))
    write_file("cluster/package.json", '{"name": "n8n-things"}')
    assert check_paths("cluster").status == "pass"
    assert sum(process.replicas for process in read_deployment("cluster").processes) == 3
    assert read_containers(TargetOptions(from_paths=(Path("cluster"),))).files == [
        "cluster/all.json"
    ]


def test_json_that_is_cut_off_is_refused():
    write_manifests(MAIN)
    write_file("workers.json", dump_list([WORKER])[:-20])
    (error,) = check_paths().refused
    assert error.startswith("workers.json:")


def test_an_http_route():
    rules = [
        {"backendRefs": [{"name": "editor"}]},
        {"backendRefs": [{"name": "calls"}], "matches": [{"path": {"value": "/webhook"}}]},
    ]
    write_manifests(
        *(MAIN, WORKER, make_workload("hooks", args=["webhook"])),
        *(make_service("editor", "main"), make_service("calls", "hooks")),
        make_resource("HTTPRoute", "n8n", spec={"rules": rules}),
    )
    routes = {route.prefix: route.service for route in read_deployment().routes}
    assert (routes, get_problems()) == ({"/": "main", "/webhook": "hooks"}, set())


def test_a_waiver_holds_for_its_document():
    file = write_manifests(make_workload("main", 2), make_workload("worker", args=["worker"]))
    first, second = Path(file).read_text().split("---\n")
    waivers = "# n8n-advisor: ignore one-worker small\n# n8n-advisor: ignore several-mains no\n"
    write_file(file, f"{first}---\n{waivers}{second}")
    assert get_problems() == {("several-mains", "main", "error")}


def test_kustomize_overlay():
    from_map = {"settings": {}, "envFrom": [{"configMapRef": {"name": "settings"}}]}
    write_manifests(
        make_workload("main", **from_map),
        make_workload("worker", **from_map),
        file="base/workloads.yaml",
    )
    write_file(
        "base/settings.env", "\n".join(f"{name}={value}" for name, value in SETTINGS.items())
    )
    write_file(
        "base/kustomization.yaml",
        "resources: [workloads.yaml]\nconfigMapGenerator: [{name: settings, envs: [settings.env]}]",
    )
    write_manifests(
        make_workload("worker", 3, settings={}, args=["worker"]), file="live/worker.yaml"
    )
    write_file(
        "live/kustomization.yaml",
        f"""
namespace: live
resources: [../base]
images: [{{name: {IMAGE.partition(":")[0]}, newTag: 2.40.0}}]
configMapGenerator: [{{name: settings, behavior: merge, literals: [DB_POSTGRESDB_POOL_SIZE=7]}}]
patches:
  - path: worker.yaml
  - target: {{kind: Deployment, name: work.*}}
    patch: |
      - {{op: add, path: /spec/template/spec/containers/0/args/-, value: --concurrency=8}}
""",
    )
    (worker,) = read_deployment().workers
    assert (worker.replicas, worker.concurrency, worker.pool_size) == (3, 8, 7)
    assert (worker.version, read_deployment().name, get_problems()) == ("2.40.0", "live", set())
