"""What the queue overlay configures beyond the mode, and when it does not."""

import json
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from advisor.actions.records import open_record
from advisor.actions.write import generate_files
from advisor.analysis.install import get_user_directory, resolve_shared_path
from advisor.generators.labels import build_webhook_labels
from advisor.generators.shutdown import LongestRun
from advisor.models.plan import Plan
from tests.analysis.deployment.examples import OLD
from tests.cli.run import run_cli, run_cli_json
from tests.cli.write_support import (
    CWD_TARGET,
    PLAN_ARGUMENTS,
    TWO_WORKERS,
    WITH_WEBHOOKS,
    create_regular_project,
    get_changes,
    read_services,
    write_plan,
)
from tests.deployments.build import (
    SETTINGS,
    get_findings,
    get_problems,
    read_deployment,
    write_compose,
    write_file,
)
from tests.lab.history import make_history, store_history
from tests.lab.tables import create_tables

SHUTDOWN = "N8N_GRACEFUL_SHUTDOWN_TIMEOUT"
BUFFER = "client-output-buffer-limit"
REDIS_CLIENT = {"QUEUE_BULL_REDIS_HOST": "redis", "QUEUE_BULL_REDIS_PASSWORD": "${REDIS_PASSWORD}"}
TRAEFIK_LABELS = [
    "traefik.enable=true",
    "traefik.http.routers.n8n.rule=Host(`${DOMAIN}`)",
    "traefik.http.routers.n8n.entrypoints=websecure",
    "traefik.http.routers.n8n.tls.certresolver=acme",
    "traefik.http.routers.n8n.middlewares=hsts,login",
    "traefik.http.middlewares.hsts.headers.STSSeconds=315360000",
    "traefik.http.middlewares.login.basicauth.users=admin:hunter2",
]


def append_variable(line):
    write_file(".env", f"{Path('.env').read_text()}{line}\n")


def get_stop_times():
    return {(item.get_value(SHUTDOWN), item.stop_grace_s) for item in read_deployment().processes}


def test_the_shutdown_timeout_follows_the_targets_history():
    create_regular_project()
    tables = create_tables(Path("database.sqlite"))
    store_history(tables, make_history([0, 60, 120], [2, 240, 3]))
    data = run_cli_json("write", "--from", ".", *tables.target, *PLAN_ARGUMENTS, "--to", ".")[1]
    assert get_stop_times() == {(300, 315)}
    changes = {change["id"]: change["text"] for change in data["changes"]}
    assert "the database's history took 4 min" in changes["shutdown-timeout"]
    assert read_services()["n8n-worker-runner"].stop_grace_s > 300
    write_plan()
    assert get_stop_times() == {(300, 315)}


def test_the_shutdown_timeout_follows_the_record():
    create_regular_project()
    sections = {"sizing": {"longest_run_s": 100.0}}
    open_record(Path("record.toml")).change(lambda record: setattr(record, "sections", sections))
    result = run_cli("write", "--record", "record.toml", *PLAN_ARGUMENTS, "--to", ".")
    assert get_stop_times() == {(130, 145)}
    assert "the record's plan" in result.stdout


@pytest.mark.parametrize(
    ("configured", "seconds", "expected", "remark"),
    [
        (None, None, 30, "No run time was measured"),
        (None, 3, 30, "took 3 s"),
        ("600", 240, 600, "took 4 min"),
        (None, 86_400, 3600, "still cuts such a run short"),
    ],
)
def test_the_shutdown_timeout_has_bounds(configured, seconds, expected, remark):
    create_regular_project({SHUTDOWN: configured} if configured else {})
    generated = write_plan(recorded_run=seconds and LongestRun(seconds, "the history"))
    assert get_stop_times() == {(expected, expected + 15)}
    assert remark in get_changes(generated)["shutdown-timeout"]


@pytest.mark.parametrize(
    ("main", "expected"), [({}, 256), ({"N8N_WEBHOOK_RESPONSE_RELAY_SIZE_MAX": "200"}, 800)]
)
def test_a_new_redis_has_a_buffer_for_the_response_limit(main, expected):
    create_regular_project(main)
    write_plan()
    assert read_deployment().redis[0].options[BUFFER].text == f"pubsub {expected}mb 0 0"
    assert "redis-drops-responses" not in {rule for rule, _, _ in get_findings()}


def test_the_users_redis_gets_the_buffer_in_the_overlay():
    command = "redis-server --requirepass ${REDIS_PASSWORD} --appendonly yes"
    create_regular_project(REDIS_CLIENT, redis={"command": command}, cache={"image": "redis:7"})
    append_variable("REDIS_PASSWORD=hunter2")
    generated = write_plan()
    services = read_services()
    expected = f"redis-server --requirepass hunter2 --appendonly yes --{BUFFER} pubsub 256mb 0 0"
    assert (" ".join(services["redis"].command), services["cache"].command) == (expected, [])
    assert ("hunter2" in repr(generated), get_problems()) == (False, set())


