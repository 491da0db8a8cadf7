"""The database move and the mode switch are separate files."""

import subprocess
from pathlib import Path

import pytest

from advisor.actions.write import project_overlays
from advisor.common.errors import InputError
from advisor.models.generated_names import OVERLAYS
from advisor.models.plan import Plan
from advisor.sources.discovery.source import read_containers
from tests.cli.run import run_cli, run_cli_json
from tests.cli.write_support import (
    CWD_TARGET,
    LEGACY_OVERLAY,
    PLAN_ARGUMENTS,
    SQLITE_COMPOSE_FILE,
    create_env_file,
    create_regular_project,
    create_sqlite_project,
    get_changes,
    read_directory,
    read_services,
    write_plan,
)
from tests.deployments.build import get_problems, read_deployment, write_compose, write_file

KEY = "N8N_ENCRYPTION_KEY"
LEGACY_VARIABLES = ["EXISTING_ENCRYPTION_KEY", "QUEUE_POSTGRES_PASSWORD", "QUEUE_REDIS_PASSWORD"]


def roll_back():
    Path("compose.queue.yaml").rename("compose.queue.yaml.off")


def create_legacy_project(overlay=LEGACY_OVERLAY):
    write_file("compose.yaml", SQLITE_COMPOSE_FILE)
    write_file("compose.queue.yaml", overlay)
    create_env_file([*LEGACY_VARIABLES, "QUEUE_RUNNERS_TOKEN"])


def test_a_rollback_keeps_main_on_postgres():
    create_sqlite_project()
    assert list(write_plan().files) == ["compose.postgres.yaml", "compose.queue.yaml"]
    assert get_problems() == set()
    roll_back()
    main = read_deployment().mains[0]
    assert (main.get_value("EXECUTIONS_MODE"), main.get_value("DB_TYPE")) == (
        "regular",
        "postgresdb",
    )
    assert set(read_services()) == {"n8n", "n8n-postgres"}


def test_each_server_is_written_alone_and_only_once():
    create_sqlite_project()
    for part in ("postgres", "redis"):
        code, data = run_cli_json("write", "--only", part, "--to", ".")
        assert (code, list(data["files"])) == (0, [f"compose.{part}.yaml"])
        assert read_deployment().mains[0].get_value("EXECUTIONS_MODE") == "regular"
        before = read_directory()
        result = run_cli("write", "--only", part, "--to", ".")
        assert (result.returncode, read_directory()) == (0, before)
        assert f"n8n already has a {part.capitalize()}" in result.stdout
    assert list(write_plan().files) == ["compose.queue.yaml"]
    assert (read_deployment().files, get_problems()) == (("compose.yaml", *OVERLAYS), set())
    services = read_services()
    password = services["n8n-redis"].variables["REDISCLI_AUTH"]
    assert services["n8n-worker"].variables["QUEUE_BULL_REDIS_PASSWORD"] == password


@pytest.mark.parametrize("part", ["postgres", "redis"])
def test_no_server_is_added_beside_the_users_own(part):
    write_compose()
    code, data = run_cli_json("write", "--only", part, "--to", ".")
    assert (code, data["files"], list(read_directory())) == (0, {}, ["compose.yaml"])


def test_only_needs_compose_files():
    result = run_cli("write", "--only", "redis")
    assert (result.returncode, "give --from" in result.stderr) == (2, True)


def test_a_job_on_the_sqlite_file_moves_to_postgres_too():
    create_sqlite_project()
    job = "image: 'n8nio/n8n:2.41.1', command: 'export:workflow --all'"
    jobs = (
        f"  backup: {{{job}, volumes: ['data:/home/node/.n8n']}}\n"
        f"  other: {{{job}, volumes: ['elsewhere:/home/node/.n8n']}}\nvolumes:"
    )
    write_file("compose.yaml", SQLITE_COMPOSE_FILE.replace("\nvolumes:", f"\n{jobs}"))
    write_plan()
    services = read_services()
    assert services["backup"].variables["DB_POSTGRESDB_HOST"] == "n8n-postgres"
    assert services["other"].variables == {}


def test_a_key_on_no_volume_survives_the_rollback():
    write_file("compose.yaml", "services: {n8n: {image: 'n8nio/n8n:2.41.1'}}")
    create_env_file()
    write_plan()
    roll_back()
    assert KEY in read_services()["n8n"].variables


