"""A marker at any position of any setting reaches no output, generated file or recording."""

import shutil
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from advisor.actions.stack import open_stack
from advisor.actions.target_options import TargetOptions
from advisor.common.errors import InputError
from advisor.models.settings import load_specs
from advisor.sources.deployment.assemble import Assembler
from advisor.sources.deployment.env_files import read_env_files
from tests.cli.write_support import PLAN_ARGUMENTS
from tests.deployments.build import (
    SETTINGS,
    make_services,
    make_workload,
    write_file,
    write_manifests,
)

MARKER = "MARKER7f3aZq"
# Such a password is a valid name, so only its position distinguishes it from one.
PLAIN_MARKER = "hunter2"
SHOWN_SETTINGS = SETTINGS | {
    "DB_POSTGRESDB_HOST": "db.example.com",
    "DB_POSTGRESDB_PORT": "5432",
    "DB_POSTGRESDB_USER": "n8n",
    "DB_POSTGRESDB_DATABASE": "n8n",
    "DB_POSTGRESDB_SCHEMA": "public",
    "DB_TABLE_PREFIX": "n8n_",
    "QUEUE_BULL_PREFIX": "bull",
    "QUEUE_BULL_REDIS_HOST": "redis.example.com",
    "QUEUE_BULL_REDIS_PORT": "6379",
    "QUEUE_BULL_REDIS_DB": "1",
    "QUEUE_BULL_REDIS_USERNAME": "n8n",
    "QUEUE_BULL_REDIS_TLS_SERVERNAME": "redis.example.com",
    "N8N_REDIS_KEY_PREFIX": "n8n",
    "N8N_HOST": "n8n.example.com",
    "N8N_PATH": "/n8n/",
    "N8N_ENDPOINT_HEALTH": "health",
    "N8N_ENDPOINT_WEBHOOK": "hook",
    "N8N_USER_FOLDER": "/home/node",
    "N8N_RUNNERS_TASK_BROKER_URI": "http://worker:5679",
    "N8N_RUNNERS_AUTH_TOKEN_FILE": "/run/secrets/token",
    "NODE_FUNCTION_ALLOW_BUILTIN": "crypto,fs",
    "GENERIC_TIMEZONE": "Europe/Berlin",
    "EXECUTIONS_DATA_SAVE_ON_ERROR": "all",
    "QUEUE_WORKER_CONCURRENCY": "5",
}
DEFAULTS = {name: spec.default for name, spec in load_specs().items()}
CLUSTER = {"QUEUE_BULL_REDIS_CLUSTER_NODES": "a.example.com:6379,b.example.com:6379"}
WRITE_ARGS = ("write", "--from", ".", "--to", ".", *PLAN_ARGUMENTS, "--webhooks", 1)
PREFIXES = ["", *" :@/?#$=,;_-.\n", "${", "?key=", "://", '"']
SUFFIXES = ["", *" :@/=_.}\n", "=\n"]


@st.composite
def plant_marker(draw, text):
    index = draw(st.integers(0, len(text)) | st.sampled_from([text.find("=") + 1, len(text)]))
    end = draw(st.sampled_from([index, index + 1, len(text)]))
    prefix, suffix = draw(st.sampled_from(PREFIXES)), draw(st.sampled_from(SUFFIXES))
    return f"{text[:index]}{prefix}{MARKER}{suffix}{text[end:]}"


def build_entry_strategy(values):
    entries = [f"{name}={value}" for name, value in values.items()]
    return st.sampled_from(entries).flatmap(plant_marker)


def write_deployment(file_format, entry):
    """Main has `entry` last, so that it replaces the valid value that the worker keeps."""
    entries = [f"{name}={value}" for name, value in SHOWN_SETTINGS.items()]
    name, _, value = entry.partition("=")
    if file_format == "env":
        write_file("main.env", "\n".join([*entries, entry]))
        write_file("worker.env", "\n".join(entries))
    elif file_format == "kubernetes":
        main = make_workload("main", settings=SHOWN_SETTINGS | {name: value})
        write_manifests(main, make_workload("worker", settings=SHOWN_SETTINGS, args=["worker"]))
    else:
        workers = {} if file_format == "compose" else {"worker": None}
        write_file(
            "compose.yaml", yaml.safe_dump({"services": make_services(SHOWN_SETTINGS, **workers)})
        )
        main = {"env_file": "main.env"} if file_format == "env_file" else {"environment": [entry]}
        write_file("compose.override.yaml", yaml.safe_dump({"services": {"main": main}}))
        if file_format == "env_file":
            write_file("main.env", entry)


