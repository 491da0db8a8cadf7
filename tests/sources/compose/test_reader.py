import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from advisor.models.deployment import Origin
from advisor.sources.compose.reader import read_compose
from advisor.sources.deployment.source_text import SourceText
from advisor.sources.deployment.variables import interpolate, read_env
from tests.deployments.build import (
    CASES,
    REDIS,
    check_paths,
    get_problems,
    read_deployment,
    write_compose,
    write_file,
)
from tests.lab.process import require_program


def read_variables(*files):
    containers = read_compose(files, {}).containers
    return {item.name: {k: str(v) for k, v in item.variables.items()} for item in containers}


@pytest.mark.parametrize(
    ("template", "value"),
    [
        ("$SET-${SET}", "a-a"),
        ("$${SET} $ 5$", "${SET} $ 5$"),
        ("${EMPTY:-x}|${EMPTY-x}|${UNSET-x}", "x||x"),
        ("${SET:+x}|${EMPTY:+x}|${EMPTY+x}|${UNSET+x}", "x||x|"),
        ("${UNSET:-${ALSO:-${SET}}}}", "a}"),
        ("${SET:?needed}", "a"),
        ("${UNSET}", None),
        ("${EMPTY:?needed}", None),
        ("${SET:-x", None),
        ("${{ secrets.KEY }}", None),
    ],
)
def test_interpolation(template, value):
    result = interpolate(SourceText(template, Origin("file")), {"SET": "a", "EMPTY": ""}.get)
    assert (None if result.unresolved else result) == value


def test_env_files_as_people_write_them():
    content = (
        "# é\n\nexport A=p@ss#word%  # note\nB = 'li$teral'\nC=\"${A} \\$x\"\n"
        'D: colon\nE="two\nlines"\n\nF='
    )
    values = read_env(content, ".env", {}.get)
    assert values == {
        "A": "p@ss#word%",
        "B": "li$teral",
        "C": "p@ss#word% $x",
        "D": "colon",
        "E": "two\nlines",
        "F": "",
    }
    assert [value.origin.line for value in values.values()] == [3, 4, 5, 6, 7, 10]


def test_the_shell_counts_before_the_env_file(monkeypatch):
    write_file(".env", "A=file\nB=file\nC=file")
    write_file("one.env", "C=env_file\nD=${A}\nE=env_file")
    write_file(
        "compose.yaml", "services: {a: {env_file: one.env, environment: [A, 'B=$B', E=own, F]}}"
    )
    monkeypatch.setenv("A", "shell")
    expected = {"A": "shell", "B": "file", "C": "env_file", "D": "shell", "E": "own"}
    assert read_variables("compose.yaml") == {"a": expected}


def test_extends_include_and_overrides():
    write_file("lib/base.yaml", "services: {base: {image: x, env_file: a.env, ports: ['1:1']}}")
    write_file("lib/a.env", "A=lib")
    write_file("part/compose.yaml", "services: {b: {image: x, environment: {B: $B}}}")
    write_file("part/.env", "B=part")
    write_file(
        "compose.yaml",
        """
include: [part/compose.yaml]
services:
  a: {extends: {file: lib/base.yaml, service: base}, environment: [C=1, D=1], command: [x, y]}
  c: {extends: a, ports: !reset [], environment: {D: True}}
""",
    )
    write_file("more.yaml", "services: {a: {environment: {C: 2, D: !reset null}, command: z}}")
    assert read_variables("compose.yaml", "more.yaml") == {
        "b": {"B": "part"},
        "a": {"A": "lib", "C": "2"},
        "c": {"A": "lib", "C": "1", "D": "true"},
    }
    _, a, c = read_compose(["compose.yaml", "more.yaml"], {}).containers
    assert (a.command, len(a.ports), c.command, c.ports) == (["z"], 1, ["x", "y"], [])