@pytest.mark.parametrize(
    "redis", [{}, {"command": "redis-server --requirepass ${REDIS_PASSWORD}", "volumes": None}]
)
def test_a_redis_that_cannot_be_redefined_gets_a_command(redis):
    create_regular_project(REDIS_CLIENT, redis=redis)
    append_variable("REDIS_PASSWORD=the-redis-password")
    generated = write_plan()
    (command,) = [command for text, command in generated.steps if f"--{BUFFER}" in text]
    assert " redis " in command
    assert command.endswith(f"CONFIG SET {BUFFER} 'pubsub 256mb 0 0'")
    assert BUFFER not in generated.files["compose.queue.yaml"]
    assert "the-redis-password" not in repr(generated)


@pytest.mark.parametrize(
    "changes",
    [
        {"redis": {"command": f"redis-server --{BUFFER} pubsub 1gb 0 0"}},
        {"shared": {"N8N_WEBHOOK_RESPONSE_RELAY_SIZE_MAX": "4"}},
    ],
)
def test_a_sufficient_buffer_is_left_alone(changes):
    write_compose(**changes)
    assert BUFFER not in repr(write_plan())


@pytest.mark.parametrize(
    ("main", "directory"),
    [
        ({}, "/home/node/.n8n/storage"),
        ({"volumes": ["./n8n data:/home/node/.n8n"]}, "/home/node/.n8n/storage"),
        ({"volumes": ["/srv/n8n:/home/node"]}, "/home/node/.n8n/storage"),
        ({"N8N_USER_FOLDER": "/data", "volumes": ["./data:/data"]}, "/data/.n8n/storage"),
        ({"N8N_STORAGE_PATH": "/files", "volumes": ["files:/files"]}, "/files"),
        ({"N8N_BINARY_DATA_STORAGE_PATH": "/home/node/.n8n/files"}, "/home/node/.n8n/files"),
        (
            OLD | {"N8N_DEFAULT_BINARY_DATA_MODE": "filesystem"},
            "/home/node/.n8n/binaryData",
        ),
    ],
)
def test_workers_read_mains_storage_but_not_its_user_folder(main, directory):
    create_regular_project(main)
    generated = write_plan(WITH_WEBHOOKS)
    after = read_deployment()
    for process in (*after.workers, *after.webhooks):
        path = process.get_value("N8N_BINARY_DATA_STORAGE_PATH") or process.get_value(
            "N8N_STORAGE_PATH"
        )
        assert (
            resolve_shared_path(process, path)
            == resolve_shared_path(after.mains[0], directory)
            is not None
        )
        assert resolve_shared_path(process, f"{get_user_directory(process)}/config") is None
    assert "from `filesystem` to" in get_changes(generated)["binary-data-mode"]
    assert get_problems() == set()


@pytest.mark.parametrize("name", ["binaryData", "storage"])
def test_the_entrypoint_selects_the_directory_that_main_uses(name, tmp_path):
    create_regular_project()
    write_plan()
    worker = read_services()["n8n-worker"]
    (tmp_path / "home/node/.n8n" / name).mkdir(parents=True)
    shell, flag, script, program = worker.entrypoint
    script = script.replace("/mnt/main", str(tmp_path))
    script = script.replace("tini -- /docker-entrypoint.sh", 'echo "$N8N_STORAGE_PATH"')
    output = subprocess.check_output(
        [shell, flag, script, program, *worker.command],
        env={"N8N_STORAGE_PATH": worker.variables["N8N_STORAGE_PATH"], "PATH": "/usr/bin:/bin"},
        text=True,
    )
    assert output.endswith(f"/home/node/.n8n/{name} worker --concurrency=10\n")


def test_a_volume_from_an_override_file_is_shared_by_its_key():
    create_regular_project({"volumes": None})
    override = "services: {main: {volumes: ['home:/home/node/.n8n']}}\nvolumes: {home: {name: n8n}}"
    write_file("compose.override.yaml", override)
    assert "- home:/mnt/main/home/node/.n8n\n" in write_plan().files["compose.queue.yaml"]


@pytest.mark.parametrize(
    ("main", "expected"),
    [({}, "/mnt/main/home/node/.n8n/custom"), ({"N8N_CUSTOM_EXTENSIONS": "/nodes"}, "/nodes")],
)
def test_workers_load_mains_custom_nodes(main, expected):
    create_regular_project(main)
    write_plan()
    assert read_services()["n8n-worker"].variables["N8N_CUSTOM_EXTENSIONS"] == expected


