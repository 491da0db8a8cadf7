"""Every kubectl form of the procedures, fixes and checks, run as printed."""

import ast
import base64
import copy
import re
import shlex
from pathlib import Path

import pytest

import advisor.analysis
from advisor.actions.export import export_procedure
from advisor.actions.target_options import TargetOptions
from advisor.analysis.commands.placeholders import fill_template
from advisor.analysis.diagnosis.remediation import build_resume_command, build_superuser_sql
from advisor.procedures.library import load_procedures
from tests import snapshots
from tests.analysis.diagnosis.scenarios import run_diagnosis
from tests.cli.run import COMMAND
from tests.cli.run import run_cli as run_advisor
from tests.kubernetes import manifests
from tests.kubernetes.commands import (
    apply_manifests,
    list_writes,
    make_builder,
    run_command,
)
from tests.lab.kubernetes_api import KubernetesApi
from tests.lab.kubernetes_cluster import get_owner_name

MAIN, WORKER, WEBHOOK = "statefulsets/p-n8n", "deployments/p-jobs", "deployments/p-hooks"
LOGIN = ["-U", "flows", "-d", "automation"]
EXPORT_DIRECTORY = "/home/node/.n8n/export"

# Placeholders that begin a command: the workload, the container and the start of argv.
PREFIXES = {
    "psql": ("p-db", "server", ["psql", *LOGIN]),
    "redis_cli": ("p-broker", "server", ["redis-cli"]),
    "in_main": ("p-n8n", "app", []),
    "in_worker": ("p-jobs", "app", []),
    "printenv_main": ("p-n8n", "app", ["printenv"]),
    "n8n_on_sqlite": ("p-n8n", "app", ["env", "DB_TYPE=sqlite", "n8n"]),
}
STOP_MAIN, START_MAIN = f"{MAIN}/scale 0", f"{MAIN}/scale 1"
APPLY = [f"{WEBHOOK} 0", f"{WORKER} 0", MAIN]
# Placeholders that change objects: each request's path, and the replicas that it sets.
WRITES = {
    "stop_main": [STOP_MAIN],
    "stop_workers": [f"{WORKER}/scale 0"],
    "stop_webhooks": [f"{WEBHOOK}/scale 0"],
    "start_regular_main": [START_MAIN],
    "start_workers": [f"{WORKER}/scale 3"],
    "start_same_workers": [f"{WORKER}/scale 3"],
    "start_webhooks": [f"{WEBHOOK}/scale 2"],
    "restart_main": [MAIN],
    "restart_workers": [WORKER],
    "restore_regular_mode": [MAIN],
    "stop_for_export": [STOP_MAIN, MAIN, START_MAIN],
    "prepare_import": [STOP_MAIN, *APPLY, MAIN, START_MAIN],
    "start_on_postgres": [STOP_MAIN, MAIN, *APPLY, START_MAIN],
    "switch_main": [STOP_MAIN, MAIN, MAIN, START_MAIN],
    "start_upgraded_main": [*APPLY[:2], f"{MAIN} 0", START_MAIN],
}


@pytest.fixture(scope="module")
def deployed_stack(tmp_path_factory):
    home = [{"name": "home", "mountPath": "/home/node/.n8n"}]
    settings = manifests.QUEUE | {"DB_POSTGRESDB_HOST": "p-pg", "QUEUE_BULL_REDIS_HOST": "p-queue"}
    documents = [
        *manifests.build_unrelated_servers(),
        *manifests.build_server("db", "postgres:17", "pg"),
        *manifests.build_server("broker", "redis:7", "queue"),
        manifests.build_n8n("n8n", settings, kind="StatefulSet", volumeMounts=home),
        manifests.build_n8n("jobs", settings, replicas=3, args=["worker"]),
        manifests.build_n8n("hooks", settings, replicas=2, args=["webhook"]),
    ]
    overlay = manifests.write_overlay(tmp_path_factory.mktemp("it's"), documents, namePrefix="p-")
    with KubernetesApi(tmp_path_factory.mktemp("kubectl")) as server:
        server.environment["PATH"] += f":{Path(COMMAND).parent}"
        apply_manifests(server, f"-k {shlex.quote(overlay)}")
        yield server, overlay, copy.deepcopy(server.cluster)