def test_which_files_go_together():
    write_compose(worker=None)
    write_compose(file="compose.workers.yaml", main=None, db=None, redis=None)
    write_file("compose.override.yaml", "services: {main: {mem_limit: 2g}}")
    write_compose(file="compose.staging.yaml")
    write_file("compose.prod.yaml", "services: {main: {mem_limit: 4g}}")
    default_files = ("compose.yaml", "compose.override.yaml")
    assert {item.files for item in check_paths().deployments} == {
        (*default_files, "compose.workers.yaml"),
        (*default_files, "compose.workers.yaml", "compose.prod.yaml"),
        ("compose.staging.yaml",),
    }
    assert read_deployment("compose.yaml").files == default_files
    assert read_deployment("compose.yaml", "compose.prod.yaml").mains[0].memory_limit == 4 * 1024**3


def test_a_named_env_file_that_only_fills_in_compose_stands_for_the_project():
    write_compose({"EXECUTION_TIMEOUT": "${EXECUTION_TIMEOUT}"})
    write_file(".env", "EXECUTION_TIMEOUT=60\nN8N_HOST=flows.example.com")
    assert ("unknown-setting", "worker", "warning") in get_problems(".env")


def test_profiles_and_compose_file_in_the_env_file():
    write_compose(file="stack.yaml", worker={"profiles": ["queue"]})
    write_file(".env", "COMPOSE_FILE=stack.yaml\nCOMPOSE_PROFILES=other,queue")
    assert get_problems() == set()


def test_a_dockerfile_gives_the_version_and_the_entrypoint():
    write_file(
        "image/Dockerfile", "ARG TAG=1.0.0\nFROM alpine AS tools\nFROM n8nio/n8n:$TAG\nRUN x"
    )
    built = {"image": "acme/flows", "build": {"context": "image", "args": ["TAG=2.41.1"]}}
    write_compose(built, worker={"command": "n8n worker"})
    assert read_deployment().workers[0].version == "2.41.1"
    assert get_problems() == {("wrong-command", "worker", "error")}


@pytest.mark.parametrize(
    "redis",
    [
        {"command": "redis-server /conf/redis.conf", "volumes": ["./conf:/conf", "queue:/data"]},
        {"command": ["sh", "-c", f"{REDIS} --maxmemory-policy $$POLICY"], "POLICY": "allkeys-lfu"},
        {"command": [*REDIS.split(), "--maxmemory-policy allkeys-lfu"]},
        {"image": "redis/redis-stack", "REDIS_ARGS": "--maxmemory-policy allkeys-lfu"},
    ],
)
def test_redis_options_wherever_they_are(redis):
    write_file("conf/redis.conf", 'requirepass "the-redis-password"\nmaxmemory-policy allkeys-lfu')
    write_compose(redis=redis)
    assert get_problems() == {("redis-eviction", "redis", "warning")}


def test_postgres_configuration_file():
    write_file("pg.conf", "# max_connections = 500\nmax_connections = '5'  # small")
    write_compose(db={"command": "-c config_file=/pg.conf", "volumes": ["./pg.conf:/pg.conf:ro"]})
    (finding,) = check_paths().findings
    assert (finding.rule, finding.file, finding.line) == ("pools-exceed-connections", "pg.conf", 2)


@pytest.mark.parametrize(
    ("pool_size", "reserved", "is_exceeded"), [(10, 0, False), (10, 60, True), (2, 95, True)]
)
def test_reserved_connections_reduce_the_available_slots(pool_size, reserved, is_exceeded):
    database = {"command": f"postgres -c reserved_connections={reserved}"}
    write_compose({"DB_POSTGRESDB_POOL_SIZE": str(pool_size)}, db=database)
    rules = [finding.rule for finding in check_paths().findings]
    assert rules == (["pools-exceed-connections"] if is_exceeded else [])


NGINX = """upstream hooks { server hooks:5678; }
server {
  location / { proxy_pass http://main:5678; }
  location %s { proxy_pass http://hooks; }
}"""
CADDY = (
    "a.example {\n  handle %s {\n    reverse_proxy hooks:5678\n  }\n  reverse_proxy main:5678\n}"
)