def test_nothing_is_shared_when_files_are_not_on_disk():
    create_regular_project({"N8N_DEFAULT_BINARY_DATA_MODE": "database"})
    generated = write_plan()
    assert "/mnt/main" not in generated.files["compose.queue.yaml"]
    assert not {"binary-data-mode", "binary-files"} & get_changes(generated).keys()


def test_files_on_no_volume_are_reported():
    create_regular_project({"volumes": None})
    assert "Workers cannot read" in get_changes(write_plan())["binary-files"]


def test_each_worker_has_a_runner_with_mains_settings():
    create_regular_project({"GENERIC_TIMEZONE": "Asia/Tokyo", "networks": ["back"]})
    write_plan(Plan(workers=2, concurrency=15))
    services = read_services()
    for name in ("n8n-worker", "n8n-worker-2"):
        worker, runner = services[name], services[f"{name}-runner"]
        assert (runner.image, runner.networks) == ("n8nio/runners:2.41.1", ["back"])
        assert worker.variables["N8N_RUNNERS_MODE"] == "external"
        assert runner.variables == {
            "GENERIC_TIMEZONE": "Asia/Tokyo",
            "N8N_RUNNERS_TASK_TIMEOUT": "300",
            "N8N_RUNNERS_MAX_CONCURRENCY": "15",
            "N8N_RUNNERS_GRACEFUL_SHUTDOWN_TIMEOUT": "30",
            "N8N_RUNNERS_TASK_BROKER_URI": f"http://{name}:5679",
            "N8N_RUNNERS_AUTH_TOKEN": worker.variables["N8N_RUNNERS_AUTH_TOKEN"],
        }
    assert len(read_deployment().runners) == 2


def test_allowed_builtin_modules_pass_the_launcher():
    name = "NODE_FUNCTION_ALLOW_BUILTIN"
    create_regular_project({name: "crypto,zlib"})
    write_plan()
    runner = read_services()["n8n-worker-runner"]
    (config,) = json.loads(runner.read_file("/etc/n8n-task-runners.json"))["task-runners"]
    assert runner.variables[name] == "crypto,zlib"
    assert (name in config["allowed-env"], config["env-overrides"]) == (True, {})


@pytest.mark.parametrize(
    ("main", "reason"),
    [
        ({"NODE_FUNCTION_ALLOW_EXTERNAL": "lodash"}, "lacks the packages"),
        ({"image": "n8nio/n8n:1.123.81"}, "N8N_RUNNERS_ENABLED is off"),
        ({"image": "n8nio/n8n:1.100.0", "N8N_RUNNERS_ENABLED": "true"}, "begins with n8n 1.111"),
    ],
)
def test_no_runner_is_added_where_code_nodes_would_break(main, reason):
    create_regular_project(main)
    assert reason in get_changes(write_plan())["task-runners"]
    after = read_deployment()
    assert (after.runners, [item.replicas for item in after.workers]) == ((), [2])


def test_the_users_runner_is_copied():
    token = {"N8N_RUNNERS_AUTH_TOKEN": "the-token"}
    main = {"N8N_RUNNERS_MODE": "external", "N8N_RUNNERS_BROKER_LISTEN_ADDRESS": "0.0.0.0"}
    runner = {"image": "own/runners:7", "N8N_RUNNERS_TASK_BROKER_URI": "http://main:5679"}
    create_regular_project(main | token, runner=runner | token | {"depends_on": ["main"]})
    generated = write_plan()
    assert read_services()["n8n-worker-2-runner"].image == "own/runners:7"
    assert ("TOKEN" in generated.files["compose.queue.yaml"], get_problems()) == (False, set())


@pytest.mark.parametrize(
    ("main", "plan", "expected"),
    [({}, TWO_WORKERS, 0), ({}, WITH_WEBHOOKS, 1), ({"N8N_PROXY_HOPS": "2"}, WITH_WEBHOOKS, 2)],
)
def test_proxy_hops_are_set_with_routes(main, plan, expected):
    create_regular_project(main)
    generated = write_plan(plan)
    assert {item.get_value("N8N_PROXY_HOPS") for item in read_deployment().processes} == {expected}
    assert ("proxy-hops" in get_changes(generated)) == (expected == 1)