def describe_stack(request):
    """The target's data that could reach a recording, a record or a suggested command."""
    try:
        stack = open_stack(request)
    except InputError as error:
        return str(error)
    parts = (stack.connections, stack.connections.addresses, request.to_args())
    return repr(parts) + msgspec.json.encode(stack.deployment).decode()


def collect_output(run):
    """Of every command that reads the current directory and contacts no server."""
    inputs = set(Path().iterdir())
    outputs = [
        run("check", ".")[1],
        run("checklist", "export", "switch", "--from", ".")[1],
        describe_stack(TargetOptions(from_paths=(Path(),))),
        run(*WRITE_ARGS)[1],
    ]
    outputs += [path.read_text() for path in set(Path().iterdir()) - inputs]
    return "\n".join(outputs)


@settings(max_examples=1500)
@given(build_entry_strategy(DEFAULTS) | build_entry_strategy(SHOWN_SETTINGS | CLUSTER))
def test_the_reader_withholds_a_marker_in_any_setting(entry):
    try:
        source = read_env_files({"main.env": f"EXECUTIONS_MODE=queue\n{entry}\n"})
        output = repr(Assembler().build_deployment(source))
    except InputError as error:
        output = str(error)
    assert MARKER.lower() not in output.lower()


@pytest.mark.parametrize("file_format", ["compose", "main only", "env_file", "env", "kubernetes"])
@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(entry=build_entry_strategy(SHOWN_SETTINGS | CLUSTER))
def test_no_command_repeats_a_marker(run, file_format, entry):
    with TemporaryDirectory() as directory, chdir(directory):
        write_deployment(file_format, entry)
        assert MARKER.lower() not in collect_output(run).lower()


def test_the_output_includes_non_secret_values(run):
    write_deployment("main only", "N8N_ENDPOINT_WEBHOOK=inbound")
    assert "location /inbound/" in collect_output(run)


@pytest.mark.parametrize(
    "entry",
    [
        "QUEUE_BULL_REDIS_HOST=default:{}@redis.example.com",
        "QUEUE_BULL_REDIS_HOST={}@redis.example.com",
        "QUEUE_BULL_REDIS_HOST=redis.example.com:6379,password={}",
        "QUEUE_BULL_REDIS_CLUSTER_NODES=default:{}@a.example.com:6379",
        "QUEUE_BULL_REDIS_PORT=6379 {}",
        "QUEUE_BULL_REDIS_USERNAME=default:{}",
        "DB_POSTGRESDB_HOST=postgres://n8n:{}@db/n8n",
        "DB_POSTGRESDB_DATABASE=n8n?password={}",
        "DB_TYPE={}",
        "N8N_METRICS={}",
        "N8N_WEBHOOK_URL=https://{}@hooks.example.com/",
        "N8N_WEBHOOK_URL=https://hooks.example.com/?k={}",
        "N8N_WEBHOOK_URL=https://hooks.example.com/#{}",
        "N8N_ENCRYPTION_KEY {}",
        "N8N_ENCRYPTION_KEY {}==",
        "N8N_ENCRYPTION_KEY:{}",
        "N8N_ENCRYPTION_KEY_{}=",
        "N8N_ENCRYPTION_KEY_FILE={}",
        "N8N_ENCRYPTION_KEY=pa${}",
        "N8N_ENCRYPTION_KEY=${}",
        "N8N_ENCRYPTION_KEY=\n{}=",
    ],
)
@pytest.mark.parametrize("file_format", ["compose", "env_file", "env"])
def test_a_plain_password_in_a_usual_mistake(run, file_format, entry):
    write_deployment(file_format, entry.format(PLAIN_MARKER))
    assert PLAIN_MARKER not in collect_output(run)


@pytest.mark.parametrize(
    "changes",
    [
        {"worker": {"image": "user:hunter2@registry.example.com/n8n:2.41.1"}},
        {"worker": {"command": "worker --concurrency-hunter2"}},
        {"worker": {"command": "hunter"}},
        {"worker": {"healthcheck": {"test": "wget http://localhost:5678/healthz?key=hunter2"}}},
        {"redis": {"command": "redis-server --appendonly yes hunter2"}},
        {"redis": {"command": "redis-server --maxmemory-policy hunter2"}},
        {"redis": {"command": "redis-server --bind 0.0.0.0 hunter2"}},
        {"redis": {"command": "redis-server hunter2"}},
        {"db": {"command": "postgres -c max_connections=hunter2"}},
    ],
)
def test_a_password_in_another_field_of_a_service(run, changes):
    write_file("compose.yaml", yaml.safe_dump({"services": make_services(**changes)}))
    assert "hunter" not in collect_output(run)


