import re
from pathlib import Path

import pytest

from advisor.actions.records import open_record
from advisor.actions.target_options import TargetOptions
from advisor.actions.write import generate_files
from advisor.actions.write_files import save_files
from advisor.common.errors import InputError
from advisor.models.plan import Plan
from advisor.sources.compose.reader import read_compose
from tests.analysis.deployment.examples import BINARY, KEY, LIMIT, OLD, make_runners
from tests.cli.run import run_cli, run_cli_json
from tests.deployments.build import (
    check_paths,
    get_problems,
    read_deployment,
    write_compose,
    write_file,
)

PLAN = Plan(workers=3, concurrency=7, pool_size=4, webhook_processors=2)
NO_QUEUE = dict.fromkeys(["EXECUTIONS_MODE", "QUEUE_BULL_REDIS_HOST", "QUEUE_BULL_REDIS_PASSWORD"])
NO_POSTGRES = dict.fromkeys(["DB_TYPE", "DB_POSTGRESDB_HOST", "DB_POSTGRESDB_PASSWORD"])
PUBLIC = {"ports": ["5678:5678"], "container_name": "n8n", "labels": ["traefik.enable=true"]}


def make_regular(**main):
    return {"worker": None, "redis": None, "main": NO_QUEUE | main}


def write_files(plan=PLAN, **options):
    request = TargetOptions(from_paths=(Path(),) if Path("compose.yaml").exists() else ())
    generated = save_files(
        generate_files(request, plan, output_directory=Path(), **options), Path()
    )
    with Path(".env").open("a") as env:
        env.write(re.sub(r"(?m)=$", "=filled-in", generated.files.get("queue.env", "")))
    return generated


@pytest.mark.parametrize(
    "changes",
    [
        None,
        make_regular(**PUBLIC),
        make_regular(**NO_POSTGRES, **{KEY: None}),
        make_regular(**{LIMIT: "20", BINARY: "filesystem", "stop_grace_period": None}),
        make_regular(**OLD, **{BINARY: "filesystem"}),
        make_regular(image="n8nio/n8n", networks={"back": {"aliases": ["editor"]}, "default": {}}),
        make_regular(**NO_POSTGRES, networks=["back"]),
        make_regular(entrypoint="/bin/sh", command=["-c", "sleep 5; n8n start"]),
        make_regular(N8N_USER_FOLDER="/data", volumes=["./data:/data"]),
        {},
        {"worker": {"deploy": {"replicas": 9}}},
        {"worker": {"deploy": None, "container_name": "w"}},
        make_runners(),
    ],
)
def test_what_is_written_is_the_plan_and_passes_check(changes):
    before = Path(write_compose(**changes)).read_text() if changes is not None else None
    generated = write_files(version="2.41.1" if "1.123" not in (before or "") else None)
    result = check_paths()
    (after,) = result.deployments
    assert (generated.remaining_findings, get_problems(), result.status) == ([], set(), "pass")
    assert sum(worker.replicas for worker in after.workers) == 3
    assert sum(item.replicas for item in after.webhooks) == 2
    assert {worker.concurrency for worker in after.workers} == {7}
    assert {process.pool_size for process in after.processes} == {4}
    assert not re.search("the-(key|db-password|redis-password)", "".join(generated.files.values()))
    assert before in (None, Path("compose.yaml").read_text())


def test_main_keeps_its_key_ports_and_names_to_itself():
    write_compose(**make_regular(**PUBLIC, networks={"back": {"aliases": ["editor"]}}))
    write_files()
    by_name = {item.name: item for item in read_compose(read_deployment().files, {}).containers}
    main, worker = by_name["main"], by_name["n8n-worker"]
    assert main.variables[KEY] == worker.variables[KEY] == "the-key"
    assert (worker.ports, worker.labels, worker.hosts) == ([], {}, ["n8n-worker"])
    assert worker.networks == by_name["n8n-redis"].networks == ["back"]