@pytest.fixture
def api(deployed_stack):
    server, _, cluster = deployed_stack
    server.cluster, server.requests, server.execs = copy.deepcopy(cluster), [], []
    server.respond_to_exec = lambda call: (0, b"role:master\nname=bull:am9icw== db=0\n")
    return server


@pytest.fixture(scope="module")
def builder(deployed_stack):
    return make_builder(deployed_stack[1])


@pytest.fixture(scope="module")
def printed_commands(deployed_stack, tmp_path_factory):
    """What `checklist export` prints for each template, with the stack as its own staging."""
    overlay = Path(deployed_stack[1])
    profile = tmp_path_factory.mktemp("profile") / "advisor.toml"
    profile.write_text(f'[stacks.staging]\nfrom = ["{overlay}"]\n')
    target, commands = TargetOptions(from_paths=(overlay,), profile=profile), {}
    for name in load_procedures():
        for exported in export_procedure(name, target, None).steps:
            offers = dict(exported.commands)
            for command in exported.step.commands:
                if command.label in offers:
                    commands[command.get_template("kubectl")] = offers[command.label]
    return commands


def get_placeholder(template):
    match = re.search(r"\{\{(\w+)\}\}", template)
    return match[1] if match else None


def list_templates(placeholders):
    templates = {
        command.get_template("kubectl")
        for procedure in load_procedures().values()
        for step in procedure.steps
        for command in step.commands
    }
    return sorted(template for template in templates if get_placeholder(template) in placeholders)


def parametrize_templates(*placeholders):
    return pytest.mark.parametrize(
        "template", list_templates(placeholders), ids=lambda template: template[:50]
    )


def list_parameters(parameter_name):
    """The values that the tests of this module run with."""
    return {
        value
        for name, function in globals().items()
        if name.startswith("test_")
        for mark in getattr(function, "pytestmark", ())
        if mark.args[0] == parameter_name
        for value in mark.args[1]
    }


def describe_execs(api):
    assert {call.namespace for call in api.execs} == {"prod"}
    assert not list_writes(api)
    return [(get_owner_name(call.pod), call.container, call.argv) for call in api.execs]


def describe_writes(api):
    descriptions = []
    for request in list_writes(api):
        assert request.method == "PATCH"
        path = request.path.removeprefix("/apis/apps/v1/namespaces/prod/")
        descriptions.append(f"{path} {request.body.get('spec', {}).get('replicas', '')}".strip())
    return descriptions


def assert_reads_logs(api, command, workload_name):
    output = run_command(api, command).stdout.decode()
    names = [pod["metadata"]["name"] for pod in api.cluster.list_pods("prod", workload_name)]
    requests = {
        request.path: request.query for request in api.requests if request.path.endswith("/log")
    }
    query = {"container": "app", "tailLines": "100"}
    assert requests == {f"/api/v1/namespaces/prod/pods/{name}/log": query for name in names}
    assert all(f"log of {name}/app" in output for name in names)


@parametrize_templates(*PREFIXES)
def test_exec_form_delivers_its_arguments_and_stdin(api, builder, printed_commands, template):
    placeholder = get_placeholder(template)
    producer, _, remainder = template.partition(f"{{{{{placeholder}}}}}")
    remainder, _, here_document = remainder.partition("<<'SQL'\n")
    expected_stdin = here_document.removesuffix("SQL")
    if producer:
        expected_stdin = run_advisor(*producer.split()[1:-1]).stdout
        assert expected_stdin
    args = shlex.split(fill_template(builder, remainder.partition(" | grep ")[0]))
    workload_name, container, argv = PREFIXES[placeholder]
    run_command(api, printed_commands[template])
    assert describe_execs(api) == [(workload_name, container, [*argv, *args])]
    assert api.execs[0].stdin.decode() == expected_stdin


@parametrize_templates(*WRITES)
def test_write_form_changes_only_this_stack(api, printed_commands, template):
    run_command(api, printed_commands[template])
    assert describe_writes(api) == WRITES[get_placeholder(template)]
    assert list(Path(api.environment["TMPDIR"]).iterdir()) == []


