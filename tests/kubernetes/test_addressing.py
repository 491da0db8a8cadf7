"""Which objects a command reaches, for each layout of manifests."""

import shutil
from pathlib import Path

import pytest

from advisor.common.errors import InputError
from tests.cli.run import run_cli_json
from tests.kubernetes import manifests
from tests.kubernetes.commands import (
    apply_manifests,
    fill_placeholder,
    get_app_container,
    list_writes,
    make_builder,
    read_deployment,
    run_command,
)
from tests.kubernetes.manifests import QUEUE, build_n8n, build_object, set_metadata, write_yaml
from tests.lab.kubernetes_api import DEFAULT_NAMESPACE
from tests.lab.kubernetes_cluster import get_owner_name


def test_switch_applies_the_overlay_and_never_the_base(api):
    shutil.copytree(Path(__file__).with_name("kustomize"), "kustomize")
    container = {"name": "n8n", "image": manifests.OLD_IMAGE}
    live = manifests.build_workload("n8n", container, "StatefulSet")
    apply_manifests(api, f"-n prod -f {write_yaml('live.yaml', live)}")
    _, report = run_cli_json("checklist", "export", "switch", "--from", "kustomize")
    (commands,) = (step["commands"] for step in report["steps"] if step["id"] == "main")
    run_command(api, commands[0]["command"])
    path = "/apis/apps/v1/namespaces/prod/statefulsets/n8n"
    assert {request.path for request in list_writes(api)} == {path, f"{path}/scale"}
    (apply,) = (request for request in list_writes(api) if request.path == path)
    assert get_app_container(apply.body)["image"] == "n8nio/n8n:2.41.1"
    assert not any("1.100.0" in str(request.body) for request in api.requests)


def test_nested_overlays_are_addressed_as_kustomize_names_them(api):
    documents = [build_n8n("n8n"), build_n8n("jobs"), build_n8n("hooks", args=["webhook"])]
    manifests.write_overlay(".", documents, namePrefix="a-", nameSuffix="-b")
    container = {"name": "app", "args": ["worker"]}
    patch = build_object(
        "Deployment",
        "a-jobs-b",
        "apps/v1",
        spec={"template": {"spec": {"containers": [container]}}},
    )
    write_yaml("eu/worker.yaml", set_metadata(patch, namespace="prod"))
    rename = "- {op: replace, path: /metadata/name, value: ingest}"
    overlay = {
        "resources": ["../prod"],
        "namespace": "eu",
        "namePrefix": "c-",
        "labels": [{"pairs": {"region": "eu"}, "includeSelectors": True}],
        "replicas": [{"name": "a-jobs-b", "count": 4}],
        "patches": [{"path": "worker.yaml"}, {"target": {"name": "hooks"}, "patch": rename}],
    }
    write_yaml("eu/kustomization.yaml", overlay)
    apply_manifests(api, "-k eu")
    for placeholder in ("stop_main", "start_same_workers", "start_webhooks"):
        run_command(api, fill_placeholder(placeholder, "."))
    prefix = "/apis/apps/v1/namespaces/eu/deployments"
    assert [(request.path, request.body["spec"]["replicas"]) for request in list_writes(api)] == [
        (f"{prefix}/c-a-n8n-b/scale", 0),
        (f"{prefix}/c-a-jobs-b/scale", 4),
        (f"{prefix}/c-ingest/scale", 1),
    ]
    assert api.cluster.list_pods("eu", "c-a-n8n-b") == []


def test_a_base_included_under_two_names_is_refused():
    manifests.write_overlay(".", [build_n8n("n8n")], namePrefix="a-")
    write_yaml(
        "other/kustomization.yaml",
        {"namespace": "prod", "namePrefix": "b-", "resources": ["../base"]},
    )
    write_yaml("all/kustomization.yaml", {"resources": ["../prod", "../other"]})
    with pytest.raises(InputError, match="Deployment n8n is included under two names"):
        read_deployment("all")