def test_settings_in_an_override_file_reach_the_workers():
    write_compose(**make_regular())
    write_file(".env", "TOKEN=from-env\n")
    variables = "GENERIC_TIMEZONE: Asia/Tokyo, API_TOKEN: $TOKEN, N8N_ENCRYPTION_KEY: in-override"
    write_file("compose.override.yaml", f"services: {{main: {{environment: {{{variables}}}}}}}")
    files = generate_files(TargetOptions(from_paths=(Path(),)), PLAN).files
    assert "GENERIC_TIMEZONE: Asia/Tokyo" in files["compose.queue.yaml"]
    assert "API_TOKEN: ${TOKEN}" in files["compose.queue.yaml"]
    assert f"\n{KEY}=\n" in files["queue.env"]
    assert not re.search("in-override|from-env", "".join(files.values()))


def test_the_overlay_applies_until_it_is_renamed():
    write_compose(**make_regular())
    write_files()
    assert read_deployment("compose.yaml").workers
    Path("compose.queue.yaml").rename("compose.queue.yaml.off")
    assert not read_deployment("compose.yaml").workers


@pytest.mark.parametrize(
    ("proxy", "target"),
    [("nginx", "/etc/nginx/conf.d/n8n.conf"), ("caddy", "/etc/caddy/Caddyfile")],
)
def test_the_routes_pass_check(proxy, target):
    name = {"nginx": "n8n-routes.conf", "caddy": "n8n-routes.Caddyfile"}[proxy]
    main = {"N8N_DISABLE_PRODUCTION_MAIN_PROCESS": "true", "N8N_ENDPOINT_WEBHOOK": "in"}
    write_compose(main=main, proxy={"image": proxy, "volumes": [f"./{name}:{target}"]})
    write_files(proxy=proxy)
    routes = {route.prefix: route.service for route in read_deployment().routes}
    assert (routes["/in/"], routes["/"], get_problems()) == ("n8n-webhook", "main", set())


def test_a_floating_tag_needs_the_version():
    write_compose(**make_regular(image="n8nio/n8n:latest"))
    with pytest.raises(InputError, match="--n8n-version"):
        write_files()


def test_no_file_is_overwritten():
    write_compose(**make_regular())
    write_file("queue.env", "mine")
    result = run_cli("write", "--workers", 2, "--concurrency", 5, "--to", ".")
    assert (result.returncode, Path("queue.env").read_text()) == (2, "mine")
    assert "queue.env: it exists; nothing was written" in result.stderr
    assert not Path("compose.queue.yaml").exists()


def test_the_plan_comes_from_the_record_and_is_only_printed():
    write_file("main.env", "DB_TYPE=postgresdb\nN8N_ENCRYPTION_KEY=the-key")
    assert run_cli("write", "--from", "main.env").returncode == 2
    open_record(Path("record.toml")).change(lambda record: setattr(record, "plan", PLAN))
    code, data = run_cli_json(
        "write", "--from", "main.env", "--record", "record.toml", "--webhooks", 0
    )
    assert (code, list(data["files"])) == (0, ["queue.env"])
    assert "DB_POSTGRESDB_POOL_SIZE=4" in data["files"]["queue.env"]
    assert "n8n worker --concurrency=7" in [step["command"] for step in data["steps"]]
    assert not Path("queue.env").exists()


def test_the_redis_that_was_given_is_filled_in_but_not_its_password():
    write_file("main.env", "DB_TYPE=postgresdb")
    plan = ["--workers", 2, "--concurrency", 5]
    data = run_cli_json("write", "--from", "main.env", "--redis", "rediss://:pw9@cache:7000", *plan)
    settings = ["HOST=cache", "PORT=7000", "TLS=true", "PASSWORD="]
    expected = [f"# QUEUE_BULL_REDIS_{item}" for item in settings]
    assert data[1]["files"]["queue.env"].splitlines()[-4:] == expected


def test_a_pool_size_that_is_not_given_stays():
    write_compose({"DB_POSTGRESDB_POOL_SIZE": "9"})
    write_files(Plan(workers=2, concurrency=5))
    assert read_deployment().mains[0].pool_size == 9