@parametrize_templates("main_logs", "worker_logs")
def test_logs_form_reads_every_pod(api, printed_commands, template):
    workload_name = "p-n8n" if "main" in template else "p-jobs"
    assert_reads_logs(api, printed_commands[template], workload_name)


@parametrize_templates("back_up_database", "dump_for_drill")
def test_dump_form_saves_the_exact_bytes(api, printed_commands, template):
    content = bytes(range(256)) * 64
    api.respond_to_exec = lambda call: (0, content)
    run_command(api, printed_commands[template])
    assert describe_execs(api) == [("p-db", "server", ["pg_dump", *LOGIN, "--format=custom"])]
    (dump,) = Path("n8n-backups").glob("*.dump")
    assert (dump.read_bytes(), dump.stat().st_mode & 0o777) == (content, 0o600)


@parametrize_templates("back_up_configuration")
def test_configuration_form_saves_main(api, printed_commands, template):
    run_command(api, printed_commands[template])
    assert [request.path for request in api.requests] == [f"/apis/apps/v1/namespaces/prod/{MAIN}"]
    (backup,) = Path("n8n-backups").glob("main-*")
    assert manifests.OLD_IMAGE in backup.read_text()


@parametrize_templates("import_entities")
def test_import_form_runs_only_after_its_guard(api, printed_commands, template):
    run_command(api, printed_commands[template])
    guard, importer = describe_execs(api)
    assert (guard[0], guard[2][:5]) == ("p-db", ["psql", *LOGIN])
    args = ["import:entities", f"--inputDir={EXPORT_DIRECTORY}", "--truncateTables"]
    assert importer == ("p-n8n", "app", ["env", "DB_TYPE=postgresdb", "n8n", *args])
    api.execs.clear()
    api.respond_to_exec = lambda call: (1, b"")
    assert run_command(api, printed_commands[template], check=False).returncode == 1
    assert describe_execs(api) == [guard]


@parametrize_templates("save_key")
def test_key_form_stores_the_exact_bytes_and_prints_none(api, printed_commands, template):
    key = b"-n a'b\"c $HOME %s \\n+/="
    api.respond_to_exec = lambda call: (1, b"")
    assert run_command(api, printed_commands[template], check=False).returncode == 1
    assert describe_execs(api)[0][:2] == ("p-n8n", "app")
    api.respond_to_exec = lambda call: (0, key + b"\n")
    assert (
        run_command(api, printed_commands[template]).stdout
        == b"secret/n8n-encryption-key created\n"
    )
    (request,) = list_writes(api)
    assert (request.method, request.path) == ("POST", "/api/v1/namespaces/prod/secrets")
    assert request.body["data"] == {"N8N_ENCRYPTION_KEY": base64.b64encode(key).decode()}


@parametrize_templates("kubectl")
def test_pod_overview_form_lists_the_namespace(api, printed_commands, template):
    assert b"p-n8n-" in run_command(api, printed_commands[template]).stdout
    group = "apis/metrics.k8s.io/v1beta1" if " top " in template else "api/v1"
    assert f"/{group}/namespaces/prod/pods" in [request.path for request in api.requests]
    assert not list_writes(api)


def test_every_kubectl_form_of_a_procedure_is_executed(printed_commands):
    forms = {template for template, offer in printed_commands.items() if "kubectl " in str(offer)}
    assert forms == list_parameters("template")
    # A form that this stack cannot fill in would escape the comparison above.
    unfilled = [
        template for template, offer in printed_commands.items() if not isinstance(offer, str)
    ]
    assert [template for template in unfilled if not template.startswith("n8n-advisor ")] == []


def list_builder_calls():
    """Each `CommandBuilder` call in the fixes and checks, with samples for computed arguments."""
    calls = set()
    for path in Path(advisor.analysis.__file__).parent.rglob("*.py"):
        if path.parent.name == "commands":
            continue
        receiver = r"[\w.]*builder|CommandBuilder\(\w+\)"
        if path.name == "remediation.py":
            receiver += "|self"
        for node in ast.walk(ast.parse(path.read_text())):
            callee = ast.unparse(node.func) if isinstance(node, ast.Call) else ""
            match = re.fullmatch(rf"(?:{receiver})\.([\w.]+)", callee)
            # A `suggest_*` method only labels a command; the call in its body is listed.
            if match and not match[1].startswith("suggest_"):
                args = (arg.value if isinstance(arg, ast.Constant) else "a $b" for arg in node.args)
                calls.add((match[1], *args))
    return sorted(calls)


