"""Complete procedures on one cluster: which pods run, and what is left afterwards."""

import json
from pathlib import Path

import pytest

from tests.kubernetes import manifests
from tests.kubernetes.commands import (
    apply_manifests,
    fill_placeholder,
    get_app_container,
    get_env,
    list_writes,
    run_command,
    run_step,
)
from tests.kubernetes.manifests import NEW_IMAGE, POSTGRES, QUEUE, build_n8n, write_yaml
from tests.lab.kubernetes_api import DEFAULT_NAMESPACE
from tests.lab.kubernetes_cluster import get_owner_name

PAUSE = "autoscaling.keda.sh/paused-replicas"
PROBE = {"httpGet": {"path": "/healthz", "port": 5678}}


def pop_started_pods(api):
    pods, api.cluster.started_pods = api.cluster.started_pods, []
    return pods


def write_fleet(tag):
    documents = [
        build_n8n("n8n", replicas=1),
        build_n8n("jobs", replicas=3, args=["worker"]),
        build_n8n("elastic", args=["worker"]),
        # Kustomize renames the ScaledObject, but not its target.
        manifests.build_scaled_object("scaler", "elastic-eu"),
        build_n8n("hooks", kind="StatefulSet", replicas=2, args=["webhook"]),
    ]
    images = [{"name": "n8nio/n8n", "newTag": tag}]
    return manifests.write_overlay(".", documents, images=images, nameSuffix="-eu")


def test_upgrade_starts_main_alone_on_the_new_image(api):
    overlay = write_fleet("2.40.0")
    apply_manifests(api, f"-k {overlay}")
    run_step(api, "upgrade-fleet", "stop", overlay)
    assert api.cluster.list_objects("Pod", "prod") == []

    write_fleet("2.41.1")
    api.requests.clear()
    run_step(api, "upgrade-fleet", "main", overlay)
    (main,) = pop_started_pods(api)
    assert (get_owner_name(main), get_app_container(main)["image"]) == ("n8n-eu", NEW_IMAGE)
    *applies, scale = list_writes(api)
    assert scale.path == "/apis/apps/v1/namespaces/prod/deployments/n8n-eu/scale"
    assert not any(request.body.get("spec", {}).get("replicas") for request in applies)
    scaler = api.cluster.get_object("ScaledObject", "prod", "scaler-eu")
    assert scaler["metadata"]["annotations"][PAUSE] == "0"

    run_step(api, "upgrade-fleet", "workers", overlay)
    pods = pop_started_pods(api)
    expected = ["elastic-eu"] * 2 + ["hooks-eu"] * 2 + ["jobs-eu"] * 3
    assert sorted(map(get_owner_name, pods)) == expected
    assert {get_app_container(pod)["image"] for pod in pods} == {NEW_IMAGE}
    scaler = api.cluster.get_object("ScaledObject", "prod", "scaler-eu")
    assert PAUSE not in scaler["metadata"]["annotations"]
    assert scaler["spec"]["scaleTargetRef"]["name"] == "elastic-eu"

    # The operator's next apply must not reset the replicas that KEDA manages.
    api.requests.clear()
    run_command(api, f"kubectl apply -k {overlay}")
    assert [request for request in list_writes(api) if "spec" in request.body] == []
    assert len(api.cluster.list_objects("Pod", "prod")) == 8


@pytest.mark.parametrize(
    ("kind", "launch"),
    [
        ("Deployment", {"command": ["/bin/sh"], "args": ["-c", "sleep 5; n8n start"]}),
        ("StatefulSet", {"args": ["start"]}),
    ],
)
def test_migration_runs_in_an_idle_pod_and_restores_main(api, kind, launch):
    home = [{"name": "home", "mountPath": "/home/node/.n8n"}]
    fields = launch | {"livenessProbe": PROBE, "readinessProbe": PROBE, "volumeMounts": home}
    write_yaml("k8s/n8n.yaml", build_n8n("n8n", {}, kind=kind, replicas=1, **fields))
    apply_manifests(api, "-f k8s")
    run_step(api, "sqlite-to-postgres", "stop", "k8s")
    assert api.requests[-1].query["watch"] == "true"
    run_step(api, "sqlite-to-postgres", "export", "k8s")

    main = build_n8n("n8n", POSTGRES, kind=kind, replicas=1, **fields)
    write_yaml("k8s/n8n.yaml", main)
    write_yaml("k8s/postgres.yaml", *manifests.build_server("db", "postgres:17", "pg"))
    run_step(api, "sqlite-to-postgres", "import", "k8s")
    run_step(api, "sqlite-to-postgres", "counters", "k8s")
    export, _, importer, counters = api.execs
    assert (export.argv[3], importer.argv[3]) == ("export:entities", "import:entities")
    assert get_env(importer.pod) == POSTGRES
    assert counters.stdin.endswith(b"\\gexec\n")
    for call in (export, importer):
        assert (get_owner_name(call.pod), call.container, call.sibling_pods) == ("n8n", "app", [])
    main_pods = [pod for pod in pop_started_pods(api) if get_owner_name(pod) == "n8n"]
    assert len(main_pods) == 2
    for container in map(get_app_container, main_pods):
        assert container["command"] == ["sh", "-c", "trap exit TERM; sleep 2147483647 & wait"]
        assert not container.keys() & {"args", "livenessProbe", "readinessProbe"}

    run_step(api, "sqlite-to-postgres", "start", "k8s")
    (pod,) = pop_started_pods(api)
    assert pod["spec"] == main["spec"]["template"]["spec"]
    assert api.cluster.list_pods(DEFAULT_NAMESPACE, "n8n") == [pod]


