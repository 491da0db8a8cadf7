"""`checklist export`: a complete procedure with this stack's commands, from the files alone."""

import shlex
import socket
import subprocess
from pathlib import Path

import pytest

from advisor.actions.export import export_procedure
from advisor.actions.records import open_record
from advisor.actions.target_options import TargetOptions
from advisor.cli.main import build_parser
from advisor.models.plan import Plan
from advisor.procedures.library import load_procedures
from tests.cli.run import run_cli, run_cli_json
from tests.deployments.build import (
    HOME,
    IMAGE,
    SETTINGS,
    make_workload,
    write_compose,
    write_file,
    write_manifests,
)

SQLITE_STACK = (
    f"services: {{app: {{image: '{IMAGE}', volumes: {HOME}}}}}\nvolumes: {{home: {{}}}}\n"
)


def export_commands(*args):
    """By step id."""
    exit_code, report = run_cli_json("checklist", "export", *args)
    assert exit_code == 0
    return {step["id"]: step["commands"] for step in report["steps"]}


def save_plan(**fields):
    file = open_record(Path("plan.toml"))
    file.change(lambda record: setattr(record, "plan", Plan(**fields)))
    return "--record", "plan.toml"


def write_target(kind):
    if kind == "env":
        return write_file(
            "main.env", "\n".join(f"{name}={value}" for name, value in SETTINGS.items())
        )
    if kind == "kubernetes":
        return write_manifests(make_workload("n8n"), make_workload("jobs", args=["worker"]))
    if kind == "sqlite":
        return write_file("it's here/compose.yaml", SQLITE_STACK)
    return write_compose(file="it's here/compose.yaml")


@pytest.mark.parametrize("kind", ["env", "compose", "sqlite", "kubernetes"])
def test_every_shipped_command_is_valid_shell_and_holds_no_secret(kind):
    request = TargetOptions(from_paths=(Path(write_target(kind)),))
    commands = {
        offer
        for name in load_procedures()
        for step in export_procedure(name, request, None).steps
        for _, offer in step.commands
        if isinstance(offer, str)
    }
    script = "\n".join(commands)
    assert len(commands) > 25
    for text in ("{{", "the-key", "the-db-password", "the-redis-password"):
        assert text not in script
    result = subprocess.run(["sh", "-n"], input=script, text=True, capture_output=True)
    assert result.returncode == 0, result.stderr
    for command in commands:
        if command.startswith("n8n-advisor") and "|" not in command:
            args = shlex.split(command)[1:]
            build_parser(args[:1]).parse_args(args)


def test_the_cutover_includes_the_switch_and_writes_nothing():
    write_compose()
    _, report = run_cli_json("checklist", "export", "cutover", "--from", "compose.yaml")
    numbers = [step["number"] for step in report["steps"]]
    assert numbers[8:] == ["9", *(f"9.{number}" for number in range(1, 10)), "10"]
    assert [path.name for path in Path().iterdir()] == ["compose.yaml"]


def test_no_server_is_contacted():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        ports = {"main": 5678, "db": 5432, "redis": 6379}
        write_compose(
            **{name: {"ports": [f"127.0.0.1:{port}:{target}"]} for name, target in ports.items()}
        )
        commands = export_commands("cutover", "--from", "compose.yaml")
        assert f"127.0.0.1:{port}/n8n_scratch" in commands["postgres"][2]["command"]
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_a_command_that_lacks_a_value_is_null_and_says_which():
    stop_main = export_commands("rollback")["intake"][0]
    assert stop_main["command"] is None
    assert "--docker or --from" in stop_main["missing"]
    assert "cannot be filled in" in run_cli("checklist", "export", "rollback").stdout


def test_commands_after_write_name_the_files_that_it_will_create():
    write_compose({"EXECUTIONS_MODE": None}, worker=None)
    args = ["--from", "compose.yaml", *save_plan(workers=2, concurrency=10)]
    before = {name: export_commands(name, *args) for name in ("switch", "rollback")}
    write_file(".env", "QUEUE_RUNNERS_TOKEN=token")
    assert run_cli("write", *args, "--to", ".").returncode == 0
    for name, step_id in [("switch", "main"), ("switch", "workers"), ("rollback", "main")]:
        assert all(entry["command"] for entry in before[name][step_id])
        assert before[name][step_id] == export_commands(name, *args)[step_id]


def test_without_a_plan_no_worker_is_named():
    write_compose({"EXECUTIONS_MODE": None}, worker=None)
    commands = export_commands("switch", "--from", "compose.yaml")
    assert "compose.queue.yaml" in commands["main"][0]["command"]
    assert commands["workers"][0]["command"] is None
    assert "plan" in commands["workers"][0]["missing"]


@pytest.mark.parametrize("output_format", ["text", "markdown"])
def test_a_command_is_printed_unwrapped(output_format):
    write_compose()
    args = ["upgrade-fleet", "--from", "compose.yaml"]
    output = run_cli("checklist", "export", *args, "--format", output_format).stdout
    assert export_commands(*args)["backup"][0]["command"] in output


def test_a_teams_own_file_is_exported():
    write_compose()
    step = '[[steps]]\nid = "a"\ntitle = "A"\nwhy = "B"\ncommands = [{plain = "{{stop_main}}"}]'
    write_file("ours.toml", f'title = "Ours"\nsummary = "Ours."\n{step}')
    (command,) = export_commands("ours.toml", "--from", "compose.yaml")["a"]
    assert command["command"] == "docker compose -f compose.yaml stop main"


@pytest.mark.parametrize(
    ("args", "message"),
    [(["nope"], "there are application-job"), (["switch", "--record", "gone.toml"], "gone.toml")],
)
def test_bad_input_is_named(args, message):
    result = run_cli("checklist", "export", *args)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr
