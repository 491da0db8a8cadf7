"""How offered commands get a secret on a real engine, and that none of them shows it."""

import contextlib
import os
import pty
import select
import signal
import subprocess
from pathlib import Path

import pytest
import redis
import yaml

from advisor.analysis.commands.builder import CommandBuilder
from tests.docker.commands.offered_commands import export_offers, probe_context
from tests.lab.process import wait_until

pytestmark = pytest.mark.docker

PASSWORD = "a pass;word&of*the#lab"
# How Redis gets the password, how main does, and what marks the command that results.
SOURCES = {
    "container variable": ({"REDIS_PASSWORD": PASSWORD}, PASSWORD, '"$REDIS_PASSWORD"'),
    "REDISCLI_AUTH": ({"REDISCLI_AUTH": PASSWORD}, PASSWORD, "broker redis-cli"),
    "env file": ({}, "${BROKER_PASSWORD}", "-e BROKER_PASSWORD"),
    "main": ({}, PASSWORD, "printenv QUEUE_BULL_REDIS_PASSWORD"),
}


def write_project(project, server_variables, main_password):
    main_variables = {
        "EXECUTIONS_MODE": "queue",
        "QUEUE_BULL_REDIS_HOST": "broker",
        "QUEUE_BULL_REDIS_USERNAME": "bull",
        "QUEUE_BULL_REDIS_PASSWORD": main_password,
    }
    services = {
        "broker": {
            "image": "redis:7",
            "command": "redis-server /etc/redis.conf",
            "environment": server_variables,
            "volumes": ["./redis.conf:/etc/redis.conf:ro"],
            "healthcheck": {"test": ["CMD", "redis-cli", "QUIT"], "interval": "200ms"},
        },
        "editor": {
            "image": "n8nio/n8n:2.41.1",
            "environment": main_variables,
            "volumes": ["./data:/home/node/.n8n"],
        },
    }
    (project.directory / "data").mkdir()
    os.chown(project.directory / "data", 1000, 1000)
    Path("compose.yaml").write_text(yaml.safe_dump({"services": services}))
    Path("redis.conf").write_text(f'user default off\nuser bull on ">{PASSWORD}" ~* &* +@all\n')
    Path("prod.env").write_text(f"BROKER_PASSWORD='{PASSWORD}'\n")


@contextlib.contextmanager
def open_terminal(command):
    """Runs `command` with a controlling terminal. Yields the terminal's master descriptor."""
    master, slave = pty.openpty()
    streams = {"stdin": slave, "stdout": slave, "stderr": slave}
    with subprocess.Popen(["setsid", "--ctty", "bash", "-c", command], **streams) as process:
        try:
            yield master
            assert process.wait(30) == 0
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            os.close(master)
            os.close(slave)


def read_until(terminal, expected):
    output = b""
    while expected.encode() not in output:
        assert select.select([terminal], [], [], 30)[0], f"no {expected!r} in {output!r}"
        output += os.read(terminal, 4096)
    return output.decode()


def list_argument_lists():
    argument_lists = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            argument_lists.append(path.read_text(errors="replace"))
    return argument_lists


def release_blocked_client(project):
    """BLPOP keeps every process of the command alive while their arguments are read."""
    address = project.get_container_address("broker")
    with redis.Redis(address, username="bull", password=PASSWORD) as client:
        wait_until(lambda: client.info()["blocked_clients"], "redis-cli to log in", timeout=30)
        argument_lists = list_argument_lists()
        client.rpush("lab-gate", "released")
    assert any(argv.startswith("redis-cli\0") and "lab-gate" in argv for argv in argument_lists)
    assert not any(PASSWORD in argv for argv in argument_lists)


def build_piped_command():
    return f"{CommandBuilder(probe_context()).run_redis('BLPOP', 'lab-gate', '60')} | grep released"


@pytest.mark.parametrize("source", SOURCES)
def test_the_redis_password_reaches_redis_cli_in_a_pipe(compose_project, source):
    server_variables, main_password, marker = SOURCES[source]
    write_project(compose_project, server_variables, main_password)
    compose_project.run_shell("docker compose --env-file prod.env up -d --wait")
    command = build_piped_command()
    assert marker in command

    with open_terminal(command) as terminal:
        release_blocked_client(compose_project)
        output = read_until(terminal, "released")

    assert output.strip() == "released"
    assert PASSWORD not in command


def test_the_redis_password_is_prompted_for_when_main_is_stopped(compose_project):
    write_project(compose_project, {}, PASSWORD)
    compose_project.run_shell("docker compose up -d --wait && docker compose kill editor")

    with open_terminal(build_piped_command()) as terminal:
        output = read_until(terminal, "Redis password: ")
        os.write(terminal, f"{PASSWORD}\n".encode())
        release_blocked_client(compose_project)
        output += read_until(terminal, "released")

    assert output.split() == ["Redis", "password:", "released"]


def test_no_recreate_is_offered_for_a_secret_that_only_a_shell_had(compose_project, monkeypatch):
    def export_restart():
        return export_offers("redis-lost-data")["close", "Not while the queue is paused"]

    write_project(compose_project, {}, "${FROM_THE_SHELL}")
    compose_project.run_shell(f"FROM_THE_SHELL='{PASSWORD}' docker compose up -d")
    (main,) = compose_project.inspect_service("editor")

    assert export_restart().text is None
    assert "QUEUE_BULL_REDIS_PASSWORD of editor" in export_restart().missing

    # A command that was built in a shell with the variable fails in a shell without it.
    with monkeypatch.context() as patch:
        patch.setenv("FROM_THE_SHELL", PASSWORD)
        command = export_restart().text
    assert PASSWORD not in command
    assert "FROM_THE_SHELL" in compose_project.run_shell(command, check=False).stderr
    assert [container["Id"] for container in compose_project.inspect_service("editor")] == [
        main["Id"]
    ]
