"""A command addresses the stack in the files, or reports its missing value."""

import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from advisor.actions.stack import open_stack
from advisor.actions.target_options import TargetOptions
from advisor.analysis.commands.builder import CommandBuilder
from advisor.analysis.commands.placeholders import fill_template
from advisor.analysis.engine.checks import run_check
from advisor.analysis.engine.missing_value import MissingValue, catch_missing
from advisor.models.addresses import Addresses, PostgresAddress
from tests import snapshots
from tests.cli.run import run_cli
from tests.deployments.build import HOME, IMAGE, write_compose, write_file

REGULAR = {"EXECUTIONS_MODE": None}
SQLITE_STACK = (
    f"services: {{app: {{image: '{IMAGE}', volumes: {HOME}}}}}\nvolumes: {{home: {{}}}}\n"
)
SECRETS = "N8N_ENCRYPTION_KEY=k\nQUEUE_POSTGRES_PASSWORD=p\nQUEUE_REDIS_PASSWORD=r\n"
UNRELATED = {"a-cache": {"image": "redis:7"}, "a-vectors": {"image": "pgvector/pgvector:pg17"}}


def build_context(*paths, **options):
    target = TargetOptions(from_paths=tuple(map(Path, paths or ["."])), **options)
    sample = snapshots.make_snapshot(addresses=Addresses())
    return snapshots.make_context(sample, deployment=open_stack(target).deployment)


def fill_placeholder(name, *paths, **options):
    return catch_missing(fill_template)(
        CommandBuilder(build_context(*paths, **options)), f"{{{{{name}}}}}"
    )


def get_reason(offer):
    assert isinstance(offer, MissingValue), offer
    return offer.reason


def write_compose_with_unrelated_servers(shared=None, **changes):
    text = Path(write_compose(shared, **changes)).read_text()
    first = "".join(f"  {name}: {service}\n" for name, service in UNRELATED.items())
    write_file("compose.yaml", text.replace("services:\n", f"services:\n{first}"))


def write_overlays():
    write_file(".env", f"{SECRETS}QUEUE_RUNNERS_TOKEN=t\n")
    result = run_cli("write", "--from", ".", "--workers", 2, "--concurrency", 10, "--to", ".")
    assert result.returncode == 0, result.stdout + result.stderr


def test_clients_go_to_the_servers_that_main_names():
    settings = {"DB_POSTGRESDB_USER": "flows", "DB_POSTGRESDB_DATABASE": "automation"}
    write_compose_with_unrelated_servers(settings | {"QUEUE_BULL_REDIS_PASSWORD": None})
    assert fill_placeholder("pg_dump").endswith("exec -T db pg_dump -U flows -d automation")
    assert fill_placeholder("redis_cli").endswith("exec -T redis redis-cli")


def test_a_server_outside_the_project_is_not_taken_for_one_inside():
    hosts = {"DB_POSTGRESDB_HOST": "elsewhere", "QUEUE_BULL_REDIS_HOST": "elsewhere"}
    write_compose_with_unrelated_servers(hosts)
    assert "--postgres" in get_reason(fill_placeholder("pg_dump"))
    assert "--redis" in get_reason(fill_placeholder("redis_cli"))


def test_a_dump_goes_past_pgbouncer_to_its_backend():
    pooler = {"image": "edoburu/pgbouncer", "DB_HOST": "db"}
    write_compose_with_unrelated_servers({"DB_POSTGRESDB_HOST": "pool"}, pool=pooler)
    assert " exec -T db pg_dump " in fill_placeholder("pg_dump")


@pytest.mark.parametrize(("ports", "status"), [(["6379:6379"], "warn"), ([], "pass")])
def test_redis_private_checks_the_redis_that_main_names(ports, status):
    write_compose_with_unrelated_servers(redis={"ports": ports})
    result = run_check("redis-private", build_context())
    assert result.status == status
    assert "a-cache" not in result.summary


def test_two_installs_in_one_project_get_no_command():
    write_compose(other={"DB_POSTGRESDB_DATABASE": "other", "QUEUE_BULL_PREFIX": "other"})
    for name in ("stop_main", "pg_dump", "redis_cli"):
        assert "which n8n is meant" in get_reason(fill_placeholder(name))


def test_every_option_of_the_project_is_repeated():
    write_compose({"N8N_ENCRYPTION_KEY": "${KEY}", "profiles": ["n8n"]})
    write_file("more.yaml", "services: {main: {restart: always}}")
    write_file("prod.env", "KEY=k")
    options = {"env_files": (Path("prod.env"),), "project": "flows"}
    assert fill_placeholder("start_main", "compose.yaml", "more.yaml", **options) == (
        "docker compose -p flows --env-file prod.env --profile n8n -f compose.yaml -f more.yaml "
        "up -d --no-deps main"
    )


def test_an_env_file_named_beside_the_compose_file_is_its_env_file():
    write_compose({"N8N_ENCRYPTION_KEY": "${KEY}", "image": "n8nio/n8n:${N8N_VERSION}"})
    write_file("prod.env", "KEY=k\nN8N_VERSION=2.41.1")
    assert "--env-file prod.env" in fill_placeholder("restart_main", "compose.yaml", "prod.env")


def test_no_container_is_created_with_a_blank_key(monkeypatch):
    write_compose({"N8N_ENCRYPTION_KEY": "${KEY}"})
    assert "N8N_ENCRYPTION_KEY" in get_reason(fill_placeholder("restart_main"))
    assert fill_placeholder("stop_main") == "docker compose -f compose.yaml stop main"
    monkeypatch.setenv("KEY", "from-this-shell")
    result = subprocess.run(
        ["/bin/sh", "-c", fill_placeholder("restart_main")], env={}, capture_output=True
    )
    assert result.returncode != 0
    assert b"KEY" in result.stderr