def write_mode(mode, source):
    """`source` is how the containers get EXECUTIONS_MODE."""
    settings, fields = QUEUE | {"EXECUTIONS_MODE": mode}, {}
    if source == "valueFrom":
        settings["EXECUTIONS_MODE"] = {
            "configMapKeyRef": {"name": "mode", "key": "EXECUTIONS_MODE"}
        }
    if source == "envFrom":
        del settings["EXECUTIONS_MODE"]
        fields = {"envFrom": [{"configMapRef": {"name": "mode"}}]}
    config = manifests.build_object("ConfigMap", "mode", data={"EXECUTIONS_MODE": mode})
    write_yaml("k8s/settings.yaml", config)
    write_yaml("k8s/main.yaml", build_n8n("n8n", settings, **fields))
    if mode == "queue":
        write_yaml(
            "k8s/worker.yaml", build_n8n("jobs", settings, replicas=2, args=["worker"], **fields)
        )


def get_started_mode(api):
    """The mode of the only pod that main has started, which must be its only pod."""
    (pod,) = (pod for pod in pop_started_pods(api) if get_owner_name(pod) == "n8n")
    assert api.cluster.list_pods(DEFAULT_NAMESPACE, "n8n") == [pod]
    config = api.cluster.get_object("ConfigMap", DEFAULT_NAMESPACE, "mode")
    return get_env(pod).get("EXECUTIONS_MODE") or config["data"]["EXECUTIONS_MODE"]


@pytest.mark.parametrize("source", ["value", "valueFrom", "envFrom"])
def test_switch_rollback_and_switch_again(api, source):
    write_mode("regular", source)
    apply_manifests(api, "-f k8s")
    run_step(api, "switch", "keep", ".")
    write_mode("queue", source)
    run_step(api, "switch", "main", ".")
    assert get_started_mode(api) == "queue"
    run_step(api, "switch", "workers", ".")
    assert len(api.cluster.list_pods(DEFAULT_NAMESPACE, "jobs")) == 2

    for step_id in ("intake", "workers", "main"):
        run_step(api, "rollback", step_id, ".")
    assert get_started_mode(api) == "regular"
    assert api.cluster.list_pods(DEFAULT_NAMESPACE, "jobs") == []

    run_step(api, "switch", "main", ".")
    assert get_started_mode(api) == "queue"


def test_upgrade_pauses_a_new_scaled_object(api):
    scaler = manifests.build_scaled_object("scaler", "jobs")
    write_yaml("k8s/main.yaml", build_n8n("n8n", POSTGRES))
    apply_manifests(api, "-f k8s")
    write_yaml("k8s/main.yaml", build_n8n("n8n"), build_n8n("jobs", args=["worker"]))
    write_yaml("k8s/scaler.yaml", scaler)
    run_step(api, "upgrade-fleet", "main", "k8s")
    created = {
        request.body["kind"]: request.body
        for request in list_writes(api)
        if request.method == "POST"
    }
    assert created["Deployment"]["spec"]["replicas"] == 0
    assert created["ScaledObject"]["metadata"]["annotations"][PAUSE] == "0"
    assert created["ScaledObject"]["spec"] == scaler["spec"]


def test_stop_ignores_an_evicted_pod_and_can_be_repeated(api):
    path = write_yaml("n8n.yaml", build_n8n("n8n", replicas=2))
    apply_manifests(api, f"-f {path}")
    evicted, _ = api.cluster.list_pods(DEFAULT_NAMESPACE, "n8n")
    evicted["status"]["phase"] = "Failed"
    for _ in range(2):
        run_command(api, fill_placeholder("stop_main", path))
        assert api.cluster.list_pods(DEFAULT_NAMESPACE, "n8n") == [evicted]


def test_switch_leaves_main_running_if_the_manifests_do_not_render(api):
    path = write_yaml("n8n.yaml", build_n8n("n8n"))
    apply_manifests(api, f"-f {path}")
    command = fill_placeholder("switch_main", path)
    Path(path).write_text(json.dumps({"kind": "Deployment"}))
    assert run_command(api, command, check=False).returncode == 1
    assert list_writes(api) == []