def test_a_stack_with_traefik_labels_gets_labels():
    create_regular_project({"labels": TRAEFIK_LABELS})
    append_variable("DOMAIN=flows.example.com")
    generated = write_plan(WITH_WEBHOOKS)
    assert list(generated.files) == ["compose.queue.yaml"]
    assert "Host(`${DOMAIN}`)" in generated.files["compose.queue.yaml"]
    assert "hunter2" not in repr(generated)
    routes = {(item.host, item.prefix): item.service for item in read_deployment().routes}
    assert routes["flows.example.com", "/webhook/"] == "n8n-webhook"
    assert (routes["flows.example.com", "/"], get_problems()) == ("main", set())
    labels = read_services()["n8n-webhook"].labels
    expected = {
        "traefik.http.routers.n8n-webhooks.entrypoints": "websecure",
        "traefik.http.routers.n8n-webhooks.tls.certresolver": "acme",
        "traefik.http.routers.n8n-webhooks.middlewares": "hsts,login",
        "traefik.http.routers.n8n-webhooks.service": "n8n-webhooks",
        "traefik.http.services.n8n-webhooks.loadbalancer.server.port": "5678",
        "traefik.http.middlewares.hsts.headers.STSSeconds": "315360000",
    }
    assert expected.items() <= labels.items()
    assert "traefik.http.routers.n8n.rule" not in labels


def test_a_stack_without_labels_gets_a_traefik_file():
    create_regular_project()
    assert "n8n-routes.traefik.yaml" in write_plan(WITH_WEBHOOKS, proxy="traefik").files
    assert read_services()["n8n-webhook"].labels == {}


@pytest.mark.parametrize(
    ("rule", "base_path", "expected"),
    [
        ("Host(`a`) || Host(`b`)", "/", "(Host(`a`) || Host(`b`)) && (PathPrefix(`/webhook/`))"),
        ("Host(`a`) && PathPrefix(`/`)", "/", "(Host(`a`)) && (PathPrefix(`/webhook/`))"),
        ("Host(`a`) && PathPrefix(`/webhook/x`)", "/", "(Host(`a`)) && (PathPrefix(`/webhook/x`))"),
        ("PathPrefix(`/n8n`)", "/n8n/", "PathPrefix(`/n8n/webhook/`)"),
        ("Host(`a`) && PathPrefix(`/rest`)", "/", None),
    ],
)
def test_a_router_is_narrowed_to_the_production_paths(rule, base_path, expected):
    main = {"traefik.http.routers.a.rule": rule}
    labels = build_webhook_labels(main, ["webhook"], "5678", base_path)
    assert labels.get("traefik.http.routers.a-webhooks.rule") == expected


def test_only_images_on_mains_database_are_pinned():
    database = {name: value for name, value in SETTINGS.items() if name.startswith("DB_")}
    image = {"image": "n8nio/n8n:latest"}
    script = {"entrypoint": "/bin/sh", "command": ["-c", "n8n import:workflow --input=/in"]}
    backup = {"command": "export:workflow --all", "profiles": ["backup"]}
    create_regular_project(
        image,
        init=image | database | script,
        backup=image | database | backup | {"image": "docker.n8n.io/n8nio/n8n:2.30.0"},
        staging=image | database | {"DB_POSTGRESDB_DATABASE": "staging", "profiles": ["staging"]},
        tool=image | {"command": "--version"},
    )
    generated = write_plan(version="2.41.1")
    images = {name: item.image for name, item in read_services().items()}
    assert images["main"] == images["init"] == images["n8n-worker"] == "n8nio/n8n:2.41.1"
    assert images["backup"] == "docker.n8n.io/n8nio/n8n:2.41.1"
    assert images["staging"] == images["tool"] == "n8nio/n8n:latest"
    assert get_changes(generated)["image-version"] == "Pinned to 2.41.1: main, init, backup."


def test_a_version_that_contradicts_mains_tag_is_refused():
    create_regular_project()
    result = run_cli("write", *PLAN_ARGUMENTS, "--n8n-version", "2.40.7")
    assert (result.returncode, "2.41.1" in result.stderr) == (2, True)


def test_only_real_changes_are_named():
    write_compose()
    assert not {"executions-mode", "manual-runs"} & get_changes(write_plan()).keys()
    Path("compose.queue.yaml").unlink()
    create_regular_project({"N8N_CONCURRENCY_PRODUCTION_LIMIT": "5"})
    changes = get_changes(generate_files(CWD_TARGET, TWO_WORKERS))
    assert {"executions-mode", "manual-runs", "concurrency-limit", "task-runners"} <= changes.keys()
    output = run_cli("write", *PLAN_ARGUMENTS).stdout
    assert all(text in output for text in changes.values())


def test_variables_alone_get_the_timeout_and_the_proxy_hops():
    write_file("main.env", "DB_TYPE=postgresdb")
    request = replace(CWD_TARGET, from_paths=(Path("main.env"),))
    longest_run = LongestRun(240, "the history")
    generated = generate_files(request, WITH_WEBHOOKS, measure=lambda _: longest_run)
    assert {f"{SHUTDOWN}=300", "N8N_PROXY_HOPS=1"} <= set(generated.files["queue.env"].splitlines())