def parametrize_calls(*methods):
    calls = [call for call in list_builder_calls() if call[0] in methods]
    return pytest.mark.parametrize("call", calls, ids=" ".join)


@parametrize_calls("run_redis", "run_psql", "run_pg_tool")
def test_client_fix_reaches_the_server_that_n8n_uses(api, builder, call):
    method, *args = call
    run_command(api, getattr(builder, method)(*args))
    expected = {
        "run_redis": ("p-broker", "server", ["redis-cli", *args]),
        "run_psql": ("p-db", "server", ["psql", *LOGIN, "-c", *args]),
        "run_pg_tool": ("p-db", "server", [args[0], *LOGIN, *args[1:]]),
    }
    assert describe_execs(api) == [expected[method]]


@parametrize_calls("control")
def test_control_fix_changes_its_workload(api, builder, call):
    _, verb, role = call
    run_command(api, builder.control(verb, role))
    path, replicas = {"main": (MAIN, 1), "worker": (WORKER, 3), "webhook": (WEBHOOK, 2)}[role]
    if verb == "restart":
        assert describe_writes(api) == [path]
        assert len(api.cluster.started_pods) == replicas
    else:
        assert describe_writes(api) == [f"{path}/scale {replicas}"]


@parametrize_calls("read_logs")
def test_logs_fix_reads_every_pod(api, builder, call):
    role = call[1] if call[1] in ("main", "worker") else "webhook"
    names = {"main": "p-n8n", "worker": "p-jobs", "webhook": "p-hooks"}
    assert_reads_logs(api, builder.read_logs(role), names[role])


@parametrize_calls("scale_workers")
def test_scale_fix_sets_the_total(api, builder, call):
    run_command(api, builder.scale_workers(7))
    assert describe_writes(api) == [f"{WORKER}/scale 7"]


@parametrize_calls("print_settings")
def test_settings_fix_runs_printenv(api, builder, call):
    run_command(api, builder.print_settings("worker", "QUEUE_BULL_PREFIX"))
    assert describe_execs(api) == [("p-jobs", "app", ["printenv", "QUEUE_BULL_PREFIX"])]


@parametrize_calls("redis_client.build")
def test_resume_fix_delivers_its_script_as_one_argument(api, builder, call):
    run_command(api, build_resume_command(builder))
    ((workload_name, _, argv),) = describe_execs(api)
    keys = [f"bull:jobs:{key}" for key in ("paused", "wait", "meta-paused", "meta")]
    assert (workload_name, argv[:2], argv[3:]) == ("p-broker", ["redis-cli", call[1]], ["4", *keys])
    assert 'redis.call("RENAMENX", a, b)' in argv[2]


def test_superuser_fix_logs_in_as_the_role_of_the_image(api, builder):
    run_command(api, build_superuser_sql(builder, "SELECT 1"))
    argv = ["psql", "-U", "postgres", "-d", "automation", "-c", "SELECT 1"]
    assert describe_execs(api) == [("p-db", "server", argv)]


def test_several_mains_fix_keeps_one(api, builder):
    mains = [snapshots.make_instance("main", number) for number in (1, 2)]
    redis = snapshots.make_redis(instances=mains, mains_listening=None)
    diagnosis = run_diagnosis(lambda now: {"redis": redis}, deployment=builder.deployment)
    (step,) = (fix for cause in diagnosis.causes for fix in cause.steps if fix.label == "Keep one")
    run_command(api, step.command)
    assert describe_writes(api) == [START_MAIN]


def test_every_kubectl_form_of_a_fix_or_check_is_executed():
    non_commands = ("get_table", "redis_client.get_prefix")
    forms = {call for call in list_builder_calls() if call[0] not in non_commands}
    assert forms == list_parameters("call")