def test_an_entry_that_lacks_its_equals_sign_is_not_repeated():
    write_compose(main={"N8N_ENCRYPTION_KEY": None})
    text = Path("compose.yaml").read_text()
    entry = "    environment:\n      N8N_ENCRYPTION_KEY hunter2:\n"
    write_file("compose.yaml", text.replace("    environment:\n", entry, 1))
    assert "hunter2" not in get_reason(fill_placeholder("restart_main"))


def test_no_main_is_recreated_whose_data_is_in_its_container():
    write_file("compose.yaml", f"services: {{app: {{image: '{IMAGE}'}}}}")
    for name in ("restart_main", "n8n_on_sqlite"):
        assert "a volume for /home/node/.n8n" in get_reason(fill_placeholder(name))


def test_a_worker_that_is_not_in_the_files_is_not_named():
    write_compose(worker=None)
    for name in ("stop_workers", "worker_logs", "start_workers", "worker"):
        assert "worker" in get_reason(fill_placeholder(name))


def test_a_worker_with_a_container_name_is_not_scaled():
    write_compose(worker={"container_name": "jobs", "deploy": None})
    assert "container_name" in get_reason(CommandBuilder(build_context()).scale_workers(3))


def test_the_export_reads_sqlite_after_the_overlays_are_written():
    write_file("compose.yaml", SQLITE_STACK)
    write_overlays()
    assert fill_placeholder("n8n_on_sqlite").startswith("docker compose -f compose.yaml run ")
    assert "-f compose.postgres.yaml up " in fill_placeholder("start_on_postgres")


def test_no_import_is_offered_while_main_is_set_to_sqlite():
    write_file("compose.yaml", SQLITE_STACK)
    assert "Postgres in the settings of app" in get_reason(fill_placeholder("import_entities"))


def test_the_rollback_keeps_postgres_and_its_start_line_stays_the_same():
    write_file("compose.yaml", SQLITE_STACK)
    write_overlays()
    start = fill_placeholder("start_regular_main")
    subprocess.run(fill_placeholder("restore_regular_mode"), shell=True, check=True)
    assert start == fill_placeholder("start_regular_main")
    assert start == "docker compose -f compose.yaml -f compose.postgres.yaml up -d --no-deps app"
    (main,) = build_context().deployment.processes
    assert (main.get_value("DB_TYPE"), main.get_value("EXECUTIONS_MODE")) == (
        "postgresdb",
        "regular",
    )


def test_an_overlay_that_holds_the_database_settings_is_not_removed():
    write_file("compose.yaml", SQLITE_STACK)
    settings = "{EXECUTIONS_MODE: queue, DB_TYPE: postgresdb, DB_POSTGRESDB_HOST: db}"
    write_file(
        "compose.queue.yaml", f"# compose.yaml\nservices: {{app: {{environment: {settings}}}}}"
    )
    for name in ("restore_regular_mode", "start_regular_main"):
        assert "old database" in get_reason(fill_placeholder(name))


def test_files_edited_by_hand_are_restored_for_the_same_version_only():
    write_compose(REGULAR, worker=None)
    regular = Path("compose.yaml").read_text()
    subprocess.run(fill_placeholder("back_up_configuration"), shell=True, check=True)
    write_compose({"image": "n8nio/n8n:2.42.0"})
    assert subprocess.run(fill_placeholder("restore_regular_mode"), shell=True).returncode != 0
    write_compose()
    assert "says queue already" in get_reason(fill_placeholder("back_up_configuration"))
    subprocess.run(fill_placeholder("restore_regular_mode"), shell=True, check=True)
    assert Path("compose.yaml").read_text() == regular


def test_main_is_not_switched_before_the_files_are():
    write_compose(REGULAR, worker=None)
    assert "EXECUTIONS_MODE=queue" in get_reason(fill_placeholder("switch_main"))


def test_a_failed_dump_replaces_no_earlier_one(tmp_path):
    address = PostgresAddress(host=str(tmp_path), database="n8n", user="n8n")  # No socket is there.
    context = snapshots.make_context(snapshots.make_snapshot(addresses=Addresses(postgres=address)))
    write_file("n8n-backups/drill.dump", "earlier")
    command = fill_template(CommandBuilder(context), "{{dump_for_drill}}")
    result = subprocess.run(command, shell=True, capture_output=True, text=True)
    assert (result.returncode != 0, result.stdout) == (True, "")
    assert Path("n8n-backups/drill.dump").read_text() == "earlier"


@pytest.mark.parametrize(("env_text", "status"), [("N8N_ENCRYPTION_KEY=k", "pass"), ("", "fail")])
def test_the_key_counts_as_pinned_once_the_env_file_has_it(env_text, status):
    write_compose(REGULAR | {"N8N_ENCRYPTION_KEY": None}, worker=None)
    write_file(".env", env_text)
    assert run_check("key-pinned", build_context()).status == status


def test_a_stopped_main_is_not_ready():
    write_compose()
    context = build_context()
    main, worker = context.deployment.processes
    stopped = replace(main, replicas=0, stopped_containers=("main-1",))
    deployment = replace(context.deployment, kind="docker", processes=(stopped, worker))
    assert run_check("main-ready", context).status == "pass"
    assert run_check("main-ready", replace(context, deployment=deployment)).status == "fail"


def test_nothing_is_concluded_about_a_stopped_worker():
    write_compose()
    context = build_context()
    main, worker = context.deployment.processes
    stopped = replace(worker, replicas=0, stopped_containers=("worker-1",))
    deployment = replace(context.deployment, processes=(main, stopped))
    assert run_check("same-key", context).status == "pass"
    assert run_check("same-key", replace(context, deployment=deployment)).status == "unknown"