def test_apply_names_only_the_files_of_this_stack(api):
    secret_reference = {"secretKeyRef": {"name": "key", "key": "value"}}
    main = build_n8n("n8n", QUEUE | {"N8N_ENCRYPTION_KEY": secret_reference})
    write_yaml("k8s/main.yaml", set_metadata(main, namespace="prod"))
    write_yaml("k8s/key.yaml", build_object("Secret", "key", stringData={"value": "k"}))
    write_yaml("k8s/postgres.yaml", *manifests.build_server("db", "postgres:17", "pg"))
    write_yaml("k8s/unrelated.yaml", *manifests.build_unrelated_servers())
    write_yaml("k8s/other-secret.yaml", build_object("Secret", "app", stringData={"value": "x"}))
    write_yaml("k8s/reset.yaml", build_object("Job", "drop-database", "batch/v1"))
    run_command(api, fill_placeholder("start_upgraded_main", "k8s"))
    assert {
        (request.path, request.body["metadata"]["name"]) for request in list_writes(api)[:-1]
    } == {
        ("/api/v1/namespaces/prod/secrets", "key"),
        ("/api/v1/namespaces/prod/services", "pg"),
        ("/apis/apps/v1/namespaces/prod/deployments", "n8n"),
        ("/apis/apps/v1/namespaces/prod/statefulsets", "db"),
    }


@pytest.mark.parametrize("namespace", ["prod", None])
def test_another_namespace_in_the_directory_is_not_touched(api, namespace):
    main = build_n8n("n8n")
    write_yaml("k8s/n8n.yaml", set_metadata(main, namespace=namespace) if namespace else main)
    others = manifests.build_unrelated_servers()
    write_yaml(
        "k8s/other.yaml", *(set_metadata(document, namespace="monitoring") for document in others)
    )
    run_command(api, fill_placeholder("start_upgraded_main", "k8s"))
    path = f"/apis/apps/v1/namespaces/{namespace or DEFAULT_NAMESPACE}/deployments"
    assert [request.path for request in list_writes(api)] == [path, f"{path}/n8n/scale"]


def test_two_stacks_in_one_directory_are_refused():
    for namespace in ("prod", "staging"):
        write_yaml(f"k8s/{namespace}.yaml", set_metadata(build_n8n("n8n"), namespace=namespace))
    with pytest.raises(InputError, match="several deployments"):
        read_deployment("k8s")


def test_a_service_in_another_namespace_is_entered_there(api):
    container = {"name": "postgres", "image": "postgres:17"}
    service = build_object("Service", "pg", spec={"selector": {"app": "shared"}})
    write_yaml("shared.yaml", manifests.build_workload("shared", container), service)
    apply_manifests(api, "-n data -f shared.yaml")
    main = build_n8n("n8n", QUEUE | {"DB_POSTGRESDB_HOST": "pg.data.svc.cluster.local"})
    local_server = manifests.build_server("db", "postgres:17", "pg")
    overlay = manifests.write_overlay(".", [*local_server, main])
    run_command(api, fill_placeholder("back_up_database", overlay))
    (call,) = api.execs
    assert (call.namespace, get_owner_name(call.pod), call.argv[0]) == ("data", "shared", "pg_dump")


def deploy_redis_with_password(api):
    reference = {"secretKeyRef": {"name": "redis", "key": "password"}}
    main = build_n8n("n8n", QUEUE | {"QUEUE_BULL_REDIS_PASSWORD": reference})
    path = write_yaml("n8n.yaml", main, *manifests.build_server("broker", "redis:7", "queue"))
    apply_manifests(api, f"-f {path}")
    return path


def test_the_redis_password_is_piped_from_main(api):
    path = deploy_redis_with_password(api)
    api.respond_to_exec = lambda call: (0, b"s3cret\n" if "printenv" in call.argv else b"PONG\n")
    assert run_command(api, make_builder(path).run_redis("PING")).stdout == b"PONG\n"
    read, ping = api.execs
    assert (get_owner_name(read.pod), read.argv) == (
        "n8n",
        ["printenv", "QUEUE_BULL_REDIS_PASSWORD"],
    )
    assert (get_owner_name(ping.pod), ping.argv[-1], ping.stdin) == ("broker", "PING", b"s3cret\n")


def test_the_redis_password_is_read_from_the_operator_while_main_has_no_pod(api):
    path = deploy_redis_with_password(api)
    run_command(api, fill_placeholder("stop_main", path))
    result = run_command(api, make_builder(path).run_redis("PING"), stdin=b"s3cret\n", check=False)
    (ping,) = api.execs
    assert (result.returncode, ping.stdin) == (0, b"s3cret")
    assert b"s3cret" not in result.stdout + result.stderr


@pytest.mark.parametrize("kind", ["DaemonSet", "Pod"])
def test_a_workload_without_replicas_can_still_be_read(api, kind):
    path = write_yaml("n8n.yaml", build_n8n("n8n", kind=kind))
    apply_manifests(api, f"-f {path}")
    assert b"/app\n" in run_command(api, fill_placeholder("main_logs", path)).stdout
    run_command(api, make_builder(path).print_settings("main", "EXECUTIONS_MODE"))
    assert [(call.container, call.argv[0]) for call in api.execs] == [("app", "printenv")]
