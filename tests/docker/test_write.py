"""Compose itself resolves the files that `write` generates. No n8n is started."""

import json
from pathlib import Path

import pytest

from tests.cli.run import run_cli, run_cli_json
from tests.cli.write_support import LEGACY_OVERLAY, PLAN_ARGUMENTS, create_env_file
from tests.deployments.build import write_file

pytestmark = pytest.mark.docker

COMPOSE_FILE = """\
services:
  n8n:
    image: n8nio/n8n:${VERSION}
    container_name: n8n
    ports: ["5678:5678"]
    environment: {NODE_FUNCTION_ALLOW_BUILTIN: "os,zlib"}
    labels: ["traefik.enable=true", "traefik.http.routers.n8n.rule=Host(`${DOMAIN}`)"]
    networks: {back: {aliases: [editor]}}
    volumes: ["data:/home/node/.n8n"]
volumes: {data: {name: n8n-data}}
networks: {back: {}}
"""


def read_services(project, data):
    """With the options of the start command that `write` prints."""
    (start,) = [step["command"] for step in data["steps"] if "window" in step["text"]]
    output = project.run_shell(start.replace("up -d", "config --format json")).stdout
    return json.loads(output)["services"]


def create_project():
    write_file("compose.yaml", COMPOSE_FILE)
    create_env_file()
    write_file(".env", f"{Path('.env').read_text()}VERSION=latest\nDOMAIN=flows.example.com\n")


def test_compose_resolves_the_three_overlays(compose_project):
    create_project()
    Path(".env").rename("prod.env")
    target = ("--from", ".", "--env-file", "prod.env", "--to", ".")
    for part in ("postgres", "redis"):
        assert run_cli("write", "--only", part, *target).returncode == 0
    options = ("--webhooks", 1, "--n8n-version", "2.41.1")
    services = read_services(
        compose_project, run_cli_json("write", *target, *PLAN_ARGUMENTS, *options)[1]
    )

    main, worker, webhook = (services[name] for name in ("n8n", "n8n-worker-2", "n8n-webhook"))
    assert main["image"] == worker["image"] == "n8nio/n8n:2.41.1"
    assert main["environment"].items() <= worker["environment"].items()
    assert not {"ports", "labels", "container_name"} & worker.keys()
    assert not worker["networks"]["back"]
    mounts = {volume["target"]: volume.get("source") for volume in worker["volumes"]}
    assert mounts == {"/home/node/.n8n": None, "/mnt/main/home/node/.n8n": "data"}
    rules = [value for name, value in webhook["labels"].items() if name.endswith(".rule")]
    assert [rule.partition(" && ")[0] for rule in rules] == ["(Host(`flows.example.com`))"]


def test_compose_refuses_the_queue_overlay_without_the_postgres_that_was_split_out(compose_project):
    create_project()
    write_file("compose.queue.yaml", LEGACY_OVERLAY)
    data = run_cli_json("write", *PLAN_ARGUMENTS, "--n8n-version", "2.41.1", "--to", ".")[1]
    assert read_services(compose_project, data)["n8n"]["environment"]["DB_TYPE"] == "postgresdb"
    command = "docker compose -f compose.yaml -f compose.queue.yaml config"
    assert "n8n-postgres" in compose_project.run_shell(command, check=False).stderr


def test_compose_resolves_copies_of_the_users_runner(compose_project):
    write_file(
        "compose.yaml",
        """\
services:
  n8n:
    image: n8nio/n8n:2.41.1
    environment: {N8N_RUNNERS_MODE: external, N8N_RUNNERS_AUTH_TOKEN: token}
  runner:
    image: n8nio/runners:2.41.1
    environment: {N8N_RUNNERS_TASK_BROKER_URI: "http://n8n:5679", N8N_RUNNERS_AUTH_TOKEN: token}
    depends_on: [n8n]
""",
    )
    create_env_file()
    data = run_cli_json("write", *PLAN_ARGUMENTS, "--to", ".")[1]
    runner = read_services(compose_project, data)["n8n-worker-runner"]
    assert runner["environment"]["N8N_RUNNERS_TASK_BROKER_URI"] == "http://n8n-worker:5679"


def test_compose_resolves_a_new_installation(compose_project):
    create_env_file()
    write_file(".env", f"{Path('.env').read_text()}N8N_WEBHOOK_URL=https://flows.example.com/\n")
    assert run_cli("write", *PLAN_ARGUMENTS, "--to", ".").returncode == 0
    output = compose_project.run_shell("docker compose config --format json").stdout
    worker = json.loads(output)["services"]["n8n-worker"]
    assert (worker["environment"]["DB_TYPE"], worker.get("ports")) == ("postgresdb", None)