@pytest.mark.parametrize(
    ("image", "target", "content", "captures_test_paths"),
    [
        ("nginx", "/etc/nginx/conf.d/a.conf", NGINX % "/webhook/", False),
        ("nginx", "/etc/nginx/conf.d/a.conf", NGINX % "/webhook", True),
        ("nginx", "/etc/nginx/conf.d/a.conf", NGINX % "~ ^/(webhook|form)/", False),
        ("nginx", "/etc/nginx/conf.d/a.conf", NGINX % "~ ^/(webhook|form)", True),
        ("caddy", "/etc/caddy/Caddyfile", CADDY % "/webhook/*", False),
        ("caddy", "/etc/caddy/Caddyfile", CADDY % "/webhook*", True),
    ],
)
def test_routes_in_a_mounted_configuration(image, target, content, captures_test_paths):
    write_file("routes", content)
    write_compose(
        hooks={"command": "webhook"}, proxy={"image": image, "volumes": [f"./routes:{target}"]}
    )
    assert {route.service for route in read_deployment().routes} == {"main", "hooks"}
    assert get_problems() == (
        {("webhook-routing", "hooks", "error")} if captures_test_paths else set()
    )


@pytest.mark.parametrize("newline", [b"\r\n", b"\r"])
def test_files_as_other_systems_save_them(newline):
    case = Path(shutil.copytree(CASES / "pool-exceeds-max-connections", "a földer"))
    clean = check_paths(case).findings
    for file in case.iterdir():
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().rstrip().replace(b"\n", newline))
    assert check_paths(case).findings == clean != []


def assert_compose_agrees(*files):
    options = [arg for file in files for arg in ("-f", file)]
    command = [require_program("docker-compose"), *options, "config"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    # The output is a Compose file, so "$" is doubled.
    expected = yaml.safe_load(output.replace("$$", "$"))["services"]
    actual = {item.name: item for item in read_compose(files, {}).containers}
    assert actual.keys() == expected.keys()
    for name, service in expected.items():
        environment, command = service.get("environment", {}), service.get("command") or []
        assert actual[name].variables == {
            k: str(v) for k, v in environment.items() if v is not None
        }
        assert actual[name].command == (
            shlex.split(command) if isinstance(command, str) else command
        )
        assert actual[name].image == service["image"]
        assert actual[name].replicas == service.get("deploy", {}).get("replicas", 1)


# Debian 12 has Compose 1.29, which lacks the long form of env_file that key-missing uses.
COMPARED = {file.parent.name for file in CASES.glob("*/*compose.y*ml")} - {"key-missing"}


@pytest.mark.parametrize("case", sorted(COMPARED))
def test_each_case_is_read_as_docker_compose_reads_it(case):
    assert_compose_agrees(*read_deployment(CASES / case).files)


def test_precedence_and_merging_are_those_of_docker_compose(monkeypatch):
    monkeypatch.setenv("SHELL_WINS", "shell")
    write_file(".env", "SHELL_WINS=file\nexport QUOTED='p@ss #1%'\nEMPTY=\nTAG=2.41.1 # pinned")
    write_file("lib/a.env", "FROM_FILE=lib\nOWN=lib")
    write_file("lib/base.yaml", "services: {base: {image: x, env_file: a.env, command: [a, b]}}")
    write_file(
        "compose.yaml",
        """
x-shared: &shared {A: $SHELL_WINS, B: "${QUOTED}", C: "${EMPTY:-x}${EMPTY-y}", D: 5$$}
services:
  main:
    extends: {file: lib/base.yaml, service: base}
    image: n8nio/n8n:${TAG}
    environment: {<<: *shared, A: own, OWN: own}
  worker: {extends: {service: main}, command: worker 'a b', environment: [SHELL_WINS, UNSET]}
""",
    )
    write_file("more.yaml", "services: {worker: {environment: [B=more], deploy: {replicas: 3}}}")
    assert_compose_agrees("compose.yaml", "more.yaml")