@pytest.mark.parametrize("name", ["compose.yaml", "main.env"])
def test_files_with_several_mistakes(run, name):
    shutil.copy(Path(__file__).with_name("leaks") / name, name)
    output = collect_output(run)
    assert "N8N_ENCRYPTION_KEY" in output
    assert "MK" not in output


def test_withheld_values_are_compared_and_never_pasted(run):
    def list_fixes(worker_url):
        url = {"N8N_WEBHOOK_URL": f"https://{MARKER}@hooks.example.com/"}
        content = make_services(url, worker={"N8N_WEBHOOK_URL": worker_url})
        write_file("compose.yaml", yaml.safe_dump({"services": content}))
        code, result = run.run_json("check", "compose.yaml")
        return code, [finding["fix"] for finding in result["findings"]]

    assert list_fixes(f"https://{MARKER}@hooks.example.com/") == (0, [])
    _, fixes = list_fixes("https://other@hooks.example.com/")
    assert fixes == ["Give every process the N8N_WEBHOOK_URL of main."]


def test_write_does_not_guess_a_withheld_path(run):
    write_deployment("main only", f"N8N_ENDPOINT_WEBHOOK={MARKER}")
    code, output = run(*WRITE_ARGS)
    assert (code, "N8N_ENDPOINT_WEBHOOK at compose.override.yaml:4" in output) == (2, True)


@pytest.mark.parametrize(
    ("flag", "url"),
    [
        ("redis", "redis://{}@cache:6379/0"),
        ("redis", "redis://cache?password={}"),
        ("redis", "redis://cache?prefix=a&password={}&db=1"),
        ("postgres", "postgres://n8n:{}@db/n8n"),
        ("postgres", "postgres://db/n8n?token={}"),
        ("postgres", "postgres://db/n8n?sslpassword={}"),
        ("postgres", "postgres://db/n8n;password={}"),
        ("postgres", "postgres://db/n8n?sslmode=require,{}"),
        ("n8n", "https://{}@n8n.example.com"),
        ("n8n", "https://{}:@n8n.example.com"),
        ("n8n", "https://n8n.example.com/?access={}"),
        ("n8n", "https://n8n.example.com/?{}"),
        ("n8n", "https://n8n.example.com/#{}"),
        ("n8n", "https://n8n.example.com/webhook/{}"),
        ("n8n", "https://n8n.example.com/&token={}"),
    ],
)
def test_a_password_in_the_url_of_a_flag(flag, url):
    assert PLAIN_MARKER not in describe_stack(TargetOptions(**{flag: url.format(PLAIN_MARKER)}))


@given(build_entry_strategy(SHOWN_SETTINGS | CLUSTER))
def test_a_marker_in_the_variables_of_the_shell(entry):
    name, _, value = entry.partition("=")
    with pytest.MonkeyPatch.context() as monkeypatch:
        for key, text in (SHOWN_SETTINGS | {name: value}).items():
            monkeypatch.setenv(key or "EMPTY", text)
        assert MARKER.lower() not in describe_stack(TargetOptions()).lower()


@pytest.mark.parametrize(
    "name", ["queue_bull_redis_prot", "Queue_Bull_Prefix", "N8N_ENCRYPTION_KEYY", "N8N_MY_FLAG"]
)
def test_a_mistyped_name_is_shown(run, name):
    write_file("main.env", f"EXECUTIONS_MODE=queue\n{name}=1\n")
    assert f"n8n does not read {name}" in run("check", ".")[1]


@pytest.mark.parametrize(
    ("file_format", "fix"), [("compose", "Put `=`"), ("kubernetes", "`value`")]
)
def test_an_entry_with_no_equals_sign_is_reported(run, file_format, fix):
    write_deployment(file_format, f"N8N_ENCRYPTION_KEY {MARKER}")
    write_file(".env", "")
    findings = run.run_json("check", ".")[1]["findings"]
    [finding] = [finding for finding in findings if finding["rule"] == "invalid-value"]
    assert fix in finding["fix"]