def test_the_key_that_the_checklist_appends_is_used():
    create_regular_project({KEY: None})
    generated = write_plan()
    assert list(generated.files) == ["compose.queue.yaml"]
    assert "EXISTING_ENCRYPTION_KEY" not in repr(generated)
    assert read_services()["n8n-worker"].variables[KEY] == "secret-n8n_encryption_key"


def test_the_steps_define_the_missing_variables_in_the_stacks_env_file():
    write_file("compose.yaml", SQLITE_COMPOSE_FILE.replace("2.41.1", "${VERSION}"))
    write_file("prod.env", f"VERSION=2.41.1\n{KEY}=the-key")
    arguments = ("write", "--env-file", "prod.env", "--project", "flows", *PLAN_ARGUMENTS)
    steps = run_cli_json(*arguments, "--to", ".")[1]["steps"]
    *appends, start = [step["command"] for step in steps if step["command"]]
    for command in appends:
        subprocess.run(["sh", "-c", command], check=True)
    assert len(appends) == 3
    assert start.startswith("docker compose -p flows --env-file prod.env -f compose.yaml -f ")
    data = run_cli_json(*arguments)[1]
    assert [step["command"] for step in data["steps"]] == [start]
    assert not Path(".env").exists()


def test_the_key_is_read_without_the_overlays_that_require_it():
    write_file("compose.yaml", SQLITE_COMPOSE_FILE)
    (command,) = [command for text, command in write_plan().steps if KEY in text]
    assert "docker compose -f compose.yaml exec -T n8n node" in command


@pytest.mark.parametrize("postgres_first", [False, True])
def test_postgres_is_split_out_of_a_legacy_overlay(postgres_first):
    # 0.2.0 numbered a name that one of the user's services had at the time.
    overlay = LEGACY_OVERLAY.replace("n8n-postgres", "n8n-postgres-2")
    create_legacy_project(overlay.replace("postgres:17", "postgres:16"))
    before = read_services()
    if postgres_first:
        assert run_cli("write", "--only", "postgres", "--to", ".").returncode == 0
    generated = write_plan()
    after = read_services()
    for name in ("n8n-postgres-2", "n8n-redis"):
        for field in ("image", "mounts", "variables"):
            assert getattr(after[name], field) == getattr(before[name], field)
    assert before["n8n"].variables.items() <= after["n8n"].variables.items()
    assert ("queue.env" in generated.files, "database" in get_changes(generated)) == (False, False)
    assert get_problems() == set()
    roll_back()
    assert read_deployment().mains[0].get_value("DB_POSTGRESDB_HOST") == "n8n-postgres-2"


def test_a_literal_password_in_a_legacy_overlay_is_not_copied():
    reference = "${QUEUE_POSTGRES_PASSWORD:?set it in .env}"
    create_legacy_project(LEGACY_OVERLAY.replace(reference, "typed-password"))
    with pytest.raises(InputError, match="DB_POSTGRESDB_PASSWORD") as caught:
        write_plan()
    assert "typed-password" not in str(caught.value)


def test_a_smaller_plan_keeps_every_service():
    create_sqlite_project()
    write_plan(Plan(workers=3, concurrency=10, webhook_processors=1))
    names = set(read_services())
    write_plan()
    services = read_services()
    assert (set(services), get_problems()) == (names, set())
    stopped = {name for name, service in services.items() if service.replicas == 0}
    assert stopped == {"n8n-worker-3", "n8n-worker-3-runner", "n8n-webhook"}


def test_postgres_is_rewritten_only_when_the_plan_needs_more_connections():
    create_sqlite_project()
    write_plan()
    assert "compose.postgres.yaml" not in write_plan(Plan(workers=3, concurrency=5)).files
    write_plan(Plan(workers=8, concurrency=5, pool_size=20))
    assert "max_connections=231" in read_services()["n8n-postgres"].command


def test_overlays_are_generated_for_a_floating_tag_without_writing():
    write_file("compose.yaml", SQLITE_COMPOSE_FILE.replace("2.41.1", "latest"))
    source = read_containers(CWD_TARGET)
    for part in ("postgres", "redis"):
        assert project_overlays(source, None, part).files == (
            "compose.yaml",
            f"compose.{part}.yaml",
        )
    projected = project_overlays(source, None, "queue")
    assert projected.files[-1] == "compose.queue.yaml"
    assert "n8n-worker-runner" in [runner.name for runner in projected.runners]
    assert list(read_directory()) == ["compose.yaml"]
