"""A command that cannot work is not offered, and the reason names what is missing."""

import pytest

from tests.kubernetes import manifests
from tests.kubernetes.commands import fill_placeholder, get_reason, make_builder
from tests.kubernetes.manifests import build_n8n, build_object, set_metadata, write_yaml

APPLYING = ("switch_main", "start_upgraded_main", "prepare_import", "start_on_postgres")
HOME = [{"name": "home", "mountPath": "/home/node/.n8n"}]
MAIN = build_n8n("n8n", volumeMounts=HOME)
HELM_LABELS = {"app.kubernetes.io/managed-by": "Helm"}


def assert_refused(placeholders, path, reason):
    for placeholder in placeholders:
        assert reason in get_reason(fill_placeholder(placeholder, path)), placeholder


@pytest.mark.parametrize(
    ("documents", "reason"),
    [
        ([set_metadata(MAIN, labels=HELM_LABELS)], "helm upgrade"),
        ([set_metadata(MAIN, labels={"helm.sh/chart": "n8n-1.0.0"})], "helm upgrade"),
        ([set_metadata(MAIN, resourceVersion="7")], "a copy from the cluster"),
        ([MAIN, MAIN], "Deployment n8n is defined more than once"),
        ([MAIN, build_object("Secret", "key", sops={"version": "3"})], "SOPS"),
        ([build_n8n("n8n", volumeMounts=HOME, image="n8nio/n8n:${TAG}")], "is a template"),
        (
            [
                set_metadata(MAIN, namespace="prod"),
                set_metadata(build_object("ConfigMap", "dashboard"), namespace="monitoring"),
            ],
            "ConfigMap dashboard of the namespace monitoring",
        ),
    ],
)
def test_manifests_that_must_not_be_applied(documents, reason):
    path = write_yaml("n8n.yaml", *documents)
    # Without an apply, main would stay idle after the export.
    assert_refused([*APPLYING, "stop_for_export"], path, reason)
    assert "deployment/n8n" in fill_placeholder("stop_main", path)


@pytest.mark.parametrize(
    ("path", "reason"), [("base", "a Kustomize base"), ("base/all.yaml", "beside a kustomization")]
)
def test_a_base_is_not_applied(path, reason):
    manifests.write_overlay(".", [MAIN])
    assert_refused(APPLYING, path, reason)


def test_the_default_release_name_of_helm_is_not_used():
    path = write_yaml("n8n.yaml", set_metadata(MAIN, name="release-name-n8n", labels=HELM_LABELS))
    assert_refused(["stop_main", "main_logs", "in_main"], path, "the release's name")


@pytest.mark.parametrize("kind", ["DaemonSet", "Pod", "ReplicaSet"])
def test_a_workload_that_cannot_be_scaled(kind):
    path = write_yaml("n8n.yaml", build_n8n("n8n", kind=kind, volumeMounts=HOME))
    placeholders = [*APPLYING, "stop_for_export", "stop_main", "start_regular_main"]
    assert_refused(placeholders, path, f"scale: {kind.lower()}/n8n is none")


@pytest.mark.parametrize("kind", ["Pod", "Rollout"])
def test_a_workload_that_cannot_be_edited(kind):
    path = write_yaml("n8n.yaml", build_n8n("n8n", kind=kind))
    assert_refused(["restart_main", "restore_regular_mode"], path, f"{kind.lower()}/n8n is none")


def test_the_pods_of_a_rollout_are_not_entered():
    path = write_yaml("n8n.yaml", build_n8n("n8n", kind="Rollout"))
    assert_refused(["in_main", "main_logs"], path, "rollout/n8n is none")


def test_a_selector_that_matches_the_workers_is_not_used_for_exec():
    worker = build_n8n("jobs", args=["worker"])
    labels = {"app": "n8n", "role": "worker"}
    worker["spec"]["selector"]["matchLabels"] = labels
    worker["spec"]["template"]["metadata"]["labels"] = labels
    path = write_yaml("n8n.yaml", MAIN, worker)
    assert_refused(["in_main", "save_key"], path, "also matches the pods of deployment/jobs")
    assert fill_placeholder("stop_main", path) == "kubectl scale --replicas=0 deployment/n8n"
    assert "deployment/jobs" in fill_placeholder("in_worker", path)


def test_a_worker_in_the_pod_of_main_is_not_scaled():
    worker = {"name": "worker", "image": manifests.OLD_IMAGE, "args": ["worker"]}
    main = build_n8n("n8n")
    main["spec"]["template"]["spec"]["containers"].append(worker)
    assert_refused(["stop_workers"], write_yaml("n8n.yaml", main), "also runs a main")


def test_a_service_without_pods_is_not_entered():
    service = build_object(
        "Service", "pg", spec={"type": "ExternalName", "externalName": "db.test"}
    )
    assert_refused(["back_up_database"], write_yaml("n8n.yaml", MAIN, service), "give --postgres")


def test_more_workers_are_not_requested_against_an_autoscaler():
    scaler = manifests.build_scaled_object("scaler", "jobs")
    path = write_yaml("n8n.yaml", MAIN, build_n8n("jobs", args=["worker"]), scaler)
    assert "a higher minimum in the autoscaler" in get_reason(make_builder(path).scale_workers(5))
